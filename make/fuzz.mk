# libFuzzer, through cargo-fuzz. It needs a C++ compiler.

FUZZ_TARGETS ?= $(notdir $(wildcard fuzz/seeds/*))
FUZZ_SECONDS ?= 600
SANITIZER ?= none
FUZZ_CORPUS := $(abspath .tools/corpus)
CARGO_FUZZ ?= .tools/cargo-fuzz

.PHONY: fuzz

# The product answers a failed allocation with an error, and keeps tables until the process ends.
fuzz: export ASAN_OPTIONS := allocator_may_return_null=1:detect_leaks=0
fuzz: $(CARGO_FUZZ)/bin/cargo-fuzz $(FUZZ_CORPUS)/ready
	cd fuzz && for target in $(FUZZ_TARGETS); do \
		mkdir -p findings/$$target && \
		TARGET=$$target RUSTC_BOOTSTRAP=1 $(abspath $<) run -O --sanitizer $(SANITIZER) --no-trace-compares \
			--features libfuzzer --codegen-units 64 --target-dir ../target/fuzz libfuzzer \
			$(FUZZ_CORPUS)/$$target seeds/$$target -- \
			-max_total_time=$(FUZZ_SECONDS) -max_len=6000 -timeout=10 -artifact_prefix=findings/$$target/ || exit 1; \
	done

$(FUZZ_CORPUS)/ready: | release $(VENV)/ready
	$(VENV)/bin/python fuzz/corpus.py $(RELEASE) $(FUZZ_CORPUS)
	touch $@

$(CARGO_FUZZ)/bin/cargo-fuzz:
	cargo install --locked cargo-fuzz@0.13.2 --root $(CARGO_FUZZ)
