//! Keeps the process alive when a mapped file shrinks.
//!
//! Reading past the new end raises SIGBUS. If that is in a map of ours, the handler puts zeros in the whole map's place
//! and notes it. Any other SIGBUS goes to whoever had the signal before. Nothing here locks, so it is safe in the
//! handler and after a fork.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicUsize};

/// The place of one map. Slots are reused, and never freed.
#[derive(Debug, Default)]
struct Slot {
    /// Counts up through [`FILLING`], [`LIVE`] and [`FREE`], round after round.
    turn: AtomicUsize,
    start: AtomicUsize,
    len: AtomicUsize,
    protection: AtomicI32,
    faulted: AtomicBool,
    next: AtomicPtr<Slot>,
}

const FILLING: usize = 0;
const LIVE: usize = 1;
const FREE: usize = 2;
const STATES: usize = 3;

static SLOTS: AtomicPtr<Slot> = AtomicPtr::new(null_mut());
/// The action that ours replaced, or null for the default one. It is never freed.
static PREVIOUS: AtomicPtr<libc::sigaction> = AtomicPtr::new(null_mut());

fn slots() -> impl Iterator<Item = &'static Slot> {
    // SAFETY: a link is null, or leads to a slot that is never freed.
    let follow = |link: &AtomicPtr<Slot>| unsafe { link.load(SeqCst).as_ref() };
    std::iter::successors(follow(&SLOTS), move |slot| follow(&slot.next))
}

/// Guards a map for as long as it lives. It must be dropped before the map is.
#[derive(Debug)]
pub struct Cover(&'static Slot);

impl Cover {
    pub fn new(map: &[u8], protection: c_int) -> Self {
        take_signal();
        let claim = |slot: &&Slot| {
            slot.turn.fetch_update(SeqCst, SeqCst, |turn| (turn % STATES == FREE).then_some(turn + 1)).is_ok()
        };
        let slot = slots().find(claim).unwrap_or_else(|| {
            let slot: &Slot = Box::leak(Box::new(Slot { turn: FILLING.into(), ..Slot::default() }));
            let _ = SLOTS.fetch_update(SeqCst, SeqCst, |first| {
                slot.next.store(first, SeqCst);
                Some(std::ptr::from_ref(slot).cast_mut())
            });
            slot
        });
        slot.start.store(map.as_ptr().addr(), SeqCst);
        slot.len.store(map.len(), SeqCst);
        slot.protection.store(protection, SeqCst);
        slot.faulted.store(false, SeqCst);
        slot.turn.fetch_add(1, SeqCst);
        Self(slot)
    }

    /// Whether zeros have taken the map's place.
    pub fn has_faulted(&self) -> bool {
        self.0.faulted.load(SeqCst)
    }
}

impl Drop for Cover {
    fn drop(&mut self) {
        self.0.turn.fetch_add(1, SeqCst);
    }
}

/// Installs the handler, again if need be: PyTorch's workers and Python's `faulthandler` put their own in its place.
pub fn take_signal() {
    // SAFETY: all zeros are a valid action, and the handler has the signature that `SA_SIGINFO` asks for.
    let (ours, old) = unsafe {
        let [mut ours, mut old]: [libc::sigaction; 2] = std::mem::zeroed();
        (ours.sa_sigaction, ours.sa_flags) = (on_fault as *const () as usize, libc::SA_SIGINFO | libc::SA_ONSTACK);
        libc::sigaction(libc::SIGBUS, &ours, &mut old);
        (ours, old)
    };
    if old.sa_sigaction != ours.sa_sigaction {
        PREVIOUS.store(Box::into_raw(Box::new(old)), SeqCst);
    }
}

extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the system passes a valid description. The address is used only if a fault has set it.
    let (code, address) = unsafe { ((*info).si_code, (*info).si_addr().addr()) };
    let is_fault = matches!(code, libc::BUS_ADRALN | libc::BUS_ADRERR | libc::BUS_OBJERR);
    if is_fault && slots().any(|slot| slot.blank_if_holds(address)) {
        return;
    }
    // A fault happens again on return. The previous action is used only once, since it may hand the signal back to us.
    // SAFETY: that action is never freed, and these calls are allowed in a handler.
    unsafe {
        match PREVIOUS.swap(null_mut(), SeqCst).as_ref() {
            Some(previous) => _ = libc::sigaction(signal, previous, null_mut()),
            None => _ = libc::signal(signal, libc::SIG_DFL),
        }
        if !is_fault {
            libc::raise(signal);
        }
    }
}

impl Slot {
    fn blank_if_holds(&self, address: usize) -> bool {
        let (turn, start, len) = (self.turn.load(SeqCst), self.start.load(SeqCst), self.len.load(SeqCst));
        if turn % STATES != LIVE || self.turn.load(SeqCst) != turn || address.wrapping_sub(start) >= len {
            return false;
        }
        self.faulted.store(true, SeqCst);
        let (protection, flags) = (self.protection.load(SeqCst), libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANON);
        // SAFETY: the range is a map of ours, which the thread that faulted in it keeps alive.
        unsafe { libc::mmap(start as *mut c_void, len, protection, flags, -1, 0) != libc::MAP_FAILED }
    }
}
