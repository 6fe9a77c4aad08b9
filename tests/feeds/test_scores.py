"""Live scores, against a plain record of predictions and scikit-learn's metrics."""

import json
import logging
import random

import numpy as np
import pytest
from sklearn import metrics

import sapwood
from sapwood.cli.main import main
from sapwood.feeds.scores import figures, recording
from tests.feeds.helpers import BIG, event, lines, row

TABLE = "CREATE TABLE t (id int PRIMARY KEY, x float8, note text, y {})"
WAITS = recording.digest_of("waits").to_bytes(8, "little")
LABELS = {
    "bool": lambda x, rng: x + rng.gauss(0, 0.3) > 0.8,
    "text": lambda x, rng: "cab"[int(3 * x + rng.random()) % 3],
    "float8": lambda x, rng: 1e6 + x + rng.random(),
}


def exact(kind="bool", **parameters):
    """It is a fresh fit after every change, so forgetting does not alter its answers."""
    made = sapwood.DynamicTreeRegressor if kind == "float8" else sapwood.DynamicTreeClassifier
    return made(epsilon=0, max_depth=3, **parameters)


def history(kind, steps=400):
    """Pairs of a row before and after. A few rows with labels come first."""
    rng, table = random.Random(1), {}
    for step in range(steps):
        x, old = rng.random(), step > 30 and rng.random() < 0.6 and rng.choice([*table.values()])
        if not old:
            new = row(step, x, y=LABELS[kind](x, rng) if step < 30 or rng.random() < 0.3 else None)
        else:
            label = {"y": LABELS[kind](old["x"], rng)}
            change = rng.choice([label] * 4 + [{"x": x}, {"y": None}, {"id": step}, None])
            new = change and table.pop(old["id"]) | change
            table.pop(old["id"], None)
        table |= {new["id"]: new} if new else {}
        yield old or None, new


def expected(kind, changes):
    """Each scored row's label and first answer, and how many rows wait."""
    model, answers, labels, learned = exact(kind), {}, {}, set()
    ask = model.predict_one if kind == "float8" else model.predict_proba_one
    for old, new in changes:
        answer, was_learned = old and answers.pop(old["id"]), old and old["id"] in learned
        if old and labels.pop(old["id"]) is not None:
            model.delete([old["id"]])
        if new:
            key, x = new["id"], {"x": new["x"], "note": new["note"]}
            is_kept = was_learned or (old and new["y"] is not None)
            answers[key], labels[key] = answer if is_kept else ask(x), new["y"]
            if was_learned or new["y"] is not None:
                learned.add(key)
            if new["y"] is not None:
                model.learn_one(x, new["y"], key=key)
    scored = [(y, answers[key]) for key, y in labels.items() if y is not None and answers[key]]
    return *zip(*scored, strict=True), sum(y is None for y in labels.values())


def check(live, kind, changes):
    y, answers, waits = expected(kind, changes)
    assert (live["rows"], live["waiting"]) == (len(y), waits)
    if kind == "float8":
        found = {"mae": metrics.mean_absolute_error(y, answers), "r2": metrics.r2_score(y, answers)}
        found |= {"predicted": np.mean(answers), "actual": np.mean(y)}
        constant = {"mae": np.mean(abs(y - np.median(y))), "rmse": np.std(y)}
    else:
        classes, counts = np.unique(y, return_counts=True)
        proba = np.array([[answer.get(label, 0.0) for label in classes] for answer in answers])
        found = {"log_loss": metrics.log_loss(y, proba)}
        found["accuracy"] = metrics.accuracy_score(y, classes[proba.argmax(1)])
        constant = {"accuracy": counts.max() / len(y)}
        constant["log_loss"] = metrics.log_loss(y, [counts / len(y)] * len(y))
    if kind == "bool":
        proba = proba.astype(np.float32)  # as they are kept, which can make a tie of a near one
        found["roc_auc"] = metrics.roc_auc_score(y, proba[:, 1])
        found["average_precision"] = metrics.average_precision_score(y, proba[:, 1])
        found |= {"predicted": proba[:, 1].mean(), "actual": np.mean(y)}
        constant |= {"roc_auc": 0.5, "average_precision": np.mean(y)}
    assert {name: live[name] for name in found} == pytest.approx(found, rel=1e-5)
    assert {name: live["baseline"][name] for name in constant} == pytest.approx(constant)
    bins = live["calibration"]
    assert sum(each["rows"] for each in bins) == len(y)
    assert min(b["rows"] for b in bins) >= 20
    assert sum(b["rows"] * b["actual"] for b in bins) == pytest.approx(len(y) * live["actual"])
    assert json.loads(json.dumps(live, allow_nan=False)) == live


