//! How many threads to use, and CPU time, for limits that must not depend on how busy the machine is.
//!
//! A [`CpuTimer`] counts the time of the thread that started it. Within [`count_workers`] it also counts what other
//! threads spend on that thread's behalf, which they report through its [`WorkerTime`].

mod cores;
mod system;
mod thread;
mod timer;
mod workers;

pub use cores::default_threads;
pub use system::process_cpu_time;
pub use timer::CpuTimer;
pub use workers::{WorkerTime, WorkerTimer, count_workers};
