//! Reports what a peer costs the libfabric provider, in instructions and memory, as peers grow many.

#[expect(unsafe_code, reason = "it is the program's allocator")]
mod heap;
mod peers;

use std::process::ExitCode;

use clap::Parser;
use cxpmd_benches::Result;
use cxpmd_benches::callgrind::{self, Scope};

use self::peers::{MEASURED, Peers, ROUND};

/// The most bytes that a peer may take in the address vector and the endpoint together.
const MAX_BYTES: f64 = 256.0;
/// How many times its cost with fewer peers a step may take. Tables grow in leaps, so a peer's
/// share of that depends on where the count falls.
const MAX_GROWTH: f64 = 1.25;

/// Each step returns how many operations it made.
type Step = fn(&mut Peers) -> Result<usize>;
const STEPS: [(&str, Step); 3] = [
    ("`fi_av_insert`", Peers::insert),
    ("First send", Peers::send_to_each),
    ("Later send", Peers::send_steadily),
];

/// What a peer costs the libfabric provider. It fails if that is over 256 bytes or any object of the
/// card, or if the instructions grow with the peers. Counting needs valgrind.
#[derive(Parser)]
struct Arguments {
    /// Numbers of peers, each a multiple of 5 from 10 to 100,000
    #[arg(value_parser = peer_count, default_values_t = [10, 100, 1_000, 10_000, 100_000])]
    counts: Vec<usize>,
    /// Just run the steps, for Callgrind to count
    #[arg(long, hide = true)]
    counted: bool,
}

fn peer_count(text: &str) -> Result<usize, &'static str> {
    let is_valid = |count: &usize| (10..=100_000).contains(count) && count.is_multiple_of(ROUND);
    text.parse().ok().filter(is_valid).ok_or("expected a multiple of 5 from 10 to 100000")
}

fn main() -> ExitCode {
    let Arguments { mut counts, counted } = Arguments::parse();
    counts.sort_unstable();
    let outcome = if counted { counts.into_iter().try_for_each(run) } else { report(&counts) };
    cxpmd_benches::exit_code("addresses", outcome)
}

/// Prints a line for each step: its operations, and the two figures of memory after it.
fn run(count: usize) -> Result<()> {
    let mut peers = Peers::new(count)?;
    STEPS.into_iter().try_for_each(|(_, step)| run_step(step, &mut peers))?;
    // Destroying each DCT takes as long as making it, and the process is about to end.
    std::mem::forget(peers);
    Ok(())
}

#[inline(never)]
fn run_step(step: Step, peers: &mut Peers) -> Result<()> {
    let (operations, (now, worst)) = (step(peers)?, peers.bytes_a_peer());
    println!("{operations} {now} {worst}");
    Ok(())
}

fn report(counts: &[usize]) -> Result<()> {
    let scope = Scope { inside: MEASURED, part: "addresses::run_step", caches: false };
    let names = STEPS.map(|(name, _)| name).join(" | ");
    println!(
        "| Peers | {names} | Bytes, inserted | Bytes, used | At worst |\n{}|",
        "|---".repeat(7)
    );
    let (mut cheapest, mut faults) = ([f64::INFINITY; STEPS.len()], Vec::new());
    for count in counts {
        let mut memory = Vec::new();
        print!("| {count} |");
        let parts = callgrind::count(scope, &["--counted", &count.to_string()])?;
        for (((line, counted), (name, _)), least) in parts.iter().zip(STEPS).zip(&mut cheapest) {
            let figures = line.split(' ').map(str::parse).collect::<Result<Vec<f64>, _>>()?;
            let [operations, now, worst] = figures[..] else { return Err(line[..].into()) };
            let cost = counted.instructions as f64 / operations;
            print!(" {cost:.0} |");
            if cost > MAX_GROWTH * *least {
                faults.push(format!("{name} grows from {least:.0} to {cost:.0} at {count} peers"));
            }
            *least = least.min(cost);
            memory.push((now, worst));
        }
        let [(inserted, _), _, (used, worst)] = memory[..] else {
            return Err("a step is lost".into());
        };
        println!(" {inserted:.0} | {used:.0} | {worst:.0} |");
        if worst > MAX_BYTES {
            faults.push(format!("on the way to {count} peers, one takes {worst:.0} bytes"));
        }
    }
    if faults.is_empty() { Ok(()) } else { Err(faults.join("; ").into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peer_takes_at_most_256_bytes_and_no_object_of_the_card() {
        let mut peers = Peers::new(1000).unwrap();
        STEPS.into_iter().for_each(|(_, step)| _ = step(&mut peers).unwrap());
        let (now, worst) = peers.bytes_a_peer();
        // Less than its DCT's address would show that the allocator has missed something.
        assert!(now >= cxpmd::rdma::DcEndpoint::BYTES as f64, "{now} bytes");
        assert!(worst <= MAX_BYTES, "{worst} bytes");
    }
}
