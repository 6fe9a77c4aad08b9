from sklearn.utils.estimator_checks import parametrize_with_checks

from sapwood import DynamicBoostingClassifier, DynamicBoostingRegressor


@parametrize_with_checks([DynamicBoostingClassifier(), DynamicBoostingRegressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
