"""What dynamic trees and forests share as estimators."""

from typing import ClassVar

from sapwood.dynamic.audit import Audit, audit
from sapwood.dynamic.settings import Settings
from sapwood.dynamic.tree_learner import TreeLearner
from sapwood.store.base import KeyedModel
from sapwood.table.schema import Schema


class DynamicModel(KeyedModel[TreeLearner]):
    _former_defaults: ClassVar = {"shrinkage": 0.0}

    def _settings(self) -> Settings:
        """The checked parameters."""
        raise NotImplementedError

    def _make_core(self, schema: Schema) -> TreeLearner:
        return TreeLearner(schema, self._settings())

    def audit(self) -> Audit:
        """Check every node against the rows held now, with its gains recomputed in NumPy.

        This takes far longer than a `fit`.

        Returns
        -------
        Audit
            `ok` says whether every promise holds, and the other attributes give the figures.
        """
        with self._locked() as core:
            return self._audit(core)

    def _audit(self, core: TreeLearner) -> Audit:
        return audit(core)
