"""Converting graph files that need not fit in memory."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence

from . import _native
from ._arguments import PathLike, as_items, as_mapping, as_names, as_path, whole
from ._graph import Graph, Ids, read_arguments
from ._progress import show_elapsed


def convert_graph(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    node_data: Mapping[str, PathLike] | None = None,
    max_memory: float | None = None,
    indexes: Sequence[str] = (),
    ids: Ids = "auto",
    header: bool | None = None,
    ends: Sequence[str] | None = None,
) -> Graph:
    """Saves the edges of `inputs`, which are files or folders of them, as the `.tcgraph` file `output`, and maps it.

    The edges are numbered through the files in order, and sorted in temporary files beside `output` with at most
    `max_memory` bytes, by default 1 GiB. `node_data` maps a column's name to a `.npy` file whose row `i` belongs to
    the node with id `i`. `indexes` is as in `Graph.save`, and the other keywords are as in `Graph.load`.
    """
    listed = (
        [inputs] if isinstance(inputs, str | os.PathLike) else as_items(inputs, "inputs", "a path or a list of them")
    )
    files = [as_path(path, "each input") for path in listed], as_path(output, "output")
    columns = [
        (str(key), as_path(path, f"node_data[{key!r}]")) for key, path in as_mapping(node_data, "node_data").items()
    ]
    limit = None if max_memory is None else whole(max_memory, "max_memory", 1)
    conversion = _native.Conversion()

    def describe() -> str:
        stage, done, total = conversion.progress()
        return f"{stage} the graph" + (f", {done / total:.0%}" if total else "")

    with show_elapsed(describe):
        notes = conversion.run(files, read_arguments(ids, header, ends), columns, limit, as_names(indexes, "indexes"))
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return Graph.load(output)
