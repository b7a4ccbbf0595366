"""Every scaffold builds and passes in an empty folder, and `tensorcell test` finds what is wrong with a plugin."""

import json
import re

import pytest

from toolchains import LANGUAGES

needs_rust = pytest.mark.skipif("rust" not in LANGUAGES, reason="needs Rust for WebAssembly")

# A slip in each scaffold that any language compiles, as a regular expression and its replacement.
SLIPS = {
    "pass": (r"Mul\(Mul\(x", "Mul(Add(x"),
    "sampler": (r"\b100\b", "1"),
    "op": (r"\btanh(f?)\(", r"sinh\1("),
}


def scaffold(tc, kind, language="rust"):
    """Returns its source file."""
    files = tc.json("new", "My plugin", "--kind", kind, "--lang", language)["files"]
    (source,) = (file for file in files if file.endswith((".rs", ".c", ".cpp", ".py", ".js")))
    return tc.folder / "My plugin" / source


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def failures(tc, *flags):
    done = tc("test", "My plugin", "--json", *flags)
    assert done.returncode == 1 and "tests" in json.loads(done.stdout), done.stderr
    return {test["name"]: test for test in json.loads(done.stdout)["tests"] if test["status"] == "failed"}


@pytest.mark.parametrize("kind", SLIPS)
@pytest.mark.parametrize("language", LANGUAGES)
def test_a_scaffold_passes_until_it_is_broken(tc, language, kind):
    tc.write("Cargo.toml", "[workspace]")
    source = scaffold(tc, kind, language)
    tc.ok("inspect", tc.json("build", "My plugin")["output"])
    report = tc.json("test", "My plugin")
    assert {test["status"] for test in report["tests"]} == {"passed"}, report
    (usage,) = report["usage"]
    assert 0 < usage["fuel"] < usage["fuel_limit"] and 0 < usage["peak_memory_bytes"] < usage["memory_limit_bytes"]

    broken, count = re.subn(*SLIPS[kind], source.read_text())
    assert count
    source.write_text(broken)
    assert any(name.startswith("tests") for name in failures(tc))


@needs_rust
@pytest.mark.parametrize(
    ("kind", "case", "old", "new"),
    [
        ("pass", "two-products.tcg", "{6}", "{7}"),
        ("sampler", "window.sample", "from 3", "from 2"),
        ("op", "values.tcg", "1.155293", "1.156"),
    ],
)
def test_a_difference_is_shown_and_blessed(tc, kind, case, old, new):
    scaffold(tc, kind)
    edit(path := tc.folder / "My plugin/tests" / case, old, new)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n").replace(b"# expected", b"#Expected "))
    (failure,) = failures(tc).values()
    assert any(line.startswith("-") and new in line for line in failure["details"])
    assert tc.json("test", "My plugin", "--bless")["blessed"] == 1
    assert new not in path.read_text() and tc.json("test", "My plugin")["failed"] == 0


@needs_rust
def test_generated_graphs_catch_what_the_cases_miss(tc):
    edit(scaffold(tc, "pass"), 'found["a"] * found["b"]', '(found["a"] * found["b"] * found["a"] * found["b"]).sqrt()')
    ((name, failure),) = failures(tc, "--bless").items()
    assert name == "fuse-mul keeps results" and "changes results" in failure["summary"]
    tc.write("My plugin/tests/kept.tcg", "\n".join(failure["details"]))
    assert "changes results" in failures(tc, "--bless")["tests/kept.tcg"]["summary"]


@needs_rust
def test_a_trap_on_a_hub_names_its_source_line(tc):
    source = scaffold(tc, "sampler")
    edit(source, "pool.clear();", 'assert!(entry.degree < 5000, "too many");\npool.clear();')
    line = source.read_text().split("assert!")[0].count("\n") + 1
    failure = failures(tc)["recent copes with a hub"]
    assert "too many" in failure["summary"] and f"src/lib.rs:{line}" in failure["backtrace"][0]

    tc.write("edges.csv", "".join(f"{node},0\n" for node in range(6000)))
    sample = ["sample", "edges.csv", "--seeds", tc.write("seeds.txt", "0"), "--fanout", "1", "-o", "out.npz"]
    for flags in [[], ["--debug"]]:
        tc.ok("build", "My plugin", "-o", "out.wasm", *flags)
        shown = tc(*sample, "--plugin", "out.wasm").stdout
        assert "backtrace: " in shown and (f"src/lib.rs:{line}" in shown) == bool(flags)


@needs_rust
def test_a_rule_that_is_wrong_for_dynamic_dimensions_is_caught(tc):
    rule = """let size = |dim: &tensorcell_sdk::Dim| tensorcell_sdk::Dim::Fixed(dim.fixed().unwrap_or(1));
    rule.set_output(0, rule.element_type(0), &Vec::from_iter(rule.shape(0).iter().map(size)));
    Ok(())"""
    edit(scaffold(tc, "op"), "rule.like_input()", rule)
    assert "for dynamic dimensions" in failures(tc)["com.example.ScaledTanh has its declared type"]["summary"]


@needs_rust
def test_a_fallback_is_compared_with_its_kernel(tc):
    source = scaffold(tc, "op")
    fallback = """.pure().fallback(|node| {
        let alpha = node.attribute::<f32>("alpha").unwrap_or(1.0);
        Ok(vec![alpha * tensorcell_sdk::op("Tanh", [node.input(0)]).add()])
    })"""
    edit(source, ".pure()", fallback)
    edit(source, "export!(operators:", "export!(passes, operators:")
    name = "com.example.ScaledTanh agrees with its fallback"
    assert {test["name"]: test["status"] for test in tc.json("test", "My plugin")["tests"]}[name] == "passed"

    edit(source, '"Tanh"', '"Softsign"')
    failed = failures(tc)
    assert list(failed) == [name] and "in place of its kernel" in failed[name]["summary"]
