//! Instruction counts and simulated cache misses from Callgrind, which machine noise does not move.

use std::process::Command;
use std::{env, fs};

use crate::Result;

/// Size, ways and line length. The last level stands for a core's own L2, not the shared L3.
const CACHES: [&str; 4] =
    ["--cache-sim=yes", "--I1=32768,8,64", "--D1=32768,8,64", "--LL=1048576,16,64"];

/// What to count.
#[derive(Clone, Copy, Debug)]
pub struct Scope {
    /// A pattern for the functions inside which work counts.
    pub inside: &'static str,
    /// Counts are reported in parts, and each return from this function ends one.
    pub part: &'static str,
    /// Whether caches are simulated, which takes several times as long. If not, misses are 0.
    pub caches: bool,
}

/// What one part of a run counted.
#[derive(Clone, Copy, Debug)]
pub struct Counts {
    /// Instructions executed.
    pub instructions: u64,
    /// Data accesses that missed a 32 KiB L1.
    pub l1_misses: u64,
    /// Those that missed a 1 MiB L2 too.
    pub l2_misses: u64,
}

/// Runs this program under Callgrind with `arguments`. That run must print one line for each part.
/// Returns each line with its part's counts.
pub fn count(scope: Scope, arguments: &[&str]) -> Result<Vec<(String, Counts)>> {
    let folder = tempfile::tempdir()?;
    let profile = folder.path().join("profile");
    let run = Command::new("valgrind")
        .args(["--quiet", "--tool=callgrind", "--fair-sched=yes", "--collect-atstart=no"])
        .args(if scope.caches { &CACHES[..] } else { &[] })
        .arg(format!("--toggle-collect={}", scope.inside))
        .arg(format!("--dump-after={}", scope.part))
        .arg(format!("--callgrind-out-file={}", profile.display()))
        .arg(env::current_exe()?)
        .args(arguments)
        .output()
        .map_err(|error| format!("cannot run valgrind, which counts the instructions: {error}"))?;
    if !run.status.success() {
        let complaint = String::from_utf8_lossy(&run.stderr);
        return Err(format!("the counted run failed: {complaint}").into());
    }
    let part = |(number, line): (usize, &str)| {
        let text = fs::read_to_string(profile.with_extension(number.to_string()))
            .map_err(|error| format!("Callgrind saw no return from {}: {error}", scope.part))?;
        match totals(&text) {
            Counts { instructions: 0, .. } => {
                Err(format!("nothing ran in {}", scope.inside).into())
            }
            counts => Ok((line.to_owned(), counts)),
        }
    };
    (1..).zip(String::from_utf8(run.stdout)?.lines()).map(part).collect()
}

fn totals(profile: &str) -> Counts {
    let words = |key| {
        profile.lines().find_map(|line| line.strip_prefix(key)).unwrap_or("").split_whitespace()
    };
    let total = |events: &[&str]| -> u64 {
        let wanted =
            words("events:").zip(words("totals:")).filter(|(name, _)| events.contains(name));
        wanted.filter_map(|(_, count)| count.parse::<u64>().ok()).sum()
    };
    Counts {
        instructions: total(&["Ir"]),
        l1_misses: total(&["D1mr", "D1mw"]),
        l2_misses: total(&["DLmr", "DLmw"]),
    }
}
