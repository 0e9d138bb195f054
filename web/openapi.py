"""The OpenAPI document, made from the operations' own types."""

import re
from typing import Any

from msgspec.json import schema_components

from fastpath.web.api import PREFIX, Operation
from fastpath.web.documents import Health, Problem

_REFERENCE = "#/components/schemas/{name}"
_PATH_PARAMETERS = {
    "service": "A service's id, or its name.",
    "alert": "An alert's id.",
    "silence": "A silence's id.",
}


def openapi_document(operations: list[Operation]) -> dict[str, Any]:
    types = [op.types[key] for op in operations for key in ("body", "return") if key in op.types]
    _, schemas = schema_components([*types, Health, Problem], ref_template=_REFERENCE)
    paths: dict[str, dict[str, Any]] = {"/healthz": _HEALTHZ, "/metrics": _METRICS}
    for operation in operations:
        path = PREFIX + re.sub(r"<(\w+)>", r"{\1}", operation.path)
        paths.setdefault(path, {})[operation.method.lower()] = _describe(operation)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "fastpath",
            "version": "1",
            "description": "Times are Unix seconds. A figure that could not be measured is null. "
            "Later releases may add fields.",
        },
        "servers": [{"url": "../.."}],  # relative to this document, so right under any prefix
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe(operation: Operation) -> dict[str, Any]:
    types = operation.types
    problems = {
        "400": "A bad parameter, body or Host header.",
        "401": "A token is needed.",
        "503": "The collector did not answer.",
    }
    if "<" in operation.path or "body" in types:
        problems["404"] = "No such service, alert or silence."
    if operation.method != "GET":
        problems["403"] = "The token can only read, or another site sent the request."
    problems["409"] = "The collector refused, and says why."
    description: dict[str, Any] = {
        "operationId": operation.handler.__name__,
        "summary": operation.handler.__doc__ or "",
        "parameters": _parameters(operation),
        "responses": {"200": _json("The answer.", types["return"])}
        | {status: _json(text, Problem) for status, text in sorted(problems.items())},
    }
    if operation.method != "GET":
        description["security"] = [{"token": []}]
    if "body" in types:
        description["requestBody"] = _json("At most 16 KiB.", types["body"]) | {"required": True}
    return description


def _parameters(operation: Operation) -> list[dict[str, Any]]:
    parameters = [
        {
            "name": name,
            "in": "path",
            "required": True,
            "description": _PATH_PARAMETERS[name],
            "schema": {"type": "string"},
        }
        for name in re.findall(r"<(\w+)>", operation.path)
    ]
    if query := operation.types.get("query"):
        fields = schema_components([query])[1][query.__name__]["properties"]
        parameters += [{"name": name, "in": "query", "schema": s} for name, s in fields.items()]
    return parameters


def _json(description: str, kind: type) -> dict[str, Any]:
    schema = {"$ref": _REFERENCE.format(name=kind.__name__)}
    return {"description": description, "content": {"application/json": {"schema": schema}}}


_HEALTHZ = {
    "get": {
        "operationId": "health",
        "summary": "Whether the probes are attached and the readings fresh.",
        "security": [],
        "responses": {"200": _json("Healthy.", Health), "503": _json("Not, and why.", Health)},
    }
}
_METRICS = {
    "get": {
        "operationId": "metrics",
        "summary": "Counters and health, for Prometheus. On loopback it needs no token.",
        "security": [{}, {"token": []}],
        "responses": {
            "200": {"description": "Prometheus text format.", "content": {"text/plain": {}}},
            "401": _json("A token is needed.", Problem),
        },
    }
}
