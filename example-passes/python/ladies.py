from tensorcell_sdk import arrays as xp, sampler, seed_nodes


@sampler(frontier="all")
def ladies(hops):
    """LADIES (arXiv:1911.07323), for the row-normalised adjacency. The fanouts are the layers' sizes."""
    for hop in hops:
        candidates, which = xp.unique_inverse(hop.lists.neighbors)
        p = xp.bincount(which, (adjacency := hop.lists.repeat(1 / hop.lists.degrees)) ** 2)
        chosen = xp.random.choice(len(p), hop.take(len(p)), replace=False, p=p)
        edges = xp.flatnonzero(xp.isin(which, chosen))
        hop.pick(edges, weight=adjacency[edges] / p[which[edges]] * (p.sum() / (hop.fanout or len(p))))
        hop.next_frontier(xp.concat([candidates[chosen], seed_nodes()]))
