//! The thread that advances the engines' epoch, so that running guests check the clock.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::Duration;

use tensorcell_base::fork::PerProcess;

use crate::ErrorKind;
use crate::engine::advance_epoch;

const TICK: Duration = Duration::from_millis(10);

#[derive(Default)]
struct Ticker {
    /// The calls in progress. The thread sleeps while there are none.
    calls: AtomicUsize,
    thread: Mutex<Option<Thread>>,
}

/// Keeps the epoch advancing while it lives.
pub(crate) struct TickerGuard(&'static Ticker);

impl TickerGuard {
    pub fn start() -> Result<Self, ErrorKind> {
        static TICKER: PerProcess<Ticker> = PerProcess::new();
        let ticker = TICKER.get();
        let mut thread = ticker.thread.lock().unwrap_or_else(PoisonError::into_inner);
        let thread = match &mut *thread {
            Some(thread) => thread,
            none => none.insert(ticker.spawn()?),
        };
        if ticker.calls.fetch_add(1, Ordering::SeqCst) == 0 {
            thread.unpark();
        }
        Ok(Self(ticker))
    }
}

impl Drop for TickerGuard {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Ticker {
    fn spawn(&'static self) -> Result<Thread, ErrorKind> {
        let tick = || {
            loop {
                if self.calls.load(Ordering::SeqCst) == 0 {
                    thread::park();
                } else {
                    thread::sleep(TICK);
                    advance_epoch();
                }
            }
        };
        let spawned = thread::Builder::new().name("tensorcell-epoch".into()).spawn(tick);
        Ok(spawned.map_err(|error| ErrorKind::Unavailable(error.to_string()))?.thread().clone())
    }
}
