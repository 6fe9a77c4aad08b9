"""What `fit` does and says of a model that tunes itself."""

import sys
import time

import pytest

import sapwood
from sapwood.cli import console
from sapwood.forest import base
from sapwood.store.interface import KeyedHandle


def test_fit_prints_the_held_out_scores_and_the_plan_unless_it_is_plain(sh, customers):
    lines = sh("fit customers.csv --key id --set subsample=0.5 -o m.sapwood").out.splitlines()
    model = sapwood.load("m.sapwood")
    scores = model.validation_
    assert f"log loss {scores['log_loss']:.3f} (constant {scores['baseline']:.3f})" in lines[1]
    for line, member in zip(lines[2:], model.plan_, strict=True):
        assert f"{member['rounds']} rounds" in line
        assert "subsample=0.5," in line
    assert sh("fit customers.csv --key id --set n_estimators=3 -o m.sapwood").out.count("\n") == 1


@pytest.mark.parametrize(("flags", "used", "kept"), [("", 3, None), ("--set n_jobs=2", 2, 2)])
def test_fit_uses_every_allowed_core_but_does_not_save_that(
    sh, customers, monkeypatch, flags, used, kept
):
    threads, fit = [], KeyedHandle.fit

    def noting(handle, learner, *rows):
        threads.append(learner.threads)
        fit(handle, learner, *rows)

    monkeypatch.setattr(base, "allowed_cores", lambda: 3)
    monkeypatch.setattr(KeyedHandle, "fit", noting)
    sh(f"fit customers.csv --key id --set n_estimators=3 {flags} -o m.sapwood")
    assert (threads, sapwood.load("m.sapwood").n_jobs) == ([used], kept)


@pytest.mark.parametrize("in_terminal", [False, True])
def test_only_a_long_call_shows_its_progress(monkeypatch, capsys, in_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: in_terminal)
    monkeypatch.setenv("TERM", "xterm")
    for seconds in 60, 0.001:
        assert capsys.readouterr() == ("", "")
        monkeypatch.setattr(console, "_REDRAW", seconds)
        monkeypatch.setattr(console, "_RELOG", seconds)
        asked = []
        with console.watching("fitting", lambda asked=asked: asked.append(1) or 0.43):
            while seconds < 1 and not asked:
                time.sleep(0.001)
    assert "43%" in capsys.readouterr().err