def as_events(changes):
    for lsn, (old, new) in enumerate(changes, 1):
        moves = old and new and old["id"] != new["id"]
        ops = "dc" if moves else "u" if old and new else "d" if old else "c"
        for op in ops:
            made = event(op, None if op == "d" else new, {"id": old["id"]} if op == "d" else None)
            made["source"] |= {"lsn": lsn, "ts_ms": lsn}
            yield made


@pytest.mark.parametrize("kind", LABELS)
def test_events_are_scored_by_the_answers_given_before_their_labels(apply, path, kind):
    changes, predictor = list(history(kind)), path.with_name("live.sapwood")
    for part in changes[:150], changes[150:]:
        apply(*as_events(part), model=exact(kind), publish=predictor)
    check(apply.status.scores, kind, changes)
    assert sapwood.load(path).metadata_["live"] == apply.status.scores
    assert sapwood.load(predictor).metadata_["live"] == apply.status.scores


def test_a_table_is_scored_likewise(db, sync):
    changes = list(history("bool", 250))
    db(TABLE.format("bool"))
    sync(exact())
    for part in changes[:100], changes[100:]:
        for old, new in part:
            if not old:
                db("INSERT INTO t VALUES (%s, %s, %s, %s)", *new.values())
            elif not new:
                db("DELETE FROM t WHERE id = %s", old["id"])
            else:
                update = "UPDATE t SET id = %s, x = %s, note = %s, y = %s WHERE id = %s"
                db(update, *new.values(), old["id"])
        sync()
    check(sync.status.scores, "bool", changes)


def outline(status):
    return status.scores["rows"], status.scores["waiting"], status.scores["actual"]


def test_a_snapshot_scores_only_the_rows_that_waited(db, sync):
    db(TABLE.format("bool"))
    db("INSERT INTO t SELECT n, n % 10, 'a' FROM generate_series(0, 79) n")
    db("UPDATE t SET y = x > 4 WHERE id < 50")
    sync(exact())
    assert outline(sync.status) == (0, 30, None)
    db("UPDATE t SET y = x > 4 WHERE id BETWEEN 50 AND 59")
    sync()
    assert outline(sync.status) == (10, 20, 0.5)
    # Each row's new x would give its label away, if it were predicted now.
    db("UPDATE t SET y = x < 5, x = 9 - x WHERE id BETWEEN 60 AND 69")
    db("DELETE FROM t WHERE id IN (50, 51, 79); UPDATE t SET y = true WHERE id = 52")
    db("INSERT INTO t VALUES (100, 9, 'a', true), (101, 9, 'a', NULL)")
    for _ in range(2):
        sync(resnapshot=True)
        assert outline(sync.status) == (18, 10, 11 / 18)
        assert sync.status.scores["accuracy"] == 7 / 18
    db("TRUNCATE t")
    sync()
    assert outline(sync.status) == (0, 0, None)


def test_a_row_halfway_through_a_transaction_is_not_scored(db, sync):
    db(TABLE.format("bool"))
    db("INSERT INTO t VALUES (1, 0, 'a', false), (2, 9, 'a', true), (3, 0, 'a', NULL)")
    sync(exact())
    db("BEGIN; UPDATE t SET x = 9 WHERE id = 3; UPDATE t SET y = true WHERE id = 3; COMMIT")
    sync()
    assert (sync.status.scores["rows"], sync.status.scores["accuracy"]) == (1, 0)


