# Every target sets up what it needs under .tools/ and target/. Rust and Python are all that must be there.

PYTHON ?= python3
MODELS ?= .tools/models
VENV ?= .tools/venv
EXPORT_VENV := .tools/export
RELEASE := target/release/tensorcell
PEERS_VENV ?= .tools/peers
TENSORFLOW_VENV ?= .tools/tensorflow
MODEL_FILES := $(foreach name,minilm resnet18 resnet50 minilm-fp16 minilm-int8 minilm-q4 distilbert distilgpt2 vit \
	whisper-encoder piper distilgpt2-past t5-encoder dinov2 wav2vec2 detr smollm2 efficientnet,$(MODELS)/$(name).onnx)
# With host/python, which is no default member. Built together, the crates share one build of wasmtime.
HOST := -p tensorcell $(addprefix -p tensorcell-,componentize fuzz $(filter-out tensorcell,$(notdir $(wildcard host/*))))

.PHONY: release debug demo test lint test-models test-opsets test-random test-runaways test-large test-load test-page bench bench-custom-operator bench-decoding bench-dispatch bench-editing bench-elementwise bench-operators bench-opsets bench-optimizers

release:
	cargo build --release --locked

demo: release $(VENV)/ready
	$(VENV)/bin/python demo/demo.py $(RELEASE)

# `cargo test` alone would not build the command. `--all-targets` builds it from the same wasmtime as the tests.
debug:
	cargo build --locked --all-targets $(HOST)

test: debug test-plugins $(VENV)/ready
	cargo test --locked --no-fail-fast $(HOST)
	install target/debug/lib_native.so python/tensorcell/_native.abi3.so
	$(call with_tools,$(QUICK_LANGUAGES)) $(VENV)/bin/pytest

lint: $(VENV)/ready
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy

test-models: release $(VENV)/ready $(MODEL_FILES)
	TENSORCELL=$(RELEASE) TENSORCELL_MODELS=$(MODELS) $(VENV)/bin/pytest -m models

test-random: release $(VENV)/ready
	TENSORCELL=$(RELEASE) TENSORCELL_RANDOM_GRAPHS=5000 $(VENV)/bin/pytest tests/test_random_graphs.py

test-opsets: extension $(VENV)/ready
	TENSORCELL_ALL_OPSET_CASES=1 $(VENV)/bin/pytest tests/test_opset_cases.py

test-runaways: release extension $(VENV)/ready
	TENSORCELL=$(RELEASE) $(VENV)/bin/pytest -m runaways --durations=10

test-large: release extension $(VENV)/ready
	TENSORCELL=$(RELEASE) $(VENV)/bin/pytest -m large

test-load: release extension $(VENV)/ready
	TENSORCELL=$(RELEASE) $(VENV)/bin/pytest -m load -s

# It needs `chromium` on the PATH, or a browser of that family named in CHROMIUM.
test-page: release $(VENV)/ready
	TENSORCELL=$(RELEASE) $(VENV)/bin/pytest -m browser

bench: extension $(PEERS_VENV)/ready $(MODEL_FILES)
	$(IN_TREE) $(PEERS_VENV)/bin/python benches/inference.py $(MODELS) $(BENCH_FLAGS)

bench-custom-operator: extension $(VENV)/ready
	$(IN_TREE) $(VENV)/bin/python benches/custom_operator.py

bench-decoding: extension $(PEERS_VENV)/ready $(MODELS)/distilgpt2-past.onnx
	$(IN_TREE) $(PEERS_VENV)/bin/python benches/decoding.py $(MODELS) $(BENCH_FLAGS)

bench-dispatch: extension $(TENSORFLOW_VENV)/ready
	$(IN_TREE) $(TENSORFLOW_VENV)/bin/python benches/dispatch.py

bench-elementwise: extension $(PEERS_VENV)/ready
	$(IN_TREE) $(PEERS_VENV)/bin/python benches/elementwise.py $(BENCH_FLAGS)

bench-operators: extension $(VENV)/ready
	$(IN_TREE) $(VENV)/bin/python benches/operators.py $(BENCH_FLAGS)

bench-editing: release $(VENV)/ready $(MODEL_FILES)
	$(call with_tools,python) $(VENV)/bin/python benches/editing.py $(RELEASE) $(MODELS) $(BENCH_FLAGS)

bench-opsets: release $(VENV)/ready $(MODEL_FILES)
	$(IN_TREE) $(VENV)/bin/python benches/opsets.py $(RELEASE) $(MODELS) $(BENCH_FLAGS)

bench-optimizers: release $(PEERS_VENV)/ready $(MODEL_FILES)
	$(IN_TREE) $(PEERS_VENV)/bin/python benches/optimizers.py $(RELEASE) $(MODELS) $(BENCH_FLAGS)

# $(call install,FOLDER,GROUP) makes a Python environment with one dependency group of pyproject.toml.
install = $(PYTHON) -m venv $(1) && $(1)/bin/pip install -q 'pip>=25.1' && $(1)/bin/pip install -q --group $(2)
# $(call conda_forge,FOLDER,PACKAGES) installs programs from conda-forge.
conda_forge = micromamba create -q -y -p $(abspath $(1)) --override-channels -c conda-forge $(2)

$(VENV)/ready: pyproject.toml
	$(call install,$(VENV),dev)
	touch $@

$(PEERS_VENV)/ready: pyproject.toml
	$(call install,$(PEERS_VENV),peers)
	touch $@

$(TENSORFLOW_VENV)/ready: pyproject.toml
	$(call install,$(TENSORFLOW_VENV),tensorflow)
	touch $@

$(EXPORT_VENV)/ready: pyproject.toml
	$(call install,$(EXPORT_VENV),export)
	touch $@

# PyTorch is installed only when a model is missing.
$(MODEL_FILES):
	$(MAKE) $(EXPORT_VENV)/ready
	$(IN_TREE) $(EXPORT_VENV)/bin/python benches/models.py $(MODELS) $(basename $(@F))

# In this order, since a file may use the variables of an earlier one in its prerequisites.
include $(addprefix make/,plugins.mk loaders.mk mxnet.mk ray.mk languages.mk release.mk platforms.mk fuzz.mk quick.mk)

.NOTPARALLEL:
