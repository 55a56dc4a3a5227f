//! What a run does, worked out from its settings. Both ends make the same plan and follow it.

use std::fmt::Display;
use std::iter;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::Value;

use super::arguments::{Atomic, Settings, Test, Transport};
use crate::Failure;

const MAX_SIZE: usize = 256 << 20;
const LARGEST_OF_ALL: usize = 8 << 20;
const MAX_ITERATIONS: u64 = 1 << 32;
const MAX_QPS: usize = 16_384;
const MAX_DEPTH: usize = 15_000;
const MAX_RECEIVE_DEPTH: usize = 16_384;
const MAX_SECONDS: f64 = 7.0 * 86_400.0;
const MAX_RING_BYTES: usize = 1 << 30;
/// Including the FCS, as in perftest.
const FRAME_SIZES: RangeInclusive<usize> = 64..=9018;
const STANDARD_FRAME: usize = 1518;
pub const WORD: usize = size_of::<u64>();

/// What the requester asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Send,
    Write,
    Read,
    Atomic,
    Frame,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Latency,
    Bandwidth,
    Fanout,
}

/// The client is the requester, and the server the responder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Requester,
    Responder,
}

impl Role {
    pub fn other(self) -> Self {
        if self == Self::Requester { Self::Responder } else { Self::Requester }
    }
}

impl Test {
    pub fn verb(self) -> Verb {
        match self {
            Self::SendLat | Self::SendBw => Verb::Send,
            Self::WriteLat | Self::WriteBw | Self::Fanout => Verb::Write,
            Self::ReadLat | Self::ReadBw => Verb::Read,
            Self::AtomicLat | Self::AtomicBw => Verb::Atomic,
            Self::EthLat => Verb::Frame,
        }
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::SendBw | Self::WriteBw | Self::ReadBw | Self::AtomicBw => Kind::Bandwidth,
            Self::Fanout => Kind::Fanout,
            _ => Kind::Latency,
        }
    }

    /// Whether the responder answers each operation with one of its own. Latency is then half the
    /// round trip.
    pub fn is_ping_pong(self) -> bool {
        matches!(self, Self::SendLat | Self::WriteLat | Self::EthLat)
    }

    /// Whether the peer's data, or its atomic operations, change this end's memory.
    pub fn changes_memory_of(self, role: Role) -> bool {
        self.is_ping_pong() || (role == Role::Requester) == (self.verb() == Verb::Read)
    }

    /// Whether the responder's CPU takes part, and not only its card.
    pub fn responder_polls(self) -> bool {
        self.is_ping_pong() || self == Self::SendBw
    }
}

/// When a round ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    Operations(u64),
    Time(Duration),
}

impl Length {
    pub fn most_operations(self) -> u64 {
        /// More operations than any timed round reaches.
        const ENDLESS: u64 = 1 << 62;
        if let Self::Operations(count) = self { count } else { ENDLESS }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub test: Test,
    /// Each gives a row of results.
    pub stages: Vec<Stage>,
    pub verify: bool,
    pub rate: Option<u64>,
    pub depth: usize,
    pub receive_depth: usize,
    pub post_list: usize,
    pub atomic: Atomic,
    pub priority: u8,
    pub traffic_class: u8,
    pub qp_timeout: u8,
    pub dcis: usize,
    /// The seed of the payload pattern.
    pub seed: u64,
}

/// One size on one set of queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stage {
    /// `None` for raw Ethernet.
    pub transport: Option<Transport>,
    pub size: usize,
    /// The number of QPs (`-q`), or of fanout's peers.
    pub qps: usize,
    pub max_inline: usize,
    pub cq_mod: usize,
    pub warmup: u64,
    pub length: Length,
}

