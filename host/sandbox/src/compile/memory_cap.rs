//! A limit on the memory of this whole process.
//!
//! Linux and Windows refuse an allocation beyond it. macOS can limit only address space, of which its allocator
//! reserves far more than it uses, and some emulators of Linux ignore the limit. There the process must watch its own
//! size.

use std::io;

/// The limit that a child inherits from this process, as `ulimit -d` sets it.
pub(super) fn inherited() -> Option<u64> {
    #[cfg(all(unix, not(target_vendor = "apple")))]
    return rustix::process::getrlimit(rustix::process::Resource::Data).current;
    #[cfg(not(all(unix, not(target_vendor = "apple"))))]
    None
}

/// Sets the limit, unless a lower one holds already. A refused allocation aborts, so this turns crash dumps off too.
#[cfg(unix)]
pub(super) fn set(bytes: u64) -> io::Result<()> {
    use rustix::process::{Resource, getrlimit, setrlimit};
    let lower = |resource, most: u64| {
        let mut limit = getrlimit(resource);
        limit.current = Some(limit.current.map_or(most, |current| current.min(most)));
        setrlimit(resource, limit)
    };
    lower(Resource::Core, 0)?;
    // A dump that is piped to a crash reporter ignores that limit.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    if !cfg!(target_vendor = "apple") {
        // This counts all private writable memory, and not the address space that the allocator merely reserves.
        lower(Resource::Data, bytes)?;
    }
    Ok(())
}

/// Puts the process in a job of its own with the limit. A refused allocation aborts, and shows no dialogue.
#[cfg(windows)]
#[allow(unsafe_code)]
pub(super) fn set(bytes: u64) -> io::Result<()> {
    use windows_sys::Win32::System::JobObjects::{
        AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,
        JOB_OBJECT_LIMIT_PROCESS_MEMORY, JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation,
        SetInformationJobObject,
    };
    use windows_sys::Win32::System::Threading::GetCurrentProcess;

    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION {
        ProcessMemoryLimit: usize::try_from(bytes).unwrap_or(usize::MAX).min(isize::MAX as usize),
        ..Default::default()
    };
    limits.BasicLimitInformation.LimitFlags =
        JOB_OBJECT_LIMIT_PROCESS_MEMORY | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
    let size = size_of_val(&limits) as u32;
    // SAFETY: a job may have neither attributes nor a name, and `limits` has the type and the size that its class
    // needs. The handle stays open until the process ends.
    let is_set = unsafe {
        let job = CreateJobObjectW(std::ptr::null(), std::ptr::null());
        !job.is_null()
            && SetInformationJobObject(job, JobObjectExtendedLimitInformation, (&raw const limits).cast(), size) != 0
            && AssignProcessToJobObject(job, GetCurrentProcess()) != 0
    };
    if is_set { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// The size of the process, where the system may not enforce the limit.
#[cfg(target_os = "linux")]
pub(super) fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    let kibibytes: u64 = line.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes << 10)
}

/// The size of the process, with the pages that the system has compressed.
#[cfg(target_vendor = "apple")]
#[allow(unsafe_code)]
pub(super) fn resident_bytes() -> Option<u64> {
    let mut usage = std::mem::MaybeUninit::<libc::rusage_info_v0>::uninit();
    // SAFETY: the buffer has the type that this version of the call fills in, and is read only if it has done so.
    unsafe {
        let status = libc::proc_pid_rusage(libc::getpid(), libc::RUSAGE_INFO_V0, usage.as_mut_ptr().cast());
        (status == 0).then(|| usage.assume_init().ri_phys_footprint)
    }
}

#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
pub(super) fn resident_bytes() -> Option<u64> {
    None
}
