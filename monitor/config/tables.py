"""Checks one file's tables key by key, since msgspec alone stops at the first mistake."""

import contextlib
import functools
import re
import types
import typing
import unicodedata
from datetime import date, datetime, time, timezone
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, inspect

from fastpath.base.quantities import parse_seconds, parse_size
from fastpath.monitor.config import hints, validation
from fastpath.monitor.config.settings import Receiver, Rule, Settings, Thresholds
from fastpath.monitor.config.validation import SettingError

MAX_MISTAKES = 200  # reported for one file

_VARIABLE = re.compile(r"\$\{[A-Za-z_]\w{0,63}\}")


class _Field(NamedTuple):
    annotation: Any
    kind: inspect.Type
    required: bool = False


class Tables:
    """`checked` has what is right, in the form that Settings takes. Paths start at `folder`."""

    def __init__(self, table: dict[str, Any], folder: Path | None) -> None:
        self.mistakes: list[SettingError] = []
        self.notes: list[str] = []
        self._folder = folder
        self.checked = self._table(table, Settings, "")

    @property
    def _has_enough(self) -> bool:
        return len(self.mistakes) >= MAX_MISTAKES

    def _table(self, table: dict[str, Any], kind: type[Struct], prefix: str) -> dict[str, Any]:
        fields = _fields(kind)
        checked: dict[str, Any] = {}
        for key, value in table.items():
            if self._has_enough:
                break
            name = prefix + key[:80]
            try:
                if key not in fields:
                    raise SettingError(f"{name} is not a setting", hints.for_key(key, fields))
                checked[key] = self._value(key, value, fields[key], name)
            except SettingError as mistake:
                self.mistakes.append(mistake)
        if self._has_enough:
            return checked
        for key, field in fields.items():
            if field.required and key not in table:
                self.mistakes.append(SettingError(f"{prefix}{key} is missing", "add it."))
        if kind is Rule:
            self.mistakes += validation.rule_mistakes(table, prefix[:-1])
        elif kind is Receiver:
            self.mistakes += validation.receiver_mistakes(table, checked, prefix[:-1])
        return checked

    def _value(self, key: str, value: object, field: _Field, name: str) -> object:
        match _field(Thresholds).kind if key == "thresholds" else field.kind:
            case inspect.StructType(cls=kind) as shape:
                return self._table(
                    _convert(key, value, _Field(dict, shape), name), kind, f"{name}."
                )
            case inspect.VarTupleType(item_type=inspect.StructType(cls=kind)) as shape:
                tables = _convert(key, value, _Field(list[dict[str, Any]], shape), name)
                return [self._table(t, kind, f"{name}[{n}].") for n, t in enumerate(tables, 1)]
            case inspect.DictType() as shape:
                return self._texts(key, _convert(key, value, _Field(dict, shape), name), name)
        value = _as_meant(key, value, field.kind)
        for item in value if isinstance(value, list | tuple) else [value]:
            self._note_variable(item, name)
            validation.check_scalar(key, item, name)
        value = _convert(key, value, field, name)
        validation.check_value(key, value, name)
        if (
            self._folder
            and isinstance(value, str)
            and key.endswith(("_dir", "_file", "tls_cert", "tls_key"))
        ):
            # The daemon and the commands that look for it run in different folders.
            return str(self._folder / value)
        return value

    def _texts(self, key: str, table: dict[str, Any], name: str) -> dict[str, object]:
        checked = {}
        for entry, value in table.items():
            if self._has_enough:
                break
            try:
                validation.check_entry(key, entry, name)
                checked[entry] = self._value(key, value, _field(str), f"{name}.{entry[:80]}")
            except SettingError as mistake:
                self.mistakes.append(mistake)
        return checked

    def _note_variable(self, value: object, name: str) -> None:
        if isinstance(value, str) and (variable := _VARIABLE.search(value)):
            self.notes.append(
                f"{name} has {variable[0]} in it, which is taken as it stands; only a key that "
                "ends in _env, such as url_env, reads the environment."
            )


@functools.cache
def _fields(kind: type[Struct]) -> dict[str, _Field]:
    fields = msgspec.structs.fields(kind)
    return {f.name: _field(f.type)._replace(required=f.required) for f in fields}


@functools.cache
def _field(annotation: Any) -> _Field:
    optional = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    kind = inspect.type_info(typing.get_args(annotation)[0] if optional else annotation)
    return _Field(annotation, kind)


def _convert(key: str, value: object, field: _Field, name: str) -> Any:
    try:
        return msgspec.convert(value, field.annotation)
    except msgspec.ValidationError:
        wanted, remedy = hints.for_value(key, field.kind, value)
        raise SettingError(f"{name} must be {wanted}", remedy) from None


def _as_meant(key: str, value: object, kind: inspect.Type) -> object:
    """What people type, such as "30s", "500MB", "90%" and "Slack". All else is left as it is."""
    with contextlib.suppress(ValueError, msgspec.ValidationError):
        match kind, value:
            case inspect.DateTimeType(), _:
                return _moment(value)
            case inspect.LiteralType(), str(text):
                return re.sub("[ -]", "_", unicodedata.normalize("NFKC", text).strip().lower())
            case inspect.BoolType(), str(text):
                return msgspec.convert(text, bool, strict=False)
            case inspect.FloatType(le=1), str(text) if text.rstrip().endswith("%"):
                return float(text.rstrip()[:-1]) / 100
            case inspect.IntType() | inspect.FloatType(), str(text):
                return _quantity(key, text.strip(), isinstance(kind, inspect.IntType))
    return value


def _quantity(key: str, text: str, whole: bool) -> float:
    if key.endswith("_seconds"):
        return parse_seconds(text)
    if key.endswith("_mib") and text[-1:].isalpha():
        return parse_size(text) >> 20 if whole else parse_size(text) / (1 << 20)
    return int(text) if whole else float(text)


def _moment(value: object) -> object:
    if isinstance(value, str):
        value = msgspec.convert(value, date if len(value) == len("2030-01-31") else datetime)
    if isinstance(value, datetime):
        return value if value.tzinfo else value.replace(tzinfo=timezone.utc)
    if isinstance(value, date):
        return datetime.combine(value, time(23, 59, 59), timezone.utc)
    return value
