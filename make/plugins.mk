# Builds the .wasm files of the Rust plugins in this repository, to the same bytes in any folder.

# A Rust 1.96.0 with the wasm32-unknown-unknown library. It is installed here unless you name another.
GUEST_RUST ?= .tools/guest
PLUGIN_TARGET := target/guests
PLUGIN_MODULES := $(PLUGIN_TARGET)/wasm32-unknown-unknown/guest
COMPONENTIZE := target/debug/tensorcell-componentize

# Each entry is MODULE:COMPONENT. Installing and the demo need these, so they are committed.
STANDARD_PASSES := examples/standard_passes:host/passes/standard.wasm examples/extra_passes:host/passes/extra.wasm
STANDARD_SAMPLERS := tensorcell_std_samplers:host/sampling/standard.wasm
COMMITTED_PLUGINS := $(STANDARD_PASSES) $(STANDARD_SAMPLERS) \
	tensorcell_std_mxnet:host/tensorcell/mxnet.wasm \
	examples/fold_batch_norm:example-passes/fold-batch-norm.wasm \
	examples/runaway:example-passes/runaway.wasm

# $(call examples_of,FOLDER,NAMES) gives the entries for a package's examples.
examples_of = $(foreach name,$(2),examples/$(subst -,_,$(name)):$(1)/$(name).wasm)
# The tests and the manual use these. Git ignores them.
TEST_PLUGINS := \
	$(call examples_of,example-passes,calibrate gelu offload print-graph replace-input reset-statistics top-p) \
	$(call examples_of,tests/plugins,arrays crowd declining editing exact-times misbehaving misbehaving-partitioners \
		misbehaving-samplers mistaken reaching test-operators typed)

PLUGIN_PACKAGES := $(addprefix -p tensorcell-,std-passes std-mxnet std-samplers example-passes test-plugins)
# $(call guest_cargo,COMMAND) runs that Rust's cargo.
guest_cargo = RUSTC="$(abspath $(GUEST_RUST))/bin/rustc" \
	$(GUEST_RUST)/bin/cargo $(1) --locked --profile guest --target-dir $(PLUGIN_TARGET)
# $(call compile_plugins,FLAGS) compiles core modules.
compile_plugins = CARGO_ENCODED_RUSTFLAGS="--remap-path-prefix=$${CARGO_HOME:-$$HOME/.cargo}=/cargo" \
	$(call guest_cargo,build) --target wasm32-unknown-unknown $(1)
# $(call for_each_component,ENTRIES,COMMAND) wraps each module as a component, and runs COMMAND if that differs from
# the file in place. COMMAND has them as $$built and $$placed.
for_each_component = for entry in $(1); do \
		module=$(PLUGIN_MODULES)/$${entry%:*}.wasm; built=$${module%.wasm}.component; placed=$${entry\#*:}; \
		[ $$built -nt $$module ] || $(COMPONENTIZE) $$module $$built || exit 1; \
		cmp -s $$built $$placed || $(2) || exit 1; \
	done
update_plugins = $(call for_each_component,$(1),cp -v $$built $$placed)

.PHONY: plugins test-plugins check-plugins plugin-tools test-guests

plugins: plugin-tools
	$(call compile_plugins,$(PLUGIN_PACKAGES) --lib --examples)
	@$(call update_plugins,$(COMMITTED_PLUGINS) $(TEST_PLUGINS))

test-plugins: plugin-tools
	$(call compile_plugins,$(PLUGIN_PACKAGES) --examples)
	@$(call update_plugins,$(TEST_PLUGINS))

check-plugins: plugin-tools
	$(call compile_plugins,$(PLUGIN_PACKAGES) --lib --examples)
	@$(call for_each_component,$(COMMITTED_PLUGINS),{ echo "$$placed is not what its source gives; run make plugins"; false; })

test-models test-runaways test-load test-page test-pyg test-dgl test-ray test-mxnet test-languages reference \
	bench-custom-operator: test-plugins

# The unit tests of the Rust SDK and the standard samplers, on this machine. They share the plugins' binding generator.
test-guests: $(GUEST_RUST)/bin/cargo
	$(call guest_cargo,test) --lib -p tensorcell-sdk -p tensorcell-std-samplers

plugin-tools: $(GUEST_RUST)/bin/cargo
	cargo build --locked $(HOST) --bin tensorcell-componentize

$(GUEST_RUST)/bin/cargo:
	$(call conda_forge,$(GUEST_RUST),rust=1.96.0 rust-std-wasm32-unknown-unknown=1.96.0)
