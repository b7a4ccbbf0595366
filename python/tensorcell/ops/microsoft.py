"""The operators of the domain com.microsoft that Tensorcell can run."""

from ._generate import populate

populate(globals())
