import base64
import json
import os
import random
import threading
from datetime import UTC, date, datetime, timedelta

import pytest

import sapwood
from sapwood.feeds.debezium import lines as lines_module
from sapwood.feeds.debezium import unsent
from tests.feeds.helpers import MARKER, catch_up, event, held, lines, until, wrapped

ROLES = {"key": "id", "target": "y"}


def row(key, x=1.5, note="a", y=True):
    return {"id": key, "x": x, "note": note, "y": y}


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
    assert [key for key, _ in sapwood.load(path).metadata_["feed"]["waiting"]] == [6, 8]


def seconds(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


MOMENT = seconds(2018, 6, 20, 15, 13, 16, 945104)
DECIMAL = "org.apache.kafka.connect.data.Decimal"
DAY = {"year": 2018, "month": 6, "day": 20}
CLOCK = {"hour": 15, "minute": 13, "second": 16, "nanos": 945_104_000}
SPAN = {
    "years": 1,
    "months": 2,
    "days": 3,
    "hours": 4,
    "minutes": 5,
    "seconds": 6,
    "nanos": 5 * 10**8,
}
NO_DETAILS, INFINITE = {"specialValue": None}, {"specialValue": "POSITIVE_INFINITY"}


def structured(name):
    return {"type": "struct", "name": f"io.debezium.time.Structured{name}"}


@pytest.mark.parametrize(
    ("field", "sent", "value"),
    [
        ({"name": DECIMAL, "parameters": {"scale": "2"}}, "MDk=", 123.45),
        ({"name": DECIMAL, "parameters": {"scale": "2"}}, "z8c=", -123.45),
        ({"name": DECIMAL, "parameters": {"scale": "0"}}, "AIA=", 128),
        ({"name": DECIMAL, "parameters": {"scale": "2"}}, 1.25, 1.25),
        ({"name": "io.debezium.data.VariableScaleDecimal"}, {"scale": 3, "value": "MDk="}, 12.345),
        ({"parameters": {"__debezium.source.column.type": "NUMERIC"}}, "12.50", 12.5),
        ({"type": "double"}, "NaN", None),
        ({"name": "io.debezium.time.Date"}, 17702, seconds(2018, 6, 20)),
        ({"name": "org.apache.kafka.connect.data.Date"}, -1, -86400),
        ({"name": "io.debezium.time.Time"}, 1500, 1.5),
        ({"name": "io.debezium.time.MicroTime"}, 1500, 0.0015),
        ({"name": "io.debezium.time.Timestamp"}, 1529507596945, 1529507596.945),
        ({"name": "io.debezium.time.MicroTimestamp"}, 1529507596945104, MOMENT),
        ({"name": "io.debezium.time.NanoTimestamp"}, 1529507596945104000, MOMENT),
        ({"name": "io.debezium.time.MicroTimestamp"}, 9223372036825200000, None),
        ({"name": "io.debezium.time.MicroTimestamp"}, -9223372036832400000, None),
        ({"name": "io.debezium.time.ZonedTimestamp"}, "2018-06-20T15:13:16.945104Z", MOMENT),
        ({"name": "io.debezium.time.ZonedTime"}, "01:00:00.5Z", 3600.5),
        ({"name": "io.debezium.time.IsoDate"}, "2018-06-20Z", seconds(2018, 6, 20)),
        ({"name": "io.debezium.time.MicroDuration"}, 2_500_000, 2.5),
        ({"name": "io.debezium.time.Interval"}, "P1Y2M3DT4H5M6.5S", 37091106.5),
        ({"name": "io.debezium.time.Timestamp"}, 9223372036825200, None),
        ({"name": "org.apache.kafka.connect.data.Timestamp"}, -9223372036832400, None),
        ({"name": "io.debezium.time.NanoTimestamp"}, 9223372036825200000, None),
        ({"name": "io.debezium.time.Date"}, -2147472692, None),
        ({"name": "io.debezium.time.IsoTimestamp"}, "+294247-01-10T04:00:25.2Z", None),
        ({"name": "io.debezium.time.IsoTimestamp"}, "-290308-12-21T19:59:27.6Z", None),
        ({"name": "io.debezium.time.IsoDate"}, "-5877611-06-21Z", None),
        ({"name": "io.debezium.time.IsoDate"}, "+10000-01-01Z", seconds(9999, 12, 31) + 86400),
        ({"name": "io.debezium.time.IsoDate"}, "0000-12-31Z", seconds(1, 1, 1) - 86400),
        ({"name": "io.debezium.time.ZonedTimestamp"}, "-infinity", None),
        (structured("Date"), DAY | NO_DETAILS, seconds(2018, 6, 20)),
        (structured("Date"), dict.fromkeys(DAY, 0), None),
        (structured("Timestamp"), DAY | CLOCK | NO_DETAILS, MOMENT),
        (structured("Timestamp"), dict.fromkeys(DAY | CLOCK) | INFINITE, None),
        (structured("ZonedTimestamp"), DAY | CLOCK | {"offsetSeconds": 7200}, MOMENT - 7200),
        (structured("Time"), CLOCK, 54796.945104),
        (structured("ZonedTime"), CLOCK | {"offsetSeconds": -36000}, 4396.945104),
        (structured("Duration"), SPAN, 37091106.5),
        (None, DAY | CLOCK | NO_DETAILS, MOMENT),
        (None, "+294247-01-10T04:00:25.2Z", None),
        (None, "2018-06-20Z", seconds(2018, 6, 20)),
        (None, {"year": 2018, "make": "x"}, '{"make":"x","year":2018}'),
        ({"type": "string"}, "2018-06-20T15:13:16Z", "2018-06-20T15:13:16Z"),
        ({"type": "string"}, "0012", "0012"),
        ({"type": "array"}, [1, {"b": 1, "a": "é"}], '[1,{"a":"é","b":1}]'),
        (None, "2018-06-20T17:13:16.945104+02:00", MOMENT),
        (None, {"scale": 1, "value": "/w=="}, -0.1),
        (None, "12.50", 12.5),
        (None, "2018-06-20", seconds(2018, 6, 20)),
        ({"type": "string"}, "12.50", "12.50"),
    ],
)
def test_encodings(apply, field, sent, value):
    events = [event("c", {"id": key, "v": sent, "y": 0}) for key in (1, 2)]
    if field is not None:
        events = [wrapped(each, {**field, "field": "v"}) for each in events]
    assert apply(*events) == {1: (value, 0), 2: (value, 0)}


def test_a_followed_date_is_the_date_that_a_prediction_gives(apply, path):
    field = {"name": "io.debezium.time.Date", "field": "d"}
    apply(*(wrapped(event("c", {"id": n, "d": 17700 + n, "y": n > 2}), field) for n in range(6)))
    model = sapwood.load(path)
    model.refresh()
    assert [model.predict_one({"d": date(2018, 6, day)}) for day in (20, 21)] == [False, True]
    assert "d <= 2018-06-20 12:00" in model.export_text()


@pytest.mark.parametrize(
    ("name", "sent", "shown"),
    [
        ("Timestamp", 1000, datetime(1970, 1, 1, 0, 0, 1)),
        ("ZonedTime", "01:00:00Z", datetime(1970, 1, 1, 1).time()),
        ("Interval", "P2D", timedelta(2)),
        ("StructuredDate", DAY, datetime(2018, 6, 20)),
        (None, CLOCK, datetime(1970, 1, 1, 15, 13, 16, 945104).time()),
        (None, "2018-06-20T17:00:00+02:00", datetime(2018, 6, 20, 15)),
    ],
)
def test_times_are_shown_as_times(apply, path, name, sent, shown):
    first = event("c", {"id": 1, "v": sent, "y": 0})
    apply(wrapped(first, {"name": f"io.debezium.time.{name}", "field": "v"}) if name else first)
    assert sapwood.load(path).rows()["v"].to_pylist() == [shown]


def test_a_schema_that_changes_or_comes_last(apply):
    def priced(key, scale):
        field = {"name": DECIMAL, "parameters": {"scale": scale}, "field": "v"}
        return wrapped(event("c", {"id": key, "v": "ZA==", "y": 0}), field)

    events = priced(1, "1"), priced(2, "2"), dict(reversed(priced(3, "1").items())), priced(4, "2")
    assert apply(*events, {**priced(5, "2"), "extra": {}}) == {
        key: (value, 0) for key, value in enumerate([10, 1, 10, 1, 1], 1)
    }


def test_a_target_whose_nulls_kafka_may_replace_is_warned_of(apply, caplog):
    field = {"type": "boolean", "optional": True, "field": "y"}
    apply(wrapped(event("c", row(1)), field))
    assert not caplog.text
    apply(wrapped(event("c", row(2)), {**field, "default": False}))
    assert "replace.null.with.default=false" in caplog.text


def test_events_that_are_passed_over_do_not_rewrite_the_model_on_the_timer(apply, file, path):
    apply(event("c", row(1)), table="customers")
    written = path.stat().st_mtime_ns
    with sapwood.follow(file, sapwood.load(path), watch=True, save_to=path, save_every=0.01) as run:
        with file.open("a") as out:
            out.write(lines(event("c", row(2), table="orders")))
        assert not run.wait(0.3)
        assert path.stat().st_mtime_ns == written
    assert sapwood.load(path).metadata_["feed"]["line"] == 2


@pytest.mark.parametrize("column", ["note", "y"])
@pytest.mark.parametrize("first", [100, 50_000, 1_000_000, -223_456, 2**40 + 7])
def test_decimals_without_a_schema_are_refused(apply, path, column, first):
    def spell(unscaled):
        return base64.b64encode(unscaled.to_bytes(unscaled.bit_length() // 8 + 1, signed=True))

    events = [event("c", row(n) | {column: spell(first + 977 * n).decode()}) for n in range(10)]
    with pytest.raises(ValueError, match=rf"line 1: column '{column}'.*decimal\.handling\.mode"):
        apply(*events)
    assert not path.exists()


@pytest.mark.parametrize("field", [None, {"type": "string", "field": "note"}])
def test_decimals_that_come_as_strings_are_numbers(apply, field):
    events = [event("c", row(n, note=f"{n}.50")) for n in range(10)]
    rows = apply(*(wrapped(each, field) if field else each for each in events))
    assert [rows[n][1] for n in range(10)] == [n + 0.5 for n in range(10)]


@pytest.mark.parametrize("day", [19740, 202501, 2025])
def test_a_time_without_a_schema_that_may_count_days_is_refused(apply, day):
    model = sapwood.DynamicTreeClassifier(window="2d")
    with pytest.raises(ValueError, match=r"line 1: column 'at'.*schema"):
        apply(event("c", {"id": 1, "x": 1, "y": 0, "at": day}), model=model, time="at")


def test_a_time_such_as_20250101_is_a_date(apply):
    events = [event("c", {"id": n, "x": 1, "y": 0, "at": 20250100 + n}) for n in range(1, 6)]
    model = sapwood.DynamicTreeClassifier(window="2d")
    assert apply(*events, model=model, time="at").keys() == {3, 4, 5}


def test_dates_do_not_join_the_days_that_came_without_a_schema(apply):
    apply(event("c", {"id": 1, "on": 19740, "y": 0}))
    field = {"name": "io.debezium.time.Date", "field": "on"}
    with pytest.raises(ValueError, match="has learned plain numbers here"):
        apply(wrapped(event("c", {"id": 2, "on": 19741, "y": 0}), field))


@pytest.mark.parametrize("word", ["plan", "Mary", "PAID", "2024", "standard", "SKU12345", "a1b2"])
def test_words_are_not_taken_for_decimals(apply, word):
    words = [word, "ASIA", "iPad", "LinkedIn", "Cash", "Visa", "gold", "Amex", "Card"]
    rows = apply(*(event("c", row(n, note=each)) for n, each in enumerate(words)))
    assert [rows[n][1] for n in range(len(words))] == words


@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("Timestamp", lambda day: day * 86_400_000),
        ("MicroTimestamp", lambda day: day * 86_400_000_000),
        ("ZonedTimestamp", lambda day: f"{date(1970, 1, 1) + timedelta(day)}T00:00:00Z"),
        ("Date", lambda day: day),
        ("StructuredDate", lambda day: {"year": 2024, "month": 1, "day": day - 19722}),
        (None, lambda day: day * 86_400_000),
        (None, lambda day: f"{date(1970, 1, 1) + timedelta(day)}T00:00:00Z"),
    ],
)
@pytest.mark.filterwarnings("ignore:one row, dated")
def test_a_time_that_is_part_of_the_key(apply, path, name, spell):
    def on(op, key, day):
        cells = {"id": key, "ts": spell(day), "x": key, "y": 0}
        made = event(op, before=cells) if op == "d" else event(op, cells)
        return wrapped(made, {"name": f"io.debezium.time.{name}", "field": "ts"}) if name else made

    model, roles = sapwood.DynamicTreeClassifier(window="2d"), {"key": ["id", "ts"], "time": "ts"}
    apply(on("c", 1, 19730), on("c", 2, 19739), on("c", 3, 19740), model=model, **roles)
    assert sapwood.load(path).rows()["time"].to_pylist() == [datetime(2024, 1, d) for d in (17, 18)]
    assert [*apply(on("d", 2, 19739), **roles).values()] == [(3, 0)]


@pytest.mark.parametrize("unit", [1, 10**3, 10**6, 10**9])
@pytest.mark.filterwarnings("ignore:one row, dated")
def test_a_duration_window(apply, unit):
    def on(key, day):
        return event("c", {"id": key, "x": 1, "y": 0, "at": (1_700_000_000 + 86400 * day) * unit})

    model = sapwood.DynamicTreeClassifier(window="2d")
    assert apply(on(1, 0), on(2, 4), on(3, 5), model=model, time="at").keys() == {2, 3}
    assert apply(event("d", before={"id": 1})).keys() == {2, 3}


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
    assert (run.status.rows, run.status.mae, run.status.accuracy) == (3000, 0, None)


def test_accuracy_is_that_of_predicting_each_new_row_first(apply):
    rng, twin, right = random.Random(0), sapwood.DynamicTreeClassifier(), 0
    rows = [{"id": key, "x": (x := rng.random()), "y": x > rng.random()} for key in range(200)]
    for each in rows:
        right += twin.predict_one({"x": each["x"]}) == each["y"]
        twin.learn_one({"x": each["x"]}, each["y"])
    apply(*(event("c", each) for each in rows * 2))
    assert apply.status.accuracy == pytest.approx(right / 200)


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
