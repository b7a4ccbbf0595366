"""A `NeighborSampler`'s arguments, checked and ready to make the host's samplers."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from .._batch import Batch
from .._errors import Error
from .._functions import Function
from .._graph_types import EdgeType
from .._plugin import Offer
from .._policy import Policy, argument_names
from .._sampler import Sampler
from ._exclusion import Exclusion
from ._host import NAMES
from ._ids import EDGE
from ._negatives import Negatives
from ._source import Source
from ._subgraph import Subgraph
from ._tables import TableSampler


@dataclass(eq=False)
class Setup:
    source: Source
    policy: str | Offer | Function
    declared: Policy
    settings: dict[str, Any]
    """Those of `tensorcell.Sampler`, with `exclude_links` and `rev_edge_type` as the loaders take them."""
    options: dict[str, Any]
    subgraph_type: str
    _samplers: dict[bool, Sampler | TableSampler] = field(default_factory=dict)
    _negatives: dict[EdgeType, Negatives] = field(default_factory=dict)

    @property
    def induced(self) -> bool:
        """Whether the caller or the policy asks for every edge among a batch's nodes."""
        return self.subgraph_type == "induced" or self.declared.induced or self.declared.kind == "subgraph"

    @property
    def is_disjoint(self) -> bool:
        return bool(self.settings["disjoint"]) or self.settings["time"] is not None

    @property
    def groups_links(self) -> bool:
        """Whether the two ends of a link share one subgraph, which is the link's alone."""
        is_for_links = self.declared.exclude_links and self.declared.kind != "table"
        return is_for_links or (self.induced and self.is_disjoint)

    @property
    def keeps_edge_ids(self) -> bool:
        return self.subgraph_type != "bidirectional" and self.declared.kind != "table"

    def check(self) -> None:
        data = self.source.backend
        name = self.declared.name
        if self.declared.kind == "table" and self.subgraph_type != "directional":
            raise Error(f"`policy` {name!r} gives a table of nodes, so `subgraph_type` must be 'directional'")
        if self.subgraph_type == "bidirectional" and self.settings["exclude_links"] == "directed":
            problem = "`subgraph_type` 'bidirectional' would mirror a link's reverse edge back into the link"
            raise Error(f"{problem}, so `exclude_links` cannot be 'directed'; give exclude_links=True")
        if self.subgraph_type == "bidirectional" and not data.plain:
            for key in data.edge_types:
                data.check_needs_no_ids(key, "in a HeteroData, `subgraph_type` 'bidirectional'")
        # The host refuses what the policy does not take.
        self.without_features(links=False)
        frontier = self.settings["frontier"]
        repeats = frontier == "all" or (frontier is None and self.declared.expands_all)
        if repeats and not self.induced and self.subgraph_type == "directional" and data.matrices:
            fanout = self.settings.get("fanout", [])
            if max(map(len, fanout.values() if isinstance(fanout, dict) else [fanout])) > 1:
                problem = f"sampler {name} expands every node at each hop, and `{data.matrices[0]}`"
                raise Error(f"{problem} cannot keep the hops apart; give frontier='new', or the edges as `edge_index`")

    def on(self, source: Source) -> Self:
        """The same arguments, for newer attributes."""
        setup = replace(self, source=source, _samplers={}, _negatives={})
        setup.inherit(self)
        return setup

    def inherit(self, old: "Setup | None") -> None:
        """Keeps what took a pass over the nodes, if it still holds."""
        if old is not None and self.source.has_times_of(old.source):
            self._negatives = dict(old._negatives)

    def bind(self, links: bool, threads: int = 1, **features: Any) -> Sampler | TableSampler:
        """As in PyG, links share their ends, but a node that is given twice comes twice."""
        graph = self.source.graph
        settings: dict[str, Any] = self.settings | {"threads": threads}
        del settings["rev_edge_type"]
        # The host knows only the policy's own way to hide links. `Exclusion` finds the edges for any other.
        is_other_way = settings.pop("exclude_links") in (False, "directed") or (links and not self.groups_links)
        if is_other_way and self.declared.exclude_links:
            settings["exclude_links"] = False
        if links and self.groups_links:
            settings["sort_by_seed"] = True
        with argument_names(NAMES):
            if self.declared.kind != "table":
                return Sampler(graph, self.policy, merge_seeds=links, **features, **settings)
            del settings["disjoint"]
            sampler = Sampler(graph, self.policy, **settings)
        gatherer = Sampler(graph, fanout=[], merge_seeds=False, threads=threads, **features)
        relation = EDGE[1] if self.source.backend.plain else self.declared.name
        return TableSampler(sampler, gatherer, relation, self.is_disjoint, merge_seeds=links)

    def without_features(self, links: bool) -> Sampler | TableSampler:
        if links not in self._samplers:
            self._samplers[links] = self.bind(links)
        return self._samplers[links]

    def subgraph(self, batch: Batch, links: bool) -> Subgraph:
        subgraph = Subgraph.from_batch(batch, self.subgraph_type, self.source.backend.plain)
        if links and self.groups_links:
            # They are in the order of the links, and no longer of the hops.
            subgraph.num_sampled_nodes = subgraph.num_sampled_edges = None
        return subgraph

    def negatives(self, edge_type: EdgeType, rule: Any) -> Negatives | None:
        """Kept for the latest rule, since they take a pass over the nodes."""
        if rule is None:
            return None
        if edge_type not in self._negatives or self._negatives[edge_type].rule is not rule:
            self._negatives[edge_type] = Negatives(self.source, edge_type, rule)
        return self._negatives[edge_type]

    def exclusion(self, edge_type: EdgeType) -> Exclusion | None:
        """`None` if links of this type hide no edges, or if the host hides them."""
        wanted = self.settings["exclude_links"]
        reverse = self.settings["rev_edge_type"]
        if reverse is not None and wanted is not True:
            raise Error("`rev_edge_type` needs exclude_links=True")
        if wanted is None and self.declared.exclude_links and not self.groups_links:
            wanted = True
        if not wanted or (wanted is True and self.declared.exclude_links and self.groups_links):
            return None
        return Exclusion(self.source.graph, edge_type, wanted == "directed", reverse)
