"""The calls that show or export a model. None of them changes it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, ClassVar

from sklearn.exceptions import NotFittedError

from sapwood.model import extras, parameters
from sapwood.model.learner import Learner
from sapwood.model.predictor import explain_row
from sapwood.table.batch import Floats
from sapwood.tree.explanation import Explanation
from sapwood.tree.importance import feature_importances
from sapwood.tree.notebook import tree_html
from sapwood.tree.shap_export import to_shap
from sapwood.tree.structure import TreeView
from sapwood.tree.text import ensemble_text, export_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from onnx import ModelProto


class Inspectable:
    _is_forest: ClassVar[bool] = False

    def _reading(self) -> AbstractContextManager[Learner]:
        raise NotImplementedError

    def _inspecting(self) -> AbstractContextManager[Learner]:
        raise NotImplementedError

    def _trees(self) -> list[TreeView]:
        with self._inspecting() as core:
            return list(core.trees())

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
            return trees.to_dict() if self._is_forest else trees[0].to_dict()

    def export_text(self) -> str:
        """Write out the rules, with the columns' and categories' own names.

        Returns
        -------
        str
            One line for each branch, indented by its depth.
        """
        with self._inspecting() as core:
            trees = core.trees()
            return ensemble_text(trees) if self._is_forest else export_text(trees[0])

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
        from sapwood.tree.plot import plot_tree

        with self._inspecting() as core:
            trees = core.trees()
            chosen = trees[parameters.whole("tree", tree, 0, len(trees) - 1)]
        depth = None if max_depth is None else parameters.whole("max_depth", max_depth, 0)
        return plot_tree(chosen, ax, depth)

    def explain(self, x: Any, *, label: Any = None) -> Explanation:
        """Say why one row gets its prediction: the rules it meets, and each column's part.

        A tree or a forest explains a probability or a value, and a boosting model its raw score.

        Parameters
        ----------
        x : dict, sequence or 1-D array
            The row.
        label : optional
            The class to explain. By default it is the predicted one, but for boosting with two
            classes the second, whose raw score is `decision_function`.

        Returns
        -------
        Explanation
            Its `base` and `contributions` add up to its `prediction`. It prints as a small table.
        """
        with self._reading() as core:
            return explain_row(core, x, label, self._is_forest)

    def to_shap(self) -> dict[str, Any]:
        """Export the trees for SHAP. It warns of trees so deep that SHAP's values may be wrong.

        Returns
        -------
        dict
            The model for `shap.TreeExplainer`, which then takes `encode(X)`. The values add up to
            the probabilities or the predicted value; for boosting, to the raw scores.
        """
        with self._inspecting() as core:
            return to_shap(core.trees())

    def to_onnx(self) -> "ModelProto":
        """Export the model as an ONNX graph. This needs the extra `sapwood[onnx]`.

        Returns
        -------
        onnx.ModelProto
            A graph from `encode(X)` to `predict_proba`, or to the predicted value.
        """
        with extras.needing("onnx"):
            from sapwood.tree.onnx_export import to_onnx

        with self._inspecting() as core:
            return to_onnx(core.trees())

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the impurity, or in boosting the loss, that the splits remove."""
        return feature_importances(self._trees())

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
