"""Sessions of MXNet models, whose symbols leave open how many axes an input has and whether it holds integers."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from . import _native
from ._errors import Error

Kinds = tuple[tuple[str, int, np.dtype[Any]], ...]


class Variants:
    """Prepares the model again for arrays of another kind than its first session has assumed."""

    def __init__(
        self, model: _native.Model, first: _native.Session, prepare: Callable[[_native.Model], _native.Session]
    ) -> None:
        self._model = model
        self._first = first
        self._prepare = prepare
        self._sessions: dict[Kinds, _native.Session] = {}

    def session_for(self, feed: Mapping[str, Any]) -> _native.Session:
        given = feed.items() if isinstance(feed, Mapping) else ()
        arrays = {name: array for name, array in given if isinstance(array, np.ndarray)}
        kinds = tuple((name, array.ndim, array.dtype) for name, array in arrays.items())
        if kinds not in self._sessions:
            self._sessions[kinds] = self._choose(arrays)
        return self._sessions[kinds]

    def _choose(self, arrays: dict[str, Any]) -> _native.Session:
        def differs(port: Mapping[str, Any]) -> bool:
            array = arrays.get(port["name"])
            return array is not None and (
                len(port["shape"]) not in (0, array.ndim) or (array.dtype.kind in "iu" and "int" not in port["type"])
            )

        # If the model cannot take such arrays, the first session has the clearest error message.
        with suppress(Error):
            if any(map(differs, self._first.ports()[0])):
                return self._prepare(self._model.with_inputs_like(list(arrays.items())))
        return self._first
