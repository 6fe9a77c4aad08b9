import base64
import json
import os
import random
import threading

import pytest

import sapwood
from sapwood.feeds.debezium import lines as lines_module
from sapwood.feeds.debezium import unsent
from sapwood.feeds.debezium.unsent import saved_texts
from tests.feeds.helpers import MARKER, catch_up, event, held, lines, row, until, wrapped

ROLES = {"key": "id", "target": "y"}


@pytest.mark.parametrize("wrap", [lambda e: e, wrapped, lambda e: {"schema": None, "payload": e}])
def test_each_kind_of_event(apply, wrap):
    def step(*events):
        return apply(*map(wrap, events))

    assert step(event("r", row(1)), event("c", row(2, y=False))) == {
        1: (1.5, "a", True),
        2: (1.5, "a", False),
    }
    assert step(event("u", row(1, 7), row(1)))[1] == (7, "a", True)
    assert step(event("d", before={"id": 2}), None, event("d", before={"id": 99})).keys() == {1}
    assert step(event("u", row(5), {"id": 1})).keys() == {5}
    notices = {"op": "m", "message": {}}, {"ts_ms": 1}, {"status": "BEGIN"}, {"ddl": "DROP"}
    assert step(*notices).keys() == {5}
    assert (apply.status.events, apply.status.skipped) == (0, 0)
    assert step({"op": "t"}) == {}
    assert step(event("c", row(6))).keys() == {6}


def test_a_row_is_held_only_while_it_has_a_label(apply):
    assert apply(event("c", row(1, y=None))) == {}
    assert apply(event("u", row(1))).keys() == {1}
    assert apply(event("u", row(1, y=None))) == {}


def test_columns_keep_the_tables_order_and_roles_are_remembered(apply, file, path):
    apply(event("c", {"z": 1, "id": 1, "email": "e", "y": "a", "b": 2}), drop="email")
    file.write_text(lines(event("c", {"z": 3, "id": 2, "email": "f", "y": "b", "b": 4})))
    model, _ = catch_up(file, sapwood.load(path))
    assert list(model.feature_names_in_) == ["z", "b"]
    assert held(model) == {1: (1, 2, "a"), 2: (3, 4, "b")}
    with pytest.raises(ValueError, match="target is 'y', not 'z'"):
        sapwood.follow(file, model, target="z")


def test_a_key_of_several_columns(apply):
    first, second = row(1, note="a"), row(1, note="é")
    rows = apply(event("c", first), event("c", second), key=["id", "note"])
    assert rows.keys() == {'[1, "a"]', '[1, "é"]'}
    assert apply(event("d", before=first), key=None).keys() == {'[1, "é"]'}


@pytest.mark.parametrize(("keys", "two"), [([2**70, 2.0], "2"), ([2.0, 2**70], 2)])
def test_keys_that_are_no_integers_of_64_bits(apply, path, keys, two):
    keys = [*keys, 2.5, "a"]
    assert len(apply(*(event("c", row(key)) for key in keys))) == 4
    assert sapwood.load(path).delete([str(2**70), two, "2.5", "a"]) == 4
    assert apply(*(event("d", before={"id": key}) for key in keys)) == {}


@pytest.mark.parametrize("seed", range(3))
def test_random_histories_with_replays_end_as_the_table(file, path, seed):
    rng, table, events = random.Random(seed), {}, []
    for step in range(400):
        key = rng.choice([*table, *range(10)])
        new = row(key, rng.random(), f"{step:200}", rng.choice([0, 1, 2, None]))
        if key not in table:
            events.append(event("c", new))
        elif rng.random() < 0.2:
            events += [event("d", before={"id": table.pop(key)["id"]}), None]
            continue
        elif rng.random() < 0.3:
            new = {**table.pop(key), "id": 100 + step}
            events += [event("d", before={"id": key}), None, event("c", {**new, "note": MARKER})]
        elif rng.random() < 0.5:
            new["note"] = table[key]["note"]
            events.append(event("u", {**new, "note": MARKER}))
        else:
            events.append(event("u", new))
        table[new["id"]] = new
    expected = {k: (r["x"], r["note"], r["y"]) for k, r in table.items() if r["y"] is not None}

    sapwood.DynamicTreeClassifier().save(path)
    for start in range(0, len(events), 37):
        with file.open("a") as out:
            out.write(lines(*events[start : start + 37]))
        model, _ = catch_up(file, sapwood.load(path), save_to=path, **ROLES)
    assert held(model) == expected
    for start in rng.sample(range(len(events)), 10):
        file.write_text(lines({"ts_ms": start}, *events[start:]))
        assert held(catch_up(file, sapwood.load(path))[0]) == expected


