//! How many threads to start when the user has not said.

use std::num::NonZero;

/// The number of physical cores that the calling thread may run on, within the process's CPU quota.
///
/// The hardware threads of one core share its vector units and caches, so kernels gain nothing from a second one.
pub fn default_threads() -> NonZero<usize> {
    // On Linux this counts the hardware threads in the affinity mask, and is at most the control group's quota.
    let logical = std::thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN);
    physical_cores().and_then(NonZero::new).map_or(logical, |physical| physical.min(logical))
}

#[cfg(target_os = "linux")]
fn physical_cores() -> Option<usize> {
    linux::allowed_cores(|path| std::fs::read_to_string(path).ok())
}

#[cfg(not(any(target_os = "linux", windows)))]
fn physical_cores() -> Option<usize> {
    Some(num_cpus::get_physical())
}

/// An affinity mask is taken to hold the same share of the cores as of the hardware threads.
#[cfg(windows)]
#[allow(unsafe_code)]
fn physical_cores() -> Option<usize> {
    use windows_sys::Win32::System::Threading::{GetCurrentProcess, GetProcessAffinityMask};
    let mut allowed = 0usize;
    let mut all = 0usize;
    // SAFETY: the handle of the current process is always valid, and both masks are writable.
    unsafe { GetProcessAffinityMask(GetCurrentProcess(), &mut allowed, &mut all) };
    let cores = num_cpus::get_physical();
    // Both masks stay zero if the call fails, or the process spans several processor groups.
    if allowed == all {
        return Some(cores);
    }
    Some((cores * allowed.count_ones() as usize).div_ceil(num_cpus::get()))
}

/// Libraries count the cores of the whole machine, and so cannot tell four cores from two with both their threads.
#[cfg(any(target_os = "linux", test))]
mod linux {
    use std::collections::BTreeSet;

    /// The cores that have a hardware thread in the affinity mask. `read` gives the text of a file.
    pub fn allowed_cores(read: impl Fn(&str) -> Option<String>) -> Option<usize> {
        let status = read("/proc/thread-self/status")?;
        let mut uncounted = cpu_list(status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?)?;
        let mut cores = 0;
        while let Some(cpu) = uncounted.pop_first() {
            // The mask may name CPUs that are offline, which have no topology.
            let Some(siblings) = read(&format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"))
            else {
                continue;
            };
            for sibling in cpu_list(&siblings)? {
                uncounted.remove(&sibling);
            }
            cores += 1;
        }
        Some(cores)
    }

    /// Reads a list such as `0-3,8`.
    fn cpu_list(text: &str) -> Option<BTreeSet<u16>> {
        let mut cpus = BTreeSet::new();
        for range in text.trim().split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            cpus.extend(first.parse::<u16>().ok()?..=last.parse().ok()?);
        }
        Some(cpus)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On a machine whose CPUs 0 to 3 share cores with 4 to 7, and whose CPUs 8 and 9 have a core each.
    fn cores_within(mask: &str) -> Option<usize> {
        linux::allowed_cores(|path| {
            let Some(rest) = path.strip_prefix("/sys/devices/system/cpu/cpu") else {
                return Some(format!("Cpus_allowed:\tff\nCpus_allowed_list:\t{mask}\n"));
            };
            match rest.split_once('/')?.0.parse::<usize>().ok()? {
                cpu @ 0..8 => Some(format!("{},{}\n", cpu % 4, cpu % 4 + 4)),
                cpu @ 8..10 => Some(format!("{cpu}\n")),
                _ => None,
            }
        })
    }

    #[test]
    fn hardware_threads_of_one_core_count_once() {
        assert_eq!(["0-9", "0-3", "0-1,4-5", "2,6", "7-63"].map(cores_within), [6, 4, 2, 1, 3].map(Some));
    }

    #[test]
    fn an_unknown_topology_gives_no_count() {
        assert_eq!(cores_within("some"), None);
        assert_eq!(linux::allowed_cores(|_| None), None);
    }

    #[test]
    fn the_default_is_within_what_the_system_grants() {
        assert!(default_threads() <= std::thread::available_parallelism().unwrap());
    }
}
