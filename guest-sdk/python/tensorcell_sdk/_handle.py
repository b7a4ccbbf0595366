"""The base of graphs, nodes, values and types, which the host owns and a plugin refers to by id."""


class Handle:
    __slots__ = ("id",)

    def __init__(self, id: int) -> None:
        self.id = id
        """What the bindings in `wit_world.imports` take."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.id == other.id

    def __hash__(self) -> int:
        return self.id
