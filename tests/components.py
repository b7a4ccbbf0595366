"""Components that no compiler would write, put together byte by byte."""

import json

I32, FUNCREF = b"\x7f", b"\x70"
END, DROP, ZERO, BLOCK, LOOP, IF = b"\x0b", b"\x1a", b"\x41\0", b"\x02\x40", b"\x03\x40", b"\x04\x40"
# The sections of a module, and of a component.
TYPES, IMPORTS, FUNCTIONS, TABLES, MEMORIES, GLOBALS, EXPORTS, START, ELEMENTS, CODE, DATA = range(1, 12)
CORE_INSTANCES, INSTANCES, ALIASES, COMPONENT_TYPES, CANON, COMPONENT_IMPORTS, COMPONENT_EXPORTS = 2, 5, 6, 7, 8, 10, 11


def leb(number, signed=False):
    """LEB128, of a number that is not negative."""
    return (
        bytes([number]) if number < (64 if signed else 128) else bytes([number & 127 | 128]) + leb(number >> 7, signed)
    )


def sized(data):
    data = data.encode() if isinstance(data, str) else data
    return leb(len(data)) + data


def vector(items):
    items = list(items)
    return leb(len(items)) + b"".join(items)


def section(number, *items):
    return bytes([number]) + sized(vector(items))


def custom(name, data):
    return b"\0" + sized(sized(name) + data)


def module(*sections):
    """As a section of a component."""
    return b"\x01" + sized(b"\0asm\x01\0\0\0" + b"".join(sections))


def component(*sections):
    return b"\0asm\x0d\0\x01\0" + b"".join(sections)


def nested(*sections):
    return b"\x04" + sized(component(*sections))


def signature(parameters=0, results=0):
    return b"\x60" + vector([I32] * parameters) + vector([I32] * results)


def body(code, variables=0):
    return sized(vector([leb(variables) + I32]) + code + END)


def constant(number):
    return b"\x41" + leb(number, signed=True)


def get(local):
    return b"\x20" + leb(local)


def put(local):
    return b"\x21" + leb(local)


def started(*sections, times=1):
    """A module and its instances, as sections of a component."""
    return module(*sections) + section(CORE_INSTANCES, *[b"\0\0\0"] * times)


def functions(code, variables=0, count=1, types=()):
    """A module with a memory, a table, and functions of one parameter that nobody calls."""
    return started(
        section(TYPES, signature(1), *types),
        section(FUNCTIONS, *[b"\0"] * count),
        section(TABLES, FUNCREF + b"\0\x01"),
        section(MEMORIES, b"\0\x01"),
        section(CODE, *[body(code, variables)] * count),
    )


def starting(code, *more):
    """A module with a memory and a table that runs `code` as it starts."""
    return started(
        section(TYPES, signature()),
        section(FUNCTIONS, b"\0"),
        section(TABLES, FUNCREF + b"\0\x01"),
        section(MEMORIES, b"\0\x01"),
        bytes([START]) + sized(b"\0"),
        section(CODE, body(code)),
        *more,
    )


def plugin(inner=b"", imports=b"", text=None, **manifest):
    """A plugin that can only describe itself. It first makes an instance of a component with the sections `inner`."""
    text = json.dumps({"name": "made", "version": "1"} | manifest) if text is None else text
    size = len(text.encode())
    answer = bytes(4) + (16).to_bytes(4, "little") + size.to_bytes(4, "little") + bytes(4) + text.encode()
    exports = [("memory", b"\x02\0"), ("realloc", b"\0\0"), ("describe", b"\0\x01")]
    describing = started(
        section(TYPES, signature(4, 1), signature(2, 1)),
        section(FUNCTIONS, b"\0", b"\x01"),
        section(MEMORIES, b"\0" + leb(size // 65536 + 2)),
        section(EXPORTS, *(sized(name) + item for name, item in exports)),
        section(CODE, body(constant(16 + size)), body(ZERO)),
        section(DATA, b"\0" + ZERO + END + sized(answer)),
    )
    return component(
        nested(inner),
        describing,
        section(ALIASES, *(b"\0" + item[:1] + b"\x01\0" + sized(name) for name, item in exports)),
        section(COMPONENT_TYPES, b"\x6a\x01\x73\x01\x73", b"\x40\x01" + sized("host-version") + b"\x73\0\0"),
        section(CANON, b"\0\0\x01" + vector([b"\x03\0", b"\x04\0"]) + b"\x01"),
        section(INSTANCES, b"\x01" + vector([b"\0" + sized("describe") + b"\x01\0"]), b"\0\0\0"),
        section(COMPONENT_EXPORTS, b"\0" + sized("tensorcell:plugin/manifest@1.0.0") + b"\x05\0\0"),
        imports,
    )
