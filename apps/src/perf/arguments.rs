//! The command line. Its short flags, and their long names, are perftest's.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, ValueEnum};
use serde::{Deserialize, Serialize};

/// Measures the latency and bandwidth of RDMA and raw Ethernet, as perftest does.
#[derive(Parser)]
#[command(name = "cx-perf", version)]
pub struct Arguments {
    /// What to measure
    pub test: Test,
    /// The host on which the server waits. Without it, this is the server
    #[arg(conflicts_with_all = ["local", "bind"])]
    pub server: Option<String>,
    /// A PCI address or `emu`, then `,key=value` options [default: the ConnectX on vfio-pci]
    #[arg(short, long, alias = "ib-dev")]
    pub device: Option<String>,
    /// The most payload in a RoCE packet: 256, 512, 1024, 2048 or 4096 [default: 1024]
    #[arg(short, long, value_name = "BYTES")]
    pub mtu: Option<usize>,
    /// Run both ends in this process
    #[arg(long, conflicts_with = "bind")]
    pub local: bool,
    /// With --local on the model, put both ends on one function, as on a card
    #[arg(long, requires = "local")]
    pub loopback: bool,
    /// The address on which the server listens [default: 127.0.0.1]
    #[arg(long, value_name = "ADDRESS")]
    pub bind: Option<IpAddr>,
    /// The server's TCP port. With 0 it picks a free one
    #[arg(short, long, default_value_t = 18515)]
    pub port: u16,
    /// Give up when nothing has happened for this long
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = timeout)]
    pub timeout: Duration,
    /// The core to poll on; with --local, the requester's and the responder's, as in 2,4
    #[arg(long, value_delimiter = ',')]
    pub cores: Vec<usize>,
    /// Sleep until a completion or a frame comes, in place of polling
    #[arg(short, long)]
    pub events: bool,
    /// Map this file as the test's memory; with --local, as the server's. An end at which data
    /// arrives overwrites it, and needs it in tmpfs or hugetlbfs
    #[arg(long, value_name = "FILE")]
    pub mmap: Option<PathBuf>,
    /// Taken for perftest's sake. Times here do not depend on the CPU's frequency
    #[arg(short = 'F', long = "CPU-freq")]
    _cpu_frequency: bool,

    #[command(flatten, next_help_heading = "The test (a server takes these from its client)")]
    pub settings: Settings,

    /// Give bandwidth in Gbit/s, not MiB/s
    #[arg(long = "report_gbits", alias = "report-gbits", help_heading = "Output")]
    pub report_gbits: bool,
    /// Print one JSON object in place of the table
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    /// Draw the results
    #[arg(long, value_name = "FILE.svg", help_heading = "Output")]
    pub plot: Option<PathBuf>,
}

/// The flags that shape a test, as they were given. The client sends them to the server, so their
/// ranges are checked in [`Plan::new`](super::Plan::new) and not here.
#[derive(Args, Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The transport [default: RC; fanout runs both]
    #[arg(short, long, ignore_case = true)]
    pub connection: Option<Transport>,
    /// The size of a message, with K or M for KiB or MiB [default: 2 for latency, 64K for bandwidth]
    #[arg(short, long, value_name = "BYTES", value_parser = size, conflicts_with = "all")]
    pub size: Option<usize>,
    /// Run each size from 2 bytes to 8 MiB
    #[arg(short, long)]
    pub all: bool,
    /// Operations on each queue pair [default: 1000; 5000 for write-bw]
    #[arg(short = 'n', long, value_name = "N", conflicts_with = "duration")]
    pub iters: Option<u64>,
    /// Run each size for this long
    #[arg(short = 'D', long, value_name = "SECONDS")]
    pub duration: Option<f64>,
    /// Unmeasured operations on each queue pair first [default: a tenth of -n, up to 100]
    #[arg(long, value_name = "N")]
    pub warmup: Option<u64>,
    /// Check every payload. That takes time, so the figures are worse
    #[arg(long)]
    pub verify: bool,
    /// Start this many operations a second, and time each from when it was due
    #[arg(long, value_name = "N")]
    pub rate: Option<u64>,
    /// Queue pairs of a bandwidth test [default: 1]
    #[arg(short, long, value_name = "N")]
    pub qp: Option<usize>,
    /// Requests outstanding on a queue pair [default: 1 for latency, else 128]
    #[arg(short, long, value_name = "N")]
    #[serde(rename = "tx-depth")]
    pub tx_depth: Option<usize>,
    /// Receive buffers for sends [default: 512]
    #[arg(short, long, value_name = "N")]
    #[serde(rename = "rx-depth")]
    pub rx_depth: Option<usize>,
    /// The longest message that is copied into its request [default: perftest's]
    #[arg(short = 'I', long = "inline_size", value_name = "BYTES")]
    pub inline_size: Option<usize>,
    /// Requests under one doorbell [default: 1]
    #[arg(short = 'l', long = "post_list", value_name = "N")]
    pub post_list: Option<usize>,
    /// Requests for each completion [default: 100, or 1 above 8 KiB]
    #[arg(short = 'Q', long, value_name = "N")]
    #[serde(rename = "cq-mod")]
    pub cq_mod: Option<usize>,
    /// The atomic operation [default: FETCH_AND_ADD]
    #[arg(short = 'A', long = "atomic_type", value_name = "TYPE", ignore_case = true)]
    pub atomic_type: Option<Atomic>,
    /// The Ethernet priority, from 0 to 7, which a VLAN tag carries [default: 0]
    #[arg(short = 'S', long, value_name = "PRIORITY")]
    pub sl: Option<u8>,
    /// The IP traffic class, which is 4 times the DSCP [default: 0]
    #[arg(long, value_name = "CLASS")]
    pub tclass: Option<u8>,
    /// Send again after 4.096 µs times 2 to this power [default: 14]
    #[arg(short = 'u', long, value_name = "CODE")]
    #[serde(rename = "qp-timeout")]
    pub qp_timeout: Option<u8>,
    /// The most peers of fanout [default: 1000]
    #[arg(long, value_name = "N")]
    pub peers: Option<usize>,
    /// The DC initiators that fanout shares among its peers [default: 8]
    #[arg(long, value_name = "N")]
    pub dcis: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Test {
    SendLat,
    SendBw,
    WriteLat,
    WriteBw,
    ReadLat,
    ReadBw,
    AtomicLat,
    AtomicBw,
    EthLat,
    Fanout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[value(rename_all = "UPPER")]
#[serde(rename_all = "UPPERCASE")]
pub enum Transport {
    Rc,
    Dc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[value(rename_all = "SCREAMING_SNAKE_CASE")]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Atomic {
    FetchAndAdd,
    CmpAndSwap,
}

macro_rules! display_as_on_command_line {
    ($($choice:ty),*) => {$(
        impl fmt::Display for $choice {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
            }
        }
    )*};
}

display_as_on_command_line!(Test, Transport, Atomic);

fn size(text: &str) -> Result<usize, &'static str> {
    let units = [(['K', 'k'], 1 << 10), (['M', 'm'], 1 << 20)];
    let suffixed = units.iter().find_map(|&(end, unit)| Some((text.strip_suffix(end)?, unit)));
    let (digits, unit) = suffixed.unwrap_or((text, 1));
    let bytes = digits.parse().ok().and_then(|count: usize| count.checked_mul(unit));
    bytes.ok_or("expected a number of bytes, such as 4096, 64K or 1M")
}

fn timeout(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (1.0..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected 1 to 86400 seconds")
}
