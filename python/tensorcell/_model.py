"""Models: loading, optimising and saving."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from . import _native
from ._arguments import PathLike, as_flag, as_items, as_mapping, as_path, whole
from ._arrays import as_input
from ._building import Outputs, build
from ._errors import CallError, Error
from ._passes import Options, Pass, Plugins, Report, choose
from ._pipeline import Pipeline
from ._plugin import Limits, PluginRecord
from ._types import Type


class Message(Protocol):
    """An `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...


Source: TypeAlias = PathLike | bytes | Message


@dataclass(frozen=True, slots=True)
class Port:
    """An input or an output, with the fields of onnxruntime's `NodeArg`."""

    name: str
    type: str
    """As ONNX writes it, such as "tensor(float)"."""
    shape: list[int | str | None]
    """For each axis a size, the name of a dynamic dimension, or `None`."""
    optional: bool
    """Whether it is an input with a default, which a run may leave out."""
    _text: str = field(default="?", repr=False, compare=False)

    @property
    def value_type(self) -> Type:
        """The whole type, whatever its kind."""
        return Type(self._text)


class Model:
    """A verified model. It never changes. It pickles as one ONNX message, which cannot exceed 2 GB.

    It comes from `load`, or from the variables that it is to compute: one, a list, or a mapping from names.
    """

    def __init__(self, outputs: Outputs | _native.Model, report: Report | None = None) -> None:
        self._native = outputs if isinstance(outputs, _native.Model) else build(outputs)
        # With `Any` for `None`, a type checker lets `model.optimize().report` be read without a test.
        self.report: Report | Any = report
        """What the passes did if `optimize` made this model, or else `None`."""

    @property
    def inputs(self) -> list[Port]:
        """All inputs, those with a default included."""
        return [Port(**port) for port in self._native.ports()[0]]

    @property
    def outputs(self) -> list[Port]:
        """The outputs, in order."""
        return [Port(**port) for port in self._native.ports()[1]]

    @property
    def files(self) -> list[Path]:
        """The real path of every file that was read: the model's, and then its external data or MXNet parameters."""
        return self._native.files()

    @property
    def plugins(self) -> list[PluginRecord]:
        """For each of its operators that came from a plugin, which plugin that was."""
        return [PluginRecord(*fields) for fields in self._native.plugins()]

    def optimize(
        self,
        *passes: Pass,
        options: Options | None = None,
        pipeline: Pipeline | PathLike | None = None,
        plugins: Plugins = (),
        skip: Iterable[str] = (),
        shapes: Mapping[str, Sequence[int | str | None]] | None = None,
        limits: Limits | None = None,
        check: bool | Mapping[str, Any] = False,
        allow_unchecked: bool = False,
    ) -> "Model":
        """Runs passes in order, and returns a new model with a `report`.

        A pass is a standard one's name, `plugin["name"]`, or a whole plugin, which stands for all its passes that keep
        results. The default is the "standard" pipeline, whose result is portable ONNX. `plugins` supply custom
        operators, and stand for their passes if none is named.

        A pass, or one of `plugins`, may be a Python function. It runs on the calling thread, outside the sandbox.

        A pass with options is a pair, as in `("extract", {"outputs": ["a", "b"]})`. A single pass can take `options`
        instead. The passes of a `pipeline` file, which is a path or comes from `load_pipeline`, run before the others.

        `skip` leaves passes out of a pipeline. `shapes` first fixes or changes the shapes of inputs, and a name or
        `None` in one makes that size dynamic. `limits` are for the standard passes, and for what is given as a path; a
        loaded plugin runs under those that it was loaded with.

        A plugin's pass is refused if it changes the results on sample inputs. `check=True` tests the standard passes
        too, and `check={"x": x}` tests all on these inputs instead; "to-float16" measures the model on them too. A
        change that cannot be checked is an error, unless `allow_unchecked` is set.
        """
        choice = choose(passes, options, skip, limits, plugins, allow_unchecked, pipeline, _shapes(shapes))
        native, report = self._native.optimize(choice, _check_inputs(check))
        return Model(native, self._report(report))

    def analyze(
        self,
        *passes: Pass,
        options: Options | None = None,
        pipeline: Pipeline | PathLike | None = None,
        plugins: Plugins = (),
        skip: Iterable[str] = (),
        shapes: Mapping[str, Sequence[int | str | None]] | None = None,
        limits: Limits | None = None,
        check: bool | Mapping[str, Any] = False,
        allow_unchecked: bool = False,
    ) -> Report:
        """Runs passes for their reports, with the arguments of `optimize`. Print the result, or read its `totals` and
        `tables`.

        The default is "count-costs", which gives the parameters, FLOPs and activation memory of each node. It counts a
        dynamic size as 1, unless `shapes` fixes it. A pass sees the model as the passes before it have left it.
        """
        choice = choose(passes, options, skip, limits, plugins, allow_unchecked, pipeline, _shapes(shapes))
        return self._report(self._native.analyze(choice, _check_inputs(check)))

    def _report(self, fields: dict[str, Any]) -> Report:
        for warning in fields["warnings"]:
            warnings.warn(warning, stacklevel=3)
        return Report._of(fields, self.files)

    def save(self, path: PathLike, *, external_data: bool = False) -> None:
        """Replaces `path` atomically, in the format that its extension names.

        With `external_data`, and whenever one file cannot hold them, the weights go to `PATH.data`.
        An MXNet model is lowered for `.onnx`, and stays as it is for `NAME-symbol.json`, with its parameters beside it.
        """
        self._native.save(as_path(path), as_flag(external_data, "external_data"))

    def to_bytes(self) -> bytes:
        """The model as one ONNX message."""
        return self._native.to_bytes()

    def __str__(self) -> str:
        """The text form, without the elements of large weights."""
        return self._native.outline()

    def __repr__(self) -> str:
        inputs, outputs = ([port["name"] for port in ports] for ports in self._native.ports())
        return f"<tensorcell.Model {inputs} -> {outputs}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (self.to_bytes(),), {"report": self.report}


def _check_inputs(check: bool | Mapping[str, Any] | None) -> list[tuple[str, Any]] | None:
    """`None` leaves the standard passes unchecked, and an empty list checks them on samples."""
    if check is False or check is None:
        return None
    given = {} if check is True else as_mapping(check, "check")
    return [(str(name), as_input(value, name, None)) for name, value in given.items()]


def _shapes(shapes: Mapping[str, Sequence[int | str | None]] | None) -> list[tuple[str, list[int | str | None]]]:
    return [(str(name), _sizes(shape, f"shapes[{name!r}]")) for name, shape in as_mapping(shapes, "shapes").items()]


def _sizes(shape: Any, name: str) -> list[int | str | None]:
    sizes = as_items(shape, name, 'a list of sizes, such as [1, 3, 8] or ["N", 3, 8]')
    return [size if size is None or isinstance(size, str) else whole(size, f"a size in {name}") for size in sizes]


def _refuse_checkpoint_prefix(prefix: str, epoch: object) -> None:
    """MXNet names a model by a prefix and an epoch."""
    # Unlike `Path`, `os.path` leaves a name that is too long for the loader to refuse.
    if isinstance(epoch, int) or (os.path.isfile(f"{prefix}-symbol.json") and not os.path.isfile(prefix)):  # noqa: PTH113
        prefix = prefix.removesuffix("-symbol.json")
        params = f", params={f'{prefix}-{epoch:04}.params'!r}" if isinstance(epoch, int) else ""
        problem = "params must be a path, not an epoch" if params else "an MXNet model goes by its file's whole name"
        raise CallError(f"{problem}; write tensorcell.load({f'{prefix}-symbol.json'!r}{params})")


def load(source: Source, params: PathLike | None = None) -> Model:
    """Reads a model from a path, from ONNX bytes or from an `onnx.ModelProto`. A file's weights are mapped.

    An MXNet `NAME-symbol.json` takes its parameters from `params`, or else from the latest `NAME-EPOCH.params` beside
    it. A warning says which that is, if there are several or none.
    """
    if isinstance(source, str | os.PathLike):
        _refuse_checkpoint_prefix(as_path(source), params)
        native = _native.Model.load(as_path(source), None if params is None else as_path(params, "params"))
        for note in native.notes():
            warnings.warn(note, stacklevel=2)
        return Model(native)
    if params is not None:
        raise Error("params are for an MXNet model, which is loaded from the path of its -symbol.json")
    if isinstance(source, bytes | bytearray | memoryview):
        return Model(_native.Model.from_bytes(bytes(source)))
    if hasattr(source, "SerializeToString"):
        return Model(_native.Model.from_bytes(source.SerializeToString()))
    hint = "; give its name, or what read() returns" if hasattr(source, "read") else ""
    raise Error(f"a model is a path, bytes or an onnx.ModelProto, not {type(source).__name__}{hint}")
