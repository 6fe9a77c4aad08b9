"""What other threads and other processes see of a model while it follows."""

import multiprocessing
import random
import signal
import threading
import time
import warnings

import pytest

import sapwood
from sapwood.persistence import format as file_format
from sapwood.store.interface import KeyedHandle
from tests.feeds.helpers import event, lines, start_command, until

TABLE = """
    CREATE TABLE t (id int PRIMARY KEY, x int, seen int, y float8);
    INSERT INTO t SELECT n, n % 2, 0, 0 FROM generate_series(1, {}) n
"""
ROLES = {"table": "t", "target": "y", "drop": "seen"}


@pytest.fixture
def live(tmp_path):
    return tmp_path / "live.sapwood"


def stamp(path):
    return path.stat().st_ino, path.stat().st_mtime_ns


def answer(path):
    return sapwood.load(path).predict_one({"x": 1}) if path.exists() else None


def test_the_file_is_rewritten_when_and_only_when_the_model_changes(db, path, live):
    db(TABLE.format(10))
    model, options = sapwood.DynamicTreeRegressor(), {"save_to": path, "publish": live, **ROLES}
    with sapwood.follow(db.url, model, save_every=3600, publish_every=0.01, **options) as run:
        until(lambda: answer(live) == 0)
        db("UPDATE t SET y = 4")
        until(lambda: answer(live) == 4)
        written = stamp(live)
        db("CREATE TABLE other AS SELECT 1; UPDATE t SET seen = 1")
        until(lambda: run.status.events == 30)
        time.sleep(0.15)
        assert stamp(live) == written
        db("INSERT INTO t VALUES (11, 1)")
        until(lambda: sapwood.load(live).metadata_["live"]["waiting"] == 1)
        written = stamp(live)
    sapwood.follow(db.url, sapwood.load(path), watch=False, **options).wait()
    assert stamp(live) == written

    db("TRUNCATE t")
    model = sapwood.load(path)
    sapwood.follow(db.url, model, watch=False, **options).wait()
    assert stamp(live) != written
    assert answer(live) == model.predict_one({"x": 1}) != 4


def test_it_is_rewritten_no_more_often_than_asked_but_always_at_the_end(db, live):
    db(TABLE.format(10))
    model = sapwood.DynamicTreeRegressor()
    with sapwood.follow(db.url, model, publish=live, publish_every=3600, **ROLES) as run:
        until(lambda: answer(live) == 0)
        db("UPDATE t SET y = 4")
        until(lambda: run.status.events == 20)
        time.sleep(0.15)
        assert answer(live) == 0
    assert answer(live) == 4


def test_the_command_publishes_a_predictor_without_rows(command, file, path, live):
    rows = [
        {"id": f"key{n}", "x": n % 2, "note": f"secret{n}", "y": None if n > 8 else n % 2}
        for n in range(12)
    ]
    file.write_text(lines(*(event("c", row) for row in rows)))
    assert command(file, path, "--key", "id", "--target", "y", "--publish", live)[0] == 0
    predictor, model = sapwood.load(live), sapwood.load(path)
    assert isinstance(predictor, sapwood.Predictor)
    assert predictor.predict_proba_one({"x": 1}) == model.predict_proba_one({"x": 1})
    assert predictor.metadata_["columns"] == model.metadata_["columns"]
    assert b"secret11" in path.read_bytes()
    assert b"key1" not in live.read_bytes()
    assert b"secret11" not in live.read_bytes()
    for wrong, cause in (path, "is also the model's file"), (file, "is also the source"):
        status, printed = command(file, path, "--publish", wrong)
        assert (status, cause in printed) == (1, True)


def test_a_saved_model_is_not_published_over(file, live):
    sapwood.DynamicTreeClassifier().fit([[1]], [1]).save(live)
    with pytest.raises(ValueError, match="holds a saved model"):
        sapwood.follow(file, sapwood.DynamicTreeClassifier(), key="id", target="y", publish=live)
    assert sapwood.load(live).n_rows_ == 1


