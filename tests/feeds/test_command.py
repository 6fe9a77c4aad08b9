import os
import pty
import signal
import subprocess
import sys

import pytest

import sapwood
from sapwood.cli.main import main
from tests.feeds.helpers import event, held, lines, start_command, until

ROLES = "--key", "id", "--target", "y"


def rows(labels, start=0):
    made = ({"id": n, "x": n, "email": "e", "y": y} for n, y in enumerate(labels, start))
    return lines(*(event("c", each) for each in made))


@pytest.fixture
def file(tmp_path):
    (tmp_path / "events.jsonl").write_text(rows([None, "a", "a", "a", "b"]))
    return tmp_path / "events.jsonl"


def test_it_creates_a_model_and_resumes_it(command, file, path):
    flags = *ROLES, "--model", "fudyadt", "--set", "max_depth=2", "--drop", "email"
    status, printed = command(file, path, *flags)
    assert status == 0
    scores = "AUC 0.500 (constant 0.500), log loss 12.015 (constant 0.637) on 3 rows, 1 waiting"
    assert printed.endswith(f": 5 events applied, 4 rows held, lag 0.0 s, {scores}\n")
    model = sapwood.load(path)
    assert (model.schedule, model.max_depth, *model.feature_names_in_) == ("amortized", 2, "x")

    assert "0 events applied" in command(file, path, *flags)[1]
    file.write_text(file.read_text() + rows(["b"], 5))
    assert "1 event applied, 5 rows held" in command(file, path)[1]
    for other in ["--task", "regression"], ["--model", "fudy-wc"], ["--set", "max_depth=3"]:
        status, printed = command(file, path, *other)
        assert (status, f"was not made with {' '.join(other)}" in printed) == (1, True)


@pytest.mark.parametrize("key", ["id", "id,email"])
def test_the_other_commands_take_a_followed_model(command, file, path, tmp_path, capsys, key):
    command(file, path, "--key", key, "--target", "y")
    (tmp_path / "new.csv").write_text("id,x,email\n8,1,e\n")
    assert main(["predict", str(path), str(tmp_path / "new.csv")]) == 0
    assert "a" in capsys.readouterr().out.splitlines()[1].replace('"', "").split(",")


def test_it_follows_a_model_from_fit(command, file, path, tmp_path):
    (tmp_path / "old.csv").write_text("id,x,email,y\n70,1,e,b\n71,2,f,a\n")
    main(["fit", str(tmp_path / "old.csv"), "-o", str(path), *ROLES, "--drop", "email"])
    assert command(file, path)[0] == 0
    assert held(sapwood.load(path)).keys() == {1, 2, 3, 4, 70, 71}


@pytest.mark.parametrize(
    ("labels", "flags", "task"),
    [
        ([None, 0, 1], [], "classification"),
        ([True], [], "classification"),
        ([None], [], "classification"),
        ([1, 2.5], [], "regression"),
        ([1, "NaN", 2.5], [], "regression"),
        (range(100), [], "regression"),
        ([0, 1], ["--task", "regression", "--set", "loss=poisson"], "regression"),
    ],
)
def test_the_task(command, file, path, labels, flags, task):
    file.write_text(rows(labels))
    status, printed = command(file, path, *ROLES, *flags)
    assert (status, printed.split()[0]) == (0, task)
    assert hasattr(sapwood.load(path), "predict_proba") == (task == "classification")


