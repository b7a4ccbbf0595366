"""The array object. The host's arrays never change, so a write gives the object a new handle."""

from __future__ import annotations

import inspect
import math
import operator
import struct
import sys
from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from .._host import Err, arrays as host, stop_if_refused
from .._tensor import FORMATS, ElementType, Tensor, integers
from . import _dtypes
from ._dtypes import DTypeLike, bits_of, dtype_of, kind_order, name_of

ArrayLike: TypeAlias = Any
"""An `Array`, or whatever `asarray` takes."""

_ERRORS = {"ELEMENT_TYPE": TypeError, "VALUE": ValueError, "INDEX": IndexError}
_LOWEST = -(2**63)
_HIGHEST = 2**63 - 1
_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_BYTES_PER_READ = 1 << 30
_MOST_PRINTED = 1000


# Frequent calls skip the wrapper that checks for a refusal. Only `call` can be refused, and then has no result.
_call, _release, _from_integer, _from_real = map(
    inspect.unwrap, [host.call, host.release, host.from_integer, host.from_real]
)
_TYPES = {int(dtype): dtype for dtype in ElementType}


def _exception(error: Any) -> Exception:
    return _ERRORS[error.value.kind.name](error.value.message)


def _large_integer(number: int, name: str, operands: Sequence[ArrayLike]) -> float | Array:
    """What stands for an operand that int64 cannot hold. Like a smaller one, it takes the type of the others."""
    others = operands[:1] if name == "set_item" else operands[1:] if name == "where" else operands
    dtypes = {asarray(it).dtype for it in others if type(it) is not int}
    if name == "divide" or 3 in map(kind_order, dtypes):
        return float(number)
    is_compared = name in _COMPARISONS and _dtypes.bool not in dtypes
    if 0 <= number < 2**64 and (is_compared or dtypes <= {_dtypes.uint64}):
        return asarray(number)
    if is_compared:
        return math.inf if number > 0 else -math.inf
    raise OverflowError(f"{name}: {number} is out of range for {name_of(min(dtypes, default=_dtypes.int64))}")


def request(function: Any, name: str, operands: Sequence[ArrayLike], rest: Any) -> list[int]:
    """Calls the host's `call` or `apply`, and returns the handles of the results."""
    handles = []
    converted: list[Any] = []
    for operand in operands:
        kind = type(operand)
        if kind is Array or isinstance(operand, Array):
            handles.append(operand.handle)
        elif kind is float:
            handles.append(_from_real(operand))
        elif kind is int and _LOWEST <= operand <= _HIGHEST:
            handles.append(_from_integer(operand))
        elif kind is int:
            converted.append(large := _large_integer(operand, name, operands))
            handles.append(large.handle if isinstance(large, Array) else _from_real(large))
        elif operand is None and function is host.apply:
            handles.append(0)
        else:
            converted.append(asarray(operand))
            handles.append(converted[-1].handle)
    try:
        results = function(name, handles, rest)
    except Err as error:
        raise _exception(error) from None
    if not results:
        stop_if_refused()
    return results


def call_all(name: str, operands: Sequence[ArrayLike], parameters: Sequence[int] = ()) -> list[Array]:
    return list(map(Array, request(_call, name, operands, integers(parameters, "q"))))


def call(name: str, operands: Sequence[ArrayLike], parameters: Sequence[int] = ()) -> Array:
    return Array(request(_call, name, operands, array("q", parameters).tolist() if parameters else [])[0])


def _call_on_handles(name: str, handles: list[int], parameters: list[int]) -> Array:
    try:
        results = _call(name, handles, parameters)
    except Err as error:
        raise _exception(error) from None
    if not results:
        stop_if_refused()
    return Array(results[0])


def sizes(shape: Any) -> tuple[int, ...]:
    """A shape, or some axes, that may be given as one number."""
    return tuple(map(operator.index, shape)) if isinstance(shape, (tuple, list)) else (operator.index(shape),)