@pytest.mark.parametrize(
    "marker",
    [
        MARKER,
        base64.b64encode(MARKER.encode()).decode(),
        [MARKER],
        list(MARKER.encode()),
        {MARKER: MARKER},
    ],
)
def test_an_unavailable_value_keeps_the_stored_one(apply, marker):
    apply(event("c", row(1, note="long")))
    assert apply(event("u", row(1, 2, marker))) == {1: (2, "long", True)}


def test_an_expired_row_stays_out_unless_its_unavailable_value_is_in_before(apply):
    model = sapwood.DynamicTreeClassifier(window=1)
    apply(event("c", row(1)), event("c", row(2)), model=model)
    assert apply(event("u", row(1, note=MARKER), row(1, note="b"))) == {1: (1.5, "b", True)}
    assert apply(event("u", row(2, note=MARKER))) == {1: (1.5, "b", True)}


def test_an_unavailable_value_that_is_unknown_stops_the_run_until_it_is_sent(apply, path):
    apply(event("c", row(1)))
    with pytest.raises(ValueError, match=r"key 2: .*large value in 'note'.*REPLICA IDENTITY FULL"):
        apply(event("u", row(2, note=MARKER)))
    assert held(sapwood.load(path)).keys() == {1}
    assert apply(event("u", row(2, note="b")))[2] == (1.5, "b", True)


def test_an_update_that_lacks_a_column_wipes_no_value(apply, path):
    before = apply(event("c", row(1)))
    with pytest.raises(ValueError, match=r"line 2: .*'note'"):
        apply(event("u", {"id": 1, "x": 2, "y": True}))
    assert held(sapwood.load(path)) == before


def test_the_rows_that_wait_for_a_label_are_bounded(apply, path, monkeypatch):
    monkeypatch.setattr(unsent, "MAX_WAITING", 3)
    apply(*(event("c", row(key, y=None)) for key in range(9)), event("d", before={"id": 7}))
    assert [key for key, _ in saved_texts(sapwood.load(path).metadata_["feed"])] == [6, 8]


MALFORMED = [
    ("{nope", "invalid JSON at character 2"),
    ("[1]", "must be a JSON object"),
    ("[" * 100_000, "nested too deeply"),
    ('"\udcff"', "not UTF-8"),
    ('{"schema":7,"payload":{}}', "schema"),
    (row(3), 'no "op"'),
    ({"op": ["c"]}, "unknown op"),
    (event("c"), 'no row in "after"'),
    (event("d"), "the delete has no 'id'"),
    (event("c", row(None)), "no value for the key 'id'"),
    (event("u", row("\ud800", y=None), {"id": 1}), "surrogate"),
    (event("c", {"id": 3, "x": 1}), "no column 'y'"),
    (event("c", {**row(3), "new": 1}), "unknown column 'new'"),
    (event("u", row(3, "much"), {"id": 1}), "column 'x'"),
    (event("u", row(3, float("inf")), {"id": 1}), "infinity"),
    (event("c", row(3, {"scale": 10**9, "value": "AQ=="})), "column 'x'"),
    (event("c", row(3, y="yes")), "labels mix"),
    (event("t", table="orders"), "choose with --table"),
]


@pytest.mark.parametrize(("bad", "cause"), MALFORMED, ids=[cause for _, cause in MALFORMED])
def test_a_malformed_event_stops_the_run_or_is_counted(file, path, bad, cause):
    bad = bad if isinstance(bad, str) else json.dumps(bad)
    text = lines(event("c", row(1))) + f"\n{bad}\n" + lines(event("c", row(2)))
    file.write_text(text, errors="surrogateescape")
    with pytest.raises(ValueError, match=f"events.jsonl, line 3: .*{cause}"):
        catch_up(file, save_to=path, **ROLES)
    assert held(sapwood.load(path)).keys() == {1}
    model, status = catch_up(file, sapwood.load(path), skip_malformed=True)
    assert (held(model).keys(), status.events, status.skipped) == ({1, 2}, 1, 1)


