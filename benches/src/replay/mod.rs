//! The data path alone, on rings that a stepped model prepares between timed rounds.
//!
//! There is no model thread. The model fills the receive rings and completes the sends, untimed;
//! then the loop runs for one round through the public API, timed.

mod cases;
mod ethernet;
mod traffic;

pub use self::cases::{CASES, Case};
use crate::Result;
use crate::clock::cycles;

/// Callgrind's pattern for the function that holds all the counted work.
pub const MEASURED: &str = "*replay::measured_round";

/// Queues on a stepped model, and a loop over them.
trait Workload {
    /// The packets or operations of one round.
    fn round_len(&self) -> usize;

    /// How many rounds it takes for every ring to wrap.
    fn warm_up_rounds(&self) -> usize;

    /// Lets the model do its part.
    fn prepare(&mut self) -> Result<()>;

    /// The driver's part.
    fn round(&mut self) -> Result<()>;

    /// Fails unless the model saw all of so many packets or operations, intact.
    fn verify(&mut self, total: usize) -> Result<()>;
}

/// What a run measured.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    /// How many packets or operations.
    pub count: usize,
    /// The TSC cycles for each, in the median round.
    pub cycles: f64,
}

/// Measures at least `count` packets or operations.
fn run(workload: &mut dyn Workload, count: usize) -> Result<Run> {
    let (len, warm_up) = (workload.round_len(), workload.warm_up_rounds());
    let rounds = count.div_ceil(len).max(1);
    for _ in 0..warm_up {
        workload.prepare()?;
        workload.round()?;
    }
    let mut times = Vec::with_capacity(rounds);
    for _ in 0..rounds {
        workload.prepare()?;
        let start = cycles();
        measured_round(workload)?;
        times.push(cycles() - start);
    }
    workload.verify((warm_up + rounds) * len)?;
    times.sort_unstable();
    Ok(Run { count: rounds * len, cycles: times[rounds / 2] as f64 / len as f64 })
}

#[inline(never)]
fn measured_round(workload: &mut dyn Workload) -> Result<()> {
    // Keeps the call from becoming a jump, which Callgrind would take for a return.
    std::hint::black_box(workload.round())
}