@pytest.mark.parametrize(
    ("transactions", "room", "accuracy"),
    [([1, 2, 2, 2], 9, 0), ([1, 2, 2, 2], 0, 0), ([1, 2, 2, 3], 9, 1), ([None] * 4, 9, 1)],
)
def test_nor_is_it_among_events(apply, monkeypatch, transactions, room, accuracy):
    monkeypatch.setattr(recording, "MOST_REDONE", room)
    events = [event("c", row(3, 0, y=None)), *(event("u", row(3, x, y=None)) for x in (8, 9))]
    events.append(event("u", row(3, 9)))
    for each, number in zip(events, transactions, strict=True):
        each["source"]["txId"] = number
    apply(event("r", row(1, 0, y=False)), event("r", row(2, 9)), *events, model=exact())
    assert (apply.status.scores["rows"], apply.status.scores["accuracy"]) == (1, accuracy)


def test_rows_that_swap_keys_are_not_scored_by_each_others_answers(db, sync):
    db(TABLE.format("bool").replace("KEY", "KEY DEFERRABLE"))
    db("ALTER TABLE t REPLICA IDENTITY FULL")
    db("INSERT INTO t VALUES (1, 0, 'a', false), (2, 9, 'a', true)")
    db("INSERT INTO t VALUES (3, 0, 'a', NULL), (4, 9, 'a', NULL), (5, 9, 'a', NULL)")
    sync(exact())
    db("UPDATE t SET id = CASE id WHEN 5 THEN 5 ELSE 7 - id END, y = x > 5 WHERE id > 2")
    sync()
    assert outline(sync.status)[:2] == (1, 0)
    assert sync.status.scores["accuracy"] == 1


def test_an_update_without_a_large_value_keeps_the_answer(db, sync):
    db(TABLE.format("bool") + "; ALTER TABLE t ALTER note SET STORAGE EXTERNAL")
    db(f"INSERT INTO t VALUES (1, 0, {BIG}, true), (2, 0, 'a', false), (3, 0, NULL, false)")
    db(f"INSERT INTO t VALUES (4, 0, {BIG}, NULL)")
    sync(exact())
    db("UPDATE t SET x = 1 WHERE id = 4; UPDATE t SET y = true WHERE id = 4")
    sync()
    assert (sync.status.scores["rows"], sync.status.scores["accuracy"]) == (1, 1)


@pytest.mark.parametrize("window", [None, 20])
def test_events_that_come_again_are_scored_once(apply, monkeypatch, window):
    monkeypatch.setattr(recording, "MOST_SCORED", 40)
    rows = [row(n, n * 7 % 11, y=n % 3 == 0) for n in range(100)]
    changes = [(None, each) for each in rows[:50]]
    for each in rows[50:]:
        changes += [(None, each | {"y": None}), (each, each)]
    apply(*as_events(changes), model=exact(window=window))
    first = apply.status.scores
    assert first["rows"] == 40
    apply(*as_events(changes))
    apply(*(event("r", each) for each in rows))
    names = ["rows", "waiting", "log_loss", "roc_auc", "actual"]
    assert [apply.status.scores[n] for n in names] == pytest.approx([first[n] for n in names])


def test_a_change_of_key_without_a_position_is_told_by_its_values(apply):
    apply(*(event("r", row(n, n, y=n > 4)) for n in range(10)), model=exact())
    apply(event("d", before={"id": 3}), event("c", row(13, 3, y=False)))
    assert apply.status.scores["rows"] == 0
    apply(event("d", before={"id": 4}), event("c", row(14, 2, y=False)))
    assert apply.status.scores["rows"] == 1


def test_the_oldest_waiting_rows_go_unscored(apply, monkeypatch):
    monkeypatch.setattr(recording, "MOST_ROWS", 110)
    monkeypatch.setattr(recording, "FEW_BYTES", 0)  # so they are saved as many would be
    apply(event("r", row(-1, 0, y=False)), event("r", row(-2, 200)), model=exact())
    apply(*(event("c", row(n, n, y=None)) for n in range(60)))
    apply(*(event("c", row(n, n, y=None)) for n in range(60, 115)))
    assert apply.status.scores["waiting"] == 104
    apply(*(event("u", row(n, n, y=n >= 11)) for n in range(115)))
    assert outline(apply.status) == (104, 0, 1)


