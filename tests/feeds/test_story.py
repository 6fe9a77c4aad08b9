"""The story of docs/serving.md, with the follower killed at random points in it."""

import hashlib
import random
import re
import shlex
import signal
import time
from pathlib import Path

import pytest

import sapwood
from sapwood.cli.main import main
from sapwood.feeds.versions import Versions
from tests.feeds.helpers import held, read_receipts, start_command, until

PAGE = (Path(__file__).parents[2] / "docs" / "serving.md").read_text()
CREATE = re.search(r"<<'SQL'\n(.*?)SQL", PAGE, re.S)[1]
FLAGS = shlex.split(re.search(r"fraud.sapwood (--table.*)\\\n(.*)", PAGE).expand(r"\1 \2"))
ARRIVE, LABEL, SPOIL_SOME, SPOIL_ALL, REPAIR, ERASE = re.findall(r'psql bank -c "(.*)"', PAGE)
QUICKLY = "--save-every", "0.02", "--publish-every", "0.02", "--set", "n_estimators=30"
MODEL, LIVE, RECEIPTS = Path("fraud.sapwood"), Path("live.sapwood"), Path("receipts.jsonl")


def digest():
    return hashlib.sha256(LIVE.read_bytes()).hexdigest()


def live(path):
    return sapwood.load(path).metadata_["live"]


def receipted():
    return [key for receipt in read_receipts(RECEIPTS) for key in receipt["keys"]]


def state():
    return (stop := Versions(LIVE).stop()) and stop.kind


class Unlucky:
    """A follower that is killed a random moment after each change, and started again."""

    def __init__(self, db, seed):
        self.db, self.rng = db, random.Random(seed)
        self.start()

    def start(self, *flags):
        self.process = start_command(self.db.url, MODEL, *FLAGS, *QUICKLY, *flags)

    def kill(self):
        self.process.kill()
        self.process.join()
        assert self.process.exitcode == -signal.SIGKILL
        until(lambda: not any(self.db.slots("active")))

    def change(self, statement):
        until(lambda: any(self.db.slots("active")))
        self.db(statement)
        time.sleep(self.rng.uniform(0, 0.5) ** 2)
        self.kill()
        model, predictor = sapwood.load(MODEL), sapwood.load(LIVE)
        for scores in model.metadata_["live"], predictor.metadata_["live"]:
            assert scores["rows"] + scores["waiting"] in (0, 500, 499)
        for key in receipted():
            assert key not in model
            assert f'gone{key // 30}"'.encode() not in MODEL.read_bytes() + LIVE.read_bytes()
        self.start()


@pytest.fixture
def follower(db, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    db(CREATE)
    # Rows that are to be deleted, each with a category that the trees come to test.
    rows = "SELECT n, 'gone' || n / 30, 5, true FROM generate_series(9000, 9059) n"
    db(f"INSERT INTO payments {rows}")
    unlucky = Unlucky(db, seed=0)
    yield unlucky
    unlucky.process.kill()
    unlucky.process.join()


def test_no_score_counts_twice_no_receipt_is_lost_or_early_and_a_pin_survives(db, follower):
    until(LIVE.exists)
    assert b"gone300" in LIVE.read_bytes()
    follower.change(ARRIVE)
    follower.change(LABEL)
    until(lambda: live(MODEL)["rows"] == live(LIVE)["rows"] == 500)
    good, scores = digest(), live(MODEL)
    [(share,)] = db("SELECT avg(fraud::int)::float8 FROM payments WHERE id BETWEEN 2001 AND 2500")
    assert scores["actual"] == pytest.approx(share)
    assert scores["average_precision"] > 10 * scores["baseline"]["average_precision"]

    follower.change(SPOIL_SOME)
    until(lambda: live(MODEL)["actual"] == live(LIVE)["actual"] > share)
    follower.change(SPOIL_ALL)
    until(lambda: state() == "held")
    assert sapwood.load(LIVE).predict_one({"merchant": "books", "amount": 500}) is False
    assert main(["rollback", str(LIVE), "--to", good]) == 0

    follower.change("DELETE FROM payments WHERE merchant = 'gone300'")
    follower.change(REPAIR)
    until(lambda: live(MODEL)["actual"] == scores["actual"] and sapwood.load(MODEL).n_rows_ == 2530)
    until(lambda: b"gone300" not in MODEL.read_bytes())
    follower.change("SELECT")
    assert (digest(), state(), receipted()) == (good, "pinned", [])

    assert main(["rollback", str(LIVE), "--release"]) == 0
    follower.change(ERASE)
    until(receipted)
    follower.change("DELETE FROM payments WHERE merchant = 'gone301' OR id = 2002")
    follower.kill()
    follower.start("--no-watch")
    follower.process.join(60)
    assert (follower.process.exitcode, state()) == (0, None)
    assert sorted(receipted()) == [1042, 2002, *range(9000, 9060)]
    assert held(sapwood.load(MODEL)) == db.labelled("payments")
    assert (live(LIVE)["rows"], live(LIVE)["waiting"]) == (499, 0)
    assert live(LIVE)["log_loss"] == pytest.approx(scores["log_loss"], rel=0.01)