@pytest.mark.parametrize(
    ("labels", "settings"),
    [
        ("ab", []),
        ("abc", ["--set", "schedule=amortized"]),
        ([1.5, 7.0], ["--set", "loss=quantile", "--set", "quantile=0.6"]),
        ([0.5, 3.0], ["--set", "loss=poisson", "--set", "window=400"]),
    ],
)
def test_boosting_follows_from_empty_and_publishes(command, file, path, tmp_path, labels, settings):
    def row(n):
        return {"id": n, "x": n % len(labels), "c": f"c{n % 5}", "y": labels[n % len(labels)]}

    live, probes = tmp_path / "live", [{"x": x, "c": "c1"} for x in range(len(labels))]
    flags = *ROLES, "--model", "boosting", "--set", "n_estimators=40", *settings, "--publish", live
    inserts = [event("c", row(n)) for n in range(300)]
    deletes = [event("d", before={"id": n}) for n in range(60)]
    for events, left in (inserts + deletes, 240), ([event("t"), *inserts], 300):
        file.write_text(lines({"ts_ms": left}, *events))
        status, printed = command(file, path, *flags)
        assert (status, f"{left} rows held" in printed) == (0, True)
        model = sapwood.load(path)
        assert type(model).__name__.startswith("DynamicBoosting")
        assert model.audit().ok
        assert sapwood.load(live).predict(probes).tolist() == model.predict(probes).tolist()
        assert model.predict(probes).tolist() == pytest.approx(list(labels), abs=0.5)


def test_a_setting_that_suits_neither_task_is_refused_before_reading(command, path):
    status, printed = command(
        "absent.jsonl", path, *ROLES, "--model", "boosting", "--set", "loss=x"
    )
    assert (status, "loss" in printed) == (1, True)


def test_a_malformed_event(command, file, path):
    file.write_text(rows("ab") + "oops\n" + rows("a", 2))
    status, printed = command(file, path, *ROLES)
    assert (status, "events.jsonl, line 3: invalid JSON" in printed) == (1, True)
    assert sapwood.load(path).n_rows_ == 2
    status, printed = command(file, path, "--skip-malformed")
    assert (status, "1 event applied, 1 skipped, 3 rows held" in printed) == (0, True)


def test_a_mistyped_column_leaves_no_model(command, file, path):
    for flags in ["--key", "id", "--target", "yy"], ["--key", "di", "--target", "y"]:
        for task in [], ["--task", "classification"]:
            status, printed = command(file, path, *flags, *task)
            assert (status, "line 1" in printed, path.exists()) == (1, True, False)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves(file, path, tmp_path, number):
    os.mkfifo(pipe := tmp_path / "pipe")
    flags = *ROLES, "--task", "classification", "--save-every", "3600"
    process = start_command(pipe, path, *flags)
    with pipe.open("w") as out:
        out.write(file.read_text() + " " * (1 << 20))  # returns once the events have been read
        out.flush()
        assert not path.exists()
        os.kill(process.pid, number)
        process.join(30)
    assert (process.exitcode, sapwood.load(path).n_rows_) == (0, 4)


def test_standard_input_and_the_status_line_of_a_terminal(file, path):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "sapwood", "follow", "-", path, *ROLES]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": theirs}
    with subprocess.Popen(command, **pipes) as process, open(ours, "rb", 0) as terminal:
        os.close(theirs)
        process.stdin.write(file.read_bytes())
        process.stdin.flush()
        shown = b""
        while b"\x1b[K5 events applied, 4 rows held, lag 0.0 s, AUC 0.500" not in shown:
            shown += terminal.read(1000)
        printed, _ = process.communicate(rows("a", 9).encode()[:-1])
    assert (process.returncode, b"6 events applied" in printed) == (0, True)


def test_a_slot_is_reused_and_dropped(command, db, path):
    db("CREATE TABLE t (id int PRIMARY KEY, x int, y numeric)")
    start = db.url, path, "--table", "t", "--target", "y", "--no-watch"
    assert command(*start)[1].startswith("regression of 'y', which has no values yet")
    [slot] = db.slots()
    path.unlink()
    db("INSERT INTO t VALUES (1, 1, 1)")
    assert command(*start)[1].startswith("classification")
    assert db.slots() == [slot]
    assert command(db.url, path, "--drop-slot") == (0, f"dropped the slot {slot}\n")
    assert (db.slots(), db("SELECT FROM pg_publication")) == ([], [])

    db("INSERT INTO t VALUES (2, 1, 1)")
    assert "2 rows held" in command(*start)[1]
    path.unlink()
    assert "give --table" in command(db.url, path, "--drop-slot")[1]
    assert command(db.url, path, "--drop-slot", "--table", "t")[0] == 0
    until(lambda: not db.slots())


