"""Ray Data stages for sampling and for batch inference. They need the extra `tensorcell[ray]`."""

try:
    import pyarrow  # noqa: F401
    import ray.data  # noqa: F401
except ModuleNotFoundError as error:
    error.add_note("tensorcell.ray needs Ray Data: pip install 'tensorcell[ray]'")
    raise

from ._inference import infer
from ._sampling import batches, sample
from ._store import put

__all__ = ["batches", "infer", "put", "sample"]
