# The tests for one kind of edit, which rebuild only what that needs. ONLY=TEXT picks the tests with TEXT in their name.

.PHONY: generated quick-operator quick-pass quick-sampler quick-wit

# Rewrites what is generated from the registry: the stubs of tc.ops, the table in docs/operators.md, and the list of
# ONNX's test cases that are refused.
generated: debug $(VENV)/ready
	install target/debug/lib_native.so python/tensorcell/_native.abi3.so
	TENSORCELL_BLESS=1 $(VENV)/bin/pytest tests/package/test_op_stubs.py tests/test_onnx_cases.py
	TENSORCELL_BLESS=1 cargo test --locked $(HOST) --test runtime manual

quick-operator:
	cargo test --locked -p tensorcell-ops --lib $(ONLY)

quick-pass: plugin-tools
	$(call compile_plugins,-p tensorcell-std-passes)
	@$(call update_plugins,$(STANDARD_PASSES))
	cargo test --locked $(HOST) --test passes cases

quick-sampler: test-plugins
	$(call compile_plugins,-p tensorcell-std-samplers)
	@$(call update_plugins,$(STANDARD_SAMPLERS))
	cargo test --locked $(HOST) --test sampling $(ONLY)

quick-wit: plugins $(VENV)/ready
	$(VENV)/bin/python tests/wit_reference.py
	$(VENV)/bin/pytest tests/languages/test_coverage.py
	cargo test --locked $(HOST) --test passes --test sampling $(ONLY)
