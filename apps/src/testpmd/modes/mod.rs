//! The forwarding modes, one to a file.

mod io;
mod mac;
#[allow(unsafe_code)]
mod macswap;
mod rxonly;
mod txonly;

use std::fmt;

use clap::ValueEnum;
use cxpmd::{MacAddress, Packet, Pool, QueueError};

pub use self::io::Io;
pub use self::mac::Mac;
pub use self::macswap::MacSwap;
pub use self::rxonly::RxOnly;
pub use self::txonly::TxOnly;
use super::{Progress, Settings, Stream};

/// A forwarding mode by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "lower")]
#[non_exhaustive]
pub enum Mode {
    /// Forward frames untouched
    Io,
    /// Forward frames from the sending port's address to its peer's
    Mac,
    /// Forward frames with their two addresses swapped
    MacSwap,
    /// Receive and drop
    RxOnly,
    /// Build and send UDP frames
    TxOnly,
}

impl Mode {
    /// Whether it polls receive queues.
    pub fn receives(self) -> bool {
        self != Self::TxOnly
    }

    /// Whether it uses send queues.
    pub fn sends(self) -> bool {
        self != Self::RxOnly
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| out.pad(value.get_name()))
    }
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
