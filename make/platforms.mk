# Other systems and CPUs, tried from Linux on x86-64. Beside micromamba, these need Debian's packages:
#   test-windows   mingw-w64 wine wine64
#   test-arm       gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
#   test-old-cpus  qemu-user

CROSS_RUST ?= .tools/rust-cross
WINE_PREFIX ?= .tools/wine
WINDOWS_PYTHON ?= .tools/python-windows
WINDOWS := x86_64-pc-windows-gnu
ARM := aarch64-unknown-linux-gnu
OLD_CPUS ?= Nehalem Haswell
REFERENCE := target/reference
PRNG := $(WINE_PREFIX)/drive_c/windows/system32/bcryptprimitives.dll

CROSS := PATH="$(abspath $(CROSS_RUST))/bin:$$PATH"
# $(call from_source,COMMAND,TARGET,FOLDER) is cargo for a target whose standard library conda-forge does not have.
from_source = $(CROSS) RUSTC_BOOTSTRAP=1 cargo $(1) --locked -Zbuild-std --config platforms/cargo.toml \
	--target $(2) --target-dir target/$(3)
# $(call same_results,BINARY,RUNNER) runs the demo, and compares with this machine's build and with onnxruntime.
same_results = export TENSORCELL=$(1) TENSORCELL_RUNNER="$(2)" TENSORCELL_REFERENCE=$(REFERENCE) && \
	$(VENV)/bin/python demo/demo.py $(2) $(abspath $(1)) && $(VENV)/bin/pytest tests/platforms/test_same_results.py
# Under Wine, Python cannot start if one of its standard streams is a file.
through_pipes = bash -o pipefail -c ': | $(1) 2>&1 | cat'
# Not the tests of sessions: their oracle, onnxruntime, crashes under Wine.
WINE_TESTS := $(foreach name,models graphs samplers,tests/package/test_$(name).py)

.PHONY: reference test-windows test-arm test-old-cpus check-windows check-macos

reference: debug $(VENV)/ready
	PYTHONPATH=tests $(VENV)/bin/python tests/platforms/jobs.py $(REFERENCE)

test-windows $(PRNG): export WINEPREFIX := $(abspath $(WINE_PREFIX))
test-windows $(PRNG): export WINEDEBUG := -all
# NumPy needs more of the C library than Wine has, and Python brings Microsoft's.
test-windows $(PRNG): export WINEDLLOVERRIDES := mscoree,mshtml,winemenubuilder.exe=;ucrtbase=n,b

test-windows: reference $(CROSS_RUST)/bin/cargo $(PRNG) $(WINDOWS_PYTHON)/ready
	$(call from_source,build,$(WINDOWS),wine) $(HOST) --lib --bins --tests
	$(call from_source,test,$(WINDOWS),wine) $(HOST) --tests --no-fail-fast
	$(call same_results,target/wine/$(WINDOWS)/debug/tensorcell.exe,wine)
	install target/wine/$(WINDOWS)/debug/_native.dll python/tensorcell/_native.pyd
	TENSORCELL=target/wine/$(WINDOWS)/debug/tensorcell.exe PYTHONUTF8=1 $(call through_pipes, \
		wine $(WINDOWS_PYTHON)/python.exe -m pytest $(WINE_TESTS))

# A program under QEMU cannot start itself on the same emulated CPU.
test-arm: export TENSORCELL_COMPILER := in-process
test-cpu-%: export TENSORCELL_COMPILER := in-process

test-arm: reference $(CROSS_RUST)/bin/cargo
	$(call from_source,build,$(ARM),arm) --lib --bins --tests
	$(call from_source,test,$(ARM),arm) --tests --no-fail-fast
	$(call same_results,target/arm/$(ARM)/debug/tensorcell,qemu-aarch64 -L /usr/aarch64-linux-gnu)

# Nehalem has no AVX at all, and Haswell no AVX-512. They find the code cache that this CPU has filled.
test-old-cpus: $(addprefix test-cpu-,$(OLD_CPUS))

test-cpu-%: reference
	CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER="qemu-x86_64 -cpu $*" \
		cargo test --locked --no-fail-fast $(HOST) --lib --test runtime
	$(call same_results,target/debug/tensorcell,qemu-x86_64 -cpu $*)

# A type check links nothing, so `true` can stand in for the C compiler that build scripts ask for.
check-windows: $(CROSS_RUST)/bin/cargo
	$(CROSS) CC_x86_64_pc_windows_msvc=true AR_x86_64_pc_windows_msvc="$(abspath .ci/no-archiver)" \
		cargo check --locked --all-targets --target x86_64-pc-windows-msvc --target-dir target/windows

# Nothing runs, so nothing need be optimised.
check-macos: $(CROSS_RUST)/bin/cargo $(RELEASE_VENV)/ready
	PATH="$(abspath $(CROSS_RUST))/bin:$(abspath $(RELEASE_VENV))/bin:$$PATH" \
		cargo zigbuild --locked --config platforms/unoptimised.toml --target aarch64-apple-darwin --target-dir target/macos

$(PRNG): platforms/process_prng.c
	mkdir -p $(WINE_PREFIX)
	wineboot --init
	wine winecfg -v win10
	x86_64-w64-mingw32-gcc -shared -o $@ $<

$(WINDOWS_PYTHON)/ready: $(VENV)/ready
	$(call conda_forge,$(WINDOWS_PYTHON),--platform win-64 python=3.11)
	$(VENV)/bin/pip install -q --group dev --target $(WINDOWS_PYTHON)/Lib/site-packages --upgrade \
		--platform win_amd64 --python-version 3.11 --only-binary=:all:
	touch $@

$(CROSS_RUST)/bin/cargo:
	$(call conda_forge,$(CROSS_RUST),rust=1.96.0 rust-src=1.96.0 \
		rust-std-aarch64-apple-darwin=1.96.0 rust-std-x86_64-pc-windows-msvc=1.96.0)
