//! The operating system's CPU clocks. Each reading is a system call.

use std::time::Duration;

#[cfg(unix)]
use rustix::time::{ClockId, clock_gettime};
#[cfg(windows)]
use windows_sys::Win32::{
    Foundation::{FILETIME, HANDLE},
    System::Threading::{GetCurrentProcess, GetCurrentThread, GetProcessTimes, GetThreadTimes},
};

/// The CPU time of all threads of this process, in user and kernel mode.
#[cfg(unix)]
pub fn process_cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

#[cfg(unix)]
pub(crate) fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// The CPU time of all threads of this process, in user and kernel mode.
#[cfg(windows)]
pub fn process_cpu_time() -> Duration {
    cpu_time(GetCurrentProcess, GetProcessTimes)
}

#[cfg(windows)]
pub(crate) fn thread_cpu_time() -> Duration {
    cpu_time(GetCurrentThread, GetThreadTimes)
}

#[cfg(windows)]
type GetTimes = unsafe extern "system" fn(HANDLE, *mut FILETIME, *mut FILETIME, *mut FILETIME, *mut FILETIME) -> i32;

/// Windows counts in units of 100 ns, and advances the count at each tick of its scheduler, about every 16 ms.
#[cfg(windows)]
#[allow(unsafe_code)]
fn cpu_time(current: unsafe extern "system" fn() -> HANDLE, get_times: GetTimes) -> Duration {
    let [mut created, mut exited, mut kernel, mut user] = [FILETIME { dwLowDateTime: 0, dwHighDateTime: 0 }; 4];
    // SAFETY: the handle of the current thread or process is always valid, and the four times are writable.
    unsafe { get_times(current(), &mut created, &mut exited, &mut kernel, &mut user) };
    let units = |time: FILETIME| (u64::from(time.dwHighDateTime) << 32) | u64::from(time.dwLowDateTime);
    Duration::from_nanos((units(kernel) + units(user)).saturating_mul(100))
}
