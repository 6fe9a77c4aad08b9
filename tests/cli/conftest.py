import csv
from dataclasses import dataclass

import numpy as np
import pytest

from sapwood.cli.main import main


@dataclass
class Result:
    status: int
    out: str
    err: str


class Shell:
    """Runs commands in this process, in an empty folder."""

    def __init__(self, capsys):
        self.capsys = capsys

    def run(self, command, *more):
        status = main([*command.split(), *map(str, more)])
        return Result(status, *self.capsys.readouterr())

    def __call__(self, command, *more):
        result = self.run(command, *more)
        assert result.status == 0, result.err
        return result

    def fails(self, command, *more):
        """The message, which must be one line and all that the command gives as a result."""
        result = self.run(command, *more)
        assert (result.status, result.out) == (1, "")
        assert result.err.count("error: ") == 1
        message = result.err.splitlines()[-1]
        assert message.startswith("error: ")
        assert "unexpected" not in message
        return message

    @staticmethod
    def write(name, rows):
        with open(name, "w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)


@pytest.fixture
def sh(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Shell(capsys)


@pytest.fixture
def customers(sh):
    """The rows of customers.csv, in which those on the basic plan leave in their first year."""
    rng = np.random.default_rng(0)
    rows = []
    for key in range(1000, 1300):
        plan, months = str(rng.choice(["basic", "plus", "007"])), int(rng.integers(1, 30))
        churned = "yes" if plan == "basic" and months <= 12 else "no"
        rows.append({"id": key, "plan": plan, "months": months, "churned": churned})
    sh.write("customers.csv", rows)
    return rows


@pytest.fixture
def fitted(sh, customers):
    """The same rows, with their tree in m.sapwood."""
    sh("fit customers.csv --key id --model fudy-wc -o m.sapwood")
    return customers
