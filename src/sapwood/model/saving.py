"""The calls that save, pickle and copy a model."""

import copy
import inspect
import os
import threading
from collections.abc import Callable
from typing import Any, ClassVar, Self

from sapwood.model.inspection import Inspectable
from sapwood.model.learner import Learner
from sapwood.persistence import format as file_format
from sapwood.persistence import overwriting
from sapwood.persistence.overwriting import Files
from sapwood.persistence.values import storable_metadata, storable_parameters, storable_schema
from sapwood.table.schema import Schema

_noting = threading.Lock()


class Storable(Inspectable):
    _core: Learner | None
    get_params: Callable[..., dict[str, Any]]

    _forgets: ClassVar[bool] = False  # whether the core holds rows, and counts their categories
    # The value that was in force for each parameter which a stored model may lack.
    _former_defaults: ClassVar[dict[str, Any]] = {}
    _files: Files = ()

    def _new_core(self) -> Learner:
        raise NotImplementedError

    def save(
        self, path: str | os.PathLike[str], *, forget: bool = True, overwrite: bool = False
    ) -> None:
        """Write the model to a file for `sapwood.load`. A kill leaves the old file or the new.

        Parameters
        ----------
        path : str or path
            The file to write or replace. A new one that holds rows is private to its owner.
        forget : bool, default True
            First `refresh` a model in which a deleted row may still show.
        overwrite : bool, default False
            Replace the file even if it has changed since this model read or wrote it, or holds
            another model that follows a table. By default those are a ValueError.
        """
        kind = type(self)
        if not kind.__module__.startswith("sapwood."):
            raise TypeError(
                f"only sapwood's own classes can be loaded again; pickle {kind.__name__}"
            )
        contents: dict[str, Any] = {
            "class": kind.__name__,
            "parameters": storable_parameters(self.get_params(deep=False)),
            "metadata": storable_metadata(self.metadata_),
        }
        with overwriting.writing_alone(path):
            if not overwrite:
                overwriting.check_may_replace(path, self._files)
            if (learned := self._learned_to_write(forget)) is not None:
                learned["schema"] = storable_schema(learned["schema"])
                learned["parameters"] = storable_parameters(learned["parameters"])
            # A predictor's permissions were chosen for a file without rows.
            anew = self._forgets and overwriting.holds_predictor(path, self._files)
            contents["learned"] = learned
            file_format.save(path, contents, private=self._forgets, anew=anew)
            with _noting:
                self._files = overwriting.noting(self._files, path, overwriting.stamp_of(path))

    def _learned(self) -> dict[str, Any] | None:
        """All that the core holds, as plain values and arrays."""
        if self._core is None:
            return None
        with self._inspecting() as core:
            return _described(core, core.schema)

    def _learned_to_write(self, forget: bool) -> dict[str, Any] | None:
        """The same, less what must not leave the process."""
        if self._core is None:
            return None
        with self._forgetting(forget) as core:
            return _described(core, self._schema_in_use(core))

    def _relearn(self, learned: dict[str, Any] | None) -> None:
        """Take back what `_learned` gave."""
        if learned is not None:
            core = type(self)(**self._former_defaults | learned["parameters"])._new_core()
            core.schema.restore(learned["schema"])
            core.restore(learned["core"])
            self._core = core

    def _state(self, learned: dict[str, Any] | None) -> dict[str, Any]:
        # Reading `metadata_` makes an empty one, which must not show as a change.
        own = {name: value for name, value in self.__dict__.items() if name != "_metadata"}
        return {**own, "_core": learned, "_metadata": self.metadata_}

    def __getstate__(self) -> dict[str, Any]:
        state = self._state(self._learned_to_write(forget=True))
        return state | {"_files": overwriting.without_paths(self._files)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A parameter that was added after the pickle was written has the value then in force.
        for name, parameter in inspect.signature(type(self)).parameters.items():
            if parameter.default is not parameter.empty:
                self.__dict__[name] = self._former_defaults.get(name, parameter.default)
        self.__dict__.update({name: value for name, value in state.items() if name != "_core"})
        self._relearn(state["_core"])

    # A copy stays in the process, so unlike a pickle it is made without forgetting.

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__setstate__(self._state(self._learned()))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(self._state(self._learned()), memo))
        return twin


def _described(core: Learner, schema: Schema) -> dict[str, Any]:
    return {"parameters": core.parameters, "schema": schema.state(), "core": core.state()}
