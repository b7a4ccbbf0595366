"""The bases of what the host owns and a plugin refers to by id: graphs, nodes, values, types and frontiers."""

from typing import TYPE_CHECKING, Any

from ._host import IN_SANDBOX, call_state

if IN_SANDBOX or TYPE_CHECKING:

    class Scoped:
        """Something that is valid only during the call that made it."""

        __slots__ = ("id",)

        def __init__(self, id: Any) -> None:
            self.id: Any = id
            """What the bindings take. In the caller's process, reading it outside that call raises."""

        @property
        def is_live(self) -> bool:
            """Whether the call that made it is the running one."""
            return True

        def require_live(self) -> None:
            """Raises unless it `is_live`."""

else:

    class Scoped:
        __slots__ = ("_id", "_state")

        def __init__(self, id: Any) -> None:
            self._id = id
            self._state = call_state()

        def __init_subclass__(cls) -> None:
            # Debuggers and test runners print variables after the call has ended.
            if live := vars(cls).get("__repr__"):
                cls.__repr__ = lambda it: live(it) if it.is_live else f"<{type(it).__name__} of a call that has ended>"

        @property
        def id(self) -> Any:
            self.require_live()
            return self._id

        @property
        def is_live(self) -> bool:
            return self._state is call_state()

        def require_live(self) -> None:
            if self._state is not call_state():
                raise RuntimeError(f"this {type(self).__name__} is valid only during the call that made it")


class Handle(Scoped):
    """Equal to another of the same id."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.id == other.id

    def __hash__(self) -> int:
        return self.id