def _encode_index(key: Any) -> tuple[list[ArrayLike], list[int]]:
    """An index as `arrays.call` takes it."""
    arrays = []
    codes: list[int] = []
    for item in key if isinstance(key, tuple) else (key,):
        if isinstance(item, Array):
            arrays.append(item)
            codes.append(0)
        elif type(item) is slice:
            codes.append(2)
            for bound in (item.start, item.stop, item.step):
                codes.append(_LOWEST if bound is None else max(-_HIGHEST, min(operator.index(bound), _HIGHEST)))
        elif item is None or item is Ellipsis:
            codes.append(3 if item is None else 4)
        elif type(item) is int:
            codes += 1, max(_LOWEST, min(item, _HIGHEST))
        elif hasattr(item, "__index__") and not hasattr(item, "__len__") and type(item) is not bool:
            codes += 1, min(operator.index(item), _HIGHEST)
        else:
            try:
                arrays.append(asarray(item))
            except TypeError:
                raise IndexError(f"{item!r} is not an index") from None
            codes.append(0)
    return arrays, codes


def _binary(name: str, is_reflected: bool = False) -> Callable[[Array, ArrayLike], Array]:
    def apply(self: Array, other: ArrayLike) -> Array:
        kind = type(other)
        if kind is Array:
            handle = other.handle
        elif kind is float:
            handle = _from_real(other)
        elif kind is int and _LOWEST <= other <= _HIGHEST:
            handle = _from_integer(other)
        elif isinstance(other, _OPERANDS) or hasattr(other, "__array__"):
            return call(name, (other, self) if is_reflected else (self, other))
        else:
            return NotImplemented
        return _call_on_handles(name, [handle, self.handle] if is_reflected else [self.handle, handle], [])

    return apply


def _in_place(name: str) -> Callable[[Array, ArrayLike], Array]:
    def update(self: Array, other: ArrayLike) -> Array:
        result = call(name, (self, other))
        # An array without axes stands for a NumPy scalar, which never changes.
        if not self.shape:
            return result
        if kind_order(result.dtype) > kind_order(self.dtype):
            raise TypeError(
                f"{name} gives {name_of(result.dtype)}, which an array of {name_of(self.dtype)} cannot hold"
            )
        if result.shape != self.shape:
            raise ValueError(f"{name} gives shape {result.shape}, which does not fit an array of shape {self.shape}")
        self._assign(result.astype(self.dtype))
        return self

    return update


def _operators(name: str) -> tuple[Callable[[Array, ArrayLike], Array], ...]:
    return _binary(name), _binary(name, True), _in_place(name)


def _method(name: str) -> Callable[..., Any]:
    """The module's function of this name, as a method."""

    def method(self: Array, *args: Any, **kwargs: Any) -> Any:
        # NumPy's functions pass these on to the method of their name.
        given = {key: it for key, it in kwargs.items() if it is not None or key not in ("dtype", "out")}
        return getattr(sys.modules[__package__], name)(self, *args, **given)

    return method


