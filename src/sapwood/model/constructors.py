"""Constructors that are written from a class's list of parameters, so that models can share one."""

import inspect
from dataclasses import field, make_dataclass
from typing import Any, dataclass_transform

from sapwood.model.docstrings import Kind, inherit_descriptions


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def declares_parameters(kind: Kind) -> Kind:
    """Give a class the `__init__` that `dataclass(kw_only=True)` would.

    Its parameters are the class's public annotations, and those of its bases that have this
    decorator. Each needs a default, and is stored untouched, as scikit-learn asks. A parameter's
    description is inherited too, from the docstring of any base.

    The class itself must not be a dataclass. Dask and others know a dataclass by its fields alone,
    and would take two models with the same parameters for one, whatever they had learned.
    """
    types: dict[str, Any] = {}
    kind._own_parameters = {n: t for n, t in inspect.get_annotations(kind).items() if n[0] != "_"}
    for base in reversed(kind.__mro__):
        types |= vars(base).get("_own_parameters", {})
    fields = [(name, types[name], getattr(kind, name)) for name in types]
    kind.__init__ = vars(make_dataclass(kind.__name__, fields, kw_only=True))["__init__"]
    inherit_descriptions(kind)
    return kind
