//! Instruction counts from Callgrind, which machine noise does not move.

use std::error::Error;
use std::process::Command;
use std::{env, fs};

/// Runs this program again with `arguments`, and counts the instructions that it executes inside
/// functions whose names match `pattern`.
pub fn instructions(pattern: &str, arguments: &[&str]) -> Result<u64, Box<dyn Error>> {
    let profile = tempfile::NamedTempFile::new()?;
    let run = Command::new("valgrind")
        .args(["--quiet", "--tool=callgrind", "--fair-sched=yes", "--collect-atstart=no"])
        .arg(format!("--toggle-collect={pattern}"))
        .arg(format!("--callgrind-out-file={}", profile.path().display()))
        .arg(env::current_exe()?)
        .args(arguments)
        .output()
        .map_err(|error| format!("cannot run valgrind, which counts the instructions: {error}"))?;
    if !run.status.success() {
        return Err(
            format!("the counted run failed: {}", String::from_utf8_lossy(&run.stderr)).into()
        );
    }
    let text = fs::read_to_string(profile.path())?;
    let total = text.lines().find_map(|line| line.strip_prefix("totals:")?.trim().parse().ok());
    total.filter(|&total| total > 0).ok_or_else(|| format!("nothing ran inside {pattern}").into())
}
