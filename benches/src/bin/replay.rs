//! Reports instructions and cycles a packet on replayed rings.

use std::error::Error;
use std::process::ExitCode;

use clap::Parser;
use clap::builder::PossibleValuesParser;
use cxpmd_benches::callgrind;
use cxpmd_benches::replay::{CASES, Case, MEASURED, packets_in};

const TIMED_ROUNDS: usize = 10_000;
const COUNTED_ROUNDS: usize = 256;

/// Instructions and cycles a packet for `io` forwarding of 64-byte frames on replayed rings.
/// Needs valgrind.
#[derive(Parser)]
struct Arguments {
    /// The cases to run; all if none is named
    #[arg(value_parser = PossibleValuesParser::new(CASES.map(|case| case.name)))]
    cases: Vec<String>,
    /// Fail if a case takes more instructions a packet than this
    #[arg(long, value_name = "COUNT")]
    max_instructions: Option<f64>,
    /// Just run the cases briefly, for Callgrind to count
    #[arg(long, hide = true)]
    counted: bool,
}

fn main() -> ExitCode {
    match run(&Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("replay: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    let is_wanted = |case: &&Case| {
        arguments.cases.is_empty() || arguments.cases.iter().any(|name| name == case.name)
    };
    let mut cases = CASES.iter().filter(is_wanted);
    if arguments.counted {
        return cases.try_for_each(|case| case.run(COUNTED_ROUNDS).map(drop));
    }
    println!("{:<14}{:>22}{:>20}", "case", "instructions/packet", "TSC cycles/packet");
    for case in cases {
        let counted = callgrind::instructions(MEASURED, &["--counted", case.name])?;
        let instructions = counted as f64 / packets_in(COUNTED_ROUNDS) as f64;
        println!("{:<14}{instructions:>22.1}{:>20.1}", case.name, case.run(TIMED_ROUNDS)?);
        if let Some(limit) = arguments.max_instructions.filter(|&limit| instructions > limit) {
            return Err(
                format!("{} takes more than {limit} instructions a packet", case.name).into()
            );
        }
    }
    Ok(())
}
