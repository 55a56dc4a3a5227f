//! The packets that endpoints send each other, each as one DC SEND.
//!
//! A DCT does not tell who sent a message, so every packet starts with its sender's id. Numbers are
//! little-endian.
//!
//! | Offset | Bytes | Holds |
//! |---|---|---|
//! | 0 | 1 | The kind |
//! | 1 | 1 | [`VERSION`] |
//! | 2 | 2 | An envelope's flags |
//! | 4 | 4 | An envelope's CQ data, credit, or an errno |
//! | 8 | 8 | The sender's id |
//! | 16 | 8 | An envelope's tag, or the id of a transfer at the packet's receiver |
//! | 24 | | What else the kind has |

use cxpmd::rdma::{DcEndpoint, Remote};

/// Endpoints talk only to those of the same version.
pub const VERSION: u8 = 1;
/// The most bytes of the application's in one packet.
pub const MAX_PAYLOAD: usize = 8192;
/// The bytes that every packet starts with.
pub const HEADER: usize = 24;
/// The longest packet, which is a full [`Packet::Data`].
pub const MAX_PACKET: usize = HEADER + size_of::<u64>() + MAX_PAYLOAD;

const EAGER: u8 = 1;
const READY_TO_SEND: u8 = 2;
const CLEAR_TO_SEND: u8 = 3;
const DATA: u8 = 4;
const FINISHED: u8 = 5;
const CREDIT: u8 = 6;
const PING: u8 = 7;
const RESET: u8 = 8;
const HELLO: u8 = 9;

const TAGGED: u16 = 1;
const HAS_DATA: u16 = 2;

/// What a message is matched by, and its CQ data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    flags: u16,
    data: u32,
    tag: u64,
}

impl Envelope {
    /// The envelope of a tagged message, or without a `tag` of an untagged one.
    #[inline(always)]
    pub fn new(tag: Option<u64>, data: Option<u32>) -> Self {
        let flags = tag.map_or(0, |_| TAGGED) | data.map_or(0, |_| HAS_DATA);
        Self { flags, data: data.unwrap_or(0), tag: tag.unwrap_or(0) }
    }

    /// Whether it is for a tagged receive.
    #[inline(always)]
    pub fn is_tagged(self) -> bool {
        self.flags & TAGGED != 0
    }

    /// Its tag.
    #[inline(always)]
    pub fn tag(self) -> u64 {
        self.tag
    }

    /// Its CQ data, if it has any.
    #[inline(always)]
    pub fn data(self) -> Option<u32> {
        (self.flags & HAS_DATA != 0).then_some(self.data)
    }
}

/// A message that stays with its sender until it is matched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Announcement {
    /// The sender's id for the transfer.
    pub id: u64,
    /// The message's length.
    pub len: u64,
    /// Its address and rkey, if the sender has registered it.
    pub source: Option<(u64, u32)>,
}

/// A packet of at most [`MAX_PACKET`] bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Packet<'a> {
    /// A whole message.
    Eager(Envelope, &'a [u8]),
    /// The `bytes` from `offset` on, for the receiver's transfer `id`.
    Data { id: u64, offset: u64, bytes: &'a [u8] },
    /// One without a payload.
    Control(Control),
}

/// A packet of the protocol's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Control {
    /// The first packet to a peer, with the way back. The sender's id is this DCT's key.
    Hello([u8; DcEndpoint::BYTES]),
    /// RTS: it starts a rendezvous.
    ReadyToSend(Envelope, Announcement),
    /// CTS: it asks for the first `len` bytes of the sender's transfer `id`, as data for `reply_to`.
    ClearToSend { id: u64, reply_to: u64, len: u64 },
    /// FIN: the sender's transfer `id` has ended, and has failed unless `errno` is 0.
    Finished { id: u64, errno: u32 },
    /// The peer may send so many more bytes.
    Credit(u32),
    /// It asks for a credit packet, or a reset.
    Ping,
    /// Its sender has given up on the peer.
    Reset,
}

#[inline(always)]
fn header(kind: u8, sender: u64, Envelope { flags, data, tag }: Envelope) -> [u8; HEADER] {
    let first = u64::from(u16::from_le_bytes([kind, VERSION]))
        | u64::from(flags) << 16
        | u64::from(data) << 32;
    let words = [first, sender, tag].map(u64::to_le_bytes);
    words.as_flattened().try_into().expect("three words")
}

/// The start of an eager packet. The message follows it.
#[inline(always)]
pub fn eager_header(sender: u64, envelope: Envelope) -> [u8; HEADER] {
    header(EAGER, sender, envelope)
}

/// The start of a data packet. The bytes follow it.
pub fn data_header(sender: u64, id: u64, offset: u64) -> [u8; HEADER + size_of::<u64>()] {
    let mut start = [0; _];
    start[..HEADER].copy_from_slice(&header(DATA, sender, Envelope { flags: 0, data: 0, tag: id }));
    start[HEADER..].copy_from_slice(&offset.to_le_bytes());
    start
}

impl Control {
    /// The longest control packet, which is a hello.
    pub const MAX_BYTES: usize = HEADER + DcEndpoint::BYTES;

