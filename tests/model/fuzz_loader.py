"""Damage saved models and predictors behind valid checksums, then load and use them.

    python -m tests.model.fuzz_loader ROUNDS [FIRST_ROUND [KIND ...]]

A file must be refused with a ValueError, or give a model that works. Each round is named on
standard output before it runs, so the last line of a crash says how to repeat it. The last
line of a whole run counts, for each kind, the files that were refused, that worked and that failed.
"""

import copy
import faulthandler
import json
import math
import random
import resource
import sys
import tempfile
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np

import sapwood
from tests.model import zoo
from tests.oracles import model_file

WHOLES = [0, 1, -1, -2, 2, 255, 65_536, 2**31 - 1, -(2**31), 2**32 - 1, 2**63 - 1, -(2**63)]
REALS = [0.0, -1.0, 0.5, 1e9, 1e18, 1e308, -1e308, 5e-324, math.inf, -math.inf, math.nan]
OTHERS = [None, True, "", "x", [], {}, 2**70, {"$": "float", "value": ["inf"]}]


def places(value):
    """Every container in a JSON value, with each of its keys."""
    for key in value if isinstance(value, dict) else range(min(len(value), 8)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def damage_value(rng, contents):
    holder, key = rng.choice(list(places(contents)))
    old, way = holder[key], rng.random()
    if way < 0.1:
        del holder[key]
    elif way < 0.3 and isinstance(old, list) and old:
        holder[key] = rng.choice([old[:-1], old + copy.deepcopy(old[-1:]), old[::-1], old[:1]])
    elif way < 0.5 and isinstance(old, int | float):
        holder[key] = old + rng.choice([-1, 1])
    else:
        holder[key] = copy.deepcopy(rng.choice(rng.choice([WHOLES, REALS, OTHERS])))


def damage_array(rng, array):
    way = rng.random()
    if way < 0.15 or not array.size:
        rows = np.atleast_1d(array)
        shapes = [rows[:-1], rows[:0], rows[::-1], rows[..., :-1], rows.T, rows.ravel(), rows[None]]
        return rng.choice([*shapes, np.concatenate([rows, rows]), np.zeros(rows.shape, "i2")])
    cells = array.copy().reshape(-1)
    at = rng.randrange(cells.size if rng.random() < 0.7 else min(cells.size, 8))
    with np.errstate(all="ignore"):
        if way < 0.4:
            cells[at] = cells[rng.randrange(cells.size)]
        elif way < 0.55:
            cells[at] = cells[at].item() + np.array(rng.choice([-1, 1])).astype(cells.dtype)
        elif way < 0.65:
            cells.view(np.uint8)[rng.randrange(cells.nbytes)] ^= 1 << rng.randrange(8)
        else:
            extreme = np.array(rng.choice(REALS if cells.dtype.kind == "f" else WHOLES))
            cells[at if way < 0.95 else slice(None)] = extreme.astype(cells.dtype)
    return cells.reshape(array.shape)


def damaged(rng, data):
    contents, arrays = model_file.take_apart(data)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        if arrays and rng.random() < 0.7:
            index = rng.randrange(len(arrays))
            arrays[index] = damage_array(rng, arrays[index])
        else:
            damage_value(rng, contents)
    return model_file.assemble(contents, arrays)


def interface(model):
    """The columns and labels that the model expects."""
    return [list(getattr(model, name, ())) for name in ("feature_names_in_", "classes_")]


def use(model, X, y, path, excused=()):
    def reopen():
        model.save(path, overwrite=True)
        np.testing.assert_array_equal(zoo.answers(sapwood.load(path), X), zoo.answers(model, X))

    calls = [lambda: zoo.answers(model, X), lambda: model.explain(X[0])]
    if isinstance(model, sapwood.Predictor):
        calls += [lambda: model.predict(X * 3), lambda: model.predict_one(X[0])]
    else:
        calls += [model.export_text, lambda: model.freeze().predict(X)]
        calls += [lambda: model.partial_fit(X, y), lambda: model.feature_importances_]
    if zoo.forgets(model):
        calls += [model.audit, model.rows, lambda: model.delete(range(200), missing_ok=True)]
        calls += [model.refresh]
    for call in [reopen, *calls]:
        with suppress(*excused):
            call()


def fuzz(kind, rounds, path):
    """How many rounds ended in each way."""
    X, y = zoo.examples(zoo.make(kind), 120, 5)
    files, outcomes = [], Counter()
    for parameters in {}, {"window": 150, "leaf_prediction": "adaptive", "epsilon": 0.5}:
        model = zoo.trained(kind, 200, max_depth=4, tie_threshold=0.3, **parameters)
        for each in model, model.freeze():
            each.save(path, overwrite=True)
            files.append((path.read_bytes(), interface(each)))
            # Without damage the file works, so it is the damage that a round's refusal is for.
            path.write_bytes(model_file.assemble(*model_file.take_apart(path.read_bytes())))
            use(sapwood.load(path), X, y, path)
    for round_ in rounds:
        print(kind, round_, flush=True)
        faulthandler.dump_traceback_later(60, exit=True)
        data, expected = files[round_ % 4]
        path.write_bytes(damaged(random.Random(round_), data))
        try:
            try:
                model = sapwood.load(path)
            except ValueError:
                outcomes["refused"] += 1
                continue
            # A model with other columns or labels is right to refuse the examples.
            use(model, X, y, path, () if interface(model) == expected else (ValueError, TypeError))
            outcomes["worked"] += 1
        except Exception:
            print(kind, round_, traceback.format_exc(-2), file=sys.stderr)
            outcomes["failed"] += 1
    return outcomes


def main(count, first=0, *kinds):
    faulthandler.enable()
    if sys.platform == "linux":  # so that a file which asks for all memory fails here
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**31,) * 2)
    rounds = range(int(first), int(first) + int(count))
    with tempfile.TemporaryDirectory() as folder:
        outcomes = {kind: fuzz(kind, rounds, Path(folder, "model")) for kind in kinds or zoo.KINDS}
    print(json.dumps(outcomes))
    return any(counts["failed"] for counts in outcomes.values())


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
