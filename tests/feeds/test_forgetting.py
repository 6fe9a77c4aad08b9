"""A row that leaves the table leaves every file of its follower, and the feed does not wait."""

import random
import stat
import struct
import threading

import pytest

import sapwood
from sapwood import catalog
from sapwood.feeds import forgetting
from sapwood.feeds.debezium.position import erase_keys
from sapwood.store.interface import KeyedHandle
from tests.feeds.helpers import MARKER, catch_up, event, held, lines, on_both, until

ROLES = {"key": "id", "target": "y"}
PAY = 7_654_321.0
ANN = {"id": "key-of-ann", "pay": PAY, "note": "ann@example.org " * 20, "y": "rare"}
OTHERS = [{"id": f"k{n}", "pay": n, "note": "plain", "y": "ab"[n > 9]} for n in range(20)]
# A threshold between the pay and its neighbour gives the pay away.
TRACES = b"key-of-ann", b"ann@", b"rare", struct.pack("d", PAY), struct.pack("d", (PAY + 19) / 2)
DELETE = event("d", before={"id": ANN["id"]})
TABLE = """
    CREATE TABLE t (id text PRIMARY KEY, pay float8, note text, y text) PARTITION BY LIST (id);
    CREATE TABLE hers PARTITION OF t FOR VALUES IN ('key-of-ann');
    CREATE TABLE rest PARTITION OF t DEFAULT
"""


@pytest.fixture(autouse=True)
def no_first_wait(monkeypatch):
    monkeypatch.setattr(forgetting, "FIRST_WAIT", 0)


@pytest.fixture
def outputs(tmp_path):
    (folder := tmp_path / "out").mkdir()
    return {"save_to": folder / "model", "publish": folder / "live"}


def traces(outputs):
    """Those in any file beside the model."""
    found = b""
    for file in outputs["save_to"].parent.iterdir():
        try:
            found += file.read_bytes()
        except (FileNotFoundError, IsADirectoryError):  # a save is under way
            return ["a draft"]
    return [trace for trace in TRACES if trace in found]


def append(file, *events):
    with file.open("a") as out:
        out.write(lines(*events))


def learned(file, outputs, model=None, ann=ANN, **options):
    append(file, *(event("c", row) for row in [ann, *OTHERS]))
    model, _ = catch_up(file, model, **ROLES, **outputs, **options)
    model.refresh()
    catch_up(file, model, **outputs)
    assert b"ann@" in traces(outputs)
    return sapwood.load(outputs["save_to"])


@pytest.mark.parametrize("name", catalog.MODELS)
def test_a_clean_exit_leaves_no_trace(file, outputs, name):
    if hasattr(model := catalog.make(name, classifies=True), "upsert"):
        model = learned(file, outputs, model)
        append(file, DELETE)
        catch_up(file, model, **outputs)
        assert (traces(outputs), model.audit().exact) == ([], True)
        assert stat.S_IMODE(outputs["save_to"].stat().st_mode) == 0o600


@pytest.mark.parametrize("table", [None, "cust*"])
@pytest.mark.parametrize("label", ["rare", None])
@pytest.mark.parametrize(
    "last", [DELETE, event("t"), event("u", {**OTHERS[0], "id": "new"}, {"id": ANN["id"]})]
)
def test_however_a_row_leaves(file, outputs, last, label, table):
    model = learned(file, outputs, ann={**ANN, "y": label}, table=table)
    append(file, last)
    catch_up(file, model, **outputs)
    assert traces(outputs) == []


def test_a_deleted_row_that_had_left_the_window(file, outputs):
    model = learned(file, outputs, sapwood.DynamicTreeClassifier(window=21))
    append(file, event("c", {**OTHERS[0], "id": "new"}))
    catch_up(file, model, **outputs)
    assert traces(outputs)
    append(file, DELETE)
    catch_up(file, model, **outputs)
    assert traces(outputs) == []


def test_a_change_of_key_that_two_runs_share_finds_its_text_in_the_events(file, outputs):
    model = learned(file, outputs)
    append(file, event("u", {**ANN, "pay": 1, "note": MARKER}), DELETE, None)
    catch_up(file, model, **outputs)
    assert traces(outputs) == []
    append(file, event("c", {**ANN, "id": "new", "note": MARKER}), event("d", before={"id": "k0"}))
    model, status = catch_up(file, sapwood.load(outputs["save_to"]))
    assert (held(model)["new"], status.events) == ((PAY, ANN["note"], "rare"), 2)


def test_a_row_that_waits_for_a_label_can_be_erased_from_the_position(file, outputs):
    model = learned(file, outputs, ann={**ANN, "y": None}, table="cust*")
    assert erase_keys(model, [ANN["id"], 7]) == [ANN["id"]]
    model.save(outputs["save_to"])
    assert traces(outputs) == []


@pytest.mark.parametrize("window", [None, 21])
def test_what_a_killed_follower_owed_is_forgotten_while_idle(file, outputs, monkeypatch, window):
    model = learned(file, outputs, sapwood.DynamicTreeClassifier(window=window))
    append(file, event("c", {**OTHERS[0], "id": "new"}), DELETE)
    with monkeypatch.context() as killed:
        killed.setattr(forgetting, "FIRST_WAIT", 3600)
        killed.setattr("sapwood.feeds.mirror.Mirror.forget_all", lambda mirror: None)
        catch_up(file, model, **outputs)
    assert traces(outputs)
    model = sapwood.load(outputs["save_to"])
    with sapwood.follow(file, model, watch=True, save_every=0.02, publish_every=0.02, **outputs):
        until(lambda: not traces(outputs))


