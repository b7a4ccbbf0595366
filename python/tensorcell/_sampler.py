"""Samplers."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from . import _native
from ._arguments import Option, as_flag, as_items, as_names, option_texts, thread_count, whole
from ._arrays import Array
from ._batch import Batch
from ._errors import Error, OptionError
from ._features import Features
from ._functions import Function
from ._graph import Graph
from ._graph_types import EdgeType
from ._plugin import Limits, Offer, Plugin, as_limits
from ._policy import resolve_sampler, sampler_name
from ._prefetch import Batches, Plan, Scheduler, on_demand, prefetched
from ._ranks import Ranks, Shard
from ._request import Request, RequestReader, all_options, random_seed
from ._times import column_kind

_LOGGER = logging.getLogger("tensorcell.sampler")

# Keywords of other loaders, and of our methods. A sampler may still have an option of such a name.
_HINTS = {
    **dict.fromkeys(["fanouts", "num_neighbors"], "write fanout="),
    **dict.fromkeys(["prob", "weight_attr"], "write weight="),
    **dict.fromkeys(["batch_size", "drop_last", "seed", "seeds", "shuffle"], "that is for Sampler.batches"),
    "num_workers": "write threads=",
    "time_attr": "write time=",
}


class Sampler:
    """Draws batches from a graph with a plugin. Threads may share it, and it pickles.

    Args:
        sampler: The name of a standard sampler, such as "neighbor", "negative" or "walk", or `plugin["name"]`. Or a
            Python function, which runs in this process, outside the sandbox.
        fanout: How many neighbours a node gets at each hop, from the seeds outward; -1 for all. As a dict by edge
            type, it follows only the types that it names.
        weight: The edge column that holds weights.
        time: The edge or node column that holds times. No seed sees an edge later than its own time.
        columns: More columns that the sampler may read.
        frontier: "new" expands each node once, and "all" every node again at each hop. The sampler has a default.
        disjoint: Gives each seed a subgraph of its own, as `time` does.
        exclude_links: Hides from each pair or group of seeds the edges between them. The sampler has a default.
        sort_by_seed: Gives each seed a subgraph of its own too, and sorts and counts nodes and edges by seed.
        direction: Which of a node's edges a hop follows.
        induced: Whether a batch has every edge among its nodes. The sampler has a default.
        merge_seeds: `False` keeps a repeated seed as a node of its own.
        edge_types: The edge types that the sampler sees, in order. By default, all.
        threads: How many batches `batches` and `prefetch` sample at once. By default, one for each physical core.
            Without it, a function runs on the calling thread, when its batch is asked for.
        limits: On each batch. By default, those that the plugin was loaded with.
        node_features: `{name: array}`, or on a typed graph `{type: {name: array}}`, of any dtype and trailing shape.
            Each batch gets its nodes' rows, gathered on the sampling threads. A list of names, or a name in place of an
            array, means the graph's own columns. Arrays are borrowed, and a mapped one pickles as its file's path.
        edge_features: The same for edges.
        options: The sampler's own. They may be keywords too, unless one of the arguments here has their name.
    """

    def __init__(
        self,
        graph: Graph,
        sampler: str | Offer | Function = "neighbor",
        *,
        fanout: Sequence[int] | Array | Mapping[Any, Sequence[int] | Array] | None = None,
        weight: str | None = None,
        time: str | None = None,
        columns: Sequence[str] = (),
        frontier: Literal["new", "all"] | None = None,
        disjoint: bool = False,
        exclude_links: bool | None = None,
        sort_by_seed: bool = False,
        direction: Literal["in", "out"] = "in",
        induced: bool | None = None,
        merge_seeds: bool = True,
        edge_types: Sequence[EdgeType | str] | None = None,
        threads: int | None = None,
        limits: Limits | None = None,
        node_features: Mapping[str, Any] | Sequence[str] | None = None,
        edge_features: Mapping[Any, Any] | Sequence[str] | None = None,
        options: Mapping[str, Option] | None = None,
        **more_options: Option,
    ) -> None:
        if not isinstance(graph, Graph):
            raise Error(f"graph must be a tensorcell.Graph, not {type(graph).__name__}")
        _check_sampler(sampler)
        if callable(sampler) and limits is not None:
            raise Error("a function runs in this process, without limits; save it as a file and use load_plugin")
        for argument, column in (("weight", weight), ("time", time)):
            if not isinstance(column, str | None):
                raise Error(f"{argument} must be the name of one of the graph's columns, not {type(column).__name__}")
        edges = graph._edges
        by_type = isinstance(fanout, Mapping)
        self.graph = graph
        self._time_kind = column_kind(graph._kinds.get(time, set()) if time else set(), time)
        self._node_features = Features(node_features, graph, graph._nodes)
        self._edge_features = Features(edge_features, graph, edges)
        followed = () if edge_types is None else as_items(edge_types, "edge_types", "a list of edge types")
        settings = {
            "fanout": None if by_type or fanout is None else as_fanout(fanout),
            "fanout_by_type": [(k, as_fanout(v)) for k, v in edges.by_index(fanout, "fanout").items()]
            if by_type
            else None,
            "weight": weight,
            "time": time,
            "columns": as_names(columns, "columns"),
            "expand_all": None if frontier is None else _is_second_choice(frontier, "frontier", ("new", "all")),
            "disjoint": as_flag(disjoint, "disjoint"),
            "exclude_links": None if exclude_links is None else as_flag(exclude_links, "exclude_links"),
            "sort_by_seed": as_flag(sort_by_seed, "sort_by_seed"),
            "outward": _is_second_choice(direction, "direction", ("in", "out")),
            "induced": None if induced is None else as_flag(induced, "induced"),
            "merge_seeds": as_flag(merge_seeds, "merge_seeds"),
            "edge_types": None if edge_types is None else [edges.index(key) for key in followed],
            "threads": thread_count(threads),
            "limits": None if limits is None else as_limits(limits),
        }
        try:
            self._bind(sampler, settings | {"options": option_texts(all_options(options, more_options))})
        except OptionError as error:
            if error.option in _HINTS:
                raise Error(f"a Sampler has no keyword {error.option}; {_HINTS[error.option]}") from None
            raise

    def _bind(self, sampler: str | Offer | Function, settings: dict[str, Any]) -> None:
        self._sampler = sampler
        self._settings = settings
        self._plugin, plugin, name = resolve_sampler(sampler)
        self._prefetches = self._plugin is None or settings["threads"] is not None
        features = {"node_features": self._node_features.for_host(), "edge_features": self._edge_features.for_host()}
        self._native = _native.Sampler(self.graph._native, plugin, name, settings | features)
        self._scheduler = Scheduler(self._native, self._prefetches, callable(sampler))
        self._requests = RequestReader(self.graph, self._native.seed_type, self._time_kind)

    def __getstate__(self) -> dict[str, Any]:
        bound = ("_native", "_plugin", "_requests", "_scheduler")
        return {name: value for name, value in vars(self).items() if name not in bound}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._bind(self._sampler, self._settings)

    def sample(
        self,
        seeds: Any,
        *,
        seed: int | None = None,
        exclude: Any = None,
        seed_time: Any = None,
        arrays: Mapping[str, Any] | None = None,
        options: Mapping[str, Option] | None = None,
        **more_options: Option,
    ) -> Batch:
        """Samples one batch around the nodes `seeds`, on the calling thread.

        `seed` fixes the result, which otherwise differs from call to call. The sampler never sees the edges whose
        numbers are in `exclude`. `seed_time` has a time for each seed; with node times it defaults to the seeds' own.

        The sampler can read `arrays` by name. `options`, or further keywords, replace its own for this batch.

        Seeds with two axes are groups, such as pairs: each row counts as one seed, and gets one subgraph. An `exclude`
        with two axes has a row for each seed, with -1 for none, which is hidden from that seed alone.

        On a typed graph, `seeds` and `seed_time` are dicts by node type, and `exclude` is one by edge type. The key of
        groups may have a type for each column, as in `{("user", "item"): pairs}`.
        """
        request = self._requests.read(seeds, seed, exclude, seed_time, arrays, all_options(options, more_options))
        return self._batch(self._native.sample(request))

    def batches(
        self,
        seeds: Any,
        batch_size: int = 1024,
        shuffle: bool = False,
        seed: int | None = None,
        drop_last: bool = False,
        seed_time: Any = None,
        exclude: Any = None,
        *,
        distributed: Any = False,
        rank: int | None = None,
        world_size: int | None = None,
        arrays: Mapping[str, Any] | None = None,
        options: Mapping[str, Option] | None = None,
        **more_options: Option,
    ) -> Batches:
        """One pass over seeds of one type, sampled ahead on the sampler's threads. See `sample` for the arguments.

        `seed` alone fixes the batches, whatever the number of threads. Each has the `positions` of its seeds.

        With `distributed=True`, or a process group, the ranks of `torch.distributed` share each epoch: every seed comes
        once, and all get as many batches. They must make this call, and begin each loop, together. `rank` and
        `world_size` do the same for processes that cannot communicate, which need the same `seed` to shuffle.
        """
        options = all_options(options, more_options)
        whole_epoch = self._requests.read(seeds, seed, exclude, seed_time, arrays, options).with_copied_arrays()
        ids = [each for _, each, _ in whole_epoch.seeds]
        size = whole(batch_size, "batch_size", 1)
        shuffle = as_flag(shuffle, "shuffle")
        drop_last = as_flag(drop_last, "drop_last")
        ranks = Ranks.chosen(distributed, rank, world_size)
        shard = None
        if ranks is not None and ids:
            if shuffle and seed is None and ranks.group is None:
                raise Error("to shuffle alike, all ranks need the same `seed`; make it another for each epoch")
            shard = Shard(ranks, ids, size, shuffle, drop_last)

        def plan() -> Plan:
            own = random_seed(seed) if shard is None else shard.begin(random_seed(seed))
            epoch = self._native.epoch(whole_epoch._replace(seed=own), size, shuffle, drop_last)
            return Plan.whole(epoch) if shard is None else Plan.sharded(epoch, own, size, shard)

        return Batches(self._scheduler, plan, self._batch)

    def prefetch(self, requests: Iterable[Request]) -> Iterator[Batch]:
        """Yields a batch for each request, in order. The next few are read and sampled ahead."""

        def job(request: Request) -> tuple[Any, Any]:
            if not isinstance(request, Request):
                raise Error(f"a request must be a tensorcell.Request, not {type(request).__name__}")
            given = (request.seeds, request.seed, request.exclude, request.seed_time, request.arrays, request.options)
            return self._requests.read(*given).with_copied_arrays(), request.tag

        def make(result: tuple[Any, Any]) -> Batch:
            batch = self._batch(result[0])
            batch.tag = result[1]
            return batch

        jobs = map(job, as_items(requests, "requests", "a list of tensorcell.Request"))
        return map(make, (prefetched if self._prefetches else on_demand)(self._native, jobs))

    def _batch(self, result: tuple[Any, list[str]]) -> Batch:
        answer, log = result
        for line in log:
            _LOGGER.info("%s", line)
        if not isinstance(answer[0], list):
            keys = self.graph._nodes.keys
            node_types = [keys[index] for index in answer[2]] if keys else None
            return Batch(nodes=answer[0], columns=dict(answer[1]), log=log, node_types=node_types)
        nodes, edges = answer
        is_disjoint = nodes and nodes[0][2] is not None
        nodes = [(*of[:4], dict(of[4]), self._node_features.restore(at, of[5])) for at, of in enumerate(nodes)]
        edges = [
            (ids, ends, ends[0], ends[1], counts, dict(columns), self._edge_features.restore(at, rows))
            for at, (ids, ends, counts, columns, rows) in enumerate(edges)
        ]
        node, seeds, owners, node_counts, node_columns, node_features = self.graph._nodes.fields_by_key(nodes, 6)
        edge, ends, row, col, edge_counts, columns, edge_features = self.graph._edges.fields_by_key(edges, 7)
        return Batch(
            node=node,
            edge=edge,
            edge_index=ends,
            row=row,
            col=col,
            seeds=seeds,
            batch=owners if is_disjoint else None,
            num_sampled_nodes=node_counts,
            num_sampled_edges=edge_counts,
            columns=columns,
            node_columns=node_columns,
            node_features=node_features,
            edge_features=edge_features,
            log=log,
            _outward=self._settings["outward"],
            _by_seed=self._settings["sort_by_seed"],
        )

    def __repr__(self) -> str:
        return f"<tensorcell.Sampler {sampler_name(self._sampler)} on {self.graph!r}>"


def _check_sampler(sampler: object) -> None:
    if isinstance(sampler, Offer) and sampler.kind != "sampler":
        raise Error(f"{sampler.name} is no sampler: its kind is {sampler.kind!r}")
    if isinstance(sampler, str) and sampler.lower().endswith((".wasm", ".py")):
        raise Error(f'a plugin is loaded first: Sampler(graph, tensorcell.load_plugin({sampler!r})["name"])')
    if not (isinstance(sampler, str | Offer) or callable(sampler)):
        hint = "; a fanout goes by keyword, as fanout=" if isinstance(sampler, list | tuple | Mapping) else ""
        hint = f"; it offers {', '.join(sampler)}" if isinstance(sampler, Plugin) else hint
        raise Error(f'sampler must be a name, a function or plugin["name"], not {type(sampler).__name__}{hint}')


def as_fanout(counts: Any, name: str = "fanout") -> list[int]:
    counts = as_items(counts, name, "a list with a number for each hop, such as [15, 10, 5]")
    return [whole(count, f"each number in {name}", -1, 2**32 - 1) for count in counts]


def _is_second_choice(value: Any, name: str, choices: tuple[str, str]) -> bool:
    if value not in choices:
        raise Error(f"{name} must be {choices[0]!r} or {choices[1]!r}, not {value!r}")
    return bool(value == choices[1])
