"""PyG's loaders on Tensorcell's samplers. They need PyTorch and PyG, but no pyg-lib, torch-sparse or torch-cluster."""

from torch_geometric.loader import ClusterData

from ._cluster import ClusterLoader
from ._hgt import HGTLoader
from ._links import LinkNeighborLoader
from ._metapath2vec import MetaPath2Vec
from ._negative_policy import NegativeSampling
from ._node2vec import Node2Vec
from ._nodes import NeighborLoader
from ._saint import GraphSAINTEdgeSampler, GraphSAINTNodeSampler, GraphSAINTRandomWalkSampler
from ._sampler import NeighborSampler
from ._shadow import ShaDowKHopSampler

__all__ = [
    "ClusterData",
    "ClusterLoader",
    "GraphSAINTEdgeSampler",
    "GraphSAINTNodeSampler",
    "GraphSAINTRandomWalkSampler",
    "HGTLoader",
    "LinkNeighborLoader",
    "MetaPath2Vec",
    "NegativeSampling",
    "NeighborLoader",
    "NeighborSampler",
    "Node2Vec",
    "ShaDowKHopSampler",
]
