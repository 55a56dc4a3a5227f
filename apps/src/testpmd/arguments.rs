//! The command line: `cx-testpmd [EAL options] -- [application options]`.

use std::ffi::OsString;
use std::time::Duration;

use clap::{Args, Command, FromArgMatches};
use cxpmd::MacAddress;

use super::Settings;
use super::modes::Mode;
use crate::Failure;

const SEPARATOR: &str = "--";
/// The size of the kernel's CPU set.
const MAX_CORES: usize = libc::CPU_SETSIZE as usize;

#[derive(Args)]
#[command(next_help_heading = "EAL options, before --", about = None, long_about = None)]
struct Eal {
    /// The main core, then those that may forward, as in 0,2-5 [default: all]
    #[arg(short = 'l', value_name = "CORES", value_parser = core_list)]
    cores: Option<CoreList>,
    /// A port: a PCI address or emu, then ,key=value options; repeat it for more
    /// [default: every ConnectX on vfio-pci]
    #[arg(short, long, value_name = "DEVICE")]
    allow: Vec<String>,
    /// Use ordinary pages, not hugepages
    #[arg(long)]
    no_huge: bool,
}

/// What is absent here leaves the setting as it was.
#[derive(Args)]
#[command(next_help_heading = "Application options, after --", about = None, long_about = None)]
struct Application {
    /// What to do with packets [default: io]
    #[arg(long, value_name = "MODE")]
    forward_mode: Option<Mode>,
    /// Cores that forward [default: 1]
    #[arg(long, value_name = "N")]
    nb_cores: Option<usize>,
    /// Receive queues on each port [default: 1]
    #[arg(long, value_name = "N")]
    rxq: Option<usize>,
    /// Send queues on each port [default: 1]
    #[arg(long, value_name = "N")]
    txq: Option<usize>,
    /// Descriptors in a receive ring [default: 1024]
    #[arg(long, value_name = "N")]
    rxd: Option<usize>,
    /// Descriptors in a send ring [default: 1024]
    #[arg(long, value_name = "N")]
    txd: Option<usize>,
    /// The most packets taken or sent at once [default: 32]
    #[arg(long, value_name = "N")]
    burst: Option<usize>,
    /// The longest frame, with header and CRC: the MTU plus 18 [default: 1518]
    #[arg(long, value_name = "BYTES")]
    max_pkt_len: Option<usize>,
    /// Where mac and txonly address what leaves a port [default: 02:00:00:00:00:PORT]
    #[arg(long, value_name = "PORT,MAC", value_parser = peer)]
    eth_peer: Vec<(usize, MacAddress)>,
    /// The length of txonly's frames, without CRC [default: 64]
    #[arg(long, value_name = "BYTES")]
    txpkts: Option<usize>,
    /// Print each port's statistics this often; 0 is never
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    stats_period: Option<Duration>,
    /// Stop after this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    duration: Option<Duration>,
    /// Use the portable receive and send loops, not AVX2
    #[arg(long)]
    no_vector: bool,
}

#[derive(Clone, Debug, PartialEq)]
struct CoreList(Vec<usize>);

/// Reads a command line, which starts with the program's name. For `--help`, `--version` and
/// what is not well formed, it prints and exits.
pub fn parse(line: impl IntoIterator<Item = OsString>) -> Result<Settings, Failure> {
    let mut words = line.into_iter().skip(1);
    let before: Vec<_> = words.by_ref().take_while(|word| word != SEPARATOR).collect();
    let after: Vec<_> = words.collect();
    let eal: Eal = parse_part::<_, Application>(&before, "after")?;
    let application: Application = parse_part::<_, Eal>(&after, "before")?;
    let mut settings = Settings::default();
    eal.apply(&mut settings)?;
    application.apply(&mut settings);
    Ok(settings)
}

fn command() -> Command {
    Command::new("cx-testpmd")
        .version(env!("CARGO_PKG_VERSION"))
        .no_binary_name(true)
        .args_override_self(true)
        .override_usage("cx-testpmd [EAL options] -- [application options]")
        .after_help("Without a card: cx-testpmd -a emu,gen=64 -- --stats-period 1 --duration 3")
}

