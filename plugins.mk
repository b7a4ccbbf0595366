# Builds the committed .wasm files, to the same bytes in any folder.

# A Rust 1.96.0 with the wasm32-unknown-unknown library. It is installed here unless you name another.
GUEST_RUST ?= .tools/guest
PLUGIN_TARGET := target/guests
PLUGIN_MODULES := $(PLUGIN_TARGET)/wasm32-unknown-unknown/guest

# MODULE:COMPONENT
PLUGINS := tensorcell_std_passes:host/passes/standard.wasm \
	tensorcell_std_mxnet:host/tensorcell/mxnet.wasm \
	tensorcell_std_samplers:host/sampling/standard.wasm \
	examples/fold_batch_norm:example-passes/fold-batch-norm.wasm \
	examples/calibrate:example-passes/calibrate.wasm \
	examples/gelu:example-passes/gelu.wasm \
	examples/offload:example-passes/offload.wasm \
	examples/print_graph:example-passes/print-graph.wasm \
	examples/replace_input:example-passes/replace-input.wasm \
	examples/reset_statistics:example-passes/reset-statistics.wasm \
	examples/runaway:example-passes/runaway.wasm \
	examples/top_p:example-passes/top-p.wasm \
	examples/crowd:tests/plugins/crowd.wasm \
	examples/declining:tests/plugins/declining.wasm \
	examples/exact_times:tests/plugins/exact-times.wasm \
	examples/test_operators:tests/plugins/test-operators.wasm \
	examples/misbehaving_partitioners:tests/plugins/misbehaving-partitioners.wasm \
	examples/reaching:tests/plugins/reaching.wasm \
	examples/typed:tests/plugins/typed.wasm \
	examples/mistaken:tests/plugins/mistaken.wasm \
	examples/misbehaving_samplers:tests/plugins/misbehaving-samplers.wasm \
	examples/misbehaving:tests/plugins/misbehaving.wasm

.PHONY: plugins check-plugins plugin-components

plugins: plugin-components
	@for pair in $(PLUGINS); do \
		cmp -s $(PLUGIN_MODULES)/$${pair%:*}.component $${pair#*:} || \
		cp -v $(PLUGIN_MODULES)/$${pair%:*}.component $${pair#*:} || exit 1; \
	done

check-plugins: plugin-components
	@for pair in $(PLUGINS); do \
		cmp $(PLUGIN_MODULES)/$${pair%:*}.component $${pair#*:} || \
		{ echo "$${pair#*:} is not what its source gives; run make plugins"; exit 1; }; \
	done

plugin-components: $(GUEST_RUST)/bin/cargo
	RUSTC="$(abspath $(GUEST_RUST))/bin/rustc" \
	CARGO_ENCODED_RUSTFLAGS="--remap-path-prefix=$${CARGO_HOME:-$$HOME/.cargo}=/cargo" \
	$(GUEST_RUST)/bin/cargo build --locked --profile guest --target wasm32-unknown-unknown \
		--target-dir $(PLUGIN_TARGET) --lib --examples \
		-p tensorcell-std-passes -p tensorcell-std-mxnet \
		-p tensorcell-std-samplers -p tensorcell-example-passes -p tensorcell-test-plugins
	@for pair in $(PLUGINS); do \
		cargo run -q --locked -p tensorcell-componentize -- \
			$(PLUGIN_MODULES)/$${pair%:*}.wasm $(PLUGIN_MODULES)/$${pair%:*}.component || exit 1; \
	done

$(GUEST_RUST)/bin/cargo:
	micromamba create -y -q -p $(abspath $(GUEST_RUST)) --override-channels -c conda-forge \
		rust=1.96.0 rust-std-wasm32-unknown-unknown=1.96.0