class Array:
    """An array that the host holds. It is valid until the running pass, batch or kernel ends.

    It has NumPy's operators and indexing. The plugin sees elements only through `tolist`, `item`, `data` or iteration.
    """

    __slots__ = ("_type", "handle")

    def __init__(self, handle: int) -> None:
        self.handle = handle
        """What the bindings take."""
        self._type: tuple[ElementType, tuple[int, ...]] | None = None

    def __del__(self) -> None:
        try:  # noqa: SIM105
            _release(self.handle)
        except Exception:
            # Its call has ended, and has dropped it.
            pass

    def _assign(self, new: Array) -> None:
        """Takes the elements of a new array of the same type and shape."""
        self.handle, new.handle = new.handle, self.handle

    def _describe(self) -> tuple[ElementType, tuple[int, ...]]:
        if self._type is None:
            number, shape = host.describe(self.handle)
            self._type = _TYPES.get(number) or ElementType(number), tuple(shape)
        return self._type

    @property
    def dtype(self) -> ElementType:
        return self._describe()[0]

    element_type = dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._describe()[1]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def device(self) -> str:
        return "cpu"

    def to_device(self, device: Any, /, *, stream: Any = None) -> Array:
        return asarray(self, device=device)

    @property
    def itemsize(self) -> int:
        return -(-bits_of(self.dtype) // 8)

    @property
    def nbytes(self) -> int:
        return -(-self.size * bits_of(self.dtype) // 8)

    @property
    def data(self) -> bytes:
        """A copy of the elements, in row-major order and little-endian."""
        parts = [host.read(self.handle, 0, _BYTES_PER_READ)]
        while len(parts[-1]) == _BYTES_PER_READ:
            parts.append(host.read(self.handle, len(parts) * _BYTES_PER_READ, _BYTES_PER_READ))
        return b"".join(parts)

    def tobytes(self) -> bytes:
        return self.data

    def _readable(self) -> Array:
        """The array in a type that Python and NumPy have."""
        if self.dtype in FORMATS:
            return self
        return self.astype(_dtypes.float32 if kind_order(self.dtype) == 3 else _dtypes.int8)

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        readable = self._readable()
        items: list[Any] = list(struct.unpack(f"<{self.size}{FORMATS[readable.dtype]}", readable.data))
        for axis in range(self.ndim - 1, 0, -1):
            size = self.shape[axis]
            items = [items[at * size : (at + 1) * size] for at in range(math.prod(self.shape[:axis]))]
        return items if self.shape else items[0]

    def item(self) -> Any:
        """The one element, as a Python number."""
        if self.size != 1:
            raise ValueError(f"an array of shape {self.shape} is not one number; for a condition, use any() or all()")
        readable = self._readable()
        return struct.unpack(f"<{FORMATS[readable.dtype]}", readable.data)[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        import numpy

        if copy is False:
            raise ValueError("the elements are in the host, and can only be copied")
        readable = self._readable()
        flat = numpy.frombuffer(bytearray(readable.data), name_of(readable.dtype))
        return numpy.asarray(flat.reshape(self.shape), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.__array__(copy=True).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        return sys.modules[__package__]

    def __reduce__(self) -> Any:
        raise TypeError("an array is valid only during the call that made it; keep its `tolist()`")

    def __bool__(self) -> bool:
        return bool(self.item())

    def _number(self) -> Any:
        if self.size != 1:
            raise TypeError(f"an array of shape {self.shape} is not one number")
        return self.item()

    def __int__(self) -> int:
        return int(self._number())

    def __float__(self) -> float:
        return float(self._number())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __index__(self) -> int:
        if self.shape or kind_order(self.dtype) not in (1, 2):
            raise TypeError(f"an array of {name_of(self.dtype)} and shape {self.shape} is not an integer")
        return int(self)

    def __hash__(self) -> int:
        if self.shape:
            raise TypeError("an array with axes cannot be hashed")
        return hash(self.item())

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array without axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        """With one axis it gives Python numbers, and with more it gives arrays."""
        return iter(Array.tolist(self)) if self.ndim == 1 else map(self.__getitem__, range(len(self)))

    def __contains__(self, value: ArrayLike) -> bool:
        return bool((self == value).any())

    def __str__(self) -> str:
        if self.size <= _MOST_PRINTED:
            return str(Array.tolist(self))
        flat = self.reshape(-1)
        return f"{str(flat[:3])[:-1]}, ..., {str(flat[-3:])[1:]}"

    def __repr__(self) -> str:
        return f"Array({self}, shape={self.shape}, dtype={name_of(self.dtype)})"

    def __format__(self, spec: str) -> str:
        return format(str(self) if self.shape else self.item(), spec)

    def __getitem__(self, key: Any) -> Array:
        if type(key) is Array:
            return _call_on_handles("get_item", [self.handle, key.handle], [0])
        arrays, codes = _encode_index(key)
        if arrays:
            return call("get_item", (self, *arrays), codes)
        view = _View(self, "get_item", codes, lambda base, new: base._set((new,), codes))
        return view if view.shape else view.copy()

    def __setitem__(self, key: Any, values: ArrayLike) -> None:
        arrays, codes = _encode_index(key)
        self._set((values, *arrays), codes)

    def _set(self, operands: Sequence[ArrayLike], codes: list[int]) -> None:
        # The host drops the old handle.
        self.handle = request(_call, "set_item", (self, *operands), codes)[0]

    def copy(self) -> Array:
        """It costs nothing until one of the two is changed."""
        return _call_on_handles("copy", [self.handle], [])

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Array:
        return call("astype", (self,), (dtype_of(dtype),)) if copy or dtype_of(dtype) != self.dtype else self

    def view(self, dtype: DTypeLike) -> Array:
        """The same bytes as elements of another type."""
        return _View(
            self, "view", (dtype_of(dtype),), lambda base, new: base._assign(call("view", (new,), (base.dtype,)))
        )

    def reshape(self, *shape: Any) -> Array:
        """One size may be -1."""
        new_shape = sizes(shape[0] if len(shape) == 1 else shape)
        return _View(self, "reshape", new_shape, lambda base, new: base._assign(call("reshape", (new,), base.shape)))

    def transpose(self, *axes: Any) -> Array:
        order = sizes(axes[0] if len(axes) == 1 else axes) if axes and axes[0] is not None else range(self.ndim)[::-1]

        def write(base: Array, new: Array) -> None:
            inverse = sorted(range(len(order)), key=lambda at: order[at] % len(order))
            base._assign(call("permute_dims", (new,), inverse))

        return _View(self, "permute_dims", order, write)

    def ravel(self) -> Array:
        return self.reshape(-1)

    def flatten(self) -> Array:
        return call("reshape", (self,), (-1,))

    @property
    def T(self) -> Array:
        return self.transpose()

    @property
    def mT(self) -> Array:
        if self.ndim < 2:
            raise ValueError(f"an array of shape {self.shape} holds no matrices")
        return self.swapaxes(-1, -2)

    def fill(self, value: ArrayLike) -> None:
        self[...] = value

    def sort(self, axis: int = -1) -> None:
        self._assign(_method("sort")(self, axis).copy())

    def __neg__(self) -> Array:
        return call("negative", (self,))

    def __pos__(self) -> Array:
        return call("positive", (self,))

    def __abs__(self) -> Array:
        return call("abs", (self,))

    def __invert__(self) -> Array:
        return call("bitwise_invert", (self,))

    def __pow__(self, other: ArrayLike) -> Array:
        if type(other) is float and other == 0.5 and kind_order(self.dtype) == 3:
            return call("sqrt", (self,))
        return call("square", (self,)) if type(other) is int and other == 2 else _binary("pow")(self, other)

    def __divmod__(self, other: ArrayLike) -> tuple[Array, Array]:
        return self // other, self % other

    def __rdivmod__(self, other: ArrayLike) -> tuple[Array, Array]:
        return other // self, other % self

    __rpow__, __ipow__ = _operators("pow")[1:]
    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("bitwise_right_shift")
    __lt__, __le__, __gt__, __ge__ = map(_binary, _COMPARISONS[2:])

    if TYPE_CHECKING:

        def __eq__(self, other: object) -> Any: ...
        def __ne__(self, other: object) -> Any: ...
    else:
        __eq__, __ne__ = map(_binary, _COMPARISONS[:2])

    sum, prod, mean, std, var = map(_method, ["sum", "prod", "mean", "std", "var"])
    max, min, argmax, argmin, any, all = map(_method, ["max", "min", "argmax", "argmin", "any", "all"])
    cumsum, cumprod, clip, round, dot = map(_method, ["cumsum", "cumprod", "clip", "round", "dot"])
    argsort, nonzero, searchsorted = map(_method, ["argsort", "nonzero", "searchsorted"])
    repeat, take, squeeze, swapaxes = map(_method, ["repeat", "take", "squeeze", "swapaxes"])


class Proxy(Array):
    """An array whose handle is worked out when it is read. It owns `_own`, which has the elements."""

    __slots__ = ("_own",)

    def _current(self) -> Array:
        raise NotImplementedError

    @property
    def handle(self) -> int:  # type: ignore[override]
        return self._current().handle

    def __del__(self) -> None:
        pass

    def _changed(self) -> None:
        """Runs after a write."""

    def _assign(self, new: Array) -> None:
        self._current()._assign(new)
        self._changed()

    def _set(self, operands: Sequence[ArrayLike], codes: list[int]) -> None:
        self._current()._set(operands, codes)
        self._changed()


class _View(Proxy):
    """A slice, a reshape or a transpose. As in NumPy, a write to it or to its base shows in both."""

    __slots__ = ("_base", "_function", "_parameters", "_seen", "_write")

    def __init__(
        self, base: Array, function: str, parameters: Sequence[int], write: Callable[[Array, Array], None]
    ) -> None:
        self._type = None
        self._base = base
        self._function = function
        self._parameters = parameters
        self._write = write
        self._seen = 0
        self._current()

    def _current(self) -> Array:
        if self._seen != self._base.handle:
            self._own: Array = call(self._function, (self._base,), self._parameters)
            self._seen = self._base.handle
        return self._own

    def _set(self, operands: Sequence[ArrayLike], codes: list[int]) -> None:
        own, base = self._current(), self._base
        if self._function not in ("reshape", "view") or type(base) is not Array:
            return super()._set(operands, codes)
        # The two share their elements, which the host changes in place only once the base has let go of them.
        operands = [it if type(it) in (int, float) else asarray(it).copy() for it in operands]
        base._describe()
        _release(base.handle)
        try:
            own._set(operands, codes)
        finally:
            self._changed()

    def _changed(self) -> None:
        self._write(self._base, self._own)
        self._seen = self._base.handle


_OPERANDS = (Array, int, float, list, tuple, range, Tensor)


def from_bytes(dtype: ElementType, shape: Sequence[int], data: bytes) -> Array:
    try:
        return Array(host.from_bytes(int(dtype), integers(shape, "Q"), data))
    except Err as error:
        raise _exception(error) from None


def _from_buffer(view: memoryview) -> Array:
    bits = 8 * view.itemsize
    kinds = {"?": "bool"} | dict.fromkeys("efd", f"float{bits}")
    kinds |= dict.fromkeys("bhilq", f"int{bits}") | dict.fromkeys("BHILQ", f"uint{bits}")
    if (name := kinds.get(view.format.lstrip("@=<"))) is None:
        raise TypeError(f"an array cannot hold elements of the format {view.format!r}")
    return from_bytes(dtype_of(name), view.shape or (), view.tobytes())


def _from_numbers(value: Any, dtype: ElementType | None) -> Array:
    """From a number, or from nested lists of numbers or arrays."""
    shape = []
    items = [value]
    kinds = {type(value)}
    while kinds and kinds <= {list, tuple, range}:
        if len(lengths := set(map(len, items))) > 1:
            raise ValueError(f"the lists of an array must have one length, not {sorted(lengths)}")
        shape.append(lengths.pop())
        items = [item for row in items for item in row]
        kinds = set(map(type, items))
    if not all(issubclass(kind, int | float) for kind in kinds):
        if not shape:
            hint = "; a constant has array(), and op() adds a node" if hasattr(type(value), "is_constant") else ""
            raise TypeError(f"an array cannot be made from {type(value).__name__}{hint}")
        parts = [asarray(item, dtype)[None] for item in items]
        return call("reshape", (call("concat", parts),), (*shape, *parts[0].shape[1:]))
    is_integral = dtype is not None and kind_order(dtype) in (1, 2)
    if not kinds or (not is_integral and any(issubclass(kind, float) for kind in kinds)):
        natural = _dtypes.float64
    elif kinds == {bool}:
        natural = _dtypes.bool
    elif is_integral:
        items = list(map(int, items))
        limits = _dtypes.iinfo(dtype)
        if not limits.min <= min(items) <= max(items) <= limits.max:
            raise OverflowError(f"a number is out of range for {name_of(limits.dtype)}")
        natural = _dtypes.uint64 if dtype == _dtypes.uint64 else _dtypes.int64
    elif min(items) >= _LOWEST and max(items) <= _HIGHEST:
        natural = _dtypes.int64
    else:
        natural = _dtypes.uint64 if min(items) >= 0 and max(items) < 2**64 else _dtypes.float64
    return from_bytes(natural, shape, struct.pack(f"<{len(items)}{FORMATS[natural]}", *items))


def asarray(obj: Any, /, dtype: DTypeLike = None, *, copy: bool | None = None, device: Any = None) -> Array:
    """An array from numbers in nested lists, a `Tensor`, a buffer, a NumPy array or a torch tensor."""
    if type(obj) is Array and dtype is None and not copy:
        return obj
    wanted = None if dtype is None else dtype_of(dtype)
    if device is not None and device != "cpu":
        raise ValueError(f"the only device is 'cpu', not {device!r}")
    if copy is False and not (isinstance(obj, Array) and wanted in (None, obj.dtype)):
        raise ValueError("asarray: it cannot avoid a copy")
    if isinstance(obj, Array):
        result = obj.copy() if copy else obj
    elif wanted is None and type(obj) in (int, float) and _LOWEST <= obj <= _HIGHEST:
        result = call("copy", (obj,))
    elif isinstance(obj, Tensor):
        result = from_bytes(obj.element_type, obj.shape, bytes(obj.data))
    elif isinstance(obj, range):
        result = call("arange", (), (obj.start, obj.stop, obj.step))
    elif hasattr(obj, "__array__"):
        result = _from_buffer(memoryview((obj.detach().cpu() if hasattr(obj, "detach") else obj).__array__()))
    elif isinstance(obj, bytes | bytearray | memoryview) or hasattr(obj, "typecode"):
        result = _from_buffer(memoryview(obj))
    else:
        result = _from_numbers(obj, wanted)
    return result if wanted is None else result.astype(wanted, copy=False)
