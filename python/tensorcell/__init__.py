"""Sandboxed graph passes and graph samplers, and native kernels to run models on."""

from typing import TYPE_CHECKING

from . import _native
from ._batch import Batch, Request
from ._errors import Error, PluginError
from ._model import Model, Port, load
from ._passes import PassReport, Report
from ._plugin import Limits, Offer, Plugin, load_plugin
from ._session import ModelMetadata, Session

if TYPE_CHECKING:
    from ._graph import EdgeType, Graph
    from ._sampler import Batches, Sampler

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
    "load",
    "load_plugin",
]
