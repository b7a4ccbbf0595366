"""Small graphs, and batches in a form that does not depend on order."""

import torch
from torch_geometric.data import Data, HeteroData

WRITES, WRITTEN = ("author", "writes", "paper"), ("paper", "rev_writes", "author")
CITES = ("paper", "cites", "paper")
SIZES = {"author": 40, "paper": 60, "venue": 5}
LOCAL_IDS = ("src_index", "dst_pos_index", "dst_neg_index")


def add_nodes(store, count):
    store.x, store.y = torch.randn(count, 3), torch.randint(5, (count,))
    store.brain, store.strided = torch.randn(count, 2, 2).bfloat16(), torch.randn(4, count).t()[:, ::2]
    store.mask, store.born = torch.rand(count) < 0.4, torch.randint(100, (count,))
    store.array = torch.randn(count, 2).numpy()


def add_edges(store, sources, targets, count):
    store.edge_index = torch.stack([torch.randint(sources, (count,)), torch.randint(targets, (count,))])
    store.edge_attr, store.w, store.t = torch.randn(count, 2), torch.rand(count) + 0.1, torch.randint(100, (count,))


def plain():
    torch.manual_seed(0)
    data = Data(title="plain", num_nodes=60)
    add_nodes(data, 60)
    add_edges(data, 60, 60, 200)
    return data


def typed():
    torch.manual_seed(0)
    data = HeteroData(title="typed")
    for name, count in SIZES.items():
        add_nodes(data[name], count)
    for key in (WRITES, WRITTEN, CITES, ("paper", "in", "venue")):
        add_edges(data[key], SIZES[key[0]], SIZES[key[2]], 110)
    return data


def unordered(batch):
    """Every attribute, with rows sorted and local ids replaced by the nodes that they stand for."""

    def names(node_type):
        store = batch if node_type is None else batch[node_type]
        owners = store.batch if "batch" in store else torch.zeros_like(store.n_id)
        return torch.stack([owners, store.n_id], 1)

    form = {}
    for store in batch.stores:
        key, rows = store._key, {"node": [], "edge": []}
        source, target = (key[0], key[2]) if isinstance(key, tuple) else (key, key)
        for name, value in sorted(store.items()):
            form[key, name] = (value.dtype, value.shape) if torch.is_tensor(value) else value
            if not torch.is_tensor(value):
                continue
            if name in ("edge_index", "edge_label_index"):
                value = torch.cat([names(source)[value[0]], names(target)[value[1]]], 1)
            elif name in LOCAL_IDS:
                value = names(key)[value]
            if name in ("edge_index", "e_id", "edge_attr", "w", "t"):
                rows["edge"].append(value.tolist())
            elif name in ("n_id", "batch", "x", "y", "brain", "strided", "mask", "born", "array"):
                rows["node"].append(value.tolist())
            else:
                form[key, name, "values"] = value.tolist()
        form[key] = {kind: sorted(zip(*columns, strict=True)) for kind, columns in rows.items()}
    return form


def assert_same(ours, theirs):
    assert len(ours) == len(theirs) > 0
    for mine, expected in zip(ours, theirs, strict=True):
        assert type(mine) is type(expected)
        assert unordered(mine) == unordered(expected)
