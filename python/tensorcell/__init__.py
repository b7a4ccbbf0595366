"""Sandboxed graph passes and graph samplers, and native kernels to run models on.

model = tensorcell.load("model.onnx").optimize()
outputs = tensorcell.Session(model).run(None, {"x": x})
batch = tensorcell.Sampler(tensorcell.Graph.from_edges(src, dst), fanout=[15, 10]).sample(seeds)
"""

from . import _native

__version__: str = _native.VERSION

# What people who come from other tools type first.
_HINTS = {
    "InferenceSession": "tensorcell.Session",
    "SessionOptions": "the keywords of tensorcell.Session, such as threads=",
    "get_available_providers": "Session.get_providers(); models run only on the CPU",
    "optimize": "tensorcell.load(path).optimize()",
    "save": "model.save(path)",
}

# The command starts through this file too. Importing NumPy, or even `typing`, would take longer than most commands do.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        """Declaring the operators takes longer than importing all the rest, and the adapters need other packages."""
        from importlib import import_module

        if name in ("backend", "dgl", "ops", "pyg", "ray"):
            return import_module(f".{name}", __name__)
        if name == "__all__" or not name.startswith("_"):
            public = import_module("._public", __name__)
            if name == "__all__" or name in public.__all__:
                return globals().setdefault(name, getattr(public, name))
        hint = f"; use {_HINTS[name]}" if name in _HINTS else ""
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}{hint}")

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]
