"""PyG's loaders on Tensorcell's samplers. They need PyTorch and PyG, but no pyg-lib, torch-sparse or torch-cluster."""

from ._links import LinkNeighborLoader
from ._metapath2vec import MetaPath2Vec
from ._negative_policy import NegativeSampling
from ._node2vec import Node2Vec
from ._nodes import NeighborLoader
from ._sampler import NeighborSampler

__all__ = [
    "LinkNeighborLoader",
    "MetaPath2Vec",
    "NegativeSampling",
    "NeighborLoader",
    "NeighborSampler",
    "Node2Vec",
]
