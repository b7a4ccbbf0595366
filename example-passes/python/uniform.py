from tensorcell_sdk import sampler


@sampler
def uniform(hops):
    """Distinct neighbours, each as likely as any other"""
    for hop in hops:
        hop.pick(hop.lists.sample(hop.fanout))