def test_a_killed_publisher_leaves_a_whole_file_of_whole_transactions(db, path, live):
    db(TABLE.format(200))
    flags = "--table", "t", "--target", "y", "--task", "regression", "--publish", live
    flags += "--set", "n_estimators=5"
    rng, seen = random.Random(0), set()

    def look():
        if live.exists():
            even, odd = sapwood.load(live).predict([{"x": 0}, {"x": 1}])
            assert even == odd == round(odd)
            seen.add(odd)
        return seen

    for _ in range(4):
        process, before = start_command(db.url, path, *flags, "--publish-every", "0.001"), len(seen)
        until(lambda before=before: db("UPDATE t SET y = y + 1") or len(look()) > before + 2)
        db("UPDATE t SET y = y + 1")
        time.sleep(rng.uniform(0, 0.02))
        process.kill()
        process.join()
        assert look()


@pytest.mark.parametrize("during", ["transaction", "save"])
def test_predictions_do_not_wait_and_see_no_half(db, path, monkeypatch, during):
    """The follower is held in the middle of its work until the predictions have answered."""
    db(TABLE.format(5000))
    model, paused, answered = sapwood.DynamicTreeRegressor(), threading.Event(), threading.Event()
    owner, name = (
        (KeyedHandle, "upsert_one") if during == "transaction" else (file_format, "replacing")
    )
    calls, real = [], getattr(owner, name)

    def pausing(*arguments, **options):
        calls.append(None)
        if len(calls) == (2500 if during == "transaction" else 1):
            paused.set()
            assert answered.wait(20), "the predictions waited"
        return real(*arguments, **options)

    with sapwood.follow(db.url, model, save_to=path, save_every=0.05, **ROLES):
        until(path.exists)
        model.predict_one({"x": 1})
        monkeypatch.setattr(owner, name, pausing)
        db("UPDATE t SET y = 4")
        assert paused.wait(30)
        answers = {model.predict_one({"x": 1}), *model.predict([{"x": 0}, {"x": 1}])}
        answered.set()
        assert answers == ({0} if during == "transaction" else {4})
        until(lambda: model.predict_one({"x": 1}) == 4)


def test_a_forked_process_neither_hangs_nor_disturbs_the_follower(db, path, monkeypatch):
    db(TABLE.format(2000))
    model, paused, forked = sapwood.DynamicTreeRegressor(), threading.Event(), threading.Event()
    calls, real = [], KeyedHandle.upsert_one

    def pausing(*arguments, **options):
        calls.append(None)
        if len(calls) == 1500:
            paused.set()
            forked.wait(30)
        return real(*arguments, **options)

    def in_the_child(answer):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(20)
        with pytest.raises(RuntimeError, match="forked from"):
            run.wait()
        run.stop()  # as on leaving the program
        try:
            answer.send(model.predict([{"x": 0}, {"x": 1}]).tolist())
        except RuntimeError as error:
            answer.send(str(error).partition(";")[0])

    def ask_a_child():
        reader, writer = multiprocessing.Pipe(duplex=False)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = multiprocessing.get_context("fork").Process(target=in_the_child, args=[writer])
            child.start()
        child.join()
        assert child.exitcode == 0
        return reader.recv()

    with sapwood.follow(db.url, model, save_to=path, **ROLES) as run:
        until(path.exists)
        model.predict_one({"x": 1})
        monkeypatch.setattr(KeyedHandle, "upsert_one", pausing)
        db("UPDATE t SET y = 1")
        assert paused.wait(30)
        assert ask_a_child() == [0, 0]  # in the middle of a transaction, it sees none of it
        forked.set()
        busy = "this process was forked while another thread was using the model"
        for step in range(1, 8):
            until(lambda step=step: model.predict_one({"x": 1}) == step)
            db("UPDATE t SET y = y + 1")
            time.sleep(step / 300)
            assert ask_a_child() in ([step, step], [step + 1, step + 1], busy)
        until(lambda: model.predict_one({"x": 1}) == 8)
