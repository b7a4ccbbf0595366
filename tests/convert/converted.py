"""Reads a converted graph without Tensorcell, and says what it must hold."""

import json
import zlib

import numpy as np

TYPES = {"bool": "?", **{f"{kind}{8 * size}": f"<{kind}{size}" for kind in "uif" for size in (1, 2, 4, 8)}}


class Stored:
    """A `.tcgraph` file with one edge type, as the manual specifies it."""

    def __init__(self, path):
        file = path.read_bytes()
        end = 24 + int.from_bytes(file[16:24], "little")
        header = json.loads(file[24:end])
        self._data = file[end + -end % 64 :]
        nodes, (edges,) = header["node_types"][-1], header["edge_types"]
        self.kinds, self.count, self.sorted = header["kinds"], nodes["count"], edges["sorted"]
        self.labels = self._array(nodes["labels"])
        self.indptr, self.indices, self.ids = (self._array(edges[key]) for key in ("indptr", "indices", "ids"))
        self.node_data = {column["name"]: self._array(column["array"]) for column in nodes["columns"]}
        self.edge_data = {column["name"]: self._array(column["array"]) for column in edges["columns"]}

    def _array(self, array):
        if array is None:
            return None
        data = self._data[array["offset"] :][: array["size"]]
        blocks = [zlib.crc32(data[start : start + 4096]) for start in range(0, len(data), 4096)]
        assert np.frombuffer(self._data, "<u4", len(blocks), array["block_crc32_offset"]).tolist() == blocks
        assert zlib.crc32(data) == array["crc32"]
        if array["dtype"] != "string":
            return np.frombuffer(data, TYPES[array["dtype"]]).reshape(array["shape"])
        ends = np.frombuffer(data, "<u8", array["shape"][0]).tolist()
        text = data[8 * len(ends) :]
        return np.array([text[start:end].decode() for start, end in zip([0, *ends], ends, strict=False)])

    def check(self, src, dst, **columns):
        """The file has exactly these edges, by their original ids, and these edge columns."""
        src, dst = np.asarray(src), np.asarray(dst)
        if self.labels is not None:
            number = {label: node for node, label in enumerate(self.labels.tolist())}
            assert len(number) == self.count == len({*src.tolist(), *dst.tolist()})
            src, dst = (np.array([number[label] for label in ids.tolist()]) for ids in (src, dst))
        order = np.argsort(dst, kind="stable")
        assert np.array_equal(self.indptr, np.searchsorted(dst[order], np.arange(self.count + 1)))
        assert np.array_equal(self.indices, src[order])
        assert np.array_equal(np.arange(len(dst)) if self.ids is None else self.ids, order)
        assert self.sorted == np.array_equal(order, np.lexsort((src, dst)))
        assert list(self.edge_data) == list(columns)
        for name, values in columns.items():
            np.testing.assert_array_equal(self.edge_data[name], np.asarray(values)[order], strict=True)


def convert(tc, *arguments):
    """Runs the command. Returns the graph, with the report's notes."""
    report = tc.json("convert", *arguments, "-o", "g.tcgraph")
    graph = Stored(tc.folder / "g.tcgraph")
    assert report["edges"] == len(graph.indices)
    graph.notes = report["notes"]
    return graph


def refusal(tc, *arguments):
    return tc.refuses("convert", *arguments, "-o", "g.tcgraph")


def csv(header, *columns, separator=","):
    rows = (separator.join(map(str, row)) for row in zip(*(np.asarray(it).tolist() for it in columns), strict=True))
    return "".join(f"{line}\n" for line in [*([header] if header else []), *rows])


def nanoseconds(*dates):
    return np.array(dates, "datetime64[ns]").view(np.int64)
