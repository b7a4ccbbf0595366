from tensorcell_sdk import add_column, add_rows, arrays as xp, edge_types, node_count, sampler


@sampler(kind="table")
def ppr(seeds: xp.Array, k: int = 32, alpha: float = 0.15, eps: float = 1e-4):
    """Each seed's k nodes of highest personalised PageRank, by forward push. A key is a seed's row and a node."""
    graph, n, at = edge_types()[0], node_count(), xp.arange(len(seeds))
    keys, mass, pushed = at * n + seeds, xp.ones(len(seeds)), [(at[:0], xp.zeros(0))]
    while len(at := at[mass[at] >= eps * xp.maximum(graph.lists(keys[at] % n).degrees, 1)]):
        lists, amount, mass[at] = graph.lists((key := keys[at]) % n), mass[at], 0
        pushed.append((key, alpha * amount))
        keys, which = xp.unique_inverse(xp.concat([keys, lists.repeat(key - lists.nodes) + lists.neighbors]))
        at = xp.flatnonzero(xp.bincount(which[len(mass) :]))
        mass = xp.bincount(which, xp.concat([mass, lists.repeat((1 - alpha) * amount / lists.degrees)]))
    keys, which = xp.unique_inverse(xp.concat([key for key, _ in pushed]))
    score, counts = xp.bincount(which, xp.concat([a for _, a in pushed])), xp.bincount(keys // n, minlength=len(seeds))
    top, best = xp.Lists(counts).top_k(score, k), xp.Lists(xp.minimum(counts, k))
    add_rows(k, best.pad(keys[top] % n, k, -1))
    add_column("score", best.pad(score[top], k, 0))
