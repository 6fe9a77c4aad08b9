"""What is erased is gone from all that a command writes, and nothing else is lost or shown."""

import json
import os
import stat
from datetime import date, timedelta
from pathlib import Path

import pyarrow as pa
import pytest

import sapwood
from sapwood.cli.files import locked
from sapwood.streams import Stream
from tests.cli.test_conventions import put

SMALL = "--set n_estimators=2 --set min_samples_leaf=1"
SECRETS = [b"ann@example.org", b"rare"]


@pytest.fixture
def people(sh):
    rows = [{"id": n, "mail": "pq"[n % 2], "pay": n, "y": "ab"[n > 20]} for n in range(1, 41)]
    sh.write("rest.csv", rows)
    sh.write("d.csv", [*rows, {"id": 77, "mail": "ann@example.org", "pay": 7654321, "y": "rare"}])


@pytest.mark.usefixtures("people")
@pytest.mark.parametrize("model", [f"boosting {SMALL}", "fudy-wc"])
def test_an_erased_row_leaves_no_trace(sh, model):
    sh(f"fit d.csv --key id --model {model} -o m")
    sh(f"fit rest.csv --key id --model {model} -o fresh")
    assert all(secret in Path("m").read_bytes() for secret in SECRETS)
    sh("update m --delete 77")
    assert not any(secret in Path("m").read_bytes() for secret in SECRETS)
    assert sapwood.load("m").to_dict() == sapwood.load("fresh").to_dict()


@pytest.mark.usefixtures("people")
@pytest.mark.parametrize("ending", ["sapwood", "json", "txt", "onnx"])
def test_an_export_forgets_what_the_models_file_has_not(sh, ending):
    sh(f"fit d.csv --key id {SMALL} -o m")
    sh(f"fit rest.csv --key id {SMALL} -o fresh")
    model = sapwood.load("m")
    model.delete([77])
    model.save("m", forget=False)
    for name in ("m", "fresh"):
        sh(f"export {name} -o {name}.{ending}")
    written = Path(f"m.{ending}").read_bytes()
    assert not any(secret in written for secret in SECRETS)
    if ending in ("json", "txt"):  # the others keep a vacant code for the class
        assert written == Path(f"fresh.{ending}").read_bytes()
    assert sh("show m").out == sh("show fresh").out


def is_private(path):
    return not os.stat(path).st_mode & (stat.S_IRWXG | stat.S_IRWXO)


def test_new_files_with_rows_or_keys_are_private(sh, customers):
    old = os.umask(0o022)
    try:
        os.chmod("customers.csv", 0o644)
        sh("fit customers.csv --key id --model fudy-wc -o m")
        sh("update m --delete 1000 -o n --receipt r.json")
        sh("export m -o p.sapwood")
        sh("predict m customers.csv -o open.csv")
        os.chmod("customers.csv", 0o600)
        sh("predict m customers.csv -o closed.csv")
    finally:
        os.umask(old)
    private = set(filter(is_private, os.listdir()))
    assert private == {"customers.csv", "m", "n", "r.json", "closed.csv"}


@pytest.fixture
def following(sh, fitted):
    events = [json.dumps({"op": "c", "after": row}) + "\n" for row in fitted[:5]]
    Path("events.jsonl").write_text("".join(events))
    sh("follow events.jsonl f --key id --target churned --model fudy-wc")


def give_a_slot():
    model = sapwood.load("f")
    model.metadata_["feed"] = {"slot": "sapwood_1", "table": "public.customers"}
    model.save("f")


@pytest.mark.usefixtures("following")
@pytest.mark.parametrize("has_slot", [False, True])
def test_a_following_model_is_replaced_only_when_asked(sh, has_slot):
    if has_slot:
        give_a_slot()
    before, fit = Path("f").read_bytes(), "fit customers.csv --key id --model fudy-wc -o f"
    with locked("f"):  # as while the follower runs, so the refusals must not wait
        assert "--overwrite" in sh.fails(fit)
        assert "follows a table" in sh.fails("update m.sapwood --refresh -o f")
        assert "would differ from it" in sh.fails("update f --upsert customers.csv")
        if has_slot:
            assert "would differ from it" in sh.fails("update f --delete 1000")
    assert Path("f").read_bytes() == before
    assert ("--table public.customers --drop-slot" in sh(f"{fit} --overwrite").err) == has_slot
    assert sapwood.load("f").n_rows_ == 300


@pytest.mark.usefixtures("following")
def test_a_changed_copy_does_not_follow(sh):
    give_a_slot()
    sh("update f --delete 1000 -o copy")
    assert "feed" not in sapwood.load("copy").metadata_
    sh("update f --set max_depth=2")
    assert sapwood.load("f").metadata_["feed"]["slot"] == "sapwood_1"


def test_a_model_does_not_replace_data(sh, fitted):
    put("other.csv", "x,y / 1,2")
    for command in ["fit customers.csv --key id --model fudy-wc", "update m.sapwood --refresh"]:
        assert "holds data" in sh.fails(f"{command} -o other.csv")
    assert Path("other.csv").read_text().startswith("x,y")


def test_python_does_not_bring_back_a_row_that_the_command_erased(sh, fitted):
    model = sapwood.load("m.sapwood")
    sh("update m.sapwood --delete 1007")
    with pytest.raises(ValueError, match="overwrite=True"):
        model.save("m.sapwood")
    assert 1007 not in sapwood.load("m.sapwood")


