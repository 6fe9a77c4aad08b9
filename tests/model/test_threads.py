"""Predictions during another thread's long call, and in a forked process."""

import copy
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import pytest

from sapwood.dynamic import tree_learner
from sapwood.model import stand_in
from sapwood.model.interface import Handle
from tests.model import zoo


def ask(model, X):
    one = model.predict_one(X[0]), model.explain(X[0]), model.n_features_in_
    return one, zoo.answers(model, X).tolist(), model.predict(X).tolist()


@pytest.fixture
def elsewhere():
    """Runs a call in another thread, and fails if the call waits."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        yield lambda call, *arguments: pool.submit(call, *arguments).result(timeout=20)


@zoo.every()
def test_others_predict_from_the_state_before_a_long_write(kind, elsewhere):
    model = zoo.trained(kind, 100)
    X, before = zoo.questions(model), ask(model, zoo.questions(model))
    with Handle(model).long_write(10_000):
        model.partial_fit(*zoo.examples(model, 800, 3, drift=True))
        assert elsewhere(ask, model, X) == before
        assert (after := ask(model, X)) != before
    assert elsewhere(ask, model, X) == after


class Pausing(list):
    """Targets that run a check while the model reads them, with its lock held."""

    def __init__(self, values, check):
        super().__init__(values)
        self.check, self.checks = check, 0

    def __getattr__(self, name):
        self.check()
        self.checks += 1
        raise AttributeError(name)


def test_a_batch_is_a_long_write_and_a_refused_one_leaves_no_stand_in(elsewhere):
    model = zoo.trained("forest", 100)
    X, y = zoo.examples(model, 1000)
    y = Pausing([*y[:-1], None], lambda: elsewhere(model.predict, X[:2]))
    with pytest.raises(ValueError, match="missing"):
        model.partial_fit(X, y)
    assert y.checks
    assert model._core.lock.stand_in is None


@pytest.mark.parametrize("fails", [False, True])
def test_others_predict_even_while_the_copy_is_made(elsewhere, monkeypatch, fails):
    model, freeze, found = zoo.trained("forest", 100), stand_in.freeze_learner, []
    X = zoo.questions(model)

    def slowly(learner):
        found.append(elsewhere(ask, model, X))
        if fails:
            raise KeyboardInterrupt
        return freeze(learner)

    monkeypatch.setattr(stand_in, "freeze_learner", slowly)
    with suppress(KeyboardInterrupt), Handle(model).long_write(10_000):
        assert not fails
    assert found == [ask(model, X)] == [elsewhere(ask, model, X)]


def test_others_predict_while_the_model_is_saved(elsewhere, monkeypatch):
    model, found = zoo.trained("forest", 100), []
    monkeypatch.setattr(
        tree_learner, "save_rows", lambda core: found.append(elsewhere(model.predict_one, {})) or {}
    )
    model.__getstate__()
    assert found == [model.predict_one({})]


def test_the_middle_of_a_transaction_is_never_offered(elsewhere):
    model = zoo.trained("forest", 100)
    with Handle(model).locked():
        model.delete_one(1)
        model.partial_fit(*zoo.examples(model, 1000))
        assert model._core.lock.stand_in is None


@pytest.mark.parametrize("call", ["refresh", "clear", "delete"])
def test_other_long_writes_are_offered_a_copy(call, elsewhere, monkeypatch):
    model, freeze, copies = zoo.trained("forest", 900, n_estimators=10), stand_in.freeze_learner, []
    X, before = zoo.questions(model), zoo.answers(model, zoo.questions(model))
    monkeypatch.setattr(stand_in, "freeze_learner", lambda c: copies.append(freeze(c)) or copies[0])
    getattr(model, call)(*[range(1, 900, 3)] * (call == "delete"))
    assert [copies[0].predict_proba_one(x)["low"] for x in X] == before[:, 1].tolist()


def test_small_writes_and_lone_threads_freeze_nothing(elsewhere, monkeypatch):
    model = zoo.trained("forest", 100)
    monkeypatch.setattr(stand_in, "freeze_learner", None)
    model.partial_fit(*zoo.examples(model, 50))
    monkeypatch.setattr(threading, "active_count", lambda: 1)
    assert model.partial_fit(*zoo.examples(model, 1000)).n_rows_ > 1000


@pytest.mark.parametrize("kind", ["forest-regressor", "plastic-forest"])
def test_a_reader_never_sees_half_a_call(kind):
    model = zoo.trained(kind, 100)
    X, twin = zoo.questions(model, 5), copy.deepcopy(model)
    model = copy.deepcopy(model)  # so that both start their rebuilds anew
    batches = [zoo.examples(model, rows, rows, rows % 2) for rows in (701, 3, 700, 20, 801, 900)]
    states = [zoo.answers(twin, X)] + [zoo.answers(twin.partial_fit(*b), X) for b in batches]
    done = threading.Event()

    def read():
        seen = []
        while not done.is_set():
            found = zoo.answers(model, X)
            seen.append(next(at for at, s in enumerate(states) if np.array_equal(s, found)))
        return seen

    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(read) for _ in range(2)]
        try:
            for batch in batches:
                model.partial_fit(*batch)
        finally:
            done.set()
        for reader in readers:
            assert reader.result() == sorted(reader.result())


@contextmanager
def held_elsewhere(block):
    entered, leave = threading.Event(), threading.Event()

    def hold():
        with block:
            entered.set()
            leave.wait()

    (thread := threading.Thread(target=hold)).start()
    entered.wait()
    try:
        yield
    finally:
        leave.set()
        thread.join()


def in_a_child(call):
    if not (child := os.fork()):
        status = 3
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(20)
            call()
            status = 0
        except RuntimeError as error:
            status = 1 if "forked while another thread" in str(error) else 2
        finally:
            os._exit(status)
    return {0: "works", 1: "refused"}.get(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_works_or_gets_a_clear_error():
    model = zoo.trained("fudy-wc", 100)
    predictor, handle = model.freeze(), Handle(model)
    predict, learn = (lambda: model.predict_one({})), (lambda: model.learn_one({}, "low"))
    assert in_a_child(learn) == "works"
    with held_elsewhere(handle.locked()):
        assert in_a_child(predict) == in_a_child(learn) == "refused"
        assert in_a_child(lambda: model.predict([{}])) == "refused"
        assert in_a_child(lambda: predictor.predict_one({})) == "works"
    with held_elsewhere(handle.long_write(10_000)):
        assert (in_a_child(predict), in_a_child(learn)) == ("works", "refused")
