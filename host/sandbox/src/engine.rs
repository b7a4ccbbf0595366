//! The wasmtime configuration, and the stack that it needs.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use wasmtime::{Config, Engine, WasmBacktraceDetails};

use crate::ErrorKind;
use crate::memory::RecyclingAllocator;

/// What a guest may use of the native stack.
const GUEST_STACK: usize = 512 << 10;
/// Room below the deepest guest frame for imports, which may do heavy computation.
const HOST_STACK: usize = 768 << 10;

/// The bit pattern of the NaNs that a guest computes. The two engines differ in nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) enum NanMode {
    /// The same on every CPU.
    Canonical,
    /// The CPU's, as in native code. Arithmetic is then several times as fast.
    Native,
}

static ENGINES: [OnceLock<Result<Engine, String>>; 2] = [const { OnceLock::new() }; 2];

/// Makes every running guest check its deadline.
pub(crate) fn advance_epoch() {
    ENGINES.iter().filter_map(OnceLock::get).flatten().for_each(Engine::increment_epoch);
}

pub(crate) fn engine(nans: NanMode) -> Result<&'static Engine, ErrorKind> {
    let engine =
        ENGINES[nans as usize].get_or_init(|| Engine::new(&config(nans)).map_err(|error| format!("{error:#}")));
    engine.as_ref().map_err(|reason| ErrorKind::Unavailable(reason.clone()))
}

/// Equal for engines that can run each other's code.
pub(crate) fn fingerprint(engine: &Engine) -> u64 {
    let mut hasher = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut hasher);
    hasher.finish()
}

fn config(nans: NanMode) -> Config {
    let mut config = Config::new();
    config
        .consume_fuel(true)
        .epoch_interruption(true)
        .max_wasm_stack(GUEST_STACK)
        // Explicit bounds checks stay safe in a process that replaces the SIGSEGV handler.
        .signals_based_traps(false)
        .memory_guard_size(0)
        .memory_reservation(0)
        .memory_init_cow(false)
        .with_host_memory(Arc::new(RecyclingAllocator))
        .wasm_memory64(false)
        .wasm_gc(false)
        .shared_memory(false)
        .cranelift_nan_canonicalization(nans == NanMode::Canonical)
        .relaxed_simd_deterministic(true)
        .wasm_backtrace_details(WasmBacktraceDetails::Enable)
        .wasm_backtrace_max_frames(NonZeroUsize::new(32));
    config
}

/// Runs `work` on a stack that holds a guest at its limit. Guests use their caller's stack, and a real overflow
/// would abort the process.
pub fn with_enough_stack<R>(work: impl FnOnce() -> R) -> R {
    stacker::maybe_grow(GUEST_STACK + HOST_STACK, 2 * (GUEST_STACK + HOST_STACK), work)
}
