"""The plugins in example-passes/python, as files and as functions."""

from runpy import run_path

from driver import ROOT

SAMPLERS = {
    "uniform": {"fanout": [5, 3]},
    "ladies": {"fanout": [16, 16]},
    "fastgcn": {"fanout": [40, 40]},
    "ppr": {"k": 6},
    "hard": {"amount": 3},
    "similar": {"fanout": [3, 2], "columns": ["x"]},
    "recency": {"fanout": [3, 2], "time": "t", "tau": 0.2},
    "seal": {},
}


def path(name):
    return ROOT / "example-passes/python" / f"{name}.py"


def function(name, file=None):
    return run_path(str(path(file or name)))[name]