def days(count, first=0):
    start = date(2024, 1, 1)
    return [
        {"id": n, "on": start + timedelta(n // 10), "x": n % 7, "y": "ab"[n % 2]}
        for n in range(first, first + count)
    ]


WINDOW = "--key id --time on --window 90d --model fudy-wc -o m"
AHEAD = {"id": -1, "on": "2025-06-01", "x": 1, "y": "a"}


@pytest.mark.parametrize("place", [0, 450, 910])
def test_a_date_far_ahead_does_not_empty_a_new_window(sh, place):
    rows = days(910)
    sh.write("d.csv", [*rows[:place], AHEAD, *rows[place:]])
    message = sh.fails(f"fit d.csv {WINDOW}")
    assert f"row {place + 1}:" in message
    assert "--expire" in message
    assert not Path("m").exists()
    assert f"row {place + 1}: 2025-06-01" in sh.fails(
        f"evaluate d.csv {WINDOW.removesuffix('-o m')}"
    )
    assert "on 1 of 911 rows" in sh(f"fit d.csv {WINDOW} --expire 2025-06-01").out


def test_a_date_far_ahead_does_not_empty_a_saved_window(sh):
    sh.write("d.csv", days(910))
    sh.write("u.csv", [AHEAD])
    sh(f"fit d.csv {WINDOW}")
    assert "--expire" in sh.fails("update m --upsert u.csv")
    assert sapwood.load("m").n_rows_ == 910
    assert "holds 1 row" in sh("update m --upsert u.csv --expire 2025-06-01").out


@pytest.mark.parametrize("order", [1, -1])
def test_a_long_history_is_fitted_in_any_order_and_across_its_gaps(sh, order, monkeypatch):
    whole = Stream.__iter__

    def in_parts(stream):
        return (part for b in whole(stream) for part in pa.table(b).to_batches(300))

    monkeypatch.setattr(Stream, "__iter__", in_parts)
    sh.write("d.csv", (days(300) + days(300, first=5000))[::order])
    assert "warning" not in sh(f"fit d.csv {WINDOW}").err
    assert sorted(sapwood.load("m").rows()["key"].to_pylist()) == list(range(5000, 5300))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model ht --window 50", "has no window"),
        ("--window 50 --set window=60", "differ"),
        ("--window 50 --expire now", "duration"),
    ],
)
def test_a_window_is_never_ignored(sh, customers, flags, message):
    assert message in sh.fails(f"fit customers.csv --key id {flags} -o m")


def test_erasing_reaches_what_a_follower_keeps_of_a_row_without_a_label(sh):
    rows = [{"id": n, "note": f"note of {n}", "y": None if n == 3 else "a"} for n in (1, 2, 3)]
    Path("e.jsonl").write_text("".join(json.dumps({"op": "c", "after": r}) + "\n" for r in rows))
    sh("follow e.jsonl f --key id --target y --model fudy-wc")
    assert b"note of 3" in Path("f").read_bytes()
    said = sh("update f --delete 2,3 --receipt r.json").out
    assert said == "added 0, replaced 0, erased 2; refreshed; the model holds 1 row\n"
    assert json.loads(Path("r.json").read_text())["erased"] == [2, 3]
    assert [n for n in (1, 2, 3) if b"note of %d" % n in Path("f").read_bytes()] == [1]


@pytest.mark.parametrize("before", ["", "--window 900d"])
def test_a_date_far_ahead_does_not_empty_a_window_that_is_set_later(sh, before):
    sh.write("d.csv", [*days(300), AHEAD])
    sh(f"fit d.csv --key id --time on --model fudy-wc {before} -o m")
    assert "--expire" in sh.fails("update m --set window=90d")
    assert "holds 1 row" in sh("update m --set window=90d --expire 20250601 --dry-run").out
    assert "holds 300 rows" in sh("update m --set window=90d --delete -1").out


def test_a_longer_window_keeps_what_the_old_one_would_expire(sh):
    sh.write("d.csv", days(300))
    sh(f"fit d.csv {WINDOW}")
    assert "holds 300 rows" in sh("update m --set window=400d --expire 2024-12-01").out


WHOLE = "id,y,x,bonus\n1,a,1,100\n2,b,2,1234\n"


@pytest.mark.parametrize("end", range(WHOLE.index("2,b"), len(WHOLE) + 1))
def test_a_file_that_is_cut_off_wipes_nothing(sh, end):
    Path("d.csv").write_text(WHOLE)
    sh("fit d.csv --key id --target y --model fudy-wc -o m")
    before = sapwood.load("m").rows()
    Path("u.csv").write_text(WHOLE[:end])
    is_whole = WHOLE[:end].endswith(("\n", "1234"))
    assert sh.run("update m --upsert u.csv").status == (0 if is_whole else 1)
    assert sapwood.load("m").rows() == before


def test_only_an_explicit_gap_clears_a_value(sh):
    Path("d.csv").write_text(WHOLE)
    sh("fit d.csv --key id --target y --model fudy-wc -o m")
    put("u.csv", "id,y,x / 2,b,5")
    assert "'bonus'" in sh.fails("update m --upsert u.csv")
    put("u.jsonl", '{"id": 1, "y": "a", "x": 1, "bonus": 7} / {"id": 2, "y": "b", "x": 5}')
    assert "'bonus'" in sh.fails("update m --upsert u.jsonl")
    put("u.csv", "id,y,x,bonus / 2,b,5,")
    sh("update m --upsert u.csv")
    assert sapwood.load("m").rows()["bonus"].to_pylist() == [100, None]
