//! What a run is to do, wherever that was said, and whether it can work.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use cxpmd::{DeviceSpec, MacAddress, PoolConfig, PortConfig};

use super::modes::{Mode, TxOnly};
use crate::Failure;

/// The Ethernet header and the check sequence, which `--max-pkt-len` counts and an MTU does not.
const HEADER_AND_CRC: usize = 18;
const MIN_MTU: usize = 68;
/// As in testpmd.
const MAX_BURST: usize = 512;
/// Above what any card offers. The card's own limits are checked once it is open.
const MAX_COUNT: usize = 1 << 16;

/// The settings of a run. Ports are numbered by their place in `devices`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The main core, then those that may forward. If empty, all that the process may use.
    pub cores: Vec<usize>,
    /// How many cores forward.
    pub forwarding_cores: usize,
    /// The devices. If empty, every ConnectX function that is bound to vfio-pci.
    pub devices: Vec<DeviceSpec>,
    /// Whether to use ordinary pages even on a card.
    pub no_huge: bool,
    /// Receive queues on each port.
    pub rx_queues: usize,
    /// Send queues on each port.
    pub tx_queues: usize,
    /// The size of a receive ring.
    pub rx_descriptors: usize,
    /// The size of a send ring.
    pub tx_descriptors: usize,
    /// The longest frame, with its header and check sequence.
    pub max_packet_len: usize,
    /// Whether to use vector instructions where the CPU has them.
    pub vector: bool,
    /// The most packets taken or sent at once.
    pub burst: usize,
    /// What is done with packets.
    pub mode: Mode,
    /// The destination of frames that leave a port; see [`Settings::peer`].
    pub peers: BTreeMap<usize, MacAddress>,
    /// The length of the frames that `txonly` builds, without the check sequence.
    pub tx_packet_len: usize,
    /// How often to print each port's statistics.
    pub stats_period: Option<Duration>,
    /// How long to forward at most.
    pub duration: Option<Duration>,
}

impl Default for Settings {
    fn default() -> Self {
        let port = PortConfig::default();
        Self {
            cores: Vec::new(),
            forwarding_cores: 1,
            devices: Vec::new(),
            no_huge: false,
            rx_queues: port.rx_queues,
            tx_queues: port.tx_queues,
            rx_descriptors: port.rx_descriptors,
            tx_descriptors: port.tx_descriptors,
            max_packet_len: port.mtu + HEADER_AND_CRC,
            vector: port.vector,
            burst: 32,
            mode: Mode::Io,
            peers: BTreeMap::new(),
            tx_packet_len: 64,
            stats_period: None,
            duration: None,
        }
    }
}

impl Settings {
    /// Where `mac` and `txonly` address what leaves `port`: by default `02:00:00:00:00:<port>`.
    pub fn peer(&self, port: usize) -> MacAddress {
        self.peers.get(&port).copied().unwrap_or(MacAddress([2, 0, 0, 0, 0, port as u8]))
    }

    /// How each port is opened.
    pub(super) fn port_config(&self) -> PortConfig {
        let mut config = PortConfig::default();
        config.rx_queues = self.rx_queues;
        config.tx_queues = self.tx_queues;
        config.rx_descriptors = self.rx_descriptors;
        config.tx_descriptors = self.tx_descriptors;
        config.mtu = self.max_packet_len.saturating_sub(HEADER_AND_CRC);
        config.promiscuous = true;
        config.vector = self.vector;
        config
    }

    /// The cores that forward. The main core does so only if it is the only one.
    pub(super) fn worker_cores(&self) -> Result<Vec<usize>, Failure> {
        let cores = if self.cores.is_empty() { usable_cores() } else { self.cores.clone() };
        let offered = &cores[usize::from(cores.len() > 1)..];
        let why = format!(", since of the cores {cores:?} only {offered:?} can forward");
        check_range("--nb-cores", self.forwarding_cores, 1..=offered.len(), &why)?;
        Ok(offered[..self.forwarding_cores].to_vec())
    }

    /// Refuses what cannot work on any device.
    pub fn check(&self) -> Result<(), Failure> {
        let in_mode = format!(" in {} mode", self.mode);
        let (receives, sends) = (self.mode.receives().into(), self.mode.sends().into());
        check_range("--rxq", self.rx_queues, receives..=MAX_COUNT, &in_mode)?;
        check_range("--txq", self.tx_queues, sends..=MAX_COUNT, &in_mode)?;
        check_range("--rxd", self.rx_descriptors, 1..=MAX_COUNT, "")?;
        check_range("--txd", self.tx_descriptors, 1..=MAX_COUNT, "")?;
        check_range("--burst", self.burst, 1..=MAX_BURST, "")?;
        let longest = PoolConfig::MAX_BUFFER_BYTES - PoolConfig::default().headroom;
        check_range("--max-pkt-len", self.max_packet_len, MIN_MTU + HEADER_AND_CRC..=longest, "")?;
        let lengths = TxOnly::HEADERS_LEN..=self.max_packet_len;
        check_range("--txpkts", self.tx_packet_len, lengths, ", which is --max-pkt-len")?;
        for (index, &core) in self.cores.iter().enumerate() {
            if self.cores[..index].contains(&core) {
                return Err(Failure::Usage(format!("-l names core {core} twice")));
            }
            // Only pinning tells: an isolated core is usable, though the process is not on it.
            cxpmd::Worker::spawn(core, |_| ())?.join()?;
        }
        self.worker_cores().map(drop)
    }

    /// Refuses a peer for a port that is not among `ports`.
    pub(super) fn check_peers(&self, ports: usize) -> Result<(), Failure> {
        match self.peers.range(ports..).next() {
            Some((port, _)) => Err(Failure::Usage(format!(
                "--eth-peer names port {port}, and the last port is {}",
                ports - 1
            ))),
            None => Ok(()),
        }
    }

    /// Refuses what a device cannot do, before memory is set aside for it.
    pub(super) fn check_limits(&self, limits: &cxpmd::Limits) -> Result<(), Failure> {
        let why = " on this device";
        check_range("--rxq", self.rx_queues, 0..=limits.max_rx_queues, why)?;
        check_range("--txq", self.tx_queues, 0..=limits.max_tx_queues, why)?;
        check_range("--rxd", self.rx_descriptors, 1..=limits.max_descriptors, why)?;
        check_range("--txd", self.tx_descriptors, 1..=limits.max_descriptors, why)
    }
}

/// The cores that this thread may run on.
pub(super) fn usable_cores() -> Vec<usize> {
    core_affinity::get_core_ids().unwrap_or_default().iter().map(|core| core.id).collect()
}

fn check_range(
    option: &str,
    value: usize,
    allowed: RangeInclusive<usize>,
    why: &str,
) -> Result<(), Failure> {
    if allowed.contains(&value) {
        return Ok(());
    }
    let (least, most) = allowed.into_inner();
    Err(Failure::Usage(format!("{option} is {value}, and must be {least} to {most}{why}")))
}
