"""An event removes the row that it is about, from the table that it is of, or is refused."""

import os
import threading

import pytest

import sapwood
from tests.feeds.helpers import catch_up, event, held, lines, wrapped

ANN = {"id": 1, "email": "ann@x", "n": 7, "a": 5, "y": True}
BOB = {"id": 2, "email": "bob@x", "n": 0, "a": 6, "y": False}


def only(key, **fillers):
    """A delete as it comes from a table whose replica identity is its primary key, `id`."""
    return event("d", before={"id": key, "email": "", "n": 0, "a": 0, "y": None, **fillers})


@pytest.mark.parametrize("drop", [None, "id"])
@pytest.mark.parametrize("key", ["email", "n", ["email", "a"]])
def test_a_filler_is_not_taken_for_the_key(apply, path, key, drop):
    before = apply(event("c", ANN), event("c", BOB), key=key, drop=drop)
    with pytest.raises(ValueError, match=r"line 3: .*not sent.*REPLICA IDENTITY FULL"):
        apply(only(1), key=key)
    assert held(sapwood.load(path)) == before


@pytest.mark.parametrize("filler", [0, "1970-01-01T00:00:00.000000Z", "AA=="])
def test_a_filler_in_one_part_of_the_key(apply, filler):
    with pytest.raises(ValueError, match="REPLICA IDENTITY FULL"):
        apply(event("c", ANN), only(1, n=filler), key=["id", "n"])


def test_a_default_in_the_schema_is_a_filler(apply):
    field = {"type": "string", "field": "email", "default": "none"}
    events = event("c", ANN), only(1, email="none")
    with pytest.raises(ValueError, match="REPLICA IDENTITY FULL"):
        apply(*(wrapped(each, field) for each in events), key="email")


def test_a_default_without_a_schema_is_doubted_and_then_refused(apply, caplog):
    with pytest.raises(ValueError, match=r"line 4: .*REPLICA IDENTITY FULL"):
        apply(
            event("c", ANN), event("c", BOB), *(only(n, email="none") for n in (1, 2)), key="email"
        )
    assert "REPLICA IDENTITY FULL" in caplog.text


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("full", [True, False])
@pytest.mark.parametrize("key", ["id", ["id", "email"]])
def test_a_key_that_really_is_zero(apply, key, full, labelled):
    zero = {**ANN, "id": 0, "y": labelled or None}
    apply(event("c", zero), event("c", BOB), key=key)
    delete = event("d", before=zero) if full else only(0, email="ann@x" * (key != "id"))
    assert len(apply(delete, delete, key=key)) == 1  # the second is a replay


def test_defaults_beside_the_primary_key_are_no_fault(apply, caplog):
    rows = apply(event("c", ANN), event("c", BOB), only(1, email="none"), only(9, email="none"))
    assert (rows.keys(), caplog.text) == ({2}, "")


def of(name, op, key=None):
    *database, schema, table = name.split(".")
    row = {"id": key, "x": 1, "y": 0}
    made = event(op, row if op == "c" else None, row if op == "d" else None, table, schema)
    return {**made, "source": {**made["source"], "db": (database or ["shop"])[0]}}


@pytest.mark.parametrize(
    "other", [("archive.t", "c", 2), ("archive.t", "d", 1), ("old.public.t", "t")]
)
@pytest.mark.parametrize("table", [None, "t"])
def test_a_table_of_the_same_name_elsewhere_is_refused(apply, path, table, other):
    apply(of("public.t", "c", 1), table=table)
    with pytest.raises(ValueError, match=r"line 2: .*not 'shop\.public\.t'; choose with --table"):
        apply(of(*other), skip_malformed=True)
    with pytest.raises(ValueError, match=r"has the rows of the table 'shop\.public\.t'"):
        apply(table="archive.t")
    assert apply(of("public.t", "c", 3), table="shop.public.t").keys() == {1, 3}


@pytest.mark.parametrize("task", [[], ["--task", "classification"]])
def test_a_new_model_learns_neither_of_two_such_tables(command, file, path, task):
    file.write_text(lines(of("archive.t", "c", 1), of("public.t", "c", 2)))
    flags = "--key", "id", "--target", "y", *task, "--table"
    status, printed = command(file, path, *flags, "t")
    assert (status, "a pattern with *" in printed, path.exists()) == (1, True, False)
    assert command(file, path, *flags, "public.t")[0] == 0
    assert held(sapwood.load(path)).keys() == {2}


def test_one_table_becomes_several_by_a_pattern_but_not_back(apply):
    apply(of("a.t", "c", 1), of("a.t", "c", 2), table="t")
    assert apply(of("b.t", "c", 3), of("b.t", "d", 1), table="*.t").keys() == {1, 2, 3}
    with pytest.raises(ValueError, match=r"rows of the tables .*a pattern such as '\*\.t'"):
        apply(table="t")
    assert apply(of("a.t", "t")).keys() == {3}


