"""The parts of the estimators' docstrings that several of them share, indented to fit there."""

SCHEDULE = """\
schedule : "worst-case" or "amortized"
        "worst-case" (FuDy-WC) spreads each rebuild over many updates, so that none stalls.
        "amortized" (FuDyADT) does less work in total, but now and then rebuilds the whole tree.
    max_depth : int or None
        The most splits on the way to a leaf; None for no limit."""

GREEDY_RULE = f"""\
epsilon : float in [0, 1)
        The share of a node's rows that may change before its decision is retaken. An update costs
        about 1 / epsilon; with 0, every call rebuilds the tree.
    {SCHEDULE}
    min_samples_split, min_samples_leaf : int
        The fewest rows in a node that splits, and on each side of its split. A row of weight w > 0
        counts as max(1, w) rows. `min_samples_split="auto"` is five rows, whatever they weigh.
    min_gain : float
        The least gain, on the node's own rows, for which it splits.
    categorical_splits : "one" or "subset"
        Whether a split tests one category, or may also test a set of them.
    shrinkage : float, or in a classifier "auto"
        How far an answer leans on the nodes above its leaf. "auto" smooths the probabilities, and
        a tree still predicts its leaf's majority. 0 gives the leaf's own answer. A larger number
        scales each step down the path by 1 / (1 + shrinkage / the parent's weight)."""

ROWS = """\
window : int, timedelta, str or None
        Keep the rows inserted last, or those within a duration ("30d") of the latest time seen.
    categorical_features : list or None
        Columns of numbers to treat as categories. Text and booleans always are.
    unknown_features : "error" or "add"
        With "add", learning adds a new column and prediction ignores it."""

CLASS_WEIGHT = """\
class_weight : dict, "balanced" or None
        A factor on the weight of each row, by its label. With "balanced", the factors follow the
        rows held, so that the classes weigh about the same."""
