"""The check of `same-parity`, a sampler that each SDK's test plugin offers."""

import numpy as np
import pytest

import tensorcell as tc

# Nanoseconds since 1970, where doubles lie 256 apart.
NOW = 1_700_000_000_000_000_000


def check_same_parity(offer):
    rng = np.random.default_rng(0)
    source, target = rng.integers(20, size=(2, 12_000))
    times, born = NOW + rng.integers(200, size=12_000), NOW + rng.integers(200, size=20)

    def sample(times, born):
        graph = tc.Graph.from_edges(source, target, edge_data={"t": times}, node_data={"born": born})
        sampler = tc.Sampler(graph, offer, fanout=[-1], time="t", columns=["born"])
        return sampler.sample(np.arange(20), seed_time=np.full(20, NOW + 150))

    wanted = (times <= NOW + 150) & (times % 2 == born[target] % 2)
    assert np.array_equal(np.sort(sample(times, born).edge), np.flatnonzero(wanted))
    with pytest.raises(tc.PluginError, match="its times must be integers"):
        sample(times.astype(float), born)
    with pytest.raises(tc.PluginError, match="column `born` holds floats"):
        sample(times, born.astype(float))
