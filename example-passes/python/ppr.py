from tensorcell_sdk import add_column, add_rows, arrays as xp, edge_types, node_count, sampler


@sampler(kind="table")
def ppr(seeds, k: int = 32, alpha: float = 0.15, eps: float = 1e-4):
    """Each seed's k nodes of highest personalised PageRank, by forward push"""
    graph, n = edge_types()[0], node_count()
    keys, mass, pushed = xp.arange(len(seeds)) * n + seeds, xp.ones(len(seeds)), [(xp.arange(0), xp.zeros(0))]
    while (active := mass >= eps * xp.maximum(graph.lists(keys % n).degrees, 1)).any():
        key, amount, lists = keys[active], mass[active], graph.lists(keys[active] % n)
        pushed.append((key, alpha * amount))
        keys, which = xp.unique_inverse(xp.concat([keys[~active], lists.repeat(key - lists.nodes) + lists.neighbors]))
        mass = xp.bincount(which, xp.concat([mass[~active], lists.repeat((1 - alpha) * amount / lists.degrees)]))
    keys, which = xp.unique_inverse(xp.concat([key for key, _ in pushed]))
    score = xp.bincount(which, xp.concat([amount for _, amount in pushed]))
    counts = xp.bincount(keys // n, minlength=len(seeds))
    top, best = xp.Lists(counts).top_k(score, k), xp.Lists(xp.minimum(counts, k))
    add_rows(k, best.pad(keys[top] % n, k, -1))
    add_column("score", best.pad(score[top], k, 0))
