"""A key changes the row that the user means, or none."""

import json
from pathlib import Path

import pytest

import sapwood
from tests.cli.test_conventions import put

ROWS = "id,acct,x,y / 1,3,10,a / 2,1,20,b / 3,2,30,a"
TREE = "--model fudy-wc"


def held(path="m"):
    return sapwood.load(path).rows()["x"].to_pylist()


def refused(sh, command):
    before = Path("m").read_bytes()
    message = sh.fails(f"update m {command} --receipt r.json")
    assert Path("m").read_bytes() == before
    assert not Path("r.json").exists()
    return message


@pytest.fixture(params=["command", "window", "python"])
def numbered(sh, request):
    put("d.csv", ROWS)
    if request.param == "python":
        sapwood.DynamicTreeClassifier().fit({"x": [10, 20, 30]}, list("aba")).save("m")
    else:
        sh(f"fit d.csv --drop id,acct {TREE} -o m" + " --window 9" * (request.param == "window"))


@pytest.mark.usefixtures("numbered")
@pytest.mark.parametrize(
    "change",
    ["--delete 1", "--delete 1 --missing-ok", "--delete ids.txt", "--upsert u.csv --key id"],
)
def test_ids_are_not_taken_for_row_numbers(sh, change):
    put("ids.txt", "id / 1")
    put("u.csv", "id,x,y / 1,99,a")
    assert "--row-numbers" in refused(sh, change)


@pytest.mark.usefixtures("numbered")
def test_row_numbers_are_used_when_asked_for_and_only_then(sh):
    put("u.csv", "n,x,y / 2,99,a")
    sh("update m --upsert u.csv --key n --delete 1 --row-numbers --receipt first.json")
    assert held() == [10, 99]
    receipt = json.loads(Path("first.json").read_text())
    assert (receipt["erased"], receipt["row_numbers"]) == ([1], True)
    assert "--row-numbers" in refused(sh, "--delete 0")
    put("u.csv", "x,y / 40,b")
    assert "--row-numbers needs" in refused(sh, "--upsert u.csv --row-numbers")
    sh("update m --upsert u.csv")
    assert held() == [10, 99, 40]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("--delete d.csv --key acct --limit 1", "key is 'id', not 'acct'"),
        ("--delete accounts.csv --key acct", "key is 'id', not 'acct'"),
        ("--delete 1 --key acct", "key is 'id', not 'acct'"),
        ("--upsert d.csv --key acct --drop id", "key is 'id', not 'acct'"),
        ("--delete 1 --row-numbers", "leave out --row-numbers"),
    ],
)
def test_keys_of_another_kind_are_refused(sh, change, message):
    put("d.csv", ROWS)
    put("accounts.csv", "acct / 3")
    sh(f"fit d.csv --key id --drop acct {TREE} -o m")
    assert message in refused(sh, change)
    sh("update m --delete 1 --key id")
    assert held() == [20, 30]


def test_rows_without_keys_do_not_join_rows_with_keys(sh):
    sapwood.DynamicTreeClassifier().fit({"x": [10, 20]}, list("ab"), keys=[1, 2]).save("m")
    put("u.csv", "x,y / 30,a")
    assert "--key" in refused(sh, "--upsert u.csv")
    sh("update m --delete 1")
    assert held() == [20]


def test_a_flag_renames_the_target_but_does_not_change_it(sh):
    put("d.csv", "id,x,y / 1,10,a / 2,20,b")
    sh(f"fit d.csv --key id {TREE} -o m")
    put("u.csv", "id,x,y,other / 3,30,a,b")
    assert "target is 'y', not 'other'" in refused(sh, "--upsert u.csv --target other --drop y")
    put("u.csv", "id,x,label / 3,30,a")
    sh("update m --upsert u.csv --target label")
    assert sapwood.load("m").rows(3)["target"].to_pylist() == ["a"]


def test_a_key_is_told_from_a_file_and_from_a_list(sh):
    keys = ["Li, Bo", "Li", "Wu, An", "a/b.txt", "7", "8"]
    sh.write("d.csv", [{"id": key, "x": x, "y": "a"} for x, key in enumerate(keys)])
    sh(f"fit d.csv --key id {TREE} -o m")
    put("7", "8")
    assert "both a file and a key" in refused(sh, "--delete 7")
    assert "both a key and a list" in sh.fails("update m --missing-ok --delete", "Li, Bo")
    left = list(range(6))
    for given, x in [('"Li, Bo"', 0), ("Wu, An", 2), ("a/b.txt", 3), ("7,", 4), ("./7", 5)]:
        sh("update m --missing-ok --delete", given)
        left.remove(x)
        assert held() == left


@pytest.mark.parametrize(
    "spelling", ["Zoé@example.org", "zoe\u0301@example.org", " zoé@example.org"]
)
def test_a_key_in_another_spelling_is_neither_skipped_nor_added(sh, spelling):
    model = sapwood.DynamicTreeClassifier().fit({"x": [1, 2]}, list("ab"), keys=[spelling, "bo"])
    model.save("m")
    put("u.csv", "id,x,y / zoé@example.org,3,a")
    for change in ["--delete zoé@example.org --missing-ok", "--upsert u.csv --key id"]:
        assert f"but {spelling!r} is" in refused(sh, change)
    assert "added 1" in sh("update m --upsert u.csv --key id --text id").out
    put("u.csv", "id,x,y / BO,4,a")
    assert "added 1" in sh("update m --upsert u.csv").out  # its keys now show that spelling matters
