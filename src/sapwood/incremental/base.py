"""What stream trees and their forest share as estimators."""

from typing import Any, ClassVar

from sapwood.incremental.options import GrowthParameters
from sapwood.model.base import Classifier, Core
from sapwood.store.class_weights import check_fit_labels, labels_of
from sapwood.table.batch import Batch


class StreamModel(GrowthParameters, Classifier[Core]):
    _former_defaults: ClassVar = {"shrinkage": 0.0}

    def _read_first(self, core: Core, X: Any, y: Any, sample_weight: Any) -> Batch:
        batch = super()._read_first(core, X, y, sample_weight)
        if self.class_weight:
            labels = labels_of(batch)[0]
            check_fit_labels(self.class_weight, labels)
            if not any(self.class_weight.get(label, 1) for label in labels):
                raise ValueError("class_weight makes the weight of every row zero")
        return batch
