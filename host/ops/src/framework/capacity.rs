//! Whether a large buffer can fit in memory at all. Linux overcommits memory, above all in a container, and kills
//! the process that then uses it.

use std::fs;
use std::path::Path;

/// Smaller buffers are not worth a look at the system's figures.
const LARGE: usize = 64 << 20;

/// False if `len` bytes, with those that the process uses already, exceed all memory and swap that it could have.
pub fn admits(len: usize) -> bool {
    let available = || available(|path| fs::read_to_string(path).ok());
    !cfg!(target_os = "linux") || len < LARGE || available().is_none_or(|available| len as u64 <= available)
}

fn available(read: impl Fn(&Path) -> Option<String>) -> Option<u64> {
    let read_bytes = |text: &str, key: &str| {
        let kibibytes = text.lines().find_map(|line| line.strip_prefix(key))?.strip_suffix("kB")?;
        Some(kibibytes.trim().parse::<u64>().ok()? << 10)
    };
    let machine = read("/proc/meminfo".as_ref())?;
    let process = read("/proc/self/status".as_ref())?;
    let mut memory = read_bytes(&machine, "MemTotal:")?;
    for line in read("/proc/self/cgroup".as_ref()).unwrap_or_default().lines() {
        let (root, name, group) = match line.split_once(':').and_then(|(_, rest)| rest.split_once(":/")) {
            Some(("", group)) => ("/sys/fs/cgroup", "memory.max", group),
            Some(("memory", group)) => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        // The limit of each enclosing group holds too. One that has none says `max`.
        let limit = |group: &Path| read(&Path::new(root).join(group).join(name))?.trim().parse().ok();
        memory = Path::new(group).ancestors().filter_map(limit).fold(memory, u64::min);
    }
    Some((memory + read_bytes(&machine, "SwapTotal:")?).saturating_sub(read_bytes(&process, "RssAnon:")?))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    fn available_with(groups: &[(&str, &str)]) -> Option<u64> {
        let always =
            [("/proc/meminfo", "MemTotal:  64 kB\nSwapTotal: 2 kB\n"), ("/proc/self/status", "RssAnon:\t1 kB\n")];
        available(|path| always.iter().chain(groups).find(|file| path == file.0).map(|file| file.1.into()))
    }

    #[test]
    fn the_tightest_limit_holds() {
        assert_eq!(available_with(&[]), Some(65 << 10));
        let unified = [
            ("/proc/self/cgroup", "0::/pod/app\n"),
            ("/sys/fs/cgroup/pod/app/memory.max", "max\n"),
            ("/sys/fs/cgroup/pod/memory.max", "8192\n"),
        ];
        assert_eq!(available_with(&unified), Some(9 << 10));
        let split = [
            ("/proc/self/cgroup", "4:memory:/docker/1\n0::/\n"),
            ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n"),
        ];
        assert_eq!(available_with(&split), Some(5 << 10));
    }

    #[test]
    fn memory_is_finite() {
        assert!(admits(LARGE) && !admits(usize::MAX));
    }
}
