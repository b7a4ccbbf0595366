//! The thread that advances the engines' epoch, so that running guests look at the clock.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

use crate::ErrorKind;
use crate::engine::advance_epoch;

const TICK: Duration = Duration::from_millis(10);

/// Threads do not survive `fork`, so a child appends a ticker of its own to the chain that it inherits. A chain
/// needs no lock, which another thread might have held at the fork.
struct Ticker {
    process: u32,
    calls: Arc<AtomicUsize>,
    thread: Thread,
    next: OnceLock<Box<Ticker>>,
}

/// Keeps the epoch advancing while it lives.
pub(crate) struct Ticking(&'static Ticker);

impl Ticking {
    pub fn start() -> Result<Self, ErrorKind> {
        static FIRST: OnceLock<Box<Ticker>> = OnceLock::new();
        let process = std::process::id();
        let mut slot = &FIRST;
        loop {
            match slot.get() {
                Some(ticker) if ticker.process == process && ticker.next.get().is_none() => {
                    if ticker.calls.fetch_add(1, Ordering::SeqCst) == 0 {
                        ticker.thread.unpark();
                    }
                    return Ok(Self(ticker));
                }
                Some(ticker) => slot = &ticker.next,
                None => {
                    if let Err(loser) = slot.set(Ticker::spawn(process)?) {
                        let thread = loser.thread.clone();
                        drop(loser);
                        thread.unpark();
                    }
                }
            }
        }
    }
}

impl Drop for Ticking {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Ticker {
    fn spawn(process: u32) -> Result<Box<Self>, ErrorKind> {
        let calls = Arc::new(AtomicUsize::new(0));
        let watched = Arc::downgrade(&calls);
        let tick = move || {
            while let Some(running) = watched.upgrade().map(|calls| calls.load(Ordering::SeqCst)) {
                if running == 0 {
                    thread::park();
                } else {
                    thread::sleep(TICK);
                    advance_epoch();
                }
            }
        };
        let spawned = thread::Builder::new().name("tensorcell-epoch".into()).spawn(tick);
        let thread = spawned.map_err(|error| ErrorKind::Unavailable(error.to_string()))?.thread().clone();
        Ok(Box::new(Self { process, calls, thread, next: OnceLock::new() }))
    }
}
