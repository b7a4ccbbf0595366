"""The Cora citation graph, from a folder with `edges.csv` and `features.npz`."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

FOLDER_HELP = "has edges.csv (src,dst) and features.npz (x, y and the ids train, valid, test); by default it downloads"
DOWNLOADS = str(Path(__file__).parents[1] / ".tools/data")


def read(folder: Path) -> dict[str, Any]:
    edges = np.loadtxt(folder / "edges.csv", np.int64, delimiter=",", skiprows=1)
    with np.load(folder / "features.npz") as arrays:
        x, y = torch.from_numpy(arrays["x"]).float(), torch.from_numpy(arrays["y"]).long()
        masks = {
            f"{part}_mask": torch.from_numpy(np.isin(np.arange(len(x)), arrays[part])) for part in ("train", "test")
        }
    return {"edge_index": torch.from_numpy(edges.T.copy()), "x": x, "y": y, **masks}


def for_pyg(folder: Path | None) -> Any:
    from torch_geometric.data import Data
    from torch_geometric.datasets import Planetoid

    return Data(**read(folder)) if folder else Planetoid(DOWNLOADS, "Cora")[0]


def for_dgl(folder: Path | None) -> Any:
    import dgl

    if not folder:
        return dgl.data.CoraGraphDataset(DOWNLOADS)[0]
    cora = read(folder)
    graph = dgl.graph(tuple(cora["edge_index"]), num_nodes=len(cora["x"]))
    graph.ndata.update(feat=cora["x"], label=cora["y"], train_mask=cora["train_mask"], test_mask=cora["test_mask"])
    return graph