impl Plan {
    pub fn new(test: Test, given: &Settings, seed: u64) -> Result<Self, Failure> {
        check_flags_apply(test, given)?;
        check_ranges(test, given)?;
        let is_latency = test.kind() == Kind::Latency;
        let depth = given.tx_depth.unwrap_or(if is_latency { 1 } else { 128 });
        let mut stages = Vec::new();
        for size in sizes(test, given) {
            for qps in qp_counts(test, given) {
                for transport in transports(test, given) {
                    let (warmup, length) = lengths(test, given, qps as u64);
                    let max_inline = given.inline_size.unwrap_or(default_inline(test, transport));
                    let cq_mod = given.cq_mod.unwrap_or(default_cq_mod(size));
                    let cq_mod = cq_mod.min(depth);
                    let stage = Stage { transport, size, qps, max_inline, cq_mod, warmup, length };
                    stages.push(stage);
                }
            }
        }
        Ok(Self {
            test,
            stages,
            verify: given.verify,
            rate: given.rate,
            depth,
            receive_depth: given.rx_depth.unwrap_or(512),
            post_list: given.post_list.unwrap_or(1),
            atomic: given.atomic_type.unwrap_or(Atomic::FetchAndAdd),
            priority: given.sl.unwrap_or(0),
            traffic_class: given.tclass.unwrap_or(0),
            qp_timeout: given.qp_timeout.unwrap_or(14),
            dcis: given.dcis.unwrap_or(8),
            seed,
        })
    }

    /// The last stage, which has the most QPs and the largest size.
    pub fn last_stage(&self) -> &Stage {
        self.stages.last().expect("there is always a size, a count of QPs and a transport")
    }

    pub fn uses(&self, transport: Transport) -> bool {
        self.stages.iter().any(|stage| stage.transport == Some(transport))
    }

    /// Refuses any flag on the server's command line that would change this plan, which was made
    /// from the client's flags.
    pub fn check_agrees(&self, client: &Settings, server: &Settings) -> Result<(), Failure> {
        let flags = |settings| serde_json::to_value(settings).expect("settings are plain data");
        let server = flags(server);
        let given = server.as_object().into_iter().flatten();
        for (flag, value) in given.filter(|(_, value)| !value.is_null() && **value != false) {
            let mut mixed = flags(client);
            mixed[flag] = value.clone();
            let mixed = serde_json::from_value(mixed).ok();
            let plan = mixed.and_then(|mixed| Self::new(self.test, &mixed, self.seed).ok());
            if plan.as_ref() != Some(self) {
                let value = match value {
                    Value::Bool(_) => String::new(),
                    Value::String(text) => format!(" {text}"),
                    number => format!(" {number}"),
                };
                return Err(Failure::Usage(format!(
                    "the server was given --{flag}{value}, and the client was not; give it to both \
                     ends, or to the client alone"
                )));
            }
        }
        Ok(())
    }
}

fn check_flags_apply(test: Test, given: &Settings) -> Result<(), Failure> {
    let (verb, kind) = (test.verb(), test.kind());
    let is_rdma = verb != Verb::Frame;
    let is_several = |count: Option<usize>| count.is_some_and(|count| count != 1);
    let flags = [
        ("-c", given.connection.is_some(), is_rdma),
        ("-a", given.all, verb != Verb::Atomic && kind != Kind::Fanout),
        ("--rate", given.rate.is_some(), kind == Kind::Latency),
        ("-q", is_several(given.qp), kind == Kind::Bandwidth),
        ("-t", given.tx_depth.is_some(), is_rdma),
        ("-r", given.rx_depth.is_some(), verb == Verb::Send),
        ("-I", given.inline_size.unwrap_or(0) > 0, matches!(verb, Verb::Send | Verb::Write)),
        ("-l", is_several(given.post_list), kind == Kind::Bandwidth),
        ("-Q", is_several(given.cq_mod), kind == Kind::Bandwidth),
        ("-A", given.atomic_type.is_some(), verb == Verb::Atomic),
        ("--tclass", given.tclass.is_some(), is_rdma),
        ("-u", given.qp_timeout.is_some(), is_rdma),
        ("--peers", given.peers.is_some(), kind == Kind::Fanout),
        ("--dcis", given.dcis.is_some(), kind == Kind::Fanout),
    ];
    match flags.into_iter().find(|&(_, is_given, applies)| is_given && !applies) {
        Some((flag, ..)) => Err(Failure::Usage(format!("{flag} does not apply to {test}"))),
        None => Ok(()),
    }
}

