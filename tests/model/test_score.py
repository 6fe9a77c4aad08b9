import numpy as np
import pandas as pd
import pytest

import sapwood


@pytest.mark.parametrize("labels", [(1, 2), (False, True), (1.0, 2.0), ("a", "b")])
@pytest.mark.parametrize("holder", [np.array, pd.Series])
def test_labels_in_a_column_of_objects_are_scored(labels, holder):
    first, second = labels
    model = sapwood.DynamicTreeClassifier().fit([[0], [1]], holder(labels, dtype=object))
    truth = holder([first, second, first], dtype=object)
    assert model.score([[0], [1], [1]], truth, sample_weight=[1, 2, 1]) == 0.75
