"""A save never undoes another's work unasked, and rows are not for everyone to read."""

import copy
import os
import pickle
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

import sapwood
from sapwood.persistence import format as file_format
from tests.store.models import every_model, make, table


def fitted(rows=10):
    return sapwood.DynamicTreeRegressor().fit([[at] for at in range(rows)], range(rows))


def erase(path, key):
    (model := sapwood.load(path)).delete([key])
    model.save(path)


@pytest.fixture
def path(tmp_path):
    fitted().save(path := tmp_path / "model.sapwood")
    return path


def test_a_stale_model_does_not_bring_a_row_back(path):
    loaded, written = sapwood.load(path), fitted()
    written.save(path)
    erase(path, 7)
    loaded.delete([0])
    for model in (loaded, written, copy.deepcopy(written), pickle.loads(pickle.dumps(written))):
        with pytest.raises(ValueError, match=r"has changed since.*overwrite=True"):
            model.save(path)
    assert 7 not in sapwood.load(path)
    assert not loaded.audit().exact  # the refusal came before any refresh
    loaded.save(path, overwrite=True)
    loaded.save(path)
    assert 7 in sapwood.load(path)
    assert os.listdir(path.parent) == [path.name]


def test_a_pickle_knows_its_files_without_naming_them(path):
    pickled = pickle.dumps(sapwood.load(path))
    assert path.parent.name.encode() not in pickled
    (model := pickle.loads(pickled)).save(path)
    model.save(path.with_name("other"))
    erase(path, 7)
    for stale in (model, pickle.loads(pickle.dumps(pickle.loads(pickled)))):
        with pytest.raises(ValueError, match="has changed"):
            stale.save(path)


def test_a_stream_model_is_guarded_too(tmp_path):
    (model := sapwood.HoeffdingTreeClassifier().fit([[0]], [0])).save(path := tmp_path / "model")
    sapwood.load(path).partial_fit([[1]], [1]).save(path)
    with pytest.raises(ValueError, match="has changed since"):
        model.save(path)


def test_the_file_is_known_under_any_name(path, monkeypatch):
    (link := path.with_name("link")).symlink_to(path)
    monkeypatch.chdir(path.parent)
    models = sapwood.load(link), sapwood.load(path.name)
    monkeypatch.chdir(path.parent.parent)
    erase(path, 7)
    for model in models:
        for name in (path, link, os.path.relpath(path)):
            with pytest.raises(ValueError, match="has changed since"):
                model.save(name)
    model = sapwood.load(link)
    fitted(3).save(other := path.with_name("other"))
    link.unlink()
    link.symlink_to(other)
    with pytest.raises(ValueError, match="has changed since"):
        model.save(link)


def test_what_loses_nothing_just_works(path):
    fitted(5).save(path)  # a script is run again
    model = sapwood.load(path)
    os.replace(shutil.copy(path, spare := path.with_name("spare")), path)  # the same bytes
    model.learn_one([1], 1)
    model.save(path)
    model.learn_one([1], 1)
    model.save(spare)
    os.replace(spare, path)
    model.save(path)
    path.unlink()
    model.save(path)
    assert sapwood.load(path).n_rows_ == 7


def test_of_models_that_race_only_one_saves(path):
    def save(model):
        try:
            return model.save(path) is None
        except ValueError:
            return False

    models = [sapwood.load(path) for _ in range(6)]
    for key, model in enumerate(models):
        model.delete([key])
    with ThreadPoolExecutor(6) as pool:
        saved = list(pool.map(save, models))
        assert sum(saved) == 1
        assert saved.index(True) not in sapwood.load(path)
        assert all(pool.map(save, [models[saved.index(True)]] * 6))


def test_a_following_model_is_replaced_only_by_itself(path):
    (following := sapwood.load(path)).metadata_["feed"] = {"slot": "s"}
    following.save(path)
    sapwood.load(path).save(path)
    with pytest.raises(ValueError, match=r"follows a table.*overwrite=True"):
        fitted(3).save(path)
    fitted(3).save(path, overwrite=True)
    assert sapwood.load(path).n_rows_ == 3


def test_a_predictor_does_not_replace_a_model(path):
    predictor = sapwood.load(path).freeze()
    with pytest.raises(ValueError, match=r"holds a saved model.*overwrite=True"):
        predictor.save(path)
    assert sapwood.load(path).n_rows_ == 10
    predictor.save(path, overwrite=True)
    fitted(3).freeze().save(path)
    assert sapwood.load(path).predict_one([9]) == 2


def test_a_mistyped_folder_is_not_made(tmp_path):
    with pytest.raises(FileNotFoundError):
        fitted().save(tmp_path / "absent" / "model")
    assert os.listdir(tmp_path) == []


@pytest.fixture
def usual_umask():
    old = os.umask(0o022)
    yield
    os.umask(old)


def mode(file):
    return stat.S_IMODE(os.stat(file).st_mode)


@every_model
def test_a_new_file_of_rows_is_private_from_its_first_byte(
    kind, tmp_path, monkeypatch, usual_umask
):
    model, drafts, write = make(kind).fit(*table(kind, 5)), [], file_format.write
    monkeypatch.setattr(
        file_format, "write", lambda file, x: (drafts.append(mode(file.fileno())), write(file, x))
    )
    model.save(path := tmp_path / "model")
    model.freeze().save(tmp_path / "predictor")
    assert drafts == [mode(path), mode(tmp_path / "predictor")] == [0o600, 0o644]
    path.chmod(0o640)
    model.save(path)
    assert mode(path) == 0o640
    model.save(tmp_path / "predictor")
    assert mode(tmp_path / "predictor") == 0o600