def test_the_files_follow_when_another_thread_has_made_the_model_forget(file, outputs, monkeypatch):
    monkeypatch.setattr(forgetting, "FIRST_WAIT", 3600)
    model = learned(file, outputs)
    append(file, DELETE)
    with sapwood.follow(file, model, watch=True, save_every=0.02, publish_every=0.02, **outputs):
        until(lambda: sapwood.load(outputs["save_to"]).n_rows_ == len(OTHERS))
        model.freeze()
    assert traces(outputs) == []


def test_the_rows_that_stay_may_all_weigh_nothing(file, outputs):
    weights = {"a": 0, "b": 0, "rare": 1}
    model = sapwood.DynamicBoostingClassifier(n_estimators=2, class_weight=weights)
    model = learned(file, outputs, model)
    append(file, DELETE)
    with sapwood.follow(file, model, watch=True):
        until(lambda: list(model.classes_) == ["a", "b"])


def test_the_key_of_a_row_without_a_label_goes_where_no_index_makes_it_unique(db, outputs):
    db("CREATE TABLE t (id text, pay float8, note text, y text)")
    db("ALTER TABLE t REPLICA IDENTITY FULL")
    db("INSERT INTO t VALUES ('key-of-ann', 1, 'n', NULL), ('k', 1, 'n', 'a')")
    model = sapwood.DynamicTreeClassifier()
    with sapwood.follow(db.url, model, table="t", **ROLES, save_every=0.02, **outputs):
        until(lambda: b"key-of-ann" in traces(outputs))
        db("DELETE FROM t WHERE y IS NULL")
        until(lambda: not traces(outputs))


@on_both
@pytest.mark.parametrize("change", ["DELETE FROM hers", "TRUNCATE hers", "TRUNCATE t"])
def test_a_table_is_forgotten_while_it_is_followed(db, outputs, monkeypatch, change):
    monkeypatch.setattr("sapwood.feeds.postgres.stream.CHECK_EVERY", 0.05)
    db(TABLE)
    for row in ANN, *OTHERS:
        db("INSERT INTO t VALUES (%s, %s, %s, %s)", *row.values())
    model, timers = sapwood.DynamicTreeClassifier(), {"save_every": 0.02, "publish_every": 0.02}
    with sapwood.follow(db.url, model, table="t", target="y", **timers, **outputs):
        until(lambda: outputs["publish"].exists() and len(traces(outputs)) == len(TRACES))
        db(change)
        until(lambda: not traces(outputs))
    assert held(sapwood.load(outputs["save_to"])) == db.labelled()


@pytest.fixture
def fits(monkeypatch):
    """The refreshes begun beside the feed. Each waits until its event is set."""
    begun, prepare = [], KeyedHandle.prepare_refresh

    def held_back(handle):
        refresh, go = prepare(handle), threading.Event()
        begun.append(go)
        return lambda: go.wait(30) and refresh()

    monkeypatch.setattr(KeyedHandle, "prepare_refresh", held_back)
    return begun


@pytest.mark.parametrize("window", [None, 15])
def test_the_feed_saves_and_publishing_go_on_during_the_fit(file, outputs, fits, window):
    rng, model = random.Random(0), sapwood.DynamicBoostingClassifier(n_estimators=5, window=window)
    history = [*(event("c", row) for row in [*OTHERS, ANN]), DELETE]
    append(file, *history)
    later = [event("t")] + [
        event("d", before={"id": f"k{rng.randrange(30)}"})
        if n % 4 == 0
        else event("u", {**OTHERS[n % 20], "id": f"k{rng.randrange(30)}", "note": f"new{n % 7}"})
        for n in range(200)
    ]
    timers = {"watch": True, "save_every": 0.02, "publish_every": 0.02}
    with sapwood.follow(file, model, **ROLES, **timers, **outputs) as run:
        until(lambda: fits)
        append(file, *later)
        until(lambda: run.status.events == len(history + later))
        rows, before = model.rows(), KeyedHandle(model).schema
        until(lambda: outputs["save_to"].exists() and held(sapwood.load(outputs["save_to"])))
        until(lambda: sapwood.load(outputs["save_to"]).rows() == rows)
        assert (len(fits), KeyedHandle(model).shows_deleted) == (1, True)
        fits[0].set()
        until(lambda: KeyedHandle(model).schema is not before)
        assert (model.rows(), model.audit().ok) == (rows, True)
        until(lambda: len(fits) == 2)  # for the rows that were deleted meanwhile
        fits[1].set()
        until(lambda: not KeyedHandle(model).shows_deleted)


def test_it_takes_a_tenth_of_the_time(monkeypatch, fits):
    now = [0.0]
    monkeypatch.setattr(forgetting, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    model = sapwood.DynamicTreeClassifier().fit([[1], [2], [3]], [0, 1, 1])
    model.delete(0)
    forgets = forgetting.Forgetting(KeyedHandle(model), owed=False)
    forgets.advance()
    now[0] = 2.0
    fits[0].set()
    until(forgets.advance)
    for now[0], begun in (19.9, 1), (20.1, 2):
        forgets.advance()
        assert len(fits) == begun
    fits[1].set()
    forgets.close()


def test_a_new_model_does_not_take_the_file_and_slot_of_one_that_follows(db, sync, path):
    db(TABLE)
    sync()
    with pytest.raises(ValueError, match="holds another model"):
        sapwood.follow(db.url, sapwood.DynamicTreeClassifier(), table="t", target="y", save_to=path)
    db("INSERT INTO t VALUES ('a', 1, 'n', 'y')")
    assert (sync(), sync.status.events) == (db.labelled(), 1)
