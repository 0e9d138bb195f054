"""What programs can depend on, a line each. At a release, record it anew:

python -m tests.promises.surface
"""

import argparse
import contextlib
import inspect
import re
from importlib import import_module, metadata
from pathlib import Path
from types import SimpleNamespace
from typing import get_args
from unittest import mock

import msgspec

from fastpath.cli.commands.check.gate import CheckResult
from fastpath.cli.commands.doctor.checkup import Check
from fastpath.cli.commands.explain import Explanation
from fastpath.cli.main import COMMANDS, main
from fastpath.monitor import records
from fastpath.monitor.config.settings import Dashboard, Settings
from fastpath.server.bench.results import BenchRun
from fastpath.web.api import Api
from fastpath.web.app import create_app
from fastpath.web.metrics import METRICS
from fastpath.web.openapi import openapi_document
from fastpath.web.tokens import Tokens
from tests.support.programs import ROOT

HERE = Path(__file__).parent
PAGE = ROOT / "docs" / "api.md"
# What commands print with --json, where that is not an answer of the API.
RESULTS = {"bench": BenchRun, "check": CheckResult, "doctor": Check, "explain": Explanation}


def interfaces():
    """All but the Python names."""
    return {*_commands(), *_routes(), *_metrics(), *_keys(Settings, "config "), *_entry_points()}


def documented():
    """The module and name of all that the Python page lists."""
    for module, cell in re.findall(r"(?m)^\| `(fastpath[\w.]+)` \| (.*?) \|", PAGE.read_text()):
        names = set(re.findall(r"`(\w+)`", cell))
        if "__all__" in names:
            names = set(import_module(module).__all__)
        if "each request" in cell:
            names |= {request.__name__ for request in get_args(import_module(module).Request)}
        yield from ((module, name) for name in names)


def python_names():
    """Each with its arguments, and a class with its public methods and properties."""
    for module, name in documented():
        place, value = f"{module}:{name}", getattr(import_module(module), name)
        if not (inspect.isclass(value) or inspect.isfunction(value)):
            yield place
            continue
        yield " ".join([place, *arguments(value)])
        for member, inner in vars(value).items():
            if member.startswith("_"):
                continue
            if name == "Watch" and f"watch.{member}(" not in PAGE.read_text():
                continue  # the steps that only the collector takes
            if inspect.isfunction(inner):
                yield " ".join([f"{place}.{member}", *arguments(inner)])
            elif isinstance(inner, property):
                yield f"{place}.{member}"


def arguments(target):
    """In order. An optional one ends in `=`, and one that must be named starts with `*`."""
    with contextlib.suppress(ValueError):  # an exception has no signature of its own
        return [
            "*" * (p.kind is p.KEYWORD_ONLY) + p.name + "=" * (p.default is not p.empty)
            for p in inspect.signature(target).parameters.values()
            if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        ]
    return []


def paths(value, prefix=""):
    """The dotted path of every field in a JSON value."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield prefix + key
            yield from paths(inner, f"{prefix}{key}.")
    elif isinstance(value, list):
        for inner in value:
            yield from paths(inner, prefix)


def _commands():
    for name in COMMANDS:
        parse = mock.patch.object(
            argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit
        )
        with parse as called, contextlib.suppress(SystemExit):
            main([name])
        top = called.call_args.args[0]
        yield from _flags(top, "fastpath")
        yield from _flags(top._subparsers._group_actions[0].choices[name], f"fastpath {name}")
    for name, result in RESULTS.items():
        yield from _keys(result, f"json {name} ")


def _flags(parser, command):
    for action in parser._actions:
        for flag in action.option_strings or [f"<{action.dest}>"]:
            yield f"{command} {flag}"
            yield from (f"{command} {flag} {choice}" for choice in action.choices or ())


def _routes():
    # Neither is asked anything while the routes are being listed.
    collector, tokens = SimpleNamespace(client=None), Tokens("admin", "read")
    for rule in create_app(collector, Dashboard(), tokens, "127.0.0.1").url_map.iter_rules():
        yield from (f"route {method} {rule}" for method in rule.methods - {"HEAD", "OPTIONS"})
    document = openapi_document(Api(collector, ()).operations())
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            place = f"operation {method.upper()} {path} {operation['operationId']}"
            yield from (f"{place} ?{p['name']}" for p in operation.get("parameters", ()))
            yield from (f"{place} {status}" for status in operation["responses"])
    for name, schema in document["components"]["schemas"].items():
        for key, field in schema.get("properties", {}).items():
            yield from (f"schema {name} {key} {kind}" for kind in _kinds(field))


def _kinds(field):
    for choice in field.get("anyOf", [field]):
        if "items" in choice:
            yield from (f"list of {kind}" for kind in _kinds(choice["items"]))
        else:
            name = choice.get("$ref", "").rpartition("/")[2] or choice.get("type", "any")
            yield from choice.get("enum", [name])


def _keys(record, prefix):
    """By their paths, since the classes on the way are private. The API's have their schemas."""
    [top], schemas = msgspec.json.schema_components([record])

    def walk(name, path):
        for key, field in schemas[name]["properties"].items():
            for kind in _kinds(field):
                inner = str(kind).removeprefix("list of ")
                if inner in schemas and inner not in records.__all__:
                    yield from walk(inner, f"{path}{key}.")
                else:
                    yield f"{path}{key} {kind}"

    return walk(*_kinds(top), prefix)


def _metrics():
    for name, (labels, _) in METRICS.items():
        yield f"metric fastpath_{name}"
        yield from (f"metric fastpath_{name} {label}" for label in labels.split())


def _entry_points():
    for entry in metadata.distribution("fastpath-monitor").entry_points:
        yield f"entry {entry.group} {entry.name} {entry.value}"


if __name__ == "__main__":
    for name, lines in ("interfaces", interfaces()), ("python", python_names()):
        (HERE / f"{name}.txt").write_text("".join(f"{n}\n" for n in sorted(lines)))
