"""Takes `.tcgraph` files apart and puts them together again, from the specification in `docs/graphs.md`."""

import json
import struct
import zlib

import numpy as np

BLOCK = 4096
DTYPES = {"u32": "<u4", "i32": "<i4", "u64": "<u8", "i64": "<i8", "f32": "<f4", "f64": "<f8", "u8": "u1"}


class GraphFile:
    def __init__(self, path):
        contents = path.read_bytes()
        (length,) = struct.unpack_from("<Q", contents, 16)
        self.header = json.loads(contents[24 : 24 + length])
        self.start = -(-(24 + length) // 64) * 64
        self.data = bytearray(contents[self.start :])
        self.arrays = dict(_arrays(self.header, ""))

    def values(self, name):
        """A writable view of an array."""
        array = self.arrays[name]
        return np.frombuffer(self.data, np.uint8, array["size"], array["offset"]).view(DTYPES[array["dtype"]])

    def update_checksums(self, name):
        array, contents = self.arrays[name], self.values(name).tobytes()
        array["crc32"] = zlib.crc32(contents)
        for block, start in enumerate(range(0, len(contents), BLOCK)):
            checksum = zlib.crc32(contents[start : start + BLOCK])
            struct.pack_into("<I", self.data, array["block_crc32_offset"] + 4 * block, checksum)

    def write(self, path):
        header = json.dumps(self.header).encode()
        header += b" " * (-(24 + len(header)) % 64)
        path.unlink(missing_ok=True)
        path.write_bytes(b"\x89TCGRAPH" + struct.pack("<IIQ", 1, zlib.crc32(header), len(header)) + header + self.data)
        return path


def _arrays(value, name):
    """Each array, by a name such as "indices", "w" or "out.t.slots"."""
    if isinstance(value, list):
        for each in value:
            yield from _arrays(each, name)
    elif isinstance(value, dict) and "crc32" in value:
        yield name, value
    elif isinstance(value, dict) and "array" in value:
        yield name + value["name"], value["array"]
    elif isinstance(value, dict):
        if "outgoing" in value:
            name = ("out." if value["outgoing"] else "in.") + (f"{value['time']}." if value["time"] else "")
        for key, each in value.items():
            yield from _arrays(each, key if key in ("indptr", "indices", "ids", "labels") else name)
