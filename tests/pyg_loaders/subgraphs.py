"""Data whose attributes tell which node or edge they are, since PyG's subgraph loaders give no ids."""

import torch
from torch_geometric.data import Data

import tensorcell as tc


def numbered(edge_index, nodes):
    edges = edge_index.shape[1]
    data = Data(edge_index=edge_index, title="numbered", x=torch.randn(nodes, 3), y=torch.randint(5, (nodes,)))
    data.number, data.train_mask = torch.arange(nodes), torch.rand(nodes) < 0.5
    data.edge_number, data.edge_attr = torch.arange(edges), torch.randn(edges, 2)
    return data


def random_graph(nodes, edges, undirected=False):
    """Without self-loops or parallel edges."""
    torch.manual_seed(0)
    pairs = torch.combinations(torch.arange(nodes)).t()
    pairs = pairs if undirected else torch.cat([pairs, pairs.flip(0)], 1)
    pairs = pairs[:, torch.randperm(pairs.shape[1])[:edges]]
    return numbered(torch.cat([pairs, pairs.flip(0)], 1) if undirected else pairs, nodes)


def as_graph(data, *more):
    columns = {name: data[name].numpy() for name in ("x", "y", "number", *more)}
    return tc.Graph.from_edges(*data.edge_index.numpy(), node_data=columns, edge_data={"edge_number": data.edge_number})


def events(batch):
    return [*batch.number.tolist(), *(("edge", number) for number in batch.edge_number.tolist())]


def assert_induced(batch, data):
    """It has the attributes of its nodes, and every edge among them once."""
    nodes, edges = batch.number, batch.edge_number
    assert torch.equal(batch.n_id, nodes) and torch.equal(batch.e_id, edges)
    assert len(nodes.unique()) == batch.num_nodes and torch.equal(batch.x, data.x[nodes])
    assert torch.equal(nodes[batch.edge_index], data.edge_index[:, edges])
    assert torch.equal(edges.sort().values, torch.isin(data.edge_index, nodes).all(0).nonzero().flatten())


def fields(batch):
    """Those that PyG's batches have too, with their types."""
    return {name: getattr(value, "dtype", type(value)) for name, value in batch if name not in ("n_id", "e_id")}


def contents(batch):
    """In a form that does not depend on order."""
    owners = batch.batch if "batch" in batch else torch.zeros_like(batch.number)
    names = torch.stack([owners, batch.number], 1)
    nodes = zip(names.tolist(), batch.x.tolist(), batch.train_mask.tolist(), strict=True)
    edges = zip(names[batch.edge_index.t()].tolist(), batch.edge_number.tolist(), batch.edge_attr.tolist(), strict=True)
    return fields(batch), sorted(nodes), sorted(edges)
