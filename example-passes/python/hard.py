from tensorcell_sdk import add_rows, arrays as xp, edge_types, sampler


@sampler(kind="table")
def hard(seeds: xp.Array, amount: int = 5, tries: int = 10):
    """Hard negatives: ends of two-step walks that are not the seed or its neighbours"""
    graph = edge_types()[0]

    def walk(start):
        middle = (lists := graph.lists(start)).neighbors_at(lists.choice())
        end = (lists := graph.lists(middle)).neighbors_at(lists.choice())
        return xp.where((end == start) | graph.has_edges(end, start), -1, end)

    found = walk(starts := xp.repeat(seeds, amount))
    again = walk(starts[failed := xp.repeat(xp.flatnonzero(found < 0), tries - 1)])
    found[failed[again >= 0]] = again[again >= 0]
    add_rows(amount, found)
