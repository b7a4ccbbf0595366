# What users install: the command, the wheel, the source distribution, and the crate without its default features.

RELEASE_VENV ?= .tools/release
NEWEST_PYTHON ?= .tools/python-newest
OLDEST_PYTHON ?= .tools/python-oldest
CHECKERS ?= .tools/checkers
LEAN := -p tensorcell-runtime-only
LEAN_BINARY := target/lean/tensorcell-runtime-only

.PHONY: dist test-dist runtime-only check-lean bench-runtime-only check-dependencies check-workflow

dist: $(RELEASE_VENV)/ready
	PATH="$(abspath $(RELEASE_VENV))/bin:$$PATH" python release/build.py

# It installs from dist/ and from the last commit. With one target folder, third-party crates are compiled once.
test-dist: dist $(VENV)/ready $(OLDEST_PYTHON)/bin/python $(NEWEST_PYTHON)/bin/python
	$(RELEASE_VENV)/bin/auditwheel show dist/*.whl | tr '\n' ' ' | grep 'platform tag: *"manylinux_2_17_'
	TENSORCELL_PYTHONS="$(abspath $(OLDEST_PYTHON))/bin/python:$(abspath $(NEWEST_PYTHON))/bin/python" \
		CARGO_TARGET_DIR="$(abspath target/installs)" $(VENV)/bin/pytest tests/installs $(TEST_FLAGS)

# A program that aborts on a panic needs no tables for unwinding, and the hot loops are unrolled by hand. The linker,
# which must be lld, merges equal functions.
runtime-only:
	RUSTFLAGS="-Cforce-unwind-tables=no -Cllvm-args=-unroll-runtime=0 -Clink-arg=-Wl,--icf=all" \
		cargo build --profile lean --locked $(LEAN)

# The runtime-only build compiles without warnings, and holds no sandbox, compiler or C. Its example stays under
# 60 crates, those that only build it included, and under 7 MB. It runs what the full build saves.
check-lean: debug runtime-only $(VENV)/ready
	cargo clippy --locked -p tensorcell --no-default-features -- -D warnings
	cargo tree --locked $(LEAN) -e no-dev --prefix none | cut -d ' ' -f 1,2 | sort -u > target/runtime-only.crates
	! grep -E '^(wasmtime|cranelift|cc |cmake )' target/runtime-only.crates
	test $$(wc -l < target/runtime-only.crates) -lt 60
	test $$(wc -c < $(LEAN_BINARY)) -lt 7000000
	TENSORCELL_RUNTIME_ONLY=$(LEAN_BINARY) $(VENV)/bin/pytest tests/platforms/test_runtime_only.py

bench-runtime-only: release runtime-only $(VENV)/ready $(MODEL_FILES)
	$(IN_TREE) $(VENV)/bin/python benches/runtime_only.py $(RELEASE) $(LEAN_BINARY) $(MODELS) $(BENCH_FLAGS)

# Advisories are left out, since they need the network.
check-dependencies: $(CHECKERS)/bin/cargo-deny
	$(CHECKERS)/bin/cargo-deny --locked check bans licenses sources

check-workflow: $(CHECKERS)/bin/cargo-deny
	$(CHECKERS)/bin/actionlint -shellcheck $(CHECKERS)/bin/shellcheck .github/workflows/*.yml

$(RELEASE_VENV)/ready: pyproject.toml
	$(call install,$(RELEASE_VENV),release)
	touch $@

$(CHECKERS)/bin/cargo-deny:
	$(call conda_forge,$(CHECKERS),cargo-deny=0.19 actionlint=1.7 shellcheck)

$(OLDEST_PYTHON)/bin/python:
	$(call conda_forge,$(OLDEST_PYTHON),python=3.11)

$(NEWEST_PYTHON)/bin/python:
	$(call conda_forge,$(NEWEST_PYTHON),python)
