"""Keeps a mistyped name from destroying a saved model."""

import os

from sapwood.persistence.format import MAGIC, loading


def check_holds_no_model(path: str | os.PathLike[str]) -> None:
    """Raise if a model is saved in this file, which something else is about to replace.

    A predictor can be made again from its model, but a model's file may be the only copy of its
    rows and of its position in a feed.
    """
    if not os.path.isfile(path):
        return
    with open(path, "rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            return
    try:
        with loading(path) as contents:
            if contents["class"] == "Predictor":
                return
        holds = "holds"
    except ValueError:  # it is damaged, or of a newer format
        holds = "may hold"
    raise ValueError(
        f"{os.fspath(path)} {holds} a saved model, which would be lost; write to another file, or "
        "delete that one first"
    )
