from tensorcell_sdk import add_rows, arrays as xp, edge_types, sampler


@sampler(kind="table")
def hard(seeds: xp.Array, amount: int = 5, tries: int = 10):
    """Hard negatives: ends of two-step walks that are not the seed or its neighbours"""
    graph, start, found = edge_types()[0], xp.repeat(seeds, amount), xp.full(len(seeds) * amount, -1)
    for walks in (1, tries - 1):  # The few that fail get all their other tries at once.
        at = origin = start[todo := xp.repeat(xp.flatnonzero(found < 0), walks)]
        for _ in range(2):
            at = (lists := graph.lists(at)).neighbors_at(lists.choice())
        good = (at >= 0) & (at != origin) & ~graph.has_edges(at, origin)
        found[todo[good]] = at[good]
    add_rows(amount, found)
