"""Negatives that a sampler of tables proposes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from torch_geometric import sampler as pyg

from .._arguments import as_mapping, as_names
from .._arrays import Array
from .._errors import Error
from .._functions import Function
from .._graph_types import EdgeType
from .._plugin import Offer, Plugin
from .._policy import Policy, argument_names, check_options
from .._request import Request
from .._sampler import Sampler
from .._torch import batch_arrays
from ._host import NAMES, are_same, sample_now
from ._source import Source
from ._tables import column_types


class NegativeSampling(pyg.NegativeSampling):
    """`torch_geometric.sampler.NegativeSampling`, with a policy that proposes the targets.

    The policy gets the sources of a batch's links as its seeds, and answers with a row of nodes for each. A link's
    negatives keep its source, and take the first nodes of the row that may be negatives. -1 stands for no node. If the
    row has too few, the rest are drawn as without a policy.

    Args:
        policy: A sampler of tables: a standard one's name, `plugin["name"]`, or a function.
        weight_attr: The edge attribute that the policy gets as weights.
        columns: More attributes that it may read.
        arrays: Tensors by name, which it reads with `batch_array`.
        options: The policy's own, and `limits` and `edge_types` as for `tensorcell.Sampler`. Its option `amount`
            defaults to the rule's, rounded up; `options={"amount": n}` asks for another.
    """

    def __init__(
        self,
        mode: Any = "binary",
        amount: float = 1,
        src_weight: Any = None,
        dst_weight: Any = None,
        *,
        policy: str | Offer | Function | None = None,
        weight_attr: str | None = None,
        columns: Sequence[str] = (),
        arrays: Mapping[str, Any] | None = None,
        options: Mapping[str, Any] | None = None,
        **more_options: Any,
    ) -> None:
        try:
            super().__init__(mode, amount, src_weight, dst_weight)
        except (TypeError, ValueError) as error:
            raise Error(f"`neg_sampling`: {error}") from None
        self.policy = policy
        self.weight_attr = weight_attr
        self.columns = as_names(columns, "columns")
        self.arrays = {} if arrays is None else as_mapping(arrays, "`arrays`")
        self.options = {**as_mapping(options, "options"), **more_options}
        if policy is None:
            given = {"weight_attr": weight_attr, "columns": self.columns, "arrays": self.arrays}
            if named := [*(name for name, value in given.items() if value), *self.options]:
                raise Error(f"`{named[0]}` is for the `policy` of `neg_sampling`, but it has none")
            return
        if (declared := Policy.find(policy, "neg_sampling", tables=True)).kind != "table":
            raise Error(f"`neg_sampling` needs a sampler of kind 'table', but {declared.name} gives subgraphs")
        if src_weight is not None:
            raise Error("`src_weight` cannot go with a `policy`, whose negatives keep their links' sources")


def as_rule(given: Any, argument: str = "neg_sampling") -> Any:
    """PyG's `NegativeSampling` or ours, or `None`. A policy alone stands for one binary negative for each link."""
    is_name = isinstance(given, str) and given not in ("binary", "triplet")
    if is_name and given not in Policy.declared(None):
        raise Error(f"`{argument}` is {given!r}, which is neither 'binary', 'triplet' nor a standard sampler")
    if is_name or isinstance(given, Offer | Plugin) or callable(given):
        return NegativeSampling(policy=cast(Any, given))
    if isinstance(given, dict) and "policy" in given:
        return NegativeSampling(**given)
    try:
        return pyg.NegativeSampling.cast(given)
    except (TypeError, ValueError) as error:
        raise Error(f"`{argument}`: {error}") from None


class NegativePolicy:
    """A rule's policy, on one graph and for links of one type. It reads only what the rule grants, and the times."""

    def __init__(self, source: Source, edge_type: EdgeType, rule: NegativeSampling) -> None:
        self._rule = rule
        self._type = edge_type
        self._source = source.granting(rule.weight_attr, rule.columns)
        self._options: dict[str, Any] = {}
        self._sampler: Sampler | None = None
        self.bind()

    def bind(self, thorough: bool = False) -> Sampler:
        """The host's sampler, which is made again if the options or the attributes that it reads have changed."""
        rule = self._rule
        source = self._source.current(thorough)
        if self._sampler is not None and source is self._source and are_same(self._options, rule.options):
            return self._sampler
        check_options({name: None for name in rule.options if name != "edge_types"}, {"weight": NAMES["weight"]})
        if "edge_types" not in rule.options and self._type not in source.graph.edge_types:
            raise Error(f"the data has no edges of type {self._type}; give `neg_sampling` the `edge_types` to follow")
        settings: dict[str, Any] = {"edge_types": [self._type], "threads": 1}
        if "amount" in Policy.find(rule.policy, "neg_sampling", tables=True).options:
            settings["amount"] = math.ceil(rule.amount)
        weight, time, columns = source.arguments
        settings |= rule.options | {"weight": weight, "time": time, "columns": columns}
        with argument_names(NAMES):
            self._sampler = Sampler(source.graph, rule.policy or "", **settings)
        self._source = source
        self._options = dict(rule.options)
        return self._sampler

    def sample(self, sources: Array, times: Array | None, rng: np.random.Generator) -> Array:
        """A row of the links' target type for each source."""
        source, _, target = self._type
        seed_time = None if times is None else {source: times}
        request = Request({source: sources}, seed=int(rng.integers(2**63)), seed_time=seed_time)
        table = sample_now(self.bind(), request, batch_arrays(self._rule.arrays))
        types = column_types(table)
        if len(types) and target not in types:
            raise Error(f"the policy of `neg_sampling` gives no nodes of type {target!r}, which the links end at")
        return np.asarray(table.nodes[:, types == target])
