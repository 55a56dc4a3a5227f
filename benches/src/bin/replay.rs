//! Reports instructions, cycles and simulated cache misses on replayed rings.

use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::{env, fs};

use clap::Parser;
use clap::builder::PossibleValuesParser;
use cxpmd_benches::Result;
use cxpmd_benches::callgrind::{self, Counts, Scope};
use cxpmd_benches::replay::{CASES, Case, MEASURED, ONE_CASE};

const TIMED: usize = 1 << 18;
const COUNTED: usize = 1 << 13;
const MIB: f64 = (1 << 20) as f64;
/// How far a count may rise above the recorded one.
const TOLERANCE: f64 = 1.05;
const TABLE_START: &str = "| Case | Instructions |";

/// The cost of a packet or an operation on replayed rings. Counting needs valgrind.
#[derive(Parser)]
struct Arguments {
    /// The cases to run. By default, all but those of 100 peers or more
    #[arg(value_parser = PossibleValuesParser::new(CASES.iter().map(|case| case.name)))]
    cases: Vec<String>,
    /// Time nothing, and fail if a case takes 5% more instructions than this page's table says
    #[arg(long, value_name = "FILE")]
    check: Option<PathBuf>,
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
        let page =
            fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))?;
        return check(&cases, &page);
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
    println!("{TABLE_START} TSC cycles | L1 misses | L2 misses | MiB |\n|---|---|---|---|---|---|");
    for (case, [instructions, l1, l2]) in cases.iter().zip(count(cases, true)?) {
        let (name, [cycles, memory]) = (case.name, time(case)?);
        println!(
            "| `{name}` | {instructions:.1} | {cycles:.1} | {l1:.2} | {l2:.2} | {memory:.1} |"
        );
    }
    Ok(())
}

/// Cycles and memory, in a process of its own, so that no other case has made memory resident.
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

fn check(cases: &[&Case], page: &str) -> Result<()> {
    let record = |case: &&Case| {
        recorded(page, case.name).ok_or_else(|| format!("no row records {}", case.name))
    };
    let (records, mut risen) = (cases.iter().map(record).collect::<Result<Vec<_>, _>>()?, vec![]);
    for ((case, recorded), [now, ..]) in cases.iter().zip(records).zip(count(cases, false)?) {
        println!("{:<20}{now:>8.1} instructions, recorded {recorded:.1}", case.name);
        risen.extend((now > recorded * TOLERANCE).then_some(case.name));
    }
    if risen.is_empty() {
        return Ok(());
    }
    Err(format!("more than 5% above the recorded count: {}", risen.join(", ")).into())
}

/// The instructions in a case's row. Tables before that of the cases may have rows of its name.
fn recorded(page: &str, name: &str) -> Option<f64> {
    let (start, (_, table)) = (format!("| `{name}` |"), page.split_once(TABLE_START)?);
    let row = table.lines().find_map(|line| line.strip_prefix(&start))?;
    row.split('|').next()?.trim().parse().ok()
}
