from tensorcell_sdk import add_rows, arrays as xp, edge_types, sampler, seed_nodes


@sampler(kind="table")
def hard(seeds, amount: int = 5, tries: int = 10):
    """Hard negatives: ends of two-step walks that are not the seed or its neighbours"""
    graph, start, found = edge_types()[0], xp.repeat(seed_nodes(), amount), xp.full(len(seeds) * amount, -1)
    while (tries := tries - 1) >= 0 and len(todo := xp.flatnonzero(found < 0)):
        at = origin = start[todo]
        for _ in range(2):
            at = (lists := graph.lists(at)).neighbors_at(lists.choice())
        found[todo] = xp.where((at == origin) | graph.has_edges(at, origin), -1, at)
    add_rows(amount, found)
