"""Functions of each of many lists, such as the neighbour lists of a frontier."""

from functools import cached_property

from ._array import Array, ArrayLike, asarray, call
from ._creation import arange, full
from ._dtypes import int64, kind_order, name_of


class Lists:
    """The lengths of some lists. Their elements are concatenated in arrays of one axis, which the methods take.

    An *index* counts the elements of all lists together. `k` is one number, or an array with one for each list.
    """

    def __init__(self, lengths: ArrayLike) -> None:
        lengths = asarray(lengths)
        if kind_order(lengths.dtype) not in (1, 2) and lengths.size:
            raise TypeError(f"the lengths must be integers, not {name_of(lengths.dtype)}")
        self.lengths: Array = asarray(lengths, int64)

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> Array:
        """The index of each list's first element."""
        return self.lengths.cumsum() - self.lengths

    @cached_property
    def entries(self) -> Array:
        """For each element, the number of its list."""
        return self.repeat(arange(len(self)))

    @cached_property
    def positions(self) -> Array:
        """For each element, its place in its list."""
        starts = self.repeat(self.starts)
        return arange(len(starts)) - starts

    def repeat(self, values: ArrayLike) -> Array:
        """For each element, the value or the row of its list."""
        return call("repeat", (values, self.lengths))

    def sum(self, values: ArrayLike) -> Array:
        return call("list_sum", (self.lengths, values))

    def mean(self, values: ArrayLike) -> Array:
        """NaN for an empty list."""
        values = asarray(values)
        means = self.sum(asarray(values, float)) / self.lengths
        return asarray(means, values.dtype if kind_order(values.dtype) == 3 else None)

    def max(self, values: ArrayLike) -> Array:
        """An empty list gets the lowest value of the type."""
        return call("list_max", (self.lengths, values))

    def min(self, values: ArrayLike) -> Array:
        """An empty list gets the highest value of the type."""
        return call("list_min", (self.lengths, values))

    def softmax(self, values: ArrayLike) -> Array:
        return call("list_softmax", (self.lengths, values))

    def top_k(self, scores: ArrayLike, k: ArrayLike) -> Array:
        """The indices of each list's `k` highest scores, highest first. `None` takes all, as a shorter list does."""
        return call("list_top_k", (self.lengths, self.lengths if k is None else k, scores))

    def sample(self, k: ArrayLike, weights: ArrayLike = None, *, replace: bool = False) -> Array:
        """The indices of `k` random elements of each list. `None` takes as many as it has.

        Without replacement, a list gives at most all of its elements. One of weight 0 is never drawn.
        """
        operands = [self.lengths, self.lengths if k is None else k]
        return call("list_sample", operands if weights is None else [*operands, weights], (bool(replace),))

    def choice(self, weights: ArrayLike = None) -> Array:
        """For each list, the index of one random element; -1 if it has none, or no weight."""
        return call("list_choice", (self.lengths,) if weights is None else (self.lengths, weights))

    def pad(self, values: ArrayLike, width: int, fill: ArrayLike) -> Array:
        """A row for each list: its first `width` values, and then `fill`."""
        values = asarray(values)
        rows = full((len(self), width, *values.shape[1:]), fill, values.dtype)
        rows[arange(width) < self.lengths[:, None]] = values[self.positions < width]
        return rows
