"""Running models, with the calls of onnxruntime's `InferenceSession`."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from . import _native
from ._arguments import PathLike, as_items, thread_count
from ._errors import CallError, Cancelled, Error
from ._model import Model, Port, Source, load
from ._mxnet import Variants
from ._passes import Plugins, choose
from ._pipeline import Pipeline
from ._plugin import Limits
from ._streams import Cancel, fail_channels, flag

_CPU = "CPUExecutionProvider"


@dataclass(frozen=True, slots=True)
class ModelMetadata:
    """What a model says about itself, under onnxruntime's names."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class Session:
    """A model that is optimised for this CPU and ready to run. Any number of threads may run it at once.

    `model` is a `Model` or whatever `load` takes. One run uses `threads`, by default one per physical core. `providers`
    must include "CPUExecutionProvider", the only one there is, and `provider_options` are ignored. `sess_options` must
    be `None`. `skip`, `limits` and `allow_unchecked` are those of `Model.optimize`. `plugins` supply custom operators,
    and their passes that keep results run first. One may be a Python function, which runs outside the sandbox.
    A `pipeline` file's shapes and passes apply first too.
    With `precision="bf16"`, matmuls and convolutions round their operands to bfloat16 on a CPU where that is faster.
    """

    def __init__(
        self,
        model: Model | Source,
        sess_options: None = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        threads: int | None = None,
        precision: str = "f32",
        pipeline: Pipeline | PathLike | None = None,
        plugins: Plugins = (),
        skip: Iterable[str] = (),
        limits: Limits | None = None,
        allow_unchecked: bool = False,
    ) -> None:
        if sess_options is not None:
            raise CallError(
                "a session takes no SessionOptions, and its own settings by keyword: write Session(model, threads=2) "
                "for intra_op_num_threads, and Session(model, skip=['cpu']) to run the model unoptimised"
            )
        listed = as_items(providers or [_CPU], "providers", f"a list such as {[_CPU]}")
        if _CPU not in (each[0] if isinstance(each, tuple | list) and each else each for each in listed):
            raise Error(f"providers {providers!r} must include {_CPU!r}, since models run only on the CPU")
        native = (model if isinstance(model, Model) else load(model))._native
        self._metadata = ModelMetadata(*native.metadata())
        self.files = native.files()
        """The files that the model was read from, as in `Model.files`."""
        choice = choose((), None, skip, limits, plugins, allow_unchecked, pipeline, [])
        self._functions = choice.functions

        def prepare(model: _native.Model) -> _native.Session:
            return _native.Session(model, choice, thread_count(threads), str(precision))

        self._native = prepare(native)
        for warning in self._native.warnings():
            warnings.warn(warning, stacklevel=2)
        self._variants = Variants(native, self._native, prepare) if native.is_mxnet() else None

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: None = None,
        *,
        cancel: Cancel | None = None,
    ) -> list[Any]:
        """Computes the named outputs, or all for `None`. They are writable, and no later run overwrites them.

        A tensor is an array, a sequence is a list of arrays, and an optional that holds nothing is `None`. A plain
        value is a number, a tuple is a tuple, and the other kinds are `Ragged`, `SelectedRows`, `Reader` and `Channel`.

        Ctrl-C and `cancel` stop the run, and leave its channels open. A run that fails closes them with its error.
        """
        if run_options is not None:
            raise Error("run_options are not supported; pass None")
        native = self._native if self._variants is None else self._variants.session_for(input_feed)
        try:
            return native.run(output_names, input_feed, None if cancel is None else flag(cancel))
        except Exception as error:
            if isinstance(input_feed, Mapping) and not isinstance(error, Cancelled):
                fail_channels(input_feed.values(), error)
            raise

    def get_inputs(self) -> list[Port]:
        """The inputs that a run must be given."""
        return [Port(**port) for port in self._native.ports()[0] if not port["optional"]]

    def get_overridable_initializers(self) -> list[Port]:
        """The inputs that have a default."""
        return [Port(**port) for port in self._native.ports()[0] if port["optional"]]

    def get_outputs(self) -> list[Port]:
        """The outputs, in the order in which `run` returns them."""
        return [Port(**port) for port in self._native.ports()[1]]

    def get_modelmeta(self) -> ModelMetadata:
        """What the model says about itself."""
        return self._metadata

    def get_providers(self) -> list[str]:
        """The CPU's, which is the only one."""
        return [_CPU]

    def __repr__(self) -> str:
        inputs, outputs = ([port.name for port in ports] for ports in (self.get_inputs(), self.get_outputs()))
        return f"<tensorcell.Session {inputs} -> {outputs}>"

    def __reduce__(self) -> NoReturn:
        raise CallError("a session cannot be pickled; send the Model or its path, and make a session in each process")

    def __copy__(self) -> "Session":
        return self
