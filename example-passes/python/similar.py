from tensorcell_sdk import arrays as xp, node_data, sampler


@sampler
def similar(hops, column: str = "x"):
    """The neighbours whose features have the highest dot product with those of the node that is expanded."""
    x = node_data(column)
    for hop in hops:
        lists = hop.lists
        score = xp.vecdot(x[lists.neighbors], x[lists.repeat(lists.nodes)])
        hop.pick(lists.top_k(score, hop.take(len(score))))
