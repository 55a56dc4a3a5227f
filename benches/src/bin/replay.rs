//! Reports instructions, cycles and simulated cache misses on replayed rings.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use clap::Parser;
use clap::builder::PossibleValuesParser;
use cxpmd_benches::Result;
use cxpmd_benches::callgrind::{self, Counts, Scope};
use cxpmd_benches::recorded::Recorded;
use cxpmd_benches::replay::{CASES, Case, MEASURED, ONE_CASE};

/// How many packets or operations a timed run has.
const TIMED: usize = 1 << 18;
/// The same for a run whose instructions are counted.
const COUNTED: usize = 1 << 13;
const MIB: f64 = (1 << 20) as f64;

/// The cost of a packet or an operation on replayed rings. Counting needs valgrind.
#[derive(Parser)]
struct Arguments {
    /// The cases to run. By default, all but the `*-peers` cases of 100 peers or more
    #[arg(value_parser = PossibleValuesParser::new(CASES.iter().map(|case| case.name)))]
    cases: Vec<String>,
    /// Time nothing, and fail if a case takes 3% more instructions than this TOML file records, or
    /// more than the sum of its features
    #[arg(long, value_name = "FILE")]
    check: Option<PathBuf>,
    /// Time nothing, and write the cases' instructions to this file. Other cases keep theirs
    #[arg(long, value_name = "FILE", conflicts_with_all = ["check", "cycles", "on"])]
    record: Option<PathBuf>,
    /// Count nothing, and print only each case's TSC cycles and MiB
    #[arg(long, conflicts_with = "check")]
    cycles: bool,
    /// Run RDMA cases on this device, and print only the TSC cycles of each round
    #[arg(long, value_name = "DEVICE", conflicts_with_all = ["check", "cycles"], requires = "cases")]
    on: Option<String>,
    /// Just run the cases briefly, for Callgrind to count
    #[arg(long, hide = true)]
    counted: bool,
}

fn main() -> ExitCode {
    cxpmd_benches::exit_code("replay", run(&Arguments::parse()))
}

fn run(arguments: &Arguments) -> Result<()> {
    let is_wanted = |case: &&Case| match &arguments.cases[..] {
        [] => !case.is_slow(),
        names => names.iter().any(|name| name == case.name),
    };
    let cases: Vec<_> = CASES.iter().filter(is_wanted).collect();
    if let Some(path) = &arguments.check {
        return check(&cases, path);
    }
    if let Some(path) = &arguments.record {
        return record(&cases, path);
    }
    if !(arguments.counted || arguments.cycles || arguments.on.is_some()) {
        return print_table(&cases);
    }
    for case in cases {
        if let Some(device) = &arguments.on {
            let run = case.run_on(&cxpmd::open(device)?, COUNTED)?;
            run.rounds.iter().for_each(|cycles| println!("{cycles:.3}"));
        } else if arguments.counted {
            println!("{}", case.run(COUNTED)?.count);
        } else {
            let run = case.run(TIMED)?;
            println!("{:.2} {:.1}", run.cycles(), run.memory as f64 / MIB);
        }
    }
    Ok(())
}

fn print_table(cases: &[&Case]) -> Result<()> {
    println!("| Case | Instructions | TSC cycles | L1 misses | L2 misses | MiB |");
    println!("|---|---|---|---|---|---|");
    for (case, [instructions, l1, l2]) in cases.iter().zip(count(cases, true)?) {
        let (name, [cycles, memory]) = (case.name, time(case)?);
        println!(
            "| `{name}` | {instructions:.1} | {cycles:.1} | {l1:.2} | {l2:.2} | {memory:.1} |"
        );
    }
    Ok(())
}

/// Cycles and MiB. The case runs in a new process, so that it reuses no memory of another case.
fn time(case: &Case) -> Result<[f64; 2]> {
    let run = Command::new(env::current_exe()?).args(["--cycles", case.name]).output()?;
    let (output, complaint) = (String::from_utf8(run.stdout)?, String::from_utf8(run.stderr)?);
    let (cycles, memory) = output.trim().split_once(' ').ok_or(complaint)?;
    Ok([cycles.parse()?, memory.parse()?])
}

/// Each case's instructions, L1 misses and L2 misses, for a packet or an operation.
fn count(cases: &[&Case], caches: bool) -> Result<Vec<[f64; 3]>> {
    let names = cases.iter().map(|case| case.name);
    let arguments: Vec<_> = ["--counted"].into_iter().chain(names).collect();
    let scope = Scope { inside: MEASURED, part: ONE_CASE, caches };
    let divide = |(line, counts): (String, Counts)| {
        let each: f64 = line.parse()?;
        Ok([counts.instructions, counts.l1_misses, counts.l2_misses].map(|all| all as f64 / each))
    };
    callgrind::count(scope, &arguments)?.into_iter().map(divide).collect()
}

/// Each case's name and instructions.
fn instructions(cases: &[&Case]) -> Result<Vec<(&'static str, f64)>> {
    let counts = cases.iter().zip(count(cases, false)?);
    Ok(counts.map(|(case, [instructions, ..])| (case.name, instructions)).collect())
}

fn check(cases: &[&Case], path: &Path) -> Result<()> {
    let names: Vec<_> = cases.iter().map(|case| case.name).collect();
    let recorded = Recorded::for_check(path, &names)?;
    let measured = instructions(cases)?;
    measured.iter().for_each(|&(name, count)| print_beside(&recorded, name, count));
    recorded.check(&measured)
}

fn record(cases: &[&Case], path: &Path) -> Result<()> {
    let mut recorded = Recorded::for_update(path)?;
    for (name, count) in instructions(cases)? {
        print_beside(&recorded, name, count);
        recorded.set(name, count);
    }
    recorded.write(path)
}

fn print_beside(recorded: &Recorded, name: &str, count: f64) {
    let old = recorded.get(name).map(|old| format!(", recorded {old:.1}")).unwrap_or_default();
    println!("{name:<24}{count:>8.1} instructions{old}");
}
