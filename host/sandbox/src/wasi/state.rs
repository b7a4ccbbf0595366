//! All that a guest can see through WASI. It depends on the seed and on the guest's own calls, and on nothing else.

use std::collections::HashMap;

use crate::log::{Log, MAX_LOG_BYTES};
use crate::{ErrorKind, Meter};

/// The number of an inert handle: a closed stream, a pollable that is ready, a network without hosts.
pub(super) const NOTHING: u32 = 0;
pub(super) const STDOUT: u32 = 1;
pub(super) const STDERR: u32 = 2;
/// Timers have the numbers from here on.
const FIRST_TIMER: u32 = 3;

/// What wasmtime and we keep for one handle, with the slack of growing tables.
const HANDLE_BYTES: usize = 128;

/// The nanoseconds that pass whenever the clock is read, so that a loop that watches it ends.
pub(super) const TICK: u64 = 1000;

#[derive(Default)]
pub(crate) struct WasiState {
    random: u64,
    /// Nanoseconds since the instance began, which it did at the start of 1970.
    clock: u64,
    /// When each open timer is due.
    timers: HashMap<u32, u64>,
    timers_made: u32,
    handles_opened: u64,
    handles_closed: u64,
    /// The unfinished line of standard output and of standard error.
    lines: [Vec<u8>; 2],
}

impl WasiState {
    pub fn new(seed: u64) -> Self {
        // A guest that also seeds a SplitMix64 of its own with `seed` must not get the same numbers twice.
        Self { random: seed ^ 0x5741_5349_5741_5349, ..Self::default() }
    }

    /// Goes on with the random numbers of `other`.
    pub fn take_random_from(&mut self, other: &Self) {
        self.random = other.random;
    }

    pub fn clock(&self) -> u64 {
        self.clock
    }

    pub fn set_clock(&mut self, nanoseconds: u64) {
        self.clock = nanoseconds;
    }

    pub fn has_had_handles(&self) -> bool {
        self.handles_opened > 0
    }

    pub fn has_open_handles(&self) -> bool {
        self.handles_opened != self.handles_closed
    }

    /// SplitMix64.
    pub(super) fn random(&mut self) -> u64 {
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.random ^ (self.random >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub(super) fn random_bytes(&mut self, meter: &mut Meter, length: u64) -> Result<Vec<u8>, ErrorKind> {
        meter.charge(length)?;
        let length = usize::try_from(length).unwrap_or(usize::MAX);
        meter.allocate(length)?;
        meter.release(length);
        let mut bytes = vec![0; length];
        bytes.chunks_mut(8).for_each(|chunk| chunk.copy_from_slice(&self.random().to_le_bytes()[..chunk.len()]));
        Ok(bytes)
    }

    pub(super) fn now(&mut self) -> u64 {
        self.clock = self.clock.saturating_add(TICK);
        self.clock
    }

    /// The number of a new pollable that is ready from `when` on.
    pub(super) fn timer(&mut self, when: u64) -> u32 {
        self.timers_made = (self.timers_made + 1) % (u32::MAX - FIRST_TIMER);
        self.timers.insert(FIRST_TIMER + self.timers_made, when);
        FIRST_TIMER + self.timers_made
    }

    pub(super) fn due(&self, pollable: u32) -> u64 {
        self.timers.get(&pollable).copied().unwrap_or(0)
    }

    /// Moves the clock on to when the first of `pollables` is ready, and returns the indexes of all that are then.
    pub(super) fn wait(&mut self, pollables: &[u32]) -> Vec<u32> {
        let now = self.now().max(pollables.iter().map(|&pollable| self.due(pollable)).min().unwrap_or(0));
        self.clock = now;
        (0..).zip(pollables).filter(|&(_, &pollable)| self.due(pollable) <= now).map(|(index, _)| index).collect()
    }

    pub(super) fn open(&mut self, meter: &mut Meter) -> Result<(), ErrorKind> {
        self.handles_opened += 1;
        meter.keep(HANDLE_BYTES)
    }

    pub(super) fn close(&mut self, meter: &mut Meter, handle: u32) {
        self.handles_closed += 1;
        self.timers.remove(&handle);
        meter.give_back(HANDLE_BYTES);
    }

    /// Logs whole lines, since a write may end within a line or within a character.
    pub(super) fn print(&mut self, log: &mut Log, stream: u32, bytes: impl Iterator<Item = u8>) {
        let line = &mut self.lines[usize::from(stream == STDERR)];
        for byte in bytes {
            line.push(byte);
            if byte == b'\n' || line.len() > MAX_LOG_BYTES {
                log.write(&String::from_utf8_lossy(line));
                line.clear();
            }
        }
    }

    /// Logs the lines that the guest left unfinished.
    pub fn flush(&mut self, log: &mut Log) {
        for line in self.lines.iter_mut().filter(|line| !line.is_empty()) {
            log.write(&String::from_utf8_lossy(&std::mem::take(line)));
        }
    }
}
