"""Every operator, under ONNX's names in snake case. They compute on arrays, and build graphs from variables.

Inputs come first, then attributes. An operator with optional results takes `outputs`, the number to give.
"""

from .._operator import publish
from . import fused as fused
from . import microsoft as microsoft
from ._control import *  # noqa: F403
from ._kinds import *  # noqa: F403
from ._layers import *  # noqa: F403
from ._math import *  # noqa: F403
from ._math import arg_max, arg_min, cum_sum, mat_mul, top_k
from ._sequences import *  # noqa: F403
from ._tensors import *  # noqa: F403

# As NumPy and PyTorch spell them.
argmax, argmin, cumsum, matmul, topk = arg_max, arg_min, cum_sum, mat_mul, top_k

publish(globals(), "fused", "microsoft")