fn check_ranges(test: Test, given: &Settings) -> Result<(), Failure> {
    let sizes = match test.verb() {
        Verb::Atomic => WORD..=WORD,
        Verb::Frame => FRAME_SIZES,
        _ => 1..=MAX_SIZE,
    };
    check_range("-s", given.size, sizes)?;
    check_range("-n", given.iters, 1..=MAX_ITERATIONS)?;
    check_range("-D", given.duration, 0.001..=MAX_SECONDS)?;
    check_range("--warmup", given.warmup, 0..=MAX_ITERATIONS)?;
    check_range("--rate", given.rate, 1..=1_000_000_000)?;
    check_range("-q", given.qp, 1..=MAX_QPS)?;
    check_range("-t", given.tx_depth, 1..=MAX_DEPTH)?;
    check_range("-r", given.rx_depth, 1..=MAX_RECEIVE_DEPTH)?;
    check_range("-I", given.inline_size, 0..=1024)?;
    check_range("-l", given.post_list, 1..=MAX_DEPTH)?;
    check_range("-Q", given.cq_mod, 1..=1024)?;
    check_range("-S", given.sl, 0..=7)?;
    check_range("-u", given.qp_timeout, 0..=31)?;
    check_range("--peers", given.peers, 1..=MAX_QPS)?;
    check_range("--dcis", given.dcis, 1..=64)?;
    // An upper estimate of the bytes of a request's WQE, its CQE and the driver's bookkeeping.
    let per_request = 256 + 2 * given.inline_size.unwrap_or(0);
    let requests = given.qp.unwrap_or(1) * given.tx_depth.unwrap_or(128).next_power_of_two();
    if requests * per_request > MAX_RING_BYTES {
        return Err(Failure::Usage("-q, -t and -I together ask for over 1 GiB of rings".into()));
    }
    Ok(())
}

fn check_range<T: PartialOrd + Display>(
    flag: &str,
    value: Option<T>,
    allowed: RangeInclusive<T>,
) -> Result<(), Failure> {
    let Some(value) = value.filter(|value| !allowed.contains(value)) else { return Ok(()) };
    let (least, most) = allowed.into_inner();
    let allowed = if least == most { least.to_string() } else { format!("{least} to {most}") };
    Err(Failure::Usage(format!("{flag} is {value}, and must be {allowed}")))
}

/// `first`, then each `factor` times the one before, and at the end `last`.
fn steps(first: usize, factor: usize, last: usize) -> Vec<usize> {
    let growing = iter::successors(Some(first), |step| Some(step * factor));
    growing.take_while(|&step| step < last).chain([last]).collect()
}

fn sizes(test: Test, given: &Settings) -> Vec<usize> {
    let default = match (test.verb(), test.kind()) {
        (Verb::Frame, _) if given.all => return steps(*FRAME_SIZES.start(), 2, STANDARD_FRAME),
        _ if given.all => return steps(2, 2, LARGEST_OF_ALL),
        (Verb::Atomic, _) => WORD,
        (Verb::Frame, _) | (_, Kind::Fanout) => 64,
        (_, Kind::Latency) => 2,
        (_, Kind::Bandwidth) => 65_536,
    };
    vec![given.size.unwrap_or(default)]
}

fn qp_counts(test: Test, given: &Settings) -> Vec<usize> {
    match test {
        Test::Fanout => steps(1, 10, given.peers.unwrap_or(1000)),
        _ => vec![given.qp.unwrap_or(1)],
    }
}

