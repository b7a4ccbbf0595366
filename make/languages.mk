# Plugins in every language, built by `tensorcell build` with toolchains under .tools/.

LANGUAGES ?= rust c cpp python js
# The tests that build plugins read TENSORCELL_LANGUAGES. `make test` covers these.
QUICK_LANGUAGES := rust c

ZIG_VENV ?= .tools/zig
COMPONENTIZE_VENV ?= .tools/componentize-py
JCO_PREFIX ?= .tools/jco

# A program of each toolchain. Its folder goes on the PATH.
TOOL_rust = $(GUEST_RUST)/bin/cargo
TOOL_c = $(ZIG_VENV)/bin/python-zig
TOOL_cpp = $(TOOL_c)
TOOL_python = $(COMPONENTIZE_VENV)/bin/componentize-py
TOOL_js = $(JCO_PREFIX)/bin/jco

# $(call tools,LANGUAGES) are the prerequisites, and $(call with_tools,LANGUAGES) goes before a command.
tools = $(foreach language,$(1),$(TOOL_$(language)))
# Rust projects share a target folder, so that the binding generator is compiled once.
with_tools = TENSORCELL_LANGUAGES="$(1)" CARGO_TARGET_DIR="$(abspath target/projects)" \
	PATH="$(subst / ,:,$(dir $(abspath $(call tools,$(1)))) )$$PATH"

.PHONY: test-languages bench-languages bench-python-plugins

test: $(call tools,$(QUICK_LANGUAGES))
bench-editing: $(call tools,python)

test-languages: release extension test-guests $(VENV)/ready $(call tools,$(LANGUAGES))
	TENSORCELL=$(RELEASE) $(call with_tools,$(LANGUAGES)) $(VENV)/bin/pytest tests/languages \
		$(if $(filter python js,$(LANGUAGES)),tests/interpreted)

bench-languages: release extension $(DGL_ENV)/bin/python $(call tools,$(LANGUAGES))
	$(IN_TREE) $(call with_tools,$(LANGUAGES)) $(abspath $(DGL_ENV))/bin/python -m sampling.languages \
		$(RELEASE) $(GRAPHS) --languages $(LANGUAGES) $(BENCH_FLAGS)

bench-python-plugins: release extension $(VENV)/ready $(TOOL_python) $(MODELS)/minilm.onnx
	$(IN_TREE) $(call with_tools,python) $(VENV)/bin/python -m python_speed \
		$(RELEASE) $(GRAPHS) $(MODELS)/minilm.onnx $(BENCH_FLAGS)

$(TOOL_c):
	$(call install,$(ZIG_VENV),zig)

$(TOOL_python):
	$(call install,$(COMPONENTIZE_VENV),componentize)

# With a Node of its own.
$(TOOL_js):
	micromamba create -q -y -p $(abspath $(JCO_PREFIX)) --override-channels -c conda-forge nodejs=22
	PATH="$(abspath $(JCO_PREFIX))/bin:$$PATH" npm install -g --prefix $(JCO_PREFIX) @bytecodealliance/jco@1.42
