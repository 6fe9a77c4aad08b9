"""A receipt comes once for each deleted row, and only when no file shows that row any more."""

import hashlib
import json
import os
import stat

import pytest

import sapwood
from sapwood.feeds import forgetting
from sapwood.feeds.receipts import Receipts
from tests.feeds.helpers import TEN_ROWS, event, lines, read_receipts, row, until

ROWS = [event("r", row(f"key-{n}", n, f"note-{n}", n % 2 == 0)) for n in range(10)]


@pytest.fixture
def receipts(tmp_path):
    return tmp_path / "receipts.jsonl"


def delete(n):
    return event("d", before={"id": f"key-{n}"})


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_a_receipt_names_the_clean_files(apply, path, receipts):
    options = {"receipts": receipts, "publish": path.with_name("live.sapwood")}
    apply(*ROWS, event("c", row("key-10", y=None)), **options)
    assert read_receipts(receipts) == []
    apply(delete(3), delete(10), **options)
    apply(**options)
    [receipt] = read_receipts(receipts)
    assert (receipt["keys"], receipt["position"]) == (["key-3", "key-10"], 13)
    assert receipt["model_sha256"] == sha256(path)
    assert receipt["kept_until"] is None
    assert receipt["predictor_sha256"] == sha256(options["publish"])
    assert stat.S_IMODE(receipts.stat().st_mode) == 0o600
    for other in path.parent.iterdir():
        if other.suffix != ".jsonl":
            assert b"key-3" not in other.read_bytes()
            assert b"note-3" not in other.read_bytes()


def test_a_receipt_waits_for_the_fit_that_began_after_the_delete(file, path, receipts, monkeypatch):
    monkeypatch.setattr(forgetting, "FIRST_WAIT", 0)
    monkeypatch.setattr(forgetting, "SHARE", 1e-9)  # so there is one fit before the end
    may_land, catch_up = [], forgetting.Refit.catch_up
    monkeypatch.setattr(forgetting.Refit, "catch_up", lambda r: catch_up(r) if may_land else None)
    file.write_text(lines(*ROWS, delete(1)))
    options = {"save_to": path, "save_every": 0.01, "watch": True, "receipts": receipts}
    model = sapwood.DynamicTreeClassifier()
    with sapwood.follow(file, model, key="id", target="y", **options):
        until(path.exists)
        with file.open("a") as out:
            out.write(lines(delete(2)))
        until(lambda: "key-2" not in sapwood.load(path))
        assert read_receipts(receipts) == []
        may_land.append(True)
        assert until(lambda: read_receipts(receipts))[0]["keys"] == ["key-1"]
    assert [each["keys"] for each in read_receipts(receipts)] == [["key-1"], ["key-2"]]


class Killed(BaseException):
    pass


@pytest.mark.parametrize("writes", range(5))
def test_a_kill_between_any_two_writes(apply, path, receipts, monkeypatch, writes):
    options = {"receipts": receipts, "publish": path.with_name("live.sapwood")}
    apply(*ROWS, **options)
    left, replace, append = iter(range(writes)), os.replace, Receipts._append

    def replace_or_die(*names):
        if next(left, None) is None:
            raise Killed
        replace(*names)

    def append_half(self, line, at):
        append(self, line[:30], at)
        raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace_or_die)
        patch.setattr(Receipts, "_append", append_half)
        with pytest.raises(Killed):
            apply(delete(3), **options)
    assert "key-3" not in receipts.read_text()
    apply(**options)
    assert [each["keys"] for each in read_receipts(receipts)] == [["key-3"]]
    assert json.loads(receipts.read_text())["model_sha256"] == sha256(path)
    assert not list(path.parent.glob("*.pending"))


def test_rows_that_go_by_a_truncate_or_between_snapshots(db, sync, receipts):
    db(TEN_ROWS)
    sync(receipts=receipts)
    db("DELETE FROM t WHERE id < 3; UPDATE t SET y = NULL WHERE id = 3")
    sync(receipts=receipts, resnapshot=True)
    db("DELETE FROM t WHERE id = 3")
    sync(receipts=receipts)
    db("TRUNCATE t")
    sync(receipts=receipts)
    found = [sorted(each["keys"]) for each in read_receipts(receipts)]
    assert found == [[1, 2], [3], list(range(4, 11))]


def test_what_is_refused(apply, file, path, receipts, caplog):
    options = {"key": "id", "target": "y", "receipts": receipts}
    with pytest.raises(ValueError, match="needs save_to"):
        sapwood.follow(file, sapwood.DynamicTreeClassifier(), **options)
    with pytest.raises(ValueError, match="is also the model's file"):
        apply(receipts=path)
    (table := path.with_name("table.csv")).write_text("id,y\n")
    with pytest.raises(ValueError, match="not a file of a follower's receipts"):
        apply(receipts=table)
    other = sapwood.DynamicTreeClassifier()
    running = sapwood.follow(file, other, save_to=path.with_name("other"), watch=True, **options)
    with running, pytest.raises(ValueError, match="another follower writes to"):
        apply(receipts=receipts)
    apply(*ROWS, receipts=receipts)
    apply()
    assert "without --receipts" in caplog.text
