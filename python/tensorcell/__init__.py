"""Sandboxed graph passes and graph samplers, and native kernels to run models on."""

from ._batch import Batch, Request
from ._errors import Error, PluginError
from ._graph import EdgeType, Graph
from ._sampler import Batches, Sampler

__all__ = ["Batch", "Batches", "EdgeType", "Error", "Graph", "PluginError", "Request", "Sampler"]
