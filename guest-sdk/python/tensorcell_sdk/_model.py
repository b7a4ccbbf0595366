"""What the model says about itself, and other models and weights from the granted folder."""

from collections.abc import Iterator, MutableMapping

from ._graph import Graph
from ._host import Err, signature, structure
from .arrays import Array


class _Metadata(MutableMapping[str, str]):
    def __getitem__(self, key: str) -> str:
        return dict(signature.metadata())[key]

    def __setitem__(self, key: str, value: str) -> None:
        if not isinstance(key, str) or not isinstance(value, str):
            raise TypeError("the keys and the values of metadata are strings")
        signature.set_metadata(key, value)

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        signature.set_metadata(key, None)

    def __iter__(self) -> Iterator[str]:
        return iter(dict(signature.metadata()))

    def __len__(self) -> int:
        return len(dict(signature.metadata()))

    def __repr__(self) -> str:
        return repr(dict(signature.metadata()))


class _Model:
    __slots__ = ()

    @property
    def metadata(self) -> MutableMapping[str, str]:
        """Its keys and values, to read and to set."""
        return _Metadata()

    @property
    def description(self) -> str:
        """What ONNX calls `doc_string`."""
        return signature.description(signature.Subject_Model())

    @description.setter
    def description(self, text: str) -> None:
        signature.set_description(signature.Subject_Model(), str(text))


model = _Model()
"""The model that the running pass works on."""


def load_model(path: str) -> Graph:
    """Reads a model from the folder granted with `--allow-read`, at this model's opset, or raises `OSError`.

    `Graph.copy` puts it to use.
    """
    try:
        return Graph(structure.load_model(str(path)))
    except Err as error:
        raise OSError(error.value) from None


def load_arrays(path: str) -> dict[str, Array]:
    """Reads a `.safetensors` or `.npz` file in the folder granted with `--allow-read`, or raises `OSError`."""
    try:
        return {name: Array(handle) for name, handle in structure.load_arrays(str(path))}
    except Err as error:
        raise OSError(error.value) from None
