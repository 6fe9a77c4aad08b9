"""How the values in Debezium's events are read: dates, times, decimals and their like."""

import base64
from datetime import UTC, date, datetime, timedelta

import pytest

import sapwood
from tests.feeds.helpers import event, lines, row, wrapped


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
