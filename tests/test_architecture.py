"""The crates depend on and know only what `docs/architecture.md` says, and each job has one mechanism."""

import re
import tomllib

import pytest

from driver import ROOT

CRATES = sorted(path.parent.name for path in ROOT.glob("host/*/Cargo.toml"))
FILE_FORMATS = "mxnet np[yz] csv tcgraph protobuf prost"
GRAPHS = "graph node edge sampler partitioner tensor onnx neighbor topology model kernel"

# Words that a crate's code, comments and strings must not have, in the singular or the plural.
FORBIDDEN = {
    "base": "graph node edge tensor onnx mxnet wasmtime",
    "ir": f"{FILE_FORMATS} wasm wasmtime",
    "formats": "registry wasmtime",
    "ops": f"{FILE_FORMATS} plugin wasm sandbox",
    "runtime": f"{FILE_FORMATS} plugin wasm sandbox",
    "sandbox": f"{FILE_FORMATS} {GRAPHS}",
    "plugin": FILE_FORMATS,
    "arrays": f"{FILE_FORMATS} edge sampler",
    "passes": FILE_FORMATS,
    "sampling": f"{FILE_FORMATS} onnx",
    "tensorcell": "clap stdout stderr println",
    "authoring": "clap println",
}


def sources(crate):
    """Each file's text, without the crate's own description, which says what it must not know."""
    for path in sorted((ROOT / "host" / crate / "src").rglob("*.rs")):
        text = path.read_text(encoding="utf-8")
        yield path.relative_to(ROOT), re.sub(r"(?m)^//!.*", "", text) if path.name == "lib.rs" else text


def matches(crate, pattern, prepare=str):
    return [f"{path}: {found}" for path, text in sources(crate) for found in re.findall(pattern, prepare(text))]


def split_identifiers(text):
    # That is an attribute of TensorRT's operators.
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", text.replace("plugin_version", ""))


def without_comments_or_strings(text):
    return re.sub(r'//.*|"(?:\\.|[^"\\])*"', "", text)


def test_the_table_has_every_crate_with_its_dependencies():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    rows = re.findall(r"(?m)^\| `(\w+)` \|[^|]*\|([^|]*)\|[^|]*\|$", page)
    documented = {crate: set(re.findall(r"`(\w+)`", dependencies)) for crate, dependencies in rows}
    actual = {}
    for crate in CRATES:
        names = tomllib.loads((ROOT / "host" / crate / "Cargo.toml").read_text()).get("dependencies", {})
        actual[crate] = {name.removeprefix("tensorcell-") for name in names} & set(CRATES)
    assert documented == actual


@pytest.mark.parametrize("crate", FORBIDDEN)
def test_a_crate_has_no_word_of_what_it_must_never_know(crate):
    assert matches(crate, rf"(?i)\b(?:{'|'.join(FORBIDDEN[crate].split())})s?\b", split_identifiers) == []


def test_the_command_names_mxnet_only_to_its_user():
    assert matches("cli", r"(?i)\w*mxnet\w*", without_comments_or_strings) == []


@pytest.mark.parametrize("crate", sorted(set(CRATES) - {"cli", "python"}))
def test_only_front_ends_name_the_commands_flags(crate):
    arguments = (ROOT / "host/cli/src/args.rs").read_text(encoding="utf-8")
    flags = {field.replace("_", "-") for field in re.findall(r"pub (\w+):", arguments)}
    assert {"fuel", "allow-read", "bless"} <= flags
    found = matches(crate, rf"--(?:{'|'.join(flags)})\b(?!-)")
    # The flags there are those of compilers.
    assert [place for place in found if "languages" not in place] == []


@pytest.mark.parametrize("crate", sorted(set(CRATES) - {"base"}))
def test_only_the_base_crate_checks_for_a_fork(crate):
    assert matches(crate, r"process::id\b") == []


def test_tests_import_nothing_from_the_benchmarks():
    modules = {path.stem for path in (ROOT / "benches").iterdir()} - {path.stem for path in ROOT.glob("tests/**/*")}
    pattern = re.compile(rf"(?m)^\s*(?:from|import) (?:benches|{'|'.join(modules)})\b")
    assert [path for path in ROOT.glob("tests/**/*.py") if pattern.search(path.read_text(encoding="utf-8"))] == []
