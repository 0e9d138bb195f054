"""Words for a key or a value that was refused: what is wanted, and what may have been meant."""

import difflib
import unicodedata
from collections.abc import Collection

from msgspec import Struct, inspect

from fastpath.monitor.config.settings import Dashboard, Receiver, Rule, Settings, Thresholds

_HOMES: dict[str, type[Struct]] = {
    "at the top of the file, before any [table]": Settings,
    "under [dashboard]": Dashboard,
    "under [detection]": Thresholds,
    "under [[receivers]]": Receiver,
    "under [[rules]]": Rule,
}


def for_key(key: str, known: Collection[str]) -> str:
    if f"{key}s" not in known:
        for home, kind in _HOMES.items():
            if key in kind.__struct_fields__:
                return f"it belongs {home}."
    if key.startswith(("include", "import")):
        return "put further files in a conf.d folder beside this one, where they are always read."
    close = "receivers" if key.startswith("webhook") and "receivers" in known else None
    if close := close or _close(key, known):
        return f"did you mean {close}?"
    return f"remove it, or use one of {', '.join(known)}."


def for_value(key: str, kind: inspect.Type, value: object) -> tuple[str, str]:
    """What a setting of this type must be, and the remedy."""
    match kind:
        case inspect.LiteralType(values=values):
            choices = [str(choice) for choice in values]
            close = isinstance(value, str) and _close(value, choices)
            remedy = f'did you mean "{close}"?' if close else "choose one."
            return f"one of {', '.join(choices)}", remedy
        case inspect.IntType() | inspect.FloatType():
            return _for_number(key, kind, value)
        case inspect.BoolType():
            return "true or false", "write it without quotes."
        case inspect.DateTimeType():
            return "a date or a time", "write it as 2030-01-31 or 2030-01-31T18:00:00Z."
        case inspect.VarTupleType(item_type=inspect.StrType()):
            return "a list of text", 'write it as ["a", "b"].'
        case inspect.VarTupleType(item_type=inspect.StructType()):
            return "a list of tables", f"start each one with [[{key}]]."
        case inspect.VarTupleType():
            return "a list of process ids", "write it as [123, 456]."
        case inspect.DictType() | inspect.StructType():
            return "a table of key = value settings", "write it as { key = value }."
    return 'text in "quotes"', "add them."


def _for_number(
    key: str, kind: inspect.IntType | inspect.FloatType, value: object
) -> tuple[str, str]:
    noun = "a whole number" if isinstance(kind, inspect.IntType) else "a number"
    bounds = {"above": kind.gt, "at least": kind.ge, "at most": kind.le}
    limits = " and ".join(f"{word} {n:,.0f}" for word, n in bounds.items() if n is not None)
    wanted = f"{noun} that is {limits}"
    if not isinstance(value, int | float) or isinstance(value, bool):
        if key.endswith("_seconds"):
            return wanted, 'write it as 30, "30s" or "1h30m".'
        if key.endswith("_mib"):
            return wanted, 'write it as 500, "500MB" or "2GiB".'
        if kind.le == 1:
            return wanted, 'write it as 0.05 or "5%", or remove it.'
        return wanted, "write it without quotes or a unit."
    if kind.le == 1 and 1 < value <= 100:
        return wanted, f"did you mean {value / 100:g}?"
    if kind.le is not None and value > kind.le:
        return wanted, f"the nearest to {value} is {kind.le:.0f}."
    if kind.ge is not None and value < kind.ge:
        return wanted, f"the nearest to {value} is {kind.ge:.0f}."
    return wanted, f"replace {value}."


def _close(word: str, choices: Collection[str]) -> str | None:
    plain = unicodedata.normalize("NFKC", word[:100]).lower()
    alike = difflib.get_close_matches(plain, choices, n=1, cutoff=0.75)
    longer = sorted((choice for choice in choices if plain in choice.split("_")), key=len)
    return next(iter(alike + longer), None)
