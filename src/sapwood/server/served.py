"""One version of the model's file, ready to answer."""

import datetime as dt
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sapwood.model.predictor import Predictor, PredictorHandle
from sapwood.server import requests
from sapwood.server.drift import Profile
from sapwood.server.requests import Refusal, Row, RowReader
from sapwood.table.errors import RowError
from sapwood.table.expected import Expected
from sapwood.table.roles import Roles

# A label that JSON has no type for, such as a date, is sent as text.
to_json = json.JSONEncoder(separators=(",", ":"), default=str, check_circular=False).encode


class Answer(NamedTuple):
    body: str
    rows: int
    missing: dict[str, int]  # by column, the rows that had no value
    asked: Sequence[Row] = ()  # the rows that were predicted, as they were read
    values: Sequence[float] = ()  # one number for each of those predictions


class Served:
    """It never changes, so a request that has it is answered by one model throughout."""

    def __init__(self, predictor: Predictor, digest: str, written: float) -> None:
        """`digest` is the file's SHA-256, and `written` its time in seconds since 1970."""
        self.predictor, self.digest, self.written = predictor, digest, written
        self.handle, metadata = PredictorHandle(predictor), predictor.metadata_
        self.roles = Roles.saved(metadata)
        self.reader = RowReader(Expected(self.handle.schema, self.roles, metadata))
        self.profile = Profile(self.handle, self.reader, digest)
        self.headings = {each.name: heading for heading, each in self.reader.features.items()}
        self.classes = predictor.classes_.tolist() if self.handle.classifies else None
        cells = len(self.headings) + len(self.classes or ()) + 1
        self.max_rows = min(requests.MAX_ROWS, requests.MAX_CELLS // cells)
        by_trees = max(requests.MAX_PATHS // max(self.handle.n_trees, 1), 1)
        self.max_explained = min(requests.MAX_EXPLAINED, self.max_rows, by_trees)

    def _each(self, rows: list[Any], ask: Callable[[Row], Any]) -> tuple[list[Any], dict[str, int]]:
        """What `ask` says of each row, and the counts of missing values. Rows are read in place."""
        results: list[Any] = []
        missing: dict[str, int] = {}
        for at, given in enumerate(rows):
            try:
                rows[at] = row = self.reader.read(given)
                results.append(ask(row))
            except RowError as error:
                column = None if error.column is None else self._heading(error.column)
                place = f"row {at}" + ("" if column is None else f", column {column!r}")
                message = f"{place}: {error.cause}"
                raise Refusal(422, message, row=at, column=column) from None
            if len(row) < len(self.headings):
                for heading, feature in self.reader.features.items():
                    if feature.key not in row:
                        missing[heading] = missing.get(heading, 0) + 1
        return results, missing

    def _heading(self, name: str | int) -> str:
        return self.headings.get(name, str(name))

    def _predict(self, row: Row) -> Any:
        if (answer := self.predictor.predict_one(row)) is None:
            raise Refusal(503, "the model holds no rows, so it has no answer until it learns some")
        return answer

    def _classify(self, row: Row) -> tuple[Any, list[float]]:
        by_label = self.predictor.predict_proba_one(row)
        probabilities = list(by_label.values())
        if self.handle.is_ensemble and probabilities.count(max(probabilities, default=0)) == 1:
            return max(by_label, key=by_label.__getitem__), probabilities
        # A second walk is for the model's own way to break a tie, and for a single tree, whose
        # label is its leaf's majority whatever the smoothed probabilities say.
        return self._predict(row), probabilities

    def predict(self, body: bytes) -> Answer:
        request = requests.request_in(body, self.max_rows, "interval")
        if self.classes is None:
            results, missing = self._each(request["rows"], self._predict)
            answer = {"predictions": results, "model": self.digest}
            values = results
        else:
            results, missing = self._each(request["rows"], self._classify)
            answer = {
                "predictions": [label for label, _ in results],
                "classes": self.classes,
                "probabilities": [probabilities for _, probabilities in results],
                "model": self.digest,
            }
            values = [each[1] if len(each) == 2 else max(each) for _, each in results]
        if (coverage := request.get("interval")) is not None:
            answer["intervals"] = self._intervals(results, coverage)
        return Answer(to_json(answer), len(results), missing, request["rows"], values)

    def _intervals(self, predictions: list[float], coverage: Any) -> Any:
        try:
            return self.handle.error_table().bounds(np.array(predictions), coverage).tolist()
        except (TypeError, ValueError) as error:
            raise Refusal(422, str(error)) from None

    def _checked(self, row: Row) -> Row:
        self._predict(row)
        return row

    def rows_to_explain(self, body: bytes) -> tuple[list[Row], dict[str, int]]:
        """The rows and the counts of missing values. A bad row is refused before the slow part."""
        return self._each(requests.request_in(body, self.max_explained)["rows"], self._checked)

    def explanation(self, row: Row) -> dict[str, Any]:
        found = self.handle.contributions(row)
        parts = {self._heading(name): part for name, part in found.contributions.items()}
        label = {} if self.classes is None else {"label": found.label}
        return {**label, "prediction": found.prediction, "base": found.base, "contributions": parts}

    def explained(self, results: list[dict[str, Any]], missing: dict[str, int]) -> Answer:
        answer = {"explanations": results, "model": self.digest}
        return Answer(to_json(answer), len(results), missing)

    def describe(self, publishing: str, live: dict[str, Any] | None) -> dict[str, Any]:
        """Nothing else of `metadata_` is given out, since a user may keep anything there."""
        return {
            "kind": self.handle.origin,
            "task": "regression" if self.classes is None else "classification",
            "target": self.roles.target or None,
            "columns": [feature.describe() for feature in self.reader.features.values()],
            "classes": self.classes,
            "digest": self.digest,
            "written": dt.datetime.fromtimestamp(self.written, dt.UTC).isoformat(),
            "publishing": publishing,
            "live": live,
            "limits": {
                "bytes": requests.MAX_BYTES,
                "rows": self.max_rows,
                "rows_explained": self.max_explained,
                "nesting": requests.MAX_NESTING,
            },
        }
