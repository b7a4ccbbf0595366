from tensorcell_sdk import arrays as xp, edge_types, sampler, seed_nodes


@sampler(frontier="all")
def fastgcn(hops):
    """FastGCN (arXiv:1801.10247). Each layer draws nodes in proportion to their in-degree."""
    for hop in hops:
        graph = edge_types()[hop.edge_type]
        _, chosen = graph.endpoints(xp.random.integers(graph.edges, size=hop.fanout))
        sources = hop.lists.neighbors[edges := xp.flatnonzero(xp.isin(hop.lists.neighbors, chosen))]
        hop.pick(edges, weight=graph.edges / (hop.fanout * graph.lists(sources).degrees))
        hop.next_frontier(xp.concat([sources, seed_nodes()]))
