//! The forwarding modes, one to a file.

mod csum;
mod flowgen;
mod icmpecho;
mod io;
pub(super) mod layers;
mod mac;
#[allow(unsafe_code)]
mod macswap;
mod rxonly;
mod tuple_swap;
mod txonly;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use cxpmd::{MacAddress, Packet, Pool, QueueError};

pub use self::csum::Csum;
pub use self::flowgen::FlowGen;
pub use self::icmpecho::IcmpEcho;
pub use self::io::Io;
pub use self::mac::Mac;
pub use self::macswap::MacSwap;
pub use self::rxonly::RxOnly;
pub use self::tuple_swap::TupleSwap;
pub use self::txonly::TxOnly;
use super::values::choice;
use super::{Progress, Settings, Stream};

/// A forwarding mode by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// See [`Io`].
    Io,
    /// See [`Mac`].
    Mac,
    /// See [`MacSwap`].
    MacSwap,
    /// See [`RxOnly`].
    RxOnly,
    /// See [`TxOnly`].
    TxOnly,
    /// See [`FlowGen`].
    FlowGen,
    /// See [`Csum`].
    Csum,
    /// See [`IcmpEcho`].
    IcmpEcho,
    /// See [`TupleSwap`].
    TupleSwap,
}

impl Mode {
    const NAMES: [(&str, Self); 9] = [
        ("io", Self::Io),
        ("mac", Self::Mac),
        ("macswap", Self::MacSwap),
        ("rxonly", Self::RxOnly),
        ("txonly", Self::TxOnly),
        ("flowgen", Self::FlowGen),
        ("csum", Self::Csum),
        ("icmpecho", Self::IcmpEcho),
        ("5tswap", Self::TupleSwap),
    ];

    /// Whether it polls receive queues.
    pub fn receives(self) -> bool {
        self != Self::TxOnly
    }

    /// Whether it uses send queues.
    pub fn sends(self) -> bool {
        self != Self::RxOnly
    }
}

impl FromStr for Mode {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        choice(name, &Self::NAMES)
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        Self::NAMES.iter().find(|(_, mode)| mode == self).map_or(Ok(()), |(name, _)| out.pad(name))
    }
}

/// What is done to the frames that leave a port. All but `vlan` concern only `csum` mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offloads {
    /// Whether the card, and not software, makes IPv4 header checksums.
    pub ip_checksum: bool,
    /// The same for TCP.
    pub tcp_checksum: bool,
    /// The same for UDP.
    pub udp_checksum: bool,
    /// The payload of each segment that the card cuts a longer TCP packet into; 0 for no cutting.
    pub tso_size: u16,
    /// Whether frames keep their Ethernet addresses.
    pub keep_addresses: bool,
    /// The VLAN tag that each frame gets.
    pub vlan: Option<u16>,
}

/// What the streams that receive on one port share with the main thread.
#[derive(Debug, Default)]
pub(super) struct Board {
    pub bad_ip_checksums: AtomicU64,
    pub bad_l4_checksums: AtomicU64,
    /// Asks a mode that both makes and receives frames to make none, so that it can fall quiet.
    pub is_settling: AtomicBool,
}

/// The port that a stream sends on.
#[derive(Clone, Debug)]
pub struct Egress {
    /// Its own address.
    pub mac: MacAddress,
    /// The address of the station that it sends to.
    pub peer: MacAddress,
    /// Its pool.
    pub pool: Pool,
    /// What is done to its frames.
    pub offloads: Offloads,
    /// The logical core that sends.
    pub core: usize,
    pub(super) board: Arc<Board>,
}

impl Egress {
    /// A port with no offloads.
    pub fn new(mac: MacAddress, peer: MacAddress, pool: Pool) -> Self {
        Self { mac, peer, pool, offloads: Offloads::default(), core: 0, board: Arc::default() }
    }

    /// The start of a frame from the port to its peer.
    fn addresses(&self) -> [u8; ADDRESSES_LEN] {
        let mut addresses = [0; ADDRESSES_LEN];
        addresses.copy_from_slice([self.peer.0, self.mac.0].as_flattened());
        addresses
    }
}

/// What a mode does, with its state for one stream. The worker's loop is compiled for each.
pub trait Forward: Send + 'static {
    /// Prepares for a stream that sends on `egress`.
    fn new(settings: &Settings, egress: &Egress) -> Self;

    /// Moves at most one burst, with no syscall and no allocation.
    fn step(&mut self, stream: &mut Stream) -> Result<Progress, QueueError>;
}

/// The destination and source at the start of a frame.
const ADDRESSES_LEN: usize = 12;

/// Edits four packets to a turn of the loop, since an edit costs little more than a turn does.
#[inline(always)]
fn for_each_unrolled(packets: &mut [Packet], edit: impl Fn(&mut Packet)) {
    let (fours, rest) = packets.as_chunks_mut::<4>();
    for four in fours {
        for packet in four {
            edit(packet);
        }
    }
    for packet in rest {
        edit(packet);
    }
}

/// Overwrites the start of each packet that is long enough.
#[inline(always)]
fn stamp<const LEN: usize>(packets: &mut [Packet], bytes: [u8; LEN]) {
    for_each_unrolled(packets, |packet| {
        if let Some(start) = packet.data_mut().first_chunk_mut() {
            *start = bytes;
        }
    });
}
