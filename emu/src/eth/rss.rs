//! RSS: the hash that spreads frames over the RQs of an RQT.

use std::array;

use cxpmd_prm::{HashField, RssHashType};

use super::steering::Frame;
use crate::port::headers::Transport;

/// What a TIR hashes, and how.
pub(super) struct Rss {
    pub function: Function,
    pub is_symmetric: bool,
    /// Whether it hashes the headers inside a tunnel.
    pub is_inner: bool,
    pub is_v6: bool,
    pub transport: Transport,
    /// A bit for each [`HashField`].
    pub fields: u32,
}

pub(super) enum Function {
    /// A table for each byte of the input, with what each value of that byte XORs into the hash.
    Toeplitz(Box<[[u32; 256]]>),
    InvertedXor8,
}

impl Function {
    /// `key` has 40 bytes, which is enough for two IPv6 addresses and two ports.
    pub fn toeplitz(key: &[u8]) -> Self {
        // Each set bit of the input XORs in the 32 bits of the key that start at its position, so
        // one input byte depends on 5 key bytes. A value's entry is that of its lowest set bit,
        // XORed with the entry, already built, of the value without that bit.
        let tables = key.windows(5).map(|window| {
            let bits = window.iter().fold(0u64, |bits, &byte| bits << 8 | u64::from(byte));
            let mut table = [0; 256];
            for value in 1..table.len() {
                let lowest = (bits >> (value.trailing_zeros() + 1)) as u32;
                table[value] = table[value & (value - 1)] ^ lowest;
            }
            table
        });
        Self::Toeplitz(tables.collect())
    }
}

/// A hash of the `position` bytes that have been fed so far.
struct Hasher<'a> {
    function: &'a Function,
    position: usize,
    hash: u32,
}

impl Hasher<'_> {
    #[inline(always)]
    fn feed<const LEN: usize>(&mut self, bytes: [u8; LEN]) {
        let start = self.position;
        self.position += LEN;
        self.hash ^= match self.function {
            Function::Toeplitz(tables) => {
                let tables = &tables[start..start + LEN];
                (0..LEN).fold(0, |hash, at| hash ^ tables[at][usize::from(bytes[at])])
            }
            // ASSUMED: the bytes' XOR with its bits reversed, as Linux's table order suggests.
            Function::InvertedXor8 => {
                bytes.iter().fold(0, |hash, byte| hash ^ byte).reverse_bits().into()
            }
        };
    }
}

impl Rss {
    /// The hash and its `rss_hash_type`.
    ///
    /// ASSUMED: headers of another protocol than the TIR's count for nothing.
    #[inline]
    pub fn hash(&self, Frame { bytes: frame, parsed }: Frame) -> (u32, u8) {
        let inner = || parsed.tunnel.as_ref().and_then(|tunnel| tunnel.inner.ip);
        let ip = if self.is_inner { inner() } else { parsed.outer.ip };
        let Some(ip) = ip.filter(|ip| ip.is_v6 == self.is_v6) else { return (0, 0) };
        let mut hasher = Hasher { function: &self.function, position: 0, hash: 0 };
        let mut kind = 0;
        let addresses = ip.addresses(frame);
        let fields = [HashField::SRC_IP, HashField::DST_IP];
        let has_addresses = match (addresses.as_chunks::<4>().0, addresses.as_chunks::<16>().0) {
            (&[source, destination], _) => self.feed_pair(&mut hasher, fields, source, destination),
            (_, &[source, destination]) => self.feed_pair(&mut hasher, fields, source, destination),
            _ => false,
        };
        if has_addresses {
            kind |= if ip.is_v6 { RssHashType::IPV6.0 } else { RssHashType::IPV4.0 };
        }
        let [source, destination] = ip.ports(frame).map(u16::to_be_bytes);
        let fields = [HashField::L4_SPORT, HashField::L4_DPORT];
        if ip.transport == Some(self.transport)
            && self.feed_pair(&mut hasher, fields, source, destination)
        {
            kind |= match self.transport {
                Transport::Tcp => RssHashType::L4_TCP.0,
                Transport::Udp => RssHashType::L4_UDP.0,
            };
        }
        (hasher.hash, kind)
    }

    /// Hashes those of a source and a destination that are selected, and says whether any is.
    #[inline(always)]
    fn feed_pair<const LEN: usize>(
        &self,
        hasher: &mut Hasher,
        fields: [HashField; 2],
        source: [u8; LEN],
        destination: [u8; LEN],
    ) -> bool {
        let selected = fields.map(|field| self.fields >> field.0 & 1 != 0);
        if self.is_symmetric && selected == [true; 2] {
            // ASSUMED: how a card makes its input symmetric.
            hasher.feed::<LEN>(array::from_fn(|at| source[at] | destination[at]));
            hasher.feed::<LEN>(array::from_fn(|at| source[at] ^ destination[at]));
            return true;
        }
        if selected[0] {
            hasher.feed(source);
        }
        if selected[1] {
            hasher.feed(destination);
        }
        selected != [false; 2]
    }
}
