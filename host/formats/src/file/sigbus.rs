//! Keeps the process alive when a mapped file shrinks.
//!
//! Reading past the new end raises SIGBUS. If the address is in one of our maps, the handler replaces the whole map
//! with zero pages and records the fault. Any other SIGBUS goes to the previous handler. Nothing here takes a lock, so
//! it is safe in a signal handler and after a fork.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicUsize};

/// The address range of one guarded map, in a lock-free list. Slots are reused, and never freed.
#[derive(Debug, Default)]
struct Slot {
    /// A sequence number, as in a seqlock. Modulo [`STATES`], it cycles through [`FILLING`], [`LIVE`] and [`FREE`].
    sequence: AtomicUsize,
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

/// The addresses of the read-only guarded map that has this one.
pub fn read_only_map_around(address: usize) -> Option<Range<usize>> {
    slots()
        .find_map(|slot| slot.map_around(address).filter(|&(_, protection)| protection == libc::PROT_READ))
        .map(|map| map.0)
}

/// Handles SIGBUS in one map for as long as it lives. It must be dropped before the map is.
#[derive(Debug)]
pub struct SigbusGuard(&'static Slot);

impl SigbusGuard {
    pub fn new(map: &[u8], protection: c_int) -> Self {
        install_handler();
        let claim = |slot: &&Slot| {
            slot.sequence
                .fetch_update(SeqCst, SeqCst, |sequence| (sequence % STATES == FREE).then_some(sequence + 1))
                .is_ok()
        };
        let slot = slots().find(claim).unwrap_or_else(|| {
            let slot: &Slot = Box::leak(Box::new(Slot { sequence: FILLING.into(), ..Slot::default() }));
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
        slot.sequence.fetch_add(1, SeqCst);
        Self(slot)
    }

    /// Whether a fault has replaced the map with zero pages.
    pub fn has_faulted(&self) -> bool {
        self.0.faulted.load(SeqCst)
    }
}

impl Drop for SigbusGuard {
    fn drop(&mut self) {
        self.0.sequence.fetch_add(1, SeqCst);
    }
}

/// Installs the handler, or reinstalls it: PyTorch's workers and Python's `faulthandler` replace it with their own.
pub fn install_handler() {
    // SAFETY: all zeros are a valid action, and the handler has the signature that `SA_SIGINFO` asks for.
    let (ours, old) = unsafe {
        let [mut ours, mut old]: [libc::sigaction; 2] = std::mem::zeroed();
        ours.sa_sigaction = handle_sigbus as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &ours, &mut old);
        (ours, old)
    };
    if old.sa_sigaction != ours.sa_sigaction {
        PREVIOUS.store(Box::into_raw(Box::new(old)), SeqCst);
    }
}

extern "C" fn handle_sigbus(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the system passes a valid description. The address is used only if a fault has set it.
    let (code, address) = unsafe { ((*info).si_code, (*info).si_addr().addr()) };
    let is_fault = matches!(code, libc::BUS_ADRALN | libc::BUS_ADRERR | libc::BUS_OBJERR);
    if is_fault && slots().any(|slot| slot.zero_if_contains(address)) {
        return;
    }
    // Restore the previous action: the faulting instruction runs again on return, and raises the signal for it. That
    // action is used only once, because it may chain back to this handler.
    //
    // SAFETY: that action is never freed, and these calls are async-signal-safe.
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
    /// The addresses and the protection of the slot's map, if it has this address.
    fn map_around(&self, address: usize) -> Option<(Range<usize>, c_int)> {
        let sequence = self.sequence.load(SeqCst);
        let start = self.start.load(SeqCst);
        let len = self.len.load(SeqCst);
        let protection = self.protection.load(SeqCst);
        let is_valid = sequence % STATES == LIVE && self.sequence.load(SeqCst) == sequence;
        (is_valid && address.wrapping_sub(start) < len).then(|| (start..start + len, protection))
    }

    fn zero_if_contains(&self, address: usize) -> bool {
        let Some((map, protection)) = self.map_around(address) else { return false };
        self.faulted.store(true, SeqCst);
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANON;
        // SAFETY: the range is a map of ours, which the thread that faulted in it keeps alive.
        unsafe { libc::mmap(map.start as *mut c_void, map.len(), protection, flags, -1, 0) != libc::MAP_FAILED }
    }
}
