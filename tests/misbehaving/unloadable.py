"""Plugins that misbehave before any of their passes is called. Each comes with words from its refusal."""

import json

from components import (
    BLOCK,
    CODE,
    COMPONENT_IMPORTS,
    COMPONENT_TYPES,
    DATA,
    DROP,
    ELEMENTS,
    END,
    FUNCREF,
    FUNCTIONS,
    GLOBALS,
    I32,
    IF,
    INSTANCES,
    LOOP,
    MEMORIES,
    TABLES,
    TYPES,
    ZERO,
    body,
    constant,
    custom,
    functions,
    get,
    leb,
    module,
    nested,
    plugin,
    put,
    section,
    signature,
    sized,
    started,
    starting,
    vector,
)

TOO_MUCH_MEMORY, TOO_MUCH_WORK = "memory for one function", "work for the compiler"
SPIN = LOOP + b"\x0c\0" + END
ONE_FUNCTION = section(TYPES, signature()) + section(FUNCTIONS, b"\0")
NO_CODE = section(CODE, body(b""))


def each(count, piece):
    return b"".join(map(piece, range(count)))


def load(index):
    return get(0) + b"\x28\x02" + leb(4 * index)


def store(value):
    return get(0) + value + b"\x36\x02\0"


def across(count, before, after):
    """Locals that are set between `before` and `after`, and then read."""
    code = before + each(count, lambda k: load(k) + put(k + 1)) + after + each(count, lambda k: store(get(k + 1)))
    return functions(code, count)


def reused(count):
    """Values that are computed again after many blocks, so that the optimiser keeps them."""
    products = each(count, lambda k: get(0) + constant(2 * k + 1001) + b"\x6c\x73")
    return functions(store(ZERO + products) + store(ZERO) * 20_000 + store(ZERO + products))


def doubled(times):
    """Tuples, each of two of the one before."""
    return [b"\x6f" + vector([item] * 2) for item in [b"\x7d", *(leb(k, signed=True) for k in range(times))]]


def multiplied(depth, times, inner=b""):
    for _ in range(depth):
        inner = nested(inner) + section(INSTANCES, *[b"\0\0\0"] * times)
    return inner


def twice_within(instance):
    return b"\x01" + vector(b"\0" + sized(name) + b"\x05" + leb(instance) for name in "ab")


def filled(size, segment):
    return started(ONE_FUNCTION, section(TABLES, FUNCREF + b"\0" + leb(size)), section(ELEMENTS, segment), NO_CODE)


def sparse_tables():
    last = [b"\x02" + leb(table) + constant((1 << 20) - 1) + END + b"\0\x01\0" for table in range(100)]
    tables = section(TABLES, *[FUNCREF + b"\0" + leb(1 << 20)] * 100)
    return module(ONE_FUNCTION, tables, section(ELEMENTS, *last), NO_CODE)


def importing(*names):
    imports = (b"\0" + sized(name) + b"\x05\x02" for name in names)
    return section(COMPONENT_TYPES, b"\x42\0") + section(COMPONENT_IMPORTS, *imports)


def with_line_tables(abbreviations, unit):
    unit = bytes([4, 0, 0, 0, 0, 0, 4]) + unit
    info = len(unit).to_bytes(4, "little") + unit
    return starting(b"\0", custom(".debug_abbrev", bytes(abbreviations)), custom(".debug_info", info))


# A unit that covers all code, and an inlined call.
ABBREVIATIONS = [
    1,
    0x11,
    1,
    0x11,
    1,
    0x12,
    6,
    0,
    0,
    2,
    0x2E,
    1,
    0x11,
    1,
    0x12,
    6,
    0,
    0,
    3,
    0x1D,
    1,
    0x11,
    1,
    0x12,
    6,
    0,
    0,
    0,
]
EVERYWHERE = (1).to_bytes(4, "little") + b"\xff\xff\xff\0"
INDIRECT = get(0) * 2 + b"\x11\0\0"