def test_namesakes_that_an_earlier_release_followed_go_on_under_a_pattern(apply, path):
    apply(of("a.t", "c", 1), of("a.t", "c", 2), table="t")
    model = sapwood.load(path)
    position = model.metadata_["feed"]
    del position["followed"]
    position |= {"fixed_name": ["shop", "a"], "rows_by_table": {"shop.b.t": [2]}}
    model.save(path)
    with pytest.raises(ValueError, match=r"'shop\.a\.t'.*'shop\.b\.t'.*a pattern"):
        apply()
    assert apply(of("a.t", "t"), table="*.t").keys() == {2}


def test_a_model_remembers_its_table_until_it_is_told_of_a_new_name(apply, file, path, tmp_path):
    apply(of("public.t", "c", 1))
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[lines(of("public.u", "d", 1))]).start()
    with pytest.raises(ValueError, match="choose with --table"):
        catch_up(pipe, sapwood.load(path))
    file.write_text("")
    with pytest.raises(ValueError, match="choose with --table"):
        apply(of("public.u", "c", 2))
    assert apply(table="u").keys() == {1, 2}


@pytest.mark.parametrize("ops", ["rr", "cc", "rc"])
def test_a_key_that_is_not_unique_is_refused(apply, file, path, ops):
    rows = ANN, {**BOB, "n": ANN["n"]}
    with pytest.raises(ValueError, match=r"key 7: .*'n' is not unique"):
        apply(*map(event, ops, rows), key="n")
    assert not path.exists()
    assert len(apply()) == 2


@pytest.mark.parametrize("op", "cr")
@pytest.mark.parametrize("later", [event("u", ANN), event("d", before=ANN)])
def test_a_later_event_does_not_excuse_two_rows_with_one_key(file, path, op, later):
    file.write_text(lines(event(op, ANN), event(op, {**BOB, "n": ANN["n"]}), later))
    options = {"key": "n", "target": "y", "watch": True, "save_to": path}
    with pytest.raises(ValueError, match=r"key 7: .*'n' is not unique"):
        sapwood.follow(file, sapwood.DynamicTreeClassifier(), **options).wait(30)
    assert not path.exists()


def test_a_key_that_is_used_again_may_come_again(apply):
    history = event("c", ANN), only(1), event("c", {**ANN, "a": 9})
    overlap = event("r", {**BOB, "a": 9}), event("c", BOB), event("u", {**BOB, "a": 9})
    assert [row[2] for row in apply(*overlap, *history, *history).values()] == [9, 9]


def test_a_key_that_stops_being_unique_stops_a_feed_that_has_no_end(apply, file, path, monkeypatch):
    monkeypatch.setattr("sapwood.feeds.debezium.doubts.PATIENCE", 0.05)
    apply(event("c", ANN), key="n")
    file.write_text(lines(event("c", ANN), event("c", {**BOB, "n": ANN["n"]})))
    for _ in range(2):
        with pytest.raises(ValueError, match="is not unique"):
            sapwood.follow(file, sapwood.load(path), watch=True, save_to=path).wait(30)


def test_events_that_come_again_and_a_second_snapshot_are_no_second_row(apply):
    history = event("c", ANN), event("u", {**ANN, "a": 9})
    assert apply(*history, *history, event("r", {**ANN, "a": 8}))[1][2] == 8


def test_a_model_that_was_fitted_without_keys_takes_no_events(apply):
    model = sapwood.DynamicTreeClassifier().fit({"x": [1, 2]}, [0, 1])
    with pytest.raises(ValueError, match="fitted without keys"):
        apply(of("a.t", "d", 1), model=model)
    assert model.n_rows_ == 2


@pytest.mark.parametrize(
    ("pattern", "a", "b"),
    [
        ("public.orders_*", "public.orders_a", "public.orders_b"),
        ("*.t", "a.t", "b.t"),
        ("t_*", "a.t_1", "b.t_1"),
    ],
)
def test_under_a_pattern_only_a_tables_own_rows_go(apply, pattern, a, b):
    apply(of(a, "c", 1), of(a, "c", 2), of(b, "c", 3), of(b, "c", 4), table=pattern)
    assert apply(of(b, "d", 1), of(b, "d", 4)).keys() == {1, 2, 3}
    assert apply(of(a, "t")).keys() == {3}
    # A row moves to another partition, and the two topics' events cross.
    assert apply(of(a, "c", 3), of(b, "d", 3), of(b, "t")).keys() == {3}
    with pytest.raises(ValueError, match=r"key 3: .*both have it; keys must be unique"):
        apply(of(b, "c", 3))


def test_a_truncate_is_refused_where_the_rows_tables_are_unknown(apply):
    model = sapwood.DynamicTreeClassifier().fit({"x": [1]}, [0], keys=[9])
    with pytest.raises(ValueError, match="truncated, but some of the model's rows may be of other"):
        apply(of("public.t_a", "c", 1), of("public.t_a", "t"), model=model, table="t_*")
    assert apply(table="t_a") == {}


def test_the_keys_of_rows_that_are_gone_are_not_kept(apply, path):
    events = [of("public.t", "c", key) for key in range(5)] + [of("public.t", "d", 4)]
    apply(*events, model=sapwood.DynamicTreeClassifier(window=2), table="t*")
    assert sapwood.load(path).metadata_["feed"]["rows_by_table"] == {"shop.public.t": [3]}
