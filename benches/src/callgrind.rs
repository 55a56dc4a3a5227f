//! Instruction counts and simulated cache misses from Callgrind, which machine noise does not move.

use std::process::Command;
use std::{env, fs};

use crate::Result;

/// Size, ways and line length. The last level stands for a core's own L2, not the shared L3.
const CACHES: [&str; 3] = ["--I1=32768,8,64", "--D1=32768,8,64", "--LL=1048576,16,64"];

/// What was counted, and what the counted run printed.
#[derive(Clone, Debug)]
pub struct Counts {
    /// Instructions executed.
    pub instructions: u64,
    /// Data accesses that missed a 32 KiB L1.
    pub l1_misses: u64,
    /// Those that missed a 1 MiB L2 too.
    pub l2_misses: u64,
    /// The run's standard output.
    pub output: String,
}

/// Runs this program again with `arguments`, and counts what it does inside functions whose names
/// match `pattern`.
pub fn count(pattern: &str, arguments: &[&str]) -> Result<Counts> {
    let profile = tempfile::NamedTempFile::new()?;
    let run = Command::new("valgrind")
        .args(["--quiet", "--tool=callgrind", "--fair-sched=yes", "--collect-atstart=no"])
        .arg("--cache-sim=yes")
        .args(CACHES)
        .arg(format!("--toggle-collect={pattern}"))
        .arg(format!("--callgrind-out-file={}", profile.path().display()))
        .arg(env::current_exe()?)
        .args(arguments)
        .output()
        .map_err(|error| format!("cannot run valgrind, which counts the instructions: {error}"))?;
    if !run.status.success() {
        let complaint = String::from_utf8_lossy(&run.stderr);
        return Err(format!("the counted run failed: {complaint}").into());
    }
    let text = fs::read_to_string(profile.path())?;
    let words =
        |key| text.lines().find_map(|line| line.strip_prefix(key)).unwrap_or("").split_whitespace();
    let total = |events: &[&str]| -> u64 {
        let wanted =
            words("events:").zip(words("totals:")).filter(|(name, _)| events.contains(name));
        wanted.filter_map(|(_, count)| count.parse::<u64>().ok()).sum()
    };
    let counts = Counts {
        instructions: total(&["Ir"]),
        l1_misses: total(&["D1mr", "D1mw"]),
        l2_misses: total(&["DLmr", "DLmw"]),
        output: String::from_utf8(run.stdout)?,
    };
    if counts.instructions == 0 {
        return Err(format!("nothing ran inside {pattern}").into());
    }
    Ok(counts)
}
