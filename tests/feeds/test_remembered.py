"""A model that was fitted on a file reads a feed as it would read another such file."""

from datetime import UTC, datetime

import pytest

import sapwood
from sapwood.cli.main import main
from tests.feeds.helpers import event, held, wrapped


def seconds(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.fixture
def fit(path, tmp_path):
    def run(text, *flags):
        (tmp_path / "old.csv").write_text(text.replace(" / ", "\n") + "\n")
        arguments = tmp_path / "old.csv", "-o", path, "--key", "id", "--target", "y", *flags
        assert main(["fit", *map(str, arguments)]) == 0

    return run


DATES = "id,when,y / 1,2024-01-17,a / 2,2024-01-19,b"


@pytest.mark.parametrize("flags", [[], ["--time", "when", "--set", "window=30d"]])
@pytest.mark.parametrize("schema", [None, {"type": "int32", "field": "when"}])
@pytest.mark.parametrize("sent", [19740, 19740.0, "19740"])
def test_a_number_of_days_is_refused_as_a_date(fit, apply, path, sent, schema, flags):
    fit("id,x,when,y / 1,1,2024-01-17,a / 2,2,2024-01-19,b", *flags)
    made = event("c", {"id": 3, "x": 3, "when": sent, "y": "a"})
    with pytest.raises(ValueError, match=r"line 1: column 'when'.*knows it as dates.*schema"):
        apply(wrapped(made, schema) if schema else made)
    assert sapwood.load(path).n_rows_ == 2


@pytest.mark.parametrize("sent", [1705536000000, 1705536000000000])
def test_so_is_a_count_in_any_other_unit_but_seconds(fit, apply, sent):
    fit(DATES)
    with pytest.raises(ValueError, match="knows it as dates"):
        apply(event("c", {"id": 3, "when": sent, "y": "a"}))


def test_dates_that_say_what_they_are(fit, apply):
    fit(DATES)
    sent = [1705536000, "2024-01-18", "2024-01-18T00:00:00Z", 19740]
    events = [event("c", {"id": n, "when": when, "y": "a"}) for n, when in enumerate(sent, 3)]
    events[-1] = wrapped(events[-1], {"name": "io.debezium.time.Date", "field": "when"})
    rows = apply(*events)
    assert {rows[key][0] for key in range(3, 7)} == {seconds(2024, 1, 18)}


def test_the_decimal_mark_and_the_order_of_dates(fit, apply):
    fit("id;pay;day;y / 1;1.234,50;01.31.2024;a / 2;7,25;02.28.2024;b", "--date-order", "mdy")
    texts = event("c", {"id": 3, "pay": "15.000", "day": "04.02.2024", "y": "a"})
    number = event("c", {"id": 4, "pay": 15.5, "day": None, "y": "a"})
    decimal = {"field": "pay", "parameters": {"__debezium.source.column.type": "NUMERIC"}}
    declared = wrapped(event("c", {"id": 5, "pay": "15.000", "day": None, "y": "a"}), decimal)
    rows = apply(texts, number, declared)
    assert (rows[3], rows[4][0], rows[5][0]) == ((15000, seconds(2024, 4, 2), "a"), 15.5, 15)


MARKED = "id,x,note,y / 1,5,p,a / 2,unknown,q,b", "--missing", "unknown,-999"


def test_words_for_a_missing_value_in_events(fit, apply):
    fit(*MARKED)
    rows = apply(
        event("c", {"id": 3, "x": "Unknown", "note": "unknown", "y": "a"}),
        event("c", {"id": 4, "x": -999, "note": "p", "y": "a"}),
        event("u", {"id": 1, "x": 5, "note": "p", "y": "unknown"}),
    )
    assert rows == {2: (None, "q", "b"), 3: (None, None, "a"), 4: (None, "p", "a")}


def test_words_for_a_missing_value_in_a_table(fit, db, sync):
    fit(*MARKED)
    db("CREATE TABLE t (id int PRIMARY KEY, x int, note text, y text)")
    for key in 1, 3:  # in the snapshot, and then in the stream
        db(f"INSERT INTO t VALUES ({key}, -999, 'unknown', 'a'), ({key + 1}, 1, 'p', 'unknown')")
        rows = sync()
    assert rows == dict.fromkeys([1, 3], (None, None, "a"))


def test_a_table_s_time_in_digits_is_a_date(db, sync):
    db("CREATE TABLE t (id int PRIMARY KEY, x int, at int, y bool)")
    db("INSERT INTO t SELECT n, 1, 20250100 + n, true FROM generate_series(1, 5) n")
    assert sync(sapwood.DynamicTreeClassifier(window="2d"), time="at").keys() == {3, 4, 5}
    db("INSERT INTO t VALUES (6, 1, 20250106, true)")
    assert sync().keys() == {4, 5, 6}


def test_a_code_that_has_lost_its_zeros(fit, apply):
    fit("id,code,y / 1,020,a / 2,07,b / 3,007,b")
    rows = apply(*(event("c", {"id": n, "code": c, "y": "a"}) for n, c in [(4, 20), (5, 31)]))
    assert (rows[4][0], rows[5][0]) == ("020", "31")
    with pytest.raises(ValueError, match="fits the known codes"):
        apply(event("c", {"id": 6, "code": 7, "y": "a"}))


def test_a_feeds_own_codes_are_never_merged(apply):
    apply(event("c", {"id": 1, "code": "020", "y": "a"}))
    assert apply(event("c", {"id": 2, "code": "20", "y": "a"}))[2][0] == "20"


@pytest.mark.parametrize(
    ("written", "sent", "left"), [(("7", "8"), str, {9}), (("007", "008"), int, {"9"})]
)
def test_keys_of_another_type_find_their_rows(fit, apply, written, sent, left):
    fit("id,x,y / {},1,a / {},2,b".format(*written))
    apply(event("d", before={"id": sent(7)}), event("c", {"id": sent(9), "x": 1, "y": "a"}))
    assert apply(event("d", before={"id": sent(8)})).keys() == left


def test_the_column_of_weights(fit, apply, db, sync, path):
    fit("id,x,w,y / 1,1,2,a / 2,2,3,b", "--weight", "w")
    apply(event("c", {"id": 3, "x": 3, "w": 0.5, "y": "a"}))
    assert sapwood.load(path).rows()["weight"].to_pylist() == [2, 3, 0.5]
    db("CREATE TABLE t (id int PRIMARY KEY, x int, w float8, y text)")
    for key in 1, 2:
        db(f"INSERT INTO t VALUES ({key}, 1, {key + 5}, 'a')")
        sync()
    assert sapwood.load(path).rows()["weight"].to_pylist() == [6, 7]


FAR = datetime.now().year + 27


def test_a_mistyped_year_is_a_malformed_event(apply, path):
    def on(key, year):
        return event("c", {"id": key, "x": 1, "at": f"{year}-03-0{key}T00:00:00Z", "y": 0})

    model = sapwood.DynamicTreeClassifier(window="30d")
    with pytest.raises(ValueError, match=rf"line 3: time: .*{FAR}.*--skip-malformed"):
        apply(on(1, 2025), on(2, 2025), on(3, FAR), on(4, 2025), model=model, time="at")
    assert held(sapwood.load(path)).keys() == {1, 2}
    assert (apply(skip_malformed=True).keys(), apply.status.skipped) == ({1, 2, 4}, 1)


@pytest.mark.parametrize("before", ["nothing", "no rows", "rows"])
def test_a_mistyped_year_in_a_table(db, sync, path, before):
    db("CREATE TABLE t (id int PRIMARY KEY, x int, at date, y bool)")
    model, options = sapwood.DynamicTreeClassifier(window="30d"), {"time": "at"}
    if before == "rows":
        db("INSERT INTO t VALUES (0, 1, '2025-03-01', true)")
    saved = {} if before == "nothing" else sync(model, **options)
    rows = f"(1, 1, '2025-03-01', true), (2, 1, '{FAR}-03-02', true), (3, 1, '2025-03-03', true)"
    db(f"INSERT INTO t VALUES {rows}")
    run = sapwood.follow(db.url, model, table="t", target="y", save_to=path, **options)
    with pytest.raises(ValueError, match=rf"the row with key 2: time: .*{FAR}"):
        run.wait(30)
    assert held(model) == saved
    rows = sync(model, skip_malformed=True, **options)
    assert (rows.keys(), sync.status.skipped) == ({*saved, 1, 3}, 1)


def test_a_row_that_is_too_old_is_not_dropped_in_silence(apply):
    events = [
        event("c", {"id": n, "x": 1, "at": 1_700_000_000 - n * 10**6, "y": 0}) for n in (0, 1)
    ]
    with pytest.warns(UserWarning, match="too old"):
        apply(*events, model=sapwood.DynamicTreeClassifier(window="1d"), time="at")


def test_a_snapshot_ends_the_record_of_percent_signs(fit, db, sync, path):
    fit("id,rate,y / 1,10%,a")
    assert sapwood.load(path).metadata_["conventions"]["percent"] == ["rate"]
    db("CREATE TABLE t (id int PRIMARY KEY, rate int, y text); INSERT INTO t VALUES (1, 10, 'a')")
    assert sync() == {1: (10, "a")}
    assert "percent" not in sapwood.load(path).metadata_["conventions"]
