from tensorcell_sdk import arrays as xp, sampler, seed_nodes


@sampler(frontier="all")
def ladies(hops):
    """LADIES (arXiv:1911.07323), for the row-normalised adjacency. The fanouts are the layers' sizes."""
    for hop in hops:
        candidates, which = xp.unique_inverse(hop.lists.neighbors)
        p = xp.bincount(which, hop.lists.repeat(1 / hop.lists.degrees**2))
        chosen = xp.random.choice(len(p), hop.take(len(p)), replace=False, p=p)
        edges = xp.flatnonzero(xp.isin(which, chosen))
        degrees = hop.lists.degrees[hop.lists.entries[edges]]
        hop.pick(edges, weight=p.sum() / ((hop.fanout or len(p)) * p[which[edges]] * degrees))
        hop.next_frontier(xp.concat([candidates[chosen], seed_nodes()]))
