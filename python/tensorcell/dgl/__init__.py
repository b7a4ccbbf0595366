"""DGL's neighbour sampler on Tensorcell's samplers. It needs DGL with PyTorch."""

from ._loader import DataLoader
from ._sampler import NeighborSampler

__all__ = ["DataLoader", "NeighborSampler"]
