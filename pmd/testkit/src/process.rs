//! Signalling a child process, and measuring this process's memory and time.

use std::process::{Child, Command};
use std::time::Duration;
use std::{fs, io};

/// Sends `child` the signal `name`, such as `INT`.
#[track_caller]
pub fn signal(child: &Child, name: &str) {
    // The shell's `kill`, since the program of that name may not be installed.
    let kill = format!("kill -s {name} {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

/// The bytes of this process that are resident.
pub fn resident() -> io::Result<usize> {
    status_bytes("VmRSS:")
}

/// The part of [`resident`] that is private anonymous memory, such as the heap.
pub fn resident_anonymous() -> io::Result<usize> {
    status_bytes("RssAnon:")
}

/// The CPU time of the calling thread, if the kernel tells it.
pub fn thread_cpu_time() -> Option<Duration> {
    let counts = fs::read_to_string("/proc/thread-self/schedstat").ok()?;
    counts.split(' ').next()?.parse().ok().map(Duration::from_nanos)
}

fn status_bytes(field: &str) -> io::Result<usize> {
    let status = fs::read_to_string("/proc/self/status")?;
    let kib = |line: &str| line.strip_prefix(field)?.strip_suffix("kB")?.trim().parse().ok();
    let kib: Option<usize> = status.lines().find_map(kib);
    kib.map(|kib| kib << 10)
        .ok_or_else(|| io::Error::other("the kernel does not say what is resident"))
}
