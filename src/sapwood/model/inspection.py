"""The calls that show or export a model.

A view shows the model as it answers now. An export first has it forget any deleted rows.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

from sklearn.exceptions import NotFittedError

from sapwood.model import extras, parameters
from sapwood.model.answering import Answering
from sapwood.model.docstrings import describes_arguments
from sapwood.model.intervals import ErrorTable
from sapwood.model.learner import Learner
from sapwood.model.predictor import Predictor, make_predictor
from sapwood.model.predictor.shares import ByColumn
from sapwood.table.batch import Floats, read_rows
from sapwood.table.schema import Schema
from sapwood.tree.display.notebook import tree_html
from sapwood.tree.display.text import ensemble_text, export_text
from sapwood.tree.importance import feature_importances
from sapwood.tree.shap_export import to_shap
from sapwood.tree.views import TreeViews

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from onnx import ModelProto


@describes_arguments()
class Inspectable(Answering):
    _is_ensemble = False

    def _inspecting(self) -> AbstractContextManager[Learner]:
        raise NotImplementedError

    def _locked(self) -> AbstractContextManager[Learner]:
        raise NotImplementedError

    def _forgetting(self, forget: bool) -> AbstractContextManager[Learner]:
        """As `_inspecting`, but with `forget` no deleted row shows in the core."""
        return self._inspecting()

    def _schema_in_use(self, core: Learner) -> Schema:
        """The core's schema, less any category that no row has and no split tests."""
        return core.schema

    def _schema_and_shares(self, core: Learner) -> tuple[Schema, ByColumn]:
        """That schema, and the shares of the rows held. One pass over the rows gives both."""
        return core.schema, []

    def _error_table(self, core: Any) -> ErrorTable | None:
        """What a model that gives intervals makes them from."""
        return None

    @contextmanager
    def _exporting(self, forget: bool) -> Iterator[TreeViews]:
        """The trees, for a call that hands them out."""
        with self._forgetting(forget) as core:
            yield TreeViews(core.flatten(), self._schema_in_use(core))

    def to_dict(self) -> dict[str, Any]:
        """Describe every node, for programs.

        Returns
        -------
        dict
            `{"nodes": [...]}` in preorder; for an ensemble, `{"trees": [...]}` of those. A node has
            its `weight` and `value`. An inner one also has its `feature`, its `children`, the child
            for `missing` values, and a `threshold`, `category`, `subset` or `categories`.
        """
        with self._inspecting() as core:
            trees = core.trees()
            return trees.to_dict() if self._is_ensemble else trees[0].to_dict()

    def export_text(self, *, forget: bool = True) -> str:
        """Write out the rules, with the columns' and categories' own names.

        Returns
        -------
        str
            One line for each branch, indented by its depth.
        """
        with self._exporting(forget) as trees:
            return ensemble_text(trees) if self._is_ensemble else export_text(trees[0])

    def plot(
        self, ax: "Axes | None" = None, *, max_depth: int | None = None, tree: int = 0
    ) -> "Axes":
        """Draw one tree. A big tree shows as many of its heaviest nodes as stay readable.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default, a new figure takes the size that the tree needs.
        max_depth : int, optional
            Show every node down to this depth instead.
        tree : int, default 0
            Which of an ensemble's trees to draw.

        Returns
        -------
        matplotlib.axes.Axes
            The axes with the picture.
        """
        from sapwood.tree.display.plot import plot_tree

        with self._inspecting() as core:
            trees = core.trees()
            chosen = trees[parameters.whole("tree", tree, 0, len(trees) - 1)]
        depth = None if max_depth is None else parameters.whole("max_depth", max_depth, 0)
        return plot_tree(chosen, ax, depth)

    def freeze(self, *, forget: bool = True) -> Predictor:
        """Copy the model, for predicting only.

        Returns
        -------
        Predictor
            It answers exactly as the model does now, holds no rows or keys, and needs no lock.
        """
        with self._forgetting(forget) as core:
            (schema, shares), plan = self._schema_and_shares(core), getattr(self, "plan_", [])
            about = type(self).__name__, self._is_ensemble, self.metadata_
            return make_predictor(
                core.flatten(), schema, *about, self._error_table(core), shares, plan
            )

    def to_shap(self, *, forget: bool = True) -> dict[str, Any]:
        """Export the trees for SHAP. Trees so deep that its values would be wrong are refused.

        Returns
        -------
        dict
            The model for `shap.TreeExplainer`, which then takes `encode(X)`. The values add up to
            the probabilities or the predicted value; for boosting, to the raw scores.
        """
        with self._exporting(forget) as trees:
            return to_shap(trees)

    def to_onnx(self, *, forget: bool = True) -> "ModelProto":
        """Export the model as an ONNX graph. This needs the extra `sapwood[onnx]`.

        Returns
        -------
        onnx.ModelProto
            A graph from `encode(X)` to `predict_proba`, or to the predicted value.
        """
        with extras.needing("onnx"):
            from sapwood.tree.onnx_export import to_onnx

        with self._exporting(forget) as trees:
            return to_onnx(trees)

    def encode(self, X: Any) -> Floats:
        """Turn rows into the numbers that the trees test, which is what the exports take.

        Returns
        -------
        ndarray of shape (rows, columns)
            A category is its code, or -1 if it is unseen. A missing value is NaN. The parts of
            dates, if the model has any, are columns of their own.
        """
        with self._locked() as core:
            return read_rows(core.schema, X, type(self).__name__).copy()

    @property
    def metadata_(self) -> dict[str, Any]:
        """A JSON dict of the user's, which is saved with the model."""
        metadata: dict[str, Any] = self.__dict__.setdefault("_metadata", {})
        return metadata

    @metadata_.setter
    def metadata_(self, metadata: dict[str, Any]) -> None:
        self._metadata = metadata

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the impurity, or in boosting the loss, that the splits remove."""
        with self._inspecting() as core:
            return core.schema.by_feature(feature_importances(core.trees()))

    # scikit-learn's hooks for notebooks

    @property
    def _repr_html_(self) -> Callable[[], str]:
        # It is absent where scikit-learn is set to display text.
        diagram = super()._repr_html_  # type: ignore[misc]
        return lambda: diagram() + self._tree_html()

    def _tree_html(self) -> str:
        try:
            with self._inspecting() as core:
                return tree_html(core.trees())
        except NotFittedError:
            return ""

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        html = {"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else {}
        return {"text/plain": repr(self), **html}
