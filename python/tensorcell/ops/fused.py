"""The fused operators that the `cpu` pipeline writes. A model with them runs only in Tensorcell."""

from ._generate import populate

populate(globals())
