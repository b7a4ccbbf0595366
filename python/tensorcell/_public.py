"""The names of the package."""

from typing import TYPE_CHECKING

from . import backend
from ._batch import Batch
from ._convert import convert_graph
from ._dispatch import dispatch_for, dispatchable
from ._errors import Cancelled, ChannelClosed, Error, PluginError, TimedOut, UnsupportedError
from ._graph import Graph
from ._graph_types import EdgeType
from ._model import Model, Port, load
from ._passes import PassReport, Report, Unfolded
from ._pipeline import Pipeline, load_pipeline
from ._plugin import Limits, Offer, Plugin, PluginRecord, load_plugin
from ._prefetch import Batches
from ._request import Request
from ._sampler import Sampler
from ._session import ModelMetadata, Session
from ._streams import Cancel, Channel, Reader
from ._types import Type
from ._values import Ragged, SelectedRows
from ._variables import Var, var

if TYPE_CHECKING:
    from . import ops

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
    "Pipeline",
    "Plugin",
    "PluginError",
    "PluginRecord",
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
    "Unfolded",
    "UnsupportedError",
    "Var",
    "backend",
    "convert_graph",
    "dispatch_for",
    "dispatchable",
    "load",
    "load_pipeline",
    "load_plugin",
    "ops",
    "var",
]
