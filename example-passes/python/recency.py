from tensorcell_sdk import arrays as xp, sampler, time_column


@sampler
def recency(hops, tau: float = 1.0):
    """Distinct edges, each in proportion to exp(-age / tau), where its age is measured at the seed's time."""
    for hop in hops:
        lists = hop.lists
        age = lists.repeat(lists.seed_times) - lists.values(time_column())
        hop.pick(lists.top_k(xp.random.gumbel(size=len(age)) - age / tau, hop.take(len(age))))