fn transports(test: Test, given: &Settings) -> Vec<Option<Transport>> {
    match (test, given.connection) {
        (Test::EthLat, _) => vec![None],
        (Test::Fanout, None) => vec![Some(Transport::Dc), Some(Transport::Rc)],
        (_, asked) => vec![asked.or(Some(Transport::Rc))],
    }
}

/// The operations of the warm-up, and the length of what is measured.
fn lengths(test: Test, given: &Settings, qps: u64) -> (u64, Length) {
    let iterations = given.iters.unwrap_or(match test {
        Test::WriteBw => 5000,
        Test::Fanout => 10_000,
        _ => 1000,
    });
    let warmup = given.warmup.unwrap_or((iterations / 10).clamp(1, 100));
    // Fanout divides the operations among its peers, and gives each at least one.
    let total = |count: u64| match test {
        Test::Fanout if count > 0 => count.max(qps),
        _ => count * qps,
    };
    let time = given.duration.map(|seconds| Length::Time(Duration::from_secs_f64(seconds)));
    (total(warmup), time.unwrap_or(Length::Operations(total(iterations))))
}

/// Short messages get a completion for every 100 requests, and longer ones for each.
fn default_cq_mod(size: usize) -> usize {
    if size > 8192 { 1 } else { 100 }
}

/// perftest's default inline sizes.
fn default_inline(test: Test, transport: Option<Transport>) -> usize {
    match (test, transport) {
        (Test::SendLat | Test::WriteLat, Some(Transport::Dc)) => 150,
        (Test::SendLat, _) => 236,
        (Test::WriteLat, _) => 220,
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::perf::arguments::Arguments;

    fn parse(line: &str) -> (Plan, Settings) {
        let given = Arguments::parse_from(["cx-perf"].into_iter().chain(line.split(' ')));
        (Plan::new(given.test, &given.settings, 0).unwrap(), given.settings)
    }

    fn each<T>(line: &str, part: fn(&Stage) -> T) -> Vec<T> {
        parse(line).0.stages.iter().map(part).collect()
    }

    #[test]
    fn defaults_are_those_of_perftest() {
        for (line, size, operations, inline) in [
            ("send-lat", 2, 1000, 236),
            ("write-lat", 2, 1000, 220),
            ("write-lat -c dc", 2, 1000, 150),
            ("read-bw -q 3", 65_536, 3000, 0),
            ("write-bw -s 4K", 4096, 5000, 0),
            ("atomic-bw", 8, 1000, 0),
        ] {
            let stages = each(line, |stage| (stage.size, stage.length, stage.max_inline));
            assert_eq!(stages, [(size, Length::Operations(operations), inline)], "{line}");
        }
    }

    #[test]
    fn sweeps_reach_their_ends() {
        let powers: Vec<_> = (1..=23).map(|power| 1 << power).collect();
        assert_eq!(each("send-bw -a", |stage| stage.size), powers);
        assert_eq!(each("eth-lat -a", |stage| stage.size), [64, 128, 256, 512, 1024, 1518]);
        let peers = each("fanout --peers 250 -n 50 -c DC", |stage| (stage.qps, stage.length));
        let expected = [(1, 50), (10, 50), (100, 100), (250, 250)];
        assert_eq!(peers, expected.map(|(qps, count)| (qps, Length::Operations(count))));
    }

    #[test]
    fn a_server_objects_only_to_what_would_change_the_test() {
        let (plan, client) = parse("send-bw -s 1K -D 0.3 --verify");
        let check = |line| plan.check_agrees(&client, &parse(line).1).map_err(|e| e.to_string());
        assert_eq!(check("send-bw"), Ok(()));
        assert_eq!(check("send-bw -c RC -s 1024 -t 128 -D 0.3 --verify"), Ok(()));
        assert!(check("send-bw -c DC").unwrap_err().contains("--connection DC,"));
        assert!(check("send-bw -t 64").unwrap_err().contains("--tx-depth 64,"));
        assert!(check("send-bw -a").unwrap_err().contains("--all,"));
    }
}