/// Reads one side of `--`. The options of the `Other` side are known too, so that the help is
/// whole and one that strays is told where it belongs.
fn parse_part<Own: Args + FromArgMatches, Other: Args>(
    words: &[OsString],
    other_side: &str,
) -> Result<Own, Failure> {
    let both = Application::augment_args(Eal::augment_args(command()));
    let both = both.about("Forwards packets between ConnectX ports, as DPDK's testpmd does");
    let matches = both.get_matches_from(words);
    for option in Other::augment_args(command()).get_arguments() {
        let source = matches.value_source(option.get_id().as_str());
        if source == Some(clap::parser::ValueSource::CommandLine) {
            let short = option.get_short().map(|short| format!("-{short}"));
            let name = short.or(option.get_long().map(|long| format!("--{long}")));
            let name = name.unwrap_or_default();
            return Err(Failure::Usage(format!("{name} belongs {other_side} `{SEPARATOR}`")));
        }
    }
    Own::from_arg_matches(&matches).map_err(|error| Failure::Usage(error.to_string()))
}

impl Eal {
    fn apply(self, settings: &mut Settings) -> Result<(), Failure> {
        set(&mut settings.cores, self.cores.map(|list| list.0));
        if !self.allow.is_empty() {
            let devices = self.allow.iter().map(|device| device.parse());
            settings.devices = devices.collect::<cxpmd::Result<_>>()?;
        }
        settings.no_huge |= self.no_huge;
        Ok(())
    }
}

impl Application {
    fn apply(self, settings: &mut Settings) {
        set(&mut settings.mode, self.forward_mode);
        set(&mut settings.forwarding_cores, self.nb_cores);
        set(&mut settings.rx_queues, self.rxq);
        set(&mut settings.tx_queues, self.txq);
        set(&mut settings.rx_descriptors, self.rxd);
        set(&mut settings.tx_descriptors, self.txd);
        set(&mut settings.burst, self.burst);
        set(&mut settings.max_packet_len, self.max_pkt_len);
        set(&mut settings.tx_packet_len, self.txpkts);
        let period = self.stats_period.map(|period| (!period.is_zero()).then_some(period));
        set(&mut settings.stats_period, period);
        set(&mut settings.duration, self.duration.map(Some));
        settings.peers.extend(self.eth_peer);
        settings.vector &= !self.no_vector;
    }
}

fn set<T>(setting: &mut T, given: Option<T>) {
    if let Some(value) = given {
        *setting = value;
    }
}

fn core_list(text: &str) -> Result<CoreList, String> {
    let core = |number: &str| {
        let core = number.trim().parse::<usize>().ok().filter(|&core| core < MAX_CORES);
        core.ok_or_else(|| format!("expected cores below {MAX_CORES} and ranges, as in 0,2-5"))
    };
    let mut cores = Vec::new();
    for item in text.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let (first, last) = (core(first)?, core(last)?);
        if first > last {
            return Err(format!("the range {item} runs backwards"));
        }
        cores.extend(first..=last);
    }
    Ok(CoreList(cores))
}

fn peer(text: &str) -> Result<(usize, MacAddress), String> {
    let expected = "expected a port and an address, as in 0,02:00:00:00:00:01";
    let (port, mac) = text.split_once(',').ok_or(expected)?;
    let mac = mac.trim().parse().map_err(|error: cxpmd::ParseMacError| error.to_string())?;
    Ok((port.trim().parse().map_err(|_| expected)?, mac))
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|number| Duration::try_from_secs_f64(number).ok());
    duration.ok_or("expected a number of seconds, such as 3 or 0.5")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn core_lists_keep_their_order() {
        assert_eq!(core_list("7,2-4, 0"), Ok(CoreList(vec![7, 2, 3, 4, 0])));
        for bad in ["", "1,", "3-1", "1-2-3", "-1", "0-99999999999", "one"] {
            assert!(core_list(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn seconds_may_be_fractions_but_must_be_a_time() {
        assert_eq!(seconds("0.25"), Ok(Duration::from_millis(250)));
        for bad in ["", "-1", "nan", "inf", "1e30", "3s"] {
            assert!(seconds(bad).is_err(), "{bad}");
        }
    }
}
