//! Finds out whether anything carries over from an earlier call.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tensorcell_sdk::Result;

/// Marks a global, and pages that are new to this instance. It fails if either has the mark already.
pub fn leave_a_trace() -> Result {
    static MARKED: AtomicBool = AtomicBool::new(false);
    let pages = fresh_pages();
    let found = MARKED.swap(true, Relaxed) || pages.iter().any(|&word| word != 0);
    black_box(pages).fill(u64::MAX);
    if found { Err("an earlier call has left a trace".into()) } else { Ok(()) }
}

fn fresh_pages() -> &'static mut [u64] {
    #[cfg(target_arch = "wasm32")]
    // SAFETY: the memory has just grown by these pages, which nothing else knows.
    return unsafe {
        std::slice::from_raw_parts_mut((std::arch::wasm32::memory_grow::<0>(4) << 16) as *mut u64, 4 << 13)
    };
    #[cfg(not(target_arch = "wasm32"))]
    &mut []
}
