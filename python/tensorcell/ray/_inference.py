"""The stage that runs a model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import ray

from .._arguments import as_mapping, as_names, whole
from .._arrays import Array
from .._errors import Error
from .._model import Model, Port, Source, load
from .._passes import Plugins, load_plugins
from .._plugin import Limits
from .._session import Session
from ._tables import map_tables, read, with_columns, with_rows


def infer(
    dataset: Any,
    model: Model | Source,
    *,
    inputs: Mapping[str, str] | None = None,
    outputs: Sequence[str] | Mapping[str, str] | None = None,
    batch_size: int = 32,
    stack: bool = True,
    precision: str = "f32",
    plugins: Plugins = (),
    skip: Iterable[str] = (),
    limits: Limits | None = None,
    **options: Any,
) -> Any:
    """Runs a model on the rows of a `ray.data.Dataset`, and adds its outputs as columns.

    An input takes the column of its name, or the one that `inputs` gives for it. `outputs` chooses among the model's,
    and as a dict names their columns. Up to `batch_size` rows are stacked along the first axis of each input. With
    `stack=False` a row holds the whole inputs of one run, as a sampled subgraph does.

    `model`, `precision`, `plugins`, `skip` and `limits` are those of `Session`; files are read here and not on the
    workers. Further keywords, such as `compute` and `num_cpus`, go to `Dataset.map_batches`.
    """
    model = model if isinstance(model, Model) else load(model)
    sources = {port.name: port.name for port in model.inputs if not port.optional} | dict(as_mapping(inputs, "inputs"))
    names = [port.name for port in model.outputs] if outputs is None else as_names(outputs, "outputs")
    targets = dict(outputs) if isinstance(outputs, Mapping) else {name: name for name in names}
    _check_ports(sources, model.inputs, "input")
    _check_ports(targets, model.outputs, "output")
    if len(set(targets.values())) < len(targets):
        raise Error("outputs gives two outputs the same column")
    session = {"precision": precision, "plugins": load_plugins(plugins, limits), "skip": as_names(skip, "skip")}
    arguments = (ray.put(model), session | {"limits": limits}, sources, targets, bool(stack))
    return map_tables(dataset, Infer, arguments, options | {"batch_size": whole(batch_size, "batch_size", 1)})


def _check_ports(names: Iterable[str], ports: list[Port], kind: str) -> None:
    types = {port.name: port.type for port in ports}
    for name in names:
        if name not in types:
            raise Error(f"the model has no {kind} {name!r}; it has {list(types)}")
        if types[name].startswith(("seq(", "map(")):
            raise Error(f"{kind} {name!r} is {types[name]}, but a column holds tensors")


class Infer:
    def __init__(
        self,
        threads: int,
        model: Any,
        session: dict[str, Any],
        sources: dict[str, str],
        targets: dict[str, str],
        stack: bool,
    ) -> None:
        self._session = Session(ray.get(model), threads=threads, **session)
        self._sources = sources
        self._targets = targets
        self._stack = stack
        firsts = (port.shape[0] for port in self._session.get_inputs() if port.shape)
        self._fixed = next((size for size in firsts if isinstance(size, int)), None)

    def __call__(self, table: Any) -> Iterator[Any]:
        feeds = {name: _dense(read(table, column)) for name, column in self._sources.items()}
        rows = range(table.num_rows)
        cells = ({name: np.asarray(values[row]) for name, values in feeds.items()} for row in rows)
        if not self._stack:
            yield from with_rows(table, map(self._run, cells))
        elif any(map(_is_ragged, feeds.values())):
            row_results = (self._run_rows({name: cell[None] for name, cell in each.items()}, 1) for each in cells)
            yield from with_rows(table, ({name: values[0] for name, values in each.items()} for each in row_results))
        elif rows:
            step = self._fixed or len(rows)
            for start in rows[::step]:
                part = slice(start, start + step)
                results = self._run_rows({name: values[part] for name, values in feeds.items()}, len(rows[part]))
                yield with_columns(table[part], results)

    def _run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        return dict(zip(self._targets.values(), self._session.run(list(self._targets), feeds), strict=True))

    def _run_rows(self, feeds: Mapping[str, Array], count: int) -> dict[str, Array]:
        """A model whose batch has a fixed size gets the rows repeated until the batch is full."""
        size = self._fixed or count
        if size != count:
            feeds = {name: values[np.arange(size) % count] for name, values in feeds.items()}
        results = self._run(feeds)
        for name, values in results.items():
            if np.shape(values)[:1] != (size,):
                problem = f"output {name!r} has shape {np.shape(values)} for {size} rows"
                raise Error(f"{problem}; leave it out of outputs, or give each row a run of its own with stack=False")
        return {name: values[:count] for name, values in results.items()}


def _is_ragged(column: Array) -> bool:
    return column.dtype.hasobject and len(column) > 0 and isinstance(column[0], np.ndarray)


def _dense(column: Array) -> Array:
    """Lists, as Parquet and JSON have them, come as arrays of arrays even where their lengths agree."""
    if not _is_ragged(column):
        return column
    rows = [_dense(row) for row in column]
    if len({row.shape for row in rows}) == 1:
        return np.stack(rows)
    return np.fromiter(rows, object, len(rows))
