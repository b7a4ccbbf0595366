"""Readers and channels, and the handle that stops a wait for them."""

import numbers
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import TracebackType
from typing import Any, Self

from . import _native
from ._arguments import as_items, whole
from ._batch import Batch
from ._errors import ChannelClosed, Error
from ._types import Type


class Cancel:
    """Stops the runs and waits that were given it, from any thread. They raise `Cancelled`, and so do later ones."""

    __module__ = "tensorcell"

    def __init__(self) -> None:
        self._native = _native.Cancel()

    def cancel(self) -> None:
        """Stops them. It cannot be undone."""
        self._native.cancel()

    @property
    def cancelled(self) -> bool:
        """Whether `cancel` has been called."""
        return self._native.is_cancelled()

    def __repr__(self) -> str:
        return f"<tensorcell.Cancel{': cancelled' * self.cancelled}>"


def flag(cancel: Cancel | None) -> _native.Cancel | None:
    if cancel is not None and not isinstance(cancel, Cancel):
        raise Error(f"cancel must be a tensorcell.Cancel, not {type(cancel).__name__}")
    return None if cancel is None else cancel._native


def _seconds(timeout: Any) -> float | None:
    if timeout is not None and not (isinstance(timeout, numbers.Real) and float(timeout) >= 0):
        raise Error(f"timeout must be a number of seconds or None, not {timeout!r}")
    return None if timeout is None else float(timeout)


class Channel:
    """A queue of up to `capacity` values of type `item`, between threads and the graphs that they run.

    Waiting lets other threads run, and responds to Ctrl-C. Iterating receives until the channel is closed and empty.
    Leaving a `with` block closes it; after an exception there, receivers get an error in place of the end.
    """

    __module__ = "tensorcell"

    def __init__(self, item: Type | str, capacity: int = 1) -> None:
        self._native = _native.Channel(Type(item)._native, whole(capacity, "capacity", 1))

    @classmethod
    def _of(cls, native: _native.Channel) -> Self:
        channel = object.__new__(cls)
        channel._native = native
        return channel

    def _as_value(self, _: str) -> _native.Channel:
        return self._native

    def send(self, item: Any, *, timeout: float | None = None, cancel: Cancel | None = None) -> None:
        """Adds a copy of `item`, waiting for room. Raises `ChannelClosed` if the channel is closed first."""
        self._native.send(item, _seconds(timeout), flag(cancel))

    def receive(self, *, timeout: float | None = None, cancel: Cancel | None = None) -> Any:
        """Takes the oldest item, waiting for one. Raises `ChannelClosed` once the channel is closed and empty."""
        if (held := self._native.receive(_seconds(timeout), flag(cancel))) is None:
            raise ChannelClosed("the channel is closed and empty")
        return held[0]

    def close(self) -> None:
        """Refuses further items, and wakes all waiting threads. Queued items can still be received."""
        self._native.close(None)

    @property
    def type(self) -> Type:
        """Its whole type, such as "channel(f32[?])"."""
        return Type(self._native.state()[0])

    @property
    def capacity(self) -> int:
        """How many items it holds at most."""
        return self._native.state()[1]

    @property
    def queued(self) -> int:
        """How many items it holds now."""
        return self._native.state()[2]

    @property
    def closed(self) -> bool:
        """Whether it takes no more items."""
        return self._native.state()[3]

    def __iter__(self) -> Iterator[Any]:
        while (held := self._native.receive(None, None)) is not None:
            yield held[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self._native.close(None if error is None else repr(error))

    def __eq__(self, other: object) -> bool:
        return self._native.is_same(other._native) if isinstance(other, Channel) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._native.state()[:2])

    def __repr__(self) -> str:
        return f"<tensorcell.Channel {self.type}, {self.queued} of {self.capacity}{', closed' * self.closed}>"


class Reader:
    """Feeds a graph the tuples of an iterable. Each is pulled when the graph asks for it, copied, and read once.

    `types` has the type of each field. Without it, the reader takes those of the first input that it is given for.
    With one field, an item need not be a tuple. What the iterable raises reaches the caller of the run.
    """

    __module__ = "tensorcell"

    def __init__(self, items: Iterable[Any], types: Iterable[Type | str] | Type | str | None = None) -> None:
        try:
            self._items = iter(items)
        except TypeError as error:
            raise Error(f"a reader needs an iterable: {error}") from None
        self._native: _native.Reader | None = None
        self._binding = threading.Lock()
        if isinstance(types, Type | str):
            self._as_value(str(types if Type(types).kind == "reader" else Type.reader(types)))
        elif types is not None:
            self._as_value(str(Type.reader(*as_items(types, "types", "a type or a list of types"))))

    @classmethod
    def from_batches(cls, batches: Iterable[Batch], *fields: str | Callable[[Batch], Any]) -> Self:
        """A reader of a sampler's batches. A field is a function of the batch, "neighbors" for `Batch.neighbors()`, the
        name of another of its attributes, or the name of a node feature."""
        return cls(tuple(_field(batch, field) for field in fields) for batch in batches)

    @classmethod
    def _of(cls, native: _native.Reader) -> Self:
        reader = cls(())
        reader._native = native
        return reader

    def _as_value(self, declared: str) -> _native.Reader:
        with self._binding:
            if self._native is None:
                if not declared:
                    raise Error("this reader has no types; pass `types`, or give it for an input declared as a reader")
                self._native = _native.Reader(Type(declared)._native, self._items)
            return self._native

    @property
    def type(self) -> Type | None:
        """`None` until it has one."""
        return None if self._native is None else Type(self._native.text())

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        """The tuples that no graph has read."""
        while (item := self._as_value("").read()) is not None:
            yield item

    def __repr__(self) -> str:
        return f"<tensorcell.Reader {self.type or 'without types'}>"


def _field(batch: Batch, field: str | Callable[[Batch], Any]) -> Any:
    if callable(field):
        return field(batch)
    if field == "neighbors":
        return batch.neighbors()
    value = getattr(batch, field, None)
    if value is None and (value := batch.node_features.get(field)) is None:
        raise Error(f"the batch has no field or node feature {field!r}; its features are {list(batch.node_features)}")
    if isinstance(value, Mapping):
        raise Error(f"the batch's {field!r} is a dict; give a function that picks from it")
    return value


def fail_channels(values: Iterable[Any], error: BaseException) -> None:
    """Closes the channels among the inputs of a run that has failed, or others would wait on them for ever."""
    for value in values:
        if isinstance(value, Channel):
            value._native.close(str(error))
        elif isinstance(value, tuple):
            fail_channels(value, error)
