//! Keeping the interpreter alive when an allocation fails that has no error path.
//!
//! Such an allocation is retried after freeing a reserve, and a background call then unwinds at its next check. If that
//! is not enough, the call's thread is suspended forever and its caller gets the error. Whatever that thread holds is
//! leaked.

use std::cell::OnceCell;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tensorcell::{Allocator, OutOfMemory};
use tensorcell_ir::memory;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator::new(handle);

/// Two untouched blocks: one for a background call to reach its next check, and one for Python to handle the error.
static RESERVE: Mutex<[Vec<u8>; 2]> = Mutex::new([Vec::new(), Vec::new()]);
const BLOCK: usize = 4 << 20;

/// Set when a background call's thread has been suspended.
pub type Failure = Arc<OnceLock<OutOfMemory>>;

thread_local!(static FAILURE: OnceCell<Failure> = const { OnceCell::new() });

/// Reallocates the reserve, as far as memory allows.
pub fn refill_reserve() {
    // The lock is only ever tried, so neither a forked process nor the handler can hang on it.
    let Ok(mut reserve) = RESERVE.try_lock() else { return };
    for block in reserve.iter_mut().rev() {
        _ = memory::fallible(|| block.try_reserve_exact(BLOCK));
    }
}

/// Marks this thread as that of a background call, whose caller watches `failure`.
pub fn report_to(failure: Failure) {
    FAILURE.with(|own| _ = own.set(failure));
}

fn release(block: usize) -> bool {
    RESERVE.try_lock().is_ok_and(|mut reserve| std::mem::take(&mut reserve[block]).capacity() > 0)
}

fn handle(error: OutOfMemory) -> bool {
    tensorcell_cli::exit_if_running(error);
    // A thread's first use of `FAILURE` allocates, so the reserve comes first.
    let is_released = release(0);
    let Some(failure) = FAILURE.try_with(|own| own.get().cloned()).ok().flatten() else {
        return is_released || release(1);
    };
    if is_released {
        error.defer();
        return true;
    }
    release(1);
    _ = failure.set(error);
    loop {
        std::thread::sleep(Duration::MAX);
    }
}
