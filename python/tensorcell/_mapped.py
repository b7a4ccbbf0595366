"""Arrays in memory-mapped files, which pickle as a reference to the file."""

import errno
import mmap
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ._arrays import Array
from ._errors import Error

_MAPS = Path("/proc/self/maps")
# A smaller array is copied sooner than its file is found.
_MIN_REFERENCED_BYTES = 1 << 16


@dataclass(frozen=True)
class _Place:
    """Where an array's lowest byte is. `mode` is that of `np.memmap`."""

    path: str
    offset: int
    mode: str


class _Reference:
    """Unpickles as an array over the same bytes of the same file."""

    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, self._arguments


def extent(array: Array) -> tuple[Array, int]:
    """The bytes from an array's lowest to its highest, as a view, and the offset among them of its first element."""
    if array.nbytes == 0:
        return np.empty(0, np.uint8), 0
    reaches = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
    lowest = array[(*(slice(-1, None) if reach < 0 else slice(1) for reach in reaches), ...)]
    size = sum(map(abs, reaches)) + array.itemsize
    memory = as_strided(lowest.reshape(1).view(np.uint8), (size,), (1,), writeable=False)
    return memory, -sum(reach for reach in reaches if reach < 0)


def is_mapped(array: Array) -> bool:
    """Whether an array lies in a file, even one that has since been deleted."""
    if _memmap_under(array) is not None:
        return True
    mappings = _mappings(extent(array)[0]) if _MAPS.exists() else []
    return any(mapping.inode for mapping in mappings)


def by_reference(array: Array, may_write: bool = False) -> Any:
    """What to pickle for `array`: a reference if it is in a file that holds the same values, and else the array.

    A reference never unpickles as a way to change the file. It is read-only, or copy-on-write if the map is writable
    and the receiver `may_write`. Only the latter counts against the limits on a process's memory.
    """
    if array.nbytes < _MIN_REFERENCED_BYTES or array.dtype.hasobject:
        return array
    memory, first = extent(array)
    place = _place_from_kernel(memory) if _MAPS.exists() else _place_from_numpy(array, memory)
    if place is None or (stamp := _stamp(place)) is None:
        return array
    mode = "c" if may_write and place.mode != "r" else "r"
    return _Reference(place, stamp, mode, memory.size, array.shape, array.dtype, first, array.strides)


@dataclass(frozen=True)
class _Mapping:
    """A line of `/proc/self/maps`."""

    start: int
    end: int
    permissions: str
    offset: int
    inode: int
    path: str


def _mappings(memory: Array) -> list[_Mapping]:
    """Those that hold some of `memory`, in order."""
    address = memory.ctypes.data
    found = []
    for line in os.fsdecode(_MAPS.read_bytes()).split("\n")[:-1]:
        addresses, permissions, offset, _, inode, *path = line.split(maxsplit=5)
        start, end = (int(each, 16) for each in addresses.split("-"))
        if start < address + memory.size and address < end:
            found.append(_Mapping(start, end, permissions, int(offset, 16), int(inode), "".join(path)))
    return found


def _place_from_kernel(memory: Array) -> _Place | None:
    """This finds the file whichever library mapped it."""
    mappings = _mappings(memory)
    if len({(each.inode, each.permissions, each.start - each.offset) for each in mappings}) != 1:
        return None
    first = mappings[0]
    # A file that was deleted or replaced has " (deleted)" after its path. Shared memory goes with its last user.
    if not first.inode or not Path(first.path).is_file() or first.path.startswith("/dev/shm/torch_"):
        return None
    is_private = first.permissions[3] == "p"
    if is_private and _has_private_pages(mappings):
        return None
    mode = "r" if first.permissions[1] != "w" else "c" if is_private else "r+"
    return _Place(first.path, memory.ctypes.data - first.start + first.offset, mode)


def _has_private_pages(mappings: list[_Mapping]) -> bool:
    """Whether a copy-on-write mapping has been written to, and so differs from its file."""
    headings = tuple(b"%08x-" % each.start for each in mappings)
    is_inside = False
    for line in _MAPS.with_name("smaps").read_bytes().split(b"\n")[:-1]:
        key, value = line.split(maxsplit=2)[:2]
        if not key.endswith(b":"):
            is_inside = key.startswith(headings)
        elif is_inside and key in (b"Anonymous:", b"Swap:") and int(value):
            return True
    return False


def _memmap_under(array: Any) -> "np.memmap[Any, Any] | None":
    """The `np.memmap` that `array` is a view of. Its own views keep its `offset`, though they start elsewhere."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return array
        array = array.base
    return None


def _place_from_numpy(array: Array, memory: Array) -> _Place | None:
    whole = _memmap_under(array)
    if whole is None or whole.filename is None or whole.mode == "c":
        return None
    offset = whole.offset + memory.ctypes.data - whole.ctypes.data
    return _Place(os.fspath(whole.filename), offset, "r" if whole.mode == "r" else "r+")


def _stamp(place: _Place) -> tuple[int, ...] | None:
    """What tells a changed file. One that is mapped for writing is meant to change, but not to be replaced."""
    try:
        status = Path(place.path).stat()
    except OSError:
        return None
    return status.st_size, status.st_ino if place.mode == "r+" else status.st_mtime_ns


def _reopen(
    place: _Place,
    stamp: tuple[int, ...],
    mode: str,
    size: int,
    shape: tuple[int, ...],
    dtype: "np.dtype[Any]",
    first: int,
    strides: tuple[int, ...],
) -> Array:
    if _stamp(place) != stamp:
        raise Error(f"{place.path!r} is missing, or has changed since an array that is mapped from it was pickled")
    try:
        memory = np.memmap(place.path, np.uint8, mode, place.offset, (size,))  # type: ignore[call-overload]
    except OSError as error:
        if mode != "c" or error.errno != errno.ENOMEM:
            raise
        problem = f"there is too little memory for a copy-on-write map of {place.path!r}"
        raise Error(f"{problem}; map the original read-only, as with mmap_mode='r'") from None
    return np.ndarray(shape, dtype, memory, first, strides)
