"""PyG's neighbour loaders on Tensorcell's samplers. They need PyTorch and PyG, but no pyg-lib or torch-sparse."""

from ._links import LinkNeighborLoader
from ._negative_policy import NegativeSampling
from ._nodes import NeighborLoader
from ._sampler import NeighborSampler

__all__ = ["LinkNeighborLoader", "NegativeSampling", "NeighborLoader", "NeighborSampler"]