@pytest.mark.parametrize(
    "source",
    [
        "postgresql://nobody:hunter2@{}/postgres",
        "postgres+psycopg://nobody@{}/postgres?password=hunter2",
        "postgresql://nobody:hunter2%zz@{}/postgres",
        "postgresql://nobody:x@hunter2@{}/postgres",
        "postgresql://nobody:hunter2/x@{}/postgres",
        "postgresql://nobody:hunter2@{}/postgres?nonsense",
        "postgresql:/nobody:hunter2@{}/postgres",
        "mysql://nobody:hunter2@{}/postgres",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_no_password_is_printed(command, server, path, source, monkeypatch):
    import psycopg

    def only_to_our_server(connect=psycopg.connect, **parameters):
        if (parameters.get("host"), parameters.get("port")) != ("127.0.0.1", str(server.port)):
            pytest.fail("a part of the password was taken for an address")
        return connect(**parameters)

    monkeypatch.setattr(psycopg, "connect", only_to_our_server)
    source = source.format(f"127.0.0.1:{server.port}")
    for arguments in (source, path), (path, source), (source, path, "--drop-slot"):
        status, printed = command(*arguments, "--table", "t", "--target", "y")
        assert (status, printed.startswith("error: "), "hunter" in printed) == (1, True, False)


def test_the_missing_extra_is_named(command, server, path, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert "sapwood[postgres]" in command(server.url(), path, *ROLES)[1]


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ((*ROLES, "--table", "custmers"), "of the table 'public.customers'"),
        (("--key", "idd", "--target", "y", "--skip-malformed"), "were malformed"),
        ((*ROLES, "--time", "when"), "no column 'when'"),
        ((*ROLES, "--drop", "emial"), "no column 'emial' to drop (did you mean 'email'"),
    ],
)
def test_a_mistyped_name_uses_up_no_events(command, file, path, wrong, cause):
    status, printed = command(file, path, *wrong)
    assert (status, cause in printed, path.exists()) == (1, True, False)
    assert "5 events applied" in command(file, path, *ROLES, "--table", "customers")[1]


def test_a_skipped_label_does_not_choose_the_task(command, file, path):
    file.write_text(rows([1, "oops", 2.5, 3.7]))
    assert "3 events applied, 1 skipped" in command(file, path, *ROLES, "--skip-malformed")[1]


@pytest.mark.parametrize("before", [["follow", "a", "b"], [], ["show"]])
@pytest.mark.parametrize("url", ["postgresql://bob:SECRET@h/db", "postgresql:///?password=SECRET"])
def test_a_url_in_the_wrong_place_shows_no_password(capsys, before, url):
    assert main([*before, url]) != 0
    assert "SECRET" not in "".join(capsys.readouterr())


@pytest.mark.parametrize("task", [[], ["--task", "classification"]])
def test_names_are_matched_whatever_their_case(command, file, path, task):
    flags = "--key", "ID", "--target", "Y", "--drop", "EMAIL", *task
    for events in 5, 0:
        assert f"{events} events applied, 4 rows held" in command(file, path, *flags)[1]
    assert list(sapwood.load(path).feature_names_in_) == ["x"]


def test_so_are_those_of_a_table(command, db, path):
    db("""CREATE TABLE t (id int PRIMARY KEY, x int, "Y" int); INSERT INTO t VALUES (1, 1, 1)""")
    for _ in range(2):
        assert (
            "1 row held" in command(db.url, path, "--table", "t", "--target", "y", "--no-watch")[1]
        )
