"""DGL's neighbour sampler on Tensorcell's samplers. It needs DGL with PyTorch."""

from ._sampler import NeighborSampler

__all__ = ["NeighborSampler"]
