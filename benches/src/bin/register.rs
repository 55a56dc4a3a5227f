//! The time that registering and deregistering the application's memory takes, by its size.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use cxpmd::rdma::{Access, Rdma};
use cxpmd_benches::Result;

const PAGE: usize = 4096;
/// Each size has eight times the pages of the one before.
const GROWTH: usize = 8;
/// How much dearer a page may be than at the cheapest smaller size, for caches and noise.
const TOLERANCE: f64 = 2.0;

/// Registers a `Vec` whose pages are in memory already, from 4 KiB up, and reports the median times.
/// Fails if the time grows faster than the pages do.
#[derive(Parser)]
struct Arguments {
    /// The device string
    #[arg(short, long, default_value = "emu")]
    device: String,
    /// The largest size, in MiB
    #[arg(long, default_value_t = 1024)]
    max_mib: usize,
    /// How often each size is measured
    #[arg(long, default_value_t = 21, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

fn main() -> ExitCode {
    cxpmd_benches::exit_code("register", run(&Arguments::parse()))
}

fn run(arguments: &Arguments) -> Result<()> {
    let rdma = cxpmd::open(&arguments.device)?.rdma()?;
    let sizes = std::iter::successors(Some(PAGE), |len| len.checked_mul(GROWTH));
    let (mut cheapest, mut is_linear) = (f64::INFINITY, true);
    println!(
        "{:>10} {:>12} {:>14} {:>13} {:>10}",
        "KiB", "register µs", "deregister µs", "read-only µs", "ns a page"
    );
    for len in sizes.take_while(|len| len >> 20 <= arguments.max_mib) {
        let [register, deregister, read_only] = measure(&rdma, len, arguments.rounds)?;
        let per_page = (register + deregister) * 1e3 / (len / PAGE) as f64;
        println!(
            "{:>10} {register:>12.0} {deregister:>14.0} {read_only:>13.0} {per_page:>10.0}",
            len >> 10
        );
        is_linear &= per_page <= TOLERANCE * cheapest;
        cheapest = cheapest.min(per_page);
    }
    if is_linear { Ok(()) } else { Err("the time grows faster than the pages".into()) }
}

/// The median microseconds to register, to deregister, and to register read-only.
fn measure(rdma: &Rdma, len: usize, rounds: u16) -> Result<[f64; 3]> {
    let (mut memory, mut times) = (vec![1; len], [const { Vec::<Duration>::new() }; 3]);
    for _ in 0..rounds {
        let start = Instant::now();
        let registered = rdma.register(memory)?;
        let middle = Instant::now();
        memory = registered.deregister()?;
        let end = Instant::now();
        let read_only = rdma.register_read_only(memory, Access::READ)?;
        for (list, time) in times.iter_mut().zip([middle - start, end - middle, end.elapsed()]) {
            list.push(time);
        }
        memory = read_only.deregister()?;
    }
    Ok(times
        .map(|mut list| list.select_nth_unstable(usize::from(rounds) / 2).1.as_secs_f64() * 1e6))
}
