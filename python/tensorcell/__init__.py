"""Sandboxed graph passes and graph samplers, and native kernels to run models on."""

from . import _native, backend
from ._batch import Batch, Request
from ._errors import Error, PluginError, UnsupportedError
from ._graph import Graph
from ._model import Model, Port, load
from ._passes import PassReport, Report
from ._plugin import Limits, Offer, Plugin, load_plugin
from ._prefetch import Batches
from ._sampler import Sampler
from ._schema import EdgeType
from ._session import ModelMetadata, Session
from ._types import Type

__version__: str = _native.VERSION

__all__ = [
    "Batch",
    "Batches",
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
    "Report",
    "Request",
    "Sampler",
    "Session",
    "Type",
    "UnsupportedError",
    "backend",
    "load",
    "load_plugin",
]