    /// Writes the packet to `out`, and returns that part of it.
    pub fn encode(self, sender: u64, out: &mut [u8; Self::MAX_BYTES]) -> &[u8] {
        let mut len = HEADER;
        let mut append = |bytes: &[u8]| {
            out[len..][..bytes.len()].copy_from_slice(bytes);
            len += bytes.len();
        };
        let fields = |data, tag| Envelope { flags: 0, data, tag };
        let (kind, fields) = match self {
            Self::Hello(target) => {
                append(&target);
                (HELLO, fields(0, 0))
            }
            Self::ReadyToSend(envelope, Announcement { id, len, source }) => {
                append(&id.to_le_bytes());
                match source {
                    Some((address, key)) => append(&Remote::new(address, len, key).to_bytes()),
                    None => append(&len.to_le_bytes()),
                }
                (READY_TO_SEND, envelope)
            }
            Self::ClearToSend { id, reply_to, len } => {
                append([reply_to, len].map(u64::to_le_bytes).as_flattened());
                (CLEAR_TO_SEND, fields(0, id))
            }
            Self::Finished { id, errno } => (FINISHED, fields(errno, id)),
            Self::Credit(bytes) => (CREDIT, fields(bytes, 0)),
            Self::Ping => (PING, fields(0, 0)),
            Self::Reset => (RESET, fields(0, 0)),
        };
        out[..HEADER].copy_from_slice(&header(kind, sender, fields));
        &out[..len]
    }
}

#[inline(always)]
fn word(bytes: &[u8]) -> Option<(u64, &[u8])> {
    bytes.split_first_chunk().map(|(word, rest)| (u64::from_le_bytes(*word), rest))
}

/// The kind and version, the sender, the other fields of the header, and what follows it.
#[inline(always)]
fn split(packet: &[u8]) -> Option<([u8; 2], u64, Envelope, &[u8])> {
    let (header, body) = packet.split_first_chunk::<HEADER>()?;
    let [first, sender, tag] =
        std::array::from_fn(|at| u64::from_le_bytes(header.as_chunks().0[at]));
    let envelope = Envelope { flags: (first >> 16) as u16, data: (first >> 32) as u32, tag };
    Some(((first as u16).to_le_bytes(), sender, envelope, body))
}

/// The sender's id, if there is a whole header.
pub fn sender(packet: &[u8]) -> Option<u64> {
    split(packet).map(|(_, sender, ..)| sender)
}

/// The fast path of [`parse`]: the sender, envelope and payload of a valid eager packet.
#[inline(always)]
pub fn parse_eager(packet: &[u8]) -> Option<(u64, Envelope, &[u8])> {
    let (kind, sender, envelope, payload) = split(packet)?;
    let is_valid = kind == [EAGER, VERSION] && envelope.flags <= TAGGED | HAS_DATA;
    (is_valid && payload.len() <= MAX_PAYLOAD).then_some((sender, envelope, payload))
}

/// The sender's id and the packet, or what is wrong with it.
pub fn parse(packet: &[u8]) -> Result<(u64, Packet<'_>), &'static str> {
    let ([kind, version], sender, envelope, body) =
        split(packet).ok_or("it has no whole header")?;
    if version != VERSION {
        return Err("it is of another version of the protocol");
    } else if !(EAGER..=HELLO).contains(&kind) {
        return Err("its kind is unknown");
    } else if envelope.flags > TAGGED | HAS_DATA {
        return Err("it has an unknown flag");
    }
    let packet = parse_body(kind, envelope, body).ok_or("its body does not suit its kind")?;
    Ok((sender, packet))
}

fn parse_body(kind: u8, envelope: Envelope, body: &[u8]) -> Option<Packet<'_>> {
    let only_word = |bytes: &[u8]| bytes.try_into().ok().map(u64::from_le_bytes);
    let id = envelope.tag;
    let control = match kind {
        EAGER => return (body.len() <= MAX_PAYLOAD).then_some(Packet::Eager(envelope, body)),
        DATA => {
            let (offset, bytes) = word(body)?;
            return (bytes.len() <= MAX_PAYLOAD).then_some(Packet::Data { id, offset, bytes });
        }
        HELLO => Control::Hello(body.try_into().ok()?),
        READY_TO_SEND => {
            let (id, rest) = word(body)?;
            let (len, source) = match only_word(rest) {
                Some(len) => (len, None),
                None => {
                    let remote = Remote::from_bytes(rest).ok()?;
                    (remote.len(), Some((remote.address(), remote.key())))
                }
            };
            Control::ReadyToSend(envelope, Announcement { id, len, source })
        }
        CLEAR_TO_SEND => {
            let (reply_to, rest) = word(body)?;
            Control::ClearToSend { id, reply_to, len: only_word(rest)? }
        }
        _ if !body.is_empty() => return None,
        FINISHED => Control::Finished { id, errno: envelope.data },
        CREDIT => Control::Credit(envelope.data),
        PING => Control::Ping,
        _ => Control::Reset,
    };
    Some(Packet::Control(control))
}
