# The tests for one kind of edit, which rebuild only what that needs. ONLY=TEXT picks the tests with TEXT in their name.

.PHONY: generated quick-operator quick-pass quick-sampler quick-wit

# Rewrites what is generated from the registry: the stubs of tc.ops, the table in docs/operators.md, and the list of
# ONNX's test cases that are refused.
generated: debug $(VENV)/ready
	install target/debug/lib_native.so python/tensorcell/_native.abi3.so
	TENSORCELL_BLESS=1 $(VENV)/bin/pytest tests/package/test_op_stubs.py tests/test_onnx_cases.py
	TENSORCELL_BLESS=1 cargo test --locked $(HOST) --test runtime manual

# $(call rust_tests,FLAGS) fails if ONLY matches no test, which cargo takes for success.
rust_tests = cargo test --locked $(1) $(ONLY) -- --list | grep ': test$$' > /dev/null && cargo test --locked $(1) $(ONLY)

quick-operator:
	$(call rust_tests,-p tensorcell-ops --lib)

quick-pass: plugin-tools
	$(call compile_plugins,-p tensorcell-std-passes --examples)
	@$(call update_plugins,$(STANDARD_PASSES))
	cargo test --locked $(HOST) --test passes cases

quick-sampler: test-plugins test-guests
	$(call compile_plugins,-p tensorcell-std-samplers)
	@$(call update_plugins,$(STANDARD_SAMPLERS))
	$(call rust_tests,$(HOST) --test sampling)

quick-wit: plugins $(VENV)/ready
	$(VENV)/bin/python tests/wit_reference.py
	$(VENV)/bin/pytest tests/languages/test_coverage.py
	$(call rust_tests,$(HOST) --test passes --test sampling)
