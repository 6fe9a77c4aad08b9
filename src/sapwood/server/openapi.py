"""The routes as an OpenAPI 3.1 document, with the columns of the model that is being served."""

from typing import Any

import sapwood
from sapwood.model.intervals import MOST_COVERAGE
from sapwood.server.requests import MAX_BYTES
from sapwood.server.served import Served

Json = dict[str, Any]

_NUMBER: Json = {"type": "number"}
_TEXT: Json = {"type": "string"}
_VALUE: Json = {"type": ["string", "number", "boolean", "null"]}
_COVERAGE: Json = {
    "type": "number",
    "exclusiveMinimum": 0,
    "maximum": MOST_COVERAGE,
    "description": "Adds `intervals`: each row's bounds, which hold this share of the targets.",
}
_COLUMNS = {
    "number": {"type": ["number", "null"]},
    "duration": {"type": ["number", "null"], "description": "Seconds."},
    "date": {"type": ["string", "null"], "description": "ISO 8601; UTC if it has no zone."},
    "time": {"type": ["string", "null"], "description": "ISO 8601."},
}
_REFUSALS = {
    "400": "The body is not JSON, or is nested too deeply.",
    "413": f"The body has more than {MAX_BYTES:,} bytes, or too many rows.",
    "415": "The body is compressed.",
    "422": "The body has the wrong shape, a row is bad, or the model cannot give this interval.",
    "503": "The model holds no rows, so it has no answer.",
}


def _list(items: Json, **more: Any) -> Json:
    return {"type": "array", "items": items, **more}


def _object(properties: Json, *optional: str) -> Json:
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required}


def _content(schema: Json, media: str = "application/json") -> Json:
    return {"content": {media: {"schema": schema}}}


def _error(description: str) -> Json:
    fields = {"error": _TEXT, "row": {"type": "integer"}, "column": {"type": ["string", "null"]}}
    return {"description": description, **_content(_object(fields, "row", "column"))}


def _row(served: Served) -> Json:
    described = (feature.describe() for feature in served.reader.features.values())
    columns = {each["name"]: _COLUMNS.get(each["type"], _VALUE) for each in described}
    optional = [name for name, feature in served.reader.features.items() if not feature.required]
    by_name = _object(columns, *optional)
    if served.handle.schema.named:
        return by_name
    return {"anyOf": [by_name, _list(_VALUE, minItems=len(columns), maxItems=len(columns))]}


def document(served: Served, needs_token: bool) -> Json:
    denied = {"401": _error("The bearer token is absent or wrong.")} if needs_token else {}

    def operation(summary: str, answer: Json, media: str = "application/json") -> Json:
        answered = {"description": summary, **_content(answer, media)}
        return {"summary": summary, "responses": {"200": answered, **denied}}

    def post(summary: str, most_rows: int, answer: Json, **optional: Json) -> Json:
        rows = _list({"$ref": "#/components/schemas/Row"}, maxItems=most_rows)
        body = _object({"rows": rows, **optional}, *optional)
        described = operation(summary, _object({**answer, "model": _TEXT}, "intervals"))
        described["responses"] |= {status: _error(why) for status, why in _REFUSALS.items()}
        return {"post": {**described, "requestBody": {"required": True, **_content(body)}}}

    predicted, explained = {"predictions": _list(_NUMBER)}, {"prediction": _NUMBER, "base": _NUMBER}
    explained["contributions"] = {"type": "object", "additionalProperties": _NUMBER}
    if served.classes is not None:
        predicted = {"predictions": _list(_VALUE), "classes": _list(_VALUE)}
        predicted["probabilities"] = _list(_list(_NUMBER))
        explained["label"] = _VALUE
    asked = {}
    if served.handle.has_intervals:
        asked["interval"] = _COVERAGE
        predicted["intervals"] = _list(_list(_NUMBER, minItems=2, maxItems=2))
    model = {
        **dict.fromkeys(["kind", "task", "digest"], _TEXT),
        "target": {"type": ["string", "null"]},
        "columns": _list(_object({"name": _TEXT, "type": _TEXT})),
        "classes": {"type": ["array", "null"], "items": _VALUE},
        "written": {"type": "string", "format": "date-time"},
        "publishing": {"enum": ["live", "pinned", "held", "unknown"]},
        "live": {"type": ["object", "null"], "description": "A followed model's live scores."},
        "limits": {"type": "object", "additionalProperties": {"type": "integer"}},
    }
    alive = operation("Say that the server is alive.", _object({"status": _TEXT}))
    alive["responses"].pop("401", None)
    return {
        "openapi": "3.1.0",
        "info": {"title": "sapwood", "version": sapwood.__version__},
        "paths": {
            "/predict": post("Predict each row.", served.max_rows, predicted, **asked),
            "/explain": post(
                "Give each row's base, and each column's contribution.",
                served.max_explained,
                {"explanations": _list(_object(explained))},
            ),
            "/model": {"get": operation("Describe the model.", _object(model))},
            "/healthz": {"get": {**alive, "security": []}},
            "/metrics": {"get": operation("Give Prometheus metrics.", _TEXT, "text/plain")},
            "/openapi.json": {"get": operation("Give this document.", {"type": "object"})},
        },
        "components": {
            "schemas": {"Row": _row(served)},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if needs_token else [],
    }
