//! How much a guest may spend.

use std::time::Duration;

use super::Clock;

/// The host's share of a call takes this much longer in a build without optimisation.
const DEBUG_SLOWDOWN: u64 = if cfg!(debug_assertions) { 10 } else { 1 };

/// Limits on one call into a plugin. One that is not set takes a default that grows with the [`Workload`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// Units of work: about one per guest instruction, plus what the host does for the guest.
    pub fuel: Option<u64>,
    /// Bytes of guest memory and tables, plus what the host allocates for the guest.
    pub memory: Option<u64>,
    /// Wall-clock time. The default limit counts the call's CPU time instead.
    pub timeout: Option<Duration>,
}

/// The size of a call's input.
#[derive(Clone, Copy, Debug, Default)]
pub struct Workload {
    /// Objects that the guest is expected to visit, with several calls to the host for each.
    pub items: u64,
    /// Elements of arrays that it is expected to read or draw.
    pub elements: u64,
    /// Bulk data that the host may process for it without the guest reading it.
    pub bytes: u64,
}

impl Workload {
    /// Both together.
    pub fn plus(self, more: Self) -> Self {
        Self {
            items: self.items.saturating_add(more.items),
            elements: self.elements.saturating_add(more.elements),
            bytes: self.bytes.saturating_add(more.bytes),
        }
    }
}

/// [`Limits`] with the defaults filled in.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// Units of work.
    pub fuel: u64,
    /// Bytes.
    pub memory: u64,
    /// CPU time by default, and wall-clock time if the user has set it.
    pub timeout: Duration,
    /// What `timeout` counts.
    pub(crate) clock: Clock,
}

impl Budget {
    /// Far beyond reach, with room to add to.
    const UNLIMITED: Self =
        Self { fuel: 1 << 62, memory: 1 << 62, timeout: Duration::from_secs(1 << 40), clock: Clock::Cpu };
}

/// Whether a guest carries an interpreter, which needs far more fuel for the same program.
#[derive(Clone, Copy, Debug)]
pub(crate) enum GuestKind {
    Compiled,
    Interpreted,
    /// The caller's own code, which has no limits.
    Native,
}

impl GuestKind {
    /// Only an interpreter makes a plugin this large. Stock guests do not say what they are, and a file that is padded
    /// gains no more than one that does carry an interpreter.
    pub fn of_file(bytes: usize) -> Self {
        if bytes < 4 << 20 { Self::Compiled } else { Self::Interpreted }
    }
}

impl Limits {
    pub(crate) fn clock(&self) -> Clock {
        if self.timeout.is_some() { Clock::Wall } else { Clock::Cpu }
    }

    pub(crate) fn budget(&self, kind: GuestKind, Workload { items, elements, bytes }: Workload) -> Budget {
        // A base, and what each item, element and byte adds. The base time is the same, so a runaway stops as soon.
        let (fuel, memory, nanoseconds) = match kind {
            GuestKind::Native => return Budget::UNLIMITED,
            GuestKind::Compiled => {
                ([1_000_000_000, 200_000, 2048, 32], [256 << 20, 4096, 64, 4], [1_500_000_000, 200_000, 1600, 100])
            }
            GuestKind::Interpreted => (
                [20_000_000_000, 10_000_000, 200_000, 32],
                [256 << 20, 16_384, 256, 4],
                [1_500_000_000, 2_000_000, 40_000, 100],
            ),
        };
        let scaled = |rates: [u64; 4]| {
            let parts = rates.into_iter().zip([1, items, elements, bytes]);
            parts.fold(0u64, |sum, (rate, count)| sum.saturating_add(rate.saturating_mul(count)))
        };
        Budget {
            fuel: self.fuel.unwrap_or_else(|| scaled(fuel)),
            memory: self.memory.unwrap_or_else(|| scaled(memory)),
            timeout: self
                .timeout
                .unwrap_or_else(|| Duration::from_nanos(scaled(nanoseconds).saturating_mul(DEBUG_SLOWDOWN))),
            clock: self.clock(),
        }
    }
}
