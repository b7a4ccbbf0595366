//! How much fuel, memory and time a plugin may use, and counting what it does use. All such limits are decided here.
//!
//! | Type | Is |
//! |---|---|
//! | [`Limits`] | What the user has set |
//! | [`Budget`] | The limits of one call, with defaults that grow with its [`Workload`] |
//! | [`Meter`] | Counts one call against its budget |
//! | [`Account`] | What earlier calls have used of a budget that they share |
//! | [`RelativeMeter`] | Counts the host's work on a plugin's result, against a multiple of the same work on its input |

mod account;
mod limits;
mod meter;
mod peaks;
mod relative;
mod stopwatch;

pub use account::Account;
pub(crate) use limits::GuestKind;
pub use limits::{Budget, Limits, Workload};
pub use meter::Meter;
pub use peaks::Peak;
pub(crate) use peaks::Peaks;
pub use relative::RelativeMeter;
pub(crate) use stopwatch::{Clock, Stopwatch};
