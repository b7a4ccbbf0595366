"""An input of an operator's kernel."""

import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ._host import call_state, operands
from ._tensor import ElementType, Tensor, lift_dim
from .arrays._array import Array, Proxy, from_bytes


class Input(Proxy, Tensor):
    """An `Array` that is a `Tensor` too: `tolist` and iteration give all its elements, flat.

    It is fetched in the form in which it is used. Unlike other arrays, it may be kept for a later call.
    """

    def __init__(self, element_type: ElementType, shape: tuple[int, ...], data: bytes | None) -> None:
        self._type = element_type, tuple(shape)
        self._index = 0
        self._array: Array | None = None
        self._data = data

    @classmethod
    def at(cls, index: int, element_type: ElementType) -> "Input":
        shape = tuple(size for size in map(lift_dim, operands.input_shape(index)) if isinstance(size, int))
        made = cls(element_type, shape, None)
        made._index = index
        made._bind_to_call()
        return made

    def _bind_to_call(self) -> None:
        call_state().setdefault(Input, []).append(weakref.ref(self))

    def _current(self) -> Array:
        if self._array is None and self._data is None:
            self._array = Array(operands.input_array(self._index))
        elif self._array is None:
            self._array = from_bytes(self.dtype, self.shape, self.data)
            self._bind_to_call()
        return self._array

    def _changed(self) -> None:
        self._data = None

    @property
    def data(self) -> bytes:
        if self._data is None:
            self._data = operands.read_input(self._index, 0, 0xFFFFFFFF) if self._array is None else self._array.data
        return self._data

    def tolist(self) -> list[Any]:
        return Tensor.tolist(self)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __copy__(self) -> "Input":
        return Input(self.dtype, self.shape, self.data)

    def __deepcopy__(self, memo: object) -> "Input":
        return self.__copy__()

    def __reduce__(self) -> Any:
        return Tensor, (self.dtype, self.shape, self.data)

    def __radd__(self, other: Any) -> Any:
        """`values += x` extends a list."""
        return NotImplemented if isinstance(other, list) else Array.__radd__(self, other)

    def __bool__(self) -> bool:
        """`if x:` may ask whether an optional input is there, or for its value. The two differ only for one zero."""
        if self.size == 1 and not self.item():
            raise ValueError("the truth of this input is ambiguous; use `is not None` or `item()`")
        return True

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return Tensor.__array__(self, dtype, copy)


def detach_kept_inputs() -> None:
    """Copies the inputs that the plugin still refers to into its own memory, at the end of a call."""
    for reference in call_state().pop(Input, ()):
        if (kept := reference()) is not None:
            # The host refuses this if the call has already failed.
            with suppress(Exception):
                kept._data = kept.data
            kept._array = None
