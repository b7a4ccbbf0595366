from tensorcell_sdk import add_column, add_nodes, arrays as xp, edge_types, sampler

FAR = 2**30


@sampler(kind="subgraph", exclude_links=True)
def seal(pairs: xp.Array):
    """SEAL (arXiv:1802.09691) on a symmetric graph: each pair and its neighbours, labelled by distance to its ends."""
    graph, ends = edge_types()[0], xp.arange(pairs.size)
    lists = graph.lists(pairs.reshape(-1), seeds=ends // 2)
    count = len(add_nodes(lists.neighbors, seeds=lists.repeat(lists.seeds)))
    source, target = graph.induce()
    first, second = (distances(ends[side::2], ends, source, target, count) for side in (0, 1))
    half, odd = (first + second) // 2, (first + second) % 2
    label = xp.where(first + second < FAR, 1 + xp.minimum(first, second) + half * (half + odd - 1), 0)
    label[ends] = 1
    add_column("label", label, node_type=0)


def distances(starts, ends, source, target, count):
    """A breadth-first search in all subgraphs at once. No path passes through a pair's other end."""
    distance, steps = xp.full(count, FAR), 0
    distance[ends], distance[starts] = -1, 0
    while len(reached := source[(distance[target] == steps) & (distance[source] == FAR)]):
        distance[reached] = (steps := steps + 1)
    return distance
