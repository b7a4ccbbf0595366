"""Compares how often events happen in independent trials. Each trial is a collection of events."""

from collections import Counter
from math import sqrt

# In standard deviations. A correct sampler exceeds it for about one event in two million.
LIMIT = 5


def shares(trials):
    trials = [set(events) for events in trials]
    counts = Counter(event for events in trials for event in events)
    return {event: count / len(trials) for event, count in counts.items()}, len(trials)


def assert_as_frequent(ours, theirs):
    mine, count = shares(ours)
    expected, other_count = shares(theirs)
    assert any(share < 1 for share in expected.values())
    for event in mine.keys() | expected.keys():
        share, other = mine.get(event, 0), expected.get(event, 0)
        pooled = (share * count + other * other_count) / (count + other_count)
        assert abs(share - other) <= LIMIT * sqrt(pooled * (1 - pooled) * (1 / count + 1 / other_count)), event


def assert_probabilities(trials, probabilities):
    found, count = shares(trials)
    assert found.keys() <= probabilities.keys()
    for event, chance in probabilities.items():
        assert abs(found.get(event, 0) - chance) <= LIMIT * sqrt(chance * (1 - chance) / count), event
