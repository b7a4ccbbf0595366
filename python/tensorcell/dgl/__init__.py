"""DGL's samplers on Tensorcell's. It needs DGL with PyTorch. The stage for GraphBolt is in `graphbolt`."""

from ._labor import LaborSampler
from ._loader import DataLoader
from ._sampler import MultiLayerFullNeighborSampler, MultiLayerNeighborSampler, NeighborSampler
from ._subgraph_samplers import SAINTSampler, ShaDowKHopSampler

__all__ = [
    "DataLoader",
    "LaborSampler",
    "MultiLayerFullNeighborSampler",
    "MultiLayerNeighborSampler",
    "NeighborSampler",
    "SAINTSampler",
    "ShaDowKHopSampler",
]
