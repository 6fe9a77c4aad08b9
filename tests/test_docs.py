"""The examples in the docs run, and their links lead somewhere."""

import doctest
import os
import re
from pathlib import Path

import pytest

import sapwood
from tests.feeds.conftest import server  # noqa: F401
from tests.terminal import Terminal, split_commands, write_samples

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    """Each block's language and text. A `py` block is a fragment, and is not run."""
    return re.findall(r"^```(python|sh|console)\n(.*?)^```", page.read_text(), re.S | re.M)


def replay(session, terminal, capsys):
    """Runs what follows each prompt. Where output is shown, `...` stands for any text."""
    for command, shown in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", session, re.M):
        capsys.readouterr()
        terminal.run(command)
        printed = capsys.readouterr().out
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert not shown or doctest.OutputChecker().check_output(shown, printed, flags), printed


def test_the_output_that_a_page_shows_is_checked(capsys):
    with Terminal() as terminal:
        replay("$ echo one \\\n  two\none t...\n$ echo not shown\n", terminal, capsys)
        with pytest.raises(AssertionError):
            replay("$ echo one\none\n$ echo two\nthree\n", terminal, capsys)


def test_commands_are_told_apart():
    commands = ["a \\\n  b", "c '1\n2'  # it's", "d <<'END'\n'\nEND", "e |\n  f"]
    assert list(split_commands("# a note\n\n" + "\n".join(commands) + "\n")) == commands


@pytest.mark.parametrize("command", ["sapwood show absent", "false | true", "make nothing"])
def test_a_wrong_command_fails(command):
    with pytest.raises(AssertionError), Terminal() as terminal:
        terminal.run(command)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch, request, capsys):
    """A page's blocks run in order, in one folder and one namespace."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    if any("postgresql://" in block for _, block in examples(page)):
        postgres = request.getfixturevalue("server")
        monkeypatch.setenv("PATH", str(postgres.programs), prepend=os.pathsep)
        for name, value in {"HOST": "127.0.0.1", "PORT": postgres.port, "USER": "postgres"}.items():
            monkeypatch.setenv(f"PG{name}", str(value))
    write_samples()
    namespace = {"__name__": "__main__"}
    with Terminal() as terminal:
        for language, block in examples(page):
            if language == "python":
                exec(compile(block, str(page), "exec"), namespace)
            elif language == "console":
                replay(block, terminal, capsys)
            else:
                for command in split_commands(block):
                    terminal.run(command)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in sapwood.__all__ if f"`{name}" not in reference] == []