def test_a_line_that_is_too_long_is_never_held_whole(apply, monkeypatch):
    monkeypatch.setattr(lines_module, "MAX_LINE", 1000)
    monkeypatch.setattr(lines_module, "BLOCK", 300)
    events = event("c", row(1, note="n" * 5000)), event("c", row(2))
    assert apply(*events, skip_malformed=True).keys() == {2}
    assert apply(event("c", row(3))).keys() == {2, 3}
    assert apply.status.events == 1


def test_a_table_is_chosen_by_pattern(apply):
    events = [event("c", row(n), table=name) for n, name in enumerate(["a_1", "b", "a_2"])]
    assert apply(*events, event("t", table="b"), table="public.a_*").keys() == {0, 2}
    assert apply(event("t", table="b")).keys() == {0, 2}


def test_a_last_line_without_an_end(file, apply):
    whole = lines(event("c", row(1)), event("c", row(2)))
    file.write_text("\ufeff" + whole[:-20])
    assert apply(skip_malformed=True).keys() == {1}
    file.write_text("\ufeff" + whole[:-1])
    assert apply().keys() == {1, 2}
    file.write_text("\ufeff" + whole + "?\n")
    with pytest.raises(ValueError, match="line 3"):
        apply()


def test_watching_a_file_that_grows_rotates_and_is_rewritten(file, path):
    model = sapwood.DynamicTreeClassifier()
    first = lines(event("c", row(1)))
    with sapwood.follow(file, model, watch=True, save_to=path, save_every=0.05, **ROLES) as run:
        with file.open("a", buffering=1) as out:
            out.write(first[:30])
            out.flush()
            assert not run.wait(0.25)
            out.write(first[30:])
        until(lambda: path.exists() and held(sapwood.load(path)).keys() == {1})
        file.rename(file.with_suffix(".old"))
        file.write_text(lines(event("c", row(2))))
        until(lambda: held(model).keys() == {1, 2})
        file.write_text(lines(event("c", row(3)), event("c", row(4))))
        until(lambda: held(model).keys() == {1, 2, 3, 4} and run.status.lag == 0)
    assert catch_up(file, sapwood.load(path))[1].events == 0


def test_the_end_of_a_file_that_was_rotated_meanwhile_is_not_lost(apply, file, path):
    apply(event("c", row(1)))
    file.write_text(lines(event("c", row(1)), event("d", before={"id": 1})))
    rotated = file.rename(f"{file}.1")
    with pytest.raises(ValueError, match=r"now .*events\.jsonl\.1.*follow that one first"):
        apply(event("c", row(2)))
    catch_up(rotated, sapwood.load(path), save_to=path)
    assert apply().keys() == {2}


def test_a_named_pipe_while_other_threads_predict(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    model, answers = sapwood.DynamicTreeRegressor(), set()
    with sapwood.follow(pipe, model, **ROLES) as run:
        text = lines(*(event("c", row(key, key, y=2.5)) for key in range(3000)))
        threading.Thread(target=pipe.write_text, args=[text]).start()
        while not run.wait(0.001):
            answers.add(model.predict_one({"x": 1}))
    assert answers <= {None, 0.0, 2.5}
    assert (run.status.rows, run.status.scores["rows"], run.status.scores["mae"]) == (3000, 2999, 0)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"key": None}, ValueError, "--key"),
        ({"target": None}, ValueError, "--target"),
        ({"drop": "y"}, ValueError, "the target 'y' cannot"),
        ({"key": [1]}, TypeError, "must be a string"),
        ({"save_every": 0}, ValueError, "save_every"),
        ({"save_to": "no/such/folder/m"}, FileNotFoundError, "folder"),
        ({"resnapshot": True}, ValueError, "for PostgreSQL"),
        ({"model": object()}, TypeError, "dynamic model"),
        ({"model": sapwood.DynamicTreeClassifier(epsilon=2)}, ValueError, "epsilon"),
        ({"model": sapwood.DynamicTreeClassifier(window="2d")}, ValueError, "--time"),
        ({"publish_every": 0}, ValueError, "publish_every"),
        ({"publish": "no/such/folder/m"}, FileNotFoundError, "folder"),
        ({"publish": "m", "save_to": "./m"}, ValueError, "is also the model's file"),
        ({"source": "."}, IsADirectoryError, "directory"),
    ],
)
def test_a_bad_request_is_refused_at_once(file, options, error, cause):
    with pytest.raises(error, match=cause):
        sapwood.follow(
            **{"source": file, "model": sapwood.DynamicTreeClassifier(), **ROLES, **options}
        )