# The sections of a component within the plugin.
INSIDE = {
    "locals times blocks": (lambda: across(10_000, b"", (get(0) + IF + store(ZERO) + END) * 10_000), TOO_MUCH_MEMORY),
    "locals times merges": (
        lambda: across(2000, BLOCK * 2000 + each(2000, lambda k: get(0) + b"\x0d" + leb(k)), END * 2000),
        TOO_MUCH_MEMORY,
    ),
    "operands times blocks": (lambda: functions(store(each(30_000, load) + b"\x6a" * 29_999)), TOO_MUCH_MEMORY),
    "kept results times blocks": (lambda: reused(100_000), TOO_MUCH_MEMORY),
    "many locals": (lambda: functions(b"", 40_000), "locals"),
    "nested blocks": (lambda: functions(BLOCK * 100_000 + END * 100_000), "nested blocks"),
    "nested loops": (lambda: functions(LOOP * 3000 + (get(0) + b"\x0d\0" + END) * 3000), "nested loops"),
    "wide branch table": (
        lambda: functions(
            b"\x02\x01" + ZERO * 1001 + b"\x0e" + vector([b"\0"] * 60_000) + b"\0" + END + DROP * 1000,
            types=[signature(0, 1000)],
        ),
        TOO_MUCH_MEMORY,
    ),
    "long branch table": (lambda: functions(get(0) + b"\x0e" + vector([b"\0"] * 500_000) + b"\0"), "br_table"),
    "many indirect calls": (lambda: functions(INDIRECT * 100_000), TOO_MUCH_MEMORY),
    "wide calls": (
        lambda: functions(ZERO * 1000 + (get(0) + b"\x11\x01\0") * 5000 + DROP * 1000, types=[signature(1000, 1000)]),
        TOO_MUCH_MEMORY,
    ),
    "one long function": (lambda: functions(b"\x01" * (3 << 20)), "bytes in one function"),
    "many expensive functions": (lambda: functions((get(0) * 3 + b"\xfc\x0e\0\0") * 10_000, count=80), TOO_MUCH_WORK),
    "many functions": (lambda: functions(b"", count=200_001), "functions"),
    "many signatures": (lambda: module(section(TYPES, *[signature()] * 300_000)), TOO_MUCH_WORK),
    "many computed globals": (
        lambda: module(section(GLOBALS, *[I32 + b"\0" + ZERO * 2 + b"\x6a" + END] * 100_000)),
        TOO_MUCH_MEMORY,
    ),
    "huge passive elements": (lambda: filled(1, b"\x01\0" + vector([b"\0"] * 1_000_000)), TOO_MUCH_MEMORY),
    "huge placed elements": (
        lambda: filled(200_000, b"\0" + ZERO * 2 + b"\x6a" + END + vector([b"\0"] * 200_000)),
        TOO_MUCH_MEMORY,
    ),
    "many data segments": (
        lambda: module(section(MEMORIES, b"\0\x01"), section(DATA, *[b"\0" + ZERO + END + sized("a")] * 100_000)),
        TOO_MUCH_MEMORY,
    ),
    "sparse tables": (sparse_tables, TOO_MUCH_WORK),
    "data times instances": (lambda: started(section(DATA, b"\x01" + sized(bytes(1 << 20))), times=900), "set its"),
    "exponential instances": (lambda: multiplied(6, 100), "instances"),
    "nested components": (lambda: multiplied(50, 1), "nested components"),
    "many modules": (lambda: module() * 900, "modules"),
    "exponential exports": (lambda: section(INSTANCES, b"\x01\0", *map(twice_within, range(60))), "within one"),
    "exponential types": (lambda: section(COMPONENT_TYPES, *doubled(17), *[b"\x70\x11"] * 10_000), "its types"),
    "nested types": (lambda: section(COMPONENT_TYPES, b"\x42\x01\x01" * 300_000 + b"\x42\0"), "within others"),
    "many types": (lambda: section(COMPONENT_TYPES, *[b"\x7d"] * 900_000), "types, imports"),
    "ill-typed code": (lambda: functions(DROP), "not a valid component"),
    "shared memory": (lambda: started(section(MEMORIES, b"\x03\x01\x01")), "not a valid component"),
    "64-bit memory": (lambda: started(section(MEMORIES, b"\x04\x01")), "not a valid component"),
    "huge memory": (lambda: started(section(MEMORIES, b"\0" + leb(65536))), "memory"),
    "memories together": (lambda: started(section(MEMORIES, *[b"\0" + leb(1000)] * 10)), "MiB of memory"),
    "many memories": (lambda: started(section(MEMORIES, *[b"\0\0"] * 100), times=100), "memory count"),
    "huge table": (lambda: started(section(TABLES, FUNCREF + b"\0" + leb(2**32 - 1))), "MiB of memory"),
    "start spins": (lambda: starting(SPIN), "raise "),
    "start recurses": (lambda: starting(b"\x10\0"), "stack"),
    "start grows memory": (lambda: starting(LOOP + constant(64) + b"\x40\0" + DROP + b"\x0c\0" + END), "MiB of memory"),
    "start grows a table": (
        lambda: starting(LOOP + b"\xd0\x70" + constant(1 << 20) + b"\xfc\x0f\0" + DROP + b"\x0c\0" + END),
        "raise ",
    ),
    "start fills memory": (
        lambda: starting(LOOP + ZERO * 2 + constant(1 << 16) + b"\xfc\x0b\0\x0c\0" + END),
        "raise ",
    ),
    "deep line tables": (
        lambda: with_line_tables(
            ABBREVIATIONS, b"\x01" + EVERYWHERE + b"\x02" + EVERYWHERE + (b"\x03" + EVERYWHERE) * 50_000
        ),
        "crashed",
    ),
    "damaged line tables": (lambda: with_line_tables(ABBREVIATIONS, b"\x01" + EVERYWHERE + b"\xff" * 50), "crashed"),
}


def passes(count):
    return [{"name": f"p{k}"} for k in range(count)]


# The arguments of `plugin`.
OUTSIDE = {
    "foreign import": (lambda: {"imports": importing("acme:net/sockets@1.0.0")}, "acme:net/sockets"),
    "later import": (lambda: {"imports": importing("tensorcell:plugin/log@2.0.0")}, "does not offer"),
    "many imports": (lambda: {"imports": importing(*(f"a:b/c{k}" for k in range(900)))}, "does not offer"),
    "huge manifest": (lambda: {"description": "a" * (8 << 20)}, "longer than"),
    "nested manifest": (
        lambda: {"text": json.dumps({"passes": [{"options": [{"default": "x"}]}]}).replace('"x"', "[" * 100_000)},
        "manifest",
    ),
    "manifest with a key twice": (lambda: {"text": '{"name": "a", "version": "1", "name": "b"}'}, "duplicate"),
    "manifest with escapes": (lambda: {"name": "\x1b[2J"}, "\\u{1b}[2J"),
    "many passes": (lambda: {"passes": passes(50_000)}, "more than 1000 passes"),
    "long pipeline": (
        lambda: {"passes": passes(1), "pipelines": [{"name": "all", "stages": [["p0"]] * 100_000}]},
        "more than 1000 passes",
    ),
}

CASES = {name: (lambda make=make: plugin(make()), words) for name, (make, words) in INSIDE.items()} | {
    name: (lambda make=make: plugin(**make()), words) for name, (make, words) in OUTSIDE.items()
}