def test_fewer_rows_wait_when_classes_make_their_answers_long(apply, path, monkeypatch):
    monkeypatch.setattr(recording, "MOST_BYTES", 6700)
    apply(event("r", row(-1, y="early")), model=exact())
    apply(*(event("c", row(n, y=None)) for n in range(150)))
    apply(*(event("r", row(-n, n, y=f"class {n}")) for n in range(2, 11)))
    apply(event("c", row(150, y=None)))
    assert sapwood.load(path).metadata_["feed"]["scores"]["waiting"]["tables"][0].shape == (
        91,
        27 + 4 * 10,
    )
    apply(*(event("u", row(n, y="early" if n >= 60 else "late")) for n in range(150)))
    assert outline(apply.status) == (90, 1, 1)


@pytest.mark.parametrize("by", ["event", "command", "delete", "delete_one", "clear"])
def test_nothing_is_written_of_a_deleted_row(apply, path, by):
    rows = [row("ann", y="no"), row("bob", 2, y="yes"), row("waits", y=None)]
    apply(*(event("c", each) for each in [*rows, row("scored", 3, y="unheard")]), model=exact())
    state = sapwood.load(path).metadata_["feed"]["scores"]
    assert WAITS in state["waiting"]["tables"][0].tobytes()
    assert "unheard" in state["labels"]
    if by == "event":
        apply(event("d", before={"id": "waits"}), event("d", before={"id": "scored"}))
    elif by == "command":
        assert main(["update", str(path), "--delete", "waits,scored"]) == 0
    else:
        model = sapwood.load(path)
        model.clear() if by == "clear" else getattr(model, by)("scored")
        model.save(path)
        apply(event("c", row("later", y="no")))
    live = sapwood.load(path).metadata_["live"]
    assert (live["rows"], live["waiting"]) == (by != "clear", 0)
    for trace in WAITS, b"unheard":
        assert trace not in path.read_bytes()
    assert (b"waits" in path.read_bytes()) == (by not in ("event", "command"))  # it was not deleted


@pytest.mark.parametrize("leaks", [True, False])
def test_a_column_that_gives_a_rare_label_away_is_named_once(apply, caplog, leaks):
    rng, events = random.Random(0), []
    for n in range(500):
        y, idle = rng.random() < 0.1, dict.fromkeys("abcdefghijk", 1)
        arrives = {"id": n, "x": rng.random(), "touched": 0, **idle, "refund": None, "y": None}
        refund = 5 if (y if leaks else n % 10 == 0) else None
        labelled = arrives | {"touched": rng.random(), "refund": refund, "y": y}
        events += [event("c", arrives), event("u", labelled)]
    with caplog.at_level(logging.WARNING, "sapwood.feeds"):
        apply(*events[:800], model=sapwood.DynamicTreeClassifier(max_depth=1))
        apply(*events[800:])
    assert apply.status.scores["roc_auc"] < 0.65
    assert len(caplog.messages) == leaks
    assert not leaks or "--drop refund" in caplog.text


def test_the_history_is_bounded_and_thins_with_age(monkeypatch):
    points = []
    for second in range(2000):
        monkeypatch.setattr(figures.time, "time", lambda second=second: second)
        points = figures.extended(points, {"rows": 20 + second, "waiting": 0})
    assert figures.extended(points, {"rows": 2019, "waiting": 5}) == points
    times = [point["time"] for point in points]
    assert len(times) == 100
    assert (times[0], *times[-3:]) == (0, 1997, 1998, 1999)
    assert max(np.diff(times)) < 250


def test_a_users_own_entry_is_not_overwritten(file):
    file.write_text(lines(event("c", row(1))))
    model = exact()
    model.metadata_["live"] = True
    with pytest.raises(ValueError, match="in use for something else"):
        sapwood.follow(file, model, key="id", target="y")
