"""Sandboxed graph passes and graph samplers, and native kernels to run models on."""

import importlib
from typing import TYPE_CHECKING

from . import _native, backend
from ._batch import Batch, Request
from ._dispatch import dispatch_for, dispatchable
from ._errors import Cancelled, ChannelClosed, Error, PluginError, TimedOut, UnsupportedError
from ._graph import Graph
from ._model import Model, Port, load
from ._passes import PassReport, Report
from ._plugin import Limits, Offer, Plugin, load_plugin
from ._prefetch import Batches
from ._sampler import Sampler
from ._schema import EdgeType
from ._session import ModelMetadata, Session
from ._streams import Cancel, Channel, Reader
from ._types import Type
from ._values import Ragged, SelectedRows
from ._variables import Var, var

# What people who come from other tools type first.
_ELSEWHERE = {
    "InferenceSession": "tensorcell.Session",
    "SessionOptions": "the keywords of tensorcell.Session, such as threads=",
    "optimize": "tensorcell.load(path).optimize()",
}

if TYPE_CHECKING:
    from . import ops
else:

    def __getattr__(name: str) -> object:
        """Declaring the operators takes longer than importing all the rest, and the adapters need other packages."""
        if name in ("dgl", "ops", "pyg", "ray"):
            return importlib.import_module(f".{name}", __name__)
        hint = f"; use {_ELSEWHERE[name]}" if name in _ELSEWHERE else ""
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}{hint}")


__version__: str = _native.VERSION

__all__ = [
    "Batch",
    "Batches",
    "Cancel",
    "Cancelled",
    "Channel",
    "ChannelClosed",
    "EdgeType",
    "Error",
    "Graph",
    "Limits",
    "Model",
    "ModelMetadata",
    "Offer",
    "PassReport",
    "Plugin",
    "PluginError",
    "Port",
    "Ragged",
    "Reader",
    "Report",
    "Request",
    "Sampler",
    "SelectedRows",
    "Session",
    "TimedOut",
    "Type",
    "UnsupportedError",
    "Var",
    "backend",
    "dispatch_for",
    "dispatchable",
    "load",
    "load_plugin",
    "ops",
    "var",
]
