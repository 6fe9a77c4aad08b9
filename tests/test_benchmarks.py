"""A run of some benchmarks rewrites their figures in the docs, and nothing else."""

import re
from subprocess import CompletedProcess

from benchmarks import run


def test_each_part_has_one_place_and_each_place_a_part():
    places = [
        (name, page.name)
        for page in run.DOCS.glob("*.md")
        for name in re.findall(r"<!-- (\S+) -->[^<]*<sub>.*</sub>\s*<!-- end -->", page.read_text())
    ]
    assert sorted(places) == sorted((name, part.page) for name, part in run.PARTS.items())


def test_only_a_part_that_printed_figures_and_ended_well_is_rewritten(tmp_path, monkeypatch):
    outcomes = {"saving": (0, r"new \1"), "limits": (1, "half a table"), "serving": (0, "")}
    old = "".join(f"On {name}.\n<!-- {name} -->\nold\n<!-- end -->\n" for name in outcomes)
    (page := tmp_path / "performance.md").write_text(old)
    monkeypatch.setattr(run, "DOCS", tmp_path)
    monkeypatch.setattr(run, "caption", lambda name: "below")
    monkeypatch.setattr(run, "measure", lambda name: CompletedProcess([], *outcomes[name]))
    assert run.run([[name] for name in outcomes], jobs=2) == ["limits"]
    assert page.read_text() == old.replace("old", "\nnew \\1\n\nbelow\n", 1)
