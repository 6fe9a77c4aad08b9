"""Constructors that are written from shared lists of parameters."""

import pytest

import sapwood


@pytest.mark.parametrize("kind", [sapwood.PlasticClassifier, sapwood.DynamicForestClassifier])
def test_dask_tells_models_apart_by_what_they_have_learned(kind):
    tokenize = pytest.importorskip("dask.base").tokenize
    seed = {"random_state": 0} if "random_state" in kind().get_params() else {}
    first, second = (kind(**seed).fit([[0], [1]], y) for y in (["a", "a"], ["b", "b"]))
    assert tokenize(first) != tokenize(second)


def test_a_parameter_of_another_model_is_refused_by_the_class_s_name():
    with pytest.raises(TypeError, match=r"HoeffdingTreeClassifier.*'min_window'"):
        sapwood.HoeffdingTreeClassifier(min_window=5)


def test_only_a_forest_s_size_may_be_given_by_position():
    assert sapwood.DynamicForestRegressor(7).n_estimators == 7
    with pytest.raises(TypeError, match="positional"):
        sapwood.DynamicForestRegressor(7, 0.5)
