use std::net::Ipv4Addr;

use cxpmd::{MacAddress, QueueError};

use super::forward::{ADDRESSES_LEN, Egress, Forward};
use crate::testpmd::layers::{self, Ip, Layers, set_word, swap_halves, word};
use crate::testpmd::{Progress, Settings, Stream};

/// Ethernet and IPv4, the lengths of their addresses, and the operation.
const ARP_REQUEST: [u8; 8] = [0, 1, 8, 0, 6, 4, 0, 1];
const ARP_REPLY: u8 = 2;
const ARP_LEN: usize = 28;
/// The type and the code.
const ECHO_REQUEST: u16 = 0x0800;
const ECHO_REPLY: u16 = 0;
const ECHO_LEN: usize = 8;

/// Answers ARP requests and pings for any IPv4 address, and drops all else.
#[derive(Debug)]
pub struct IcmpEcho {
    mac: MacAddress,
}

impl Forward for IcmpEcho {
    fn new(_: &Settings, egress: &Egress) -> Self {
        Self { mac: egress.mac }
    }

    #[inline(always)]
    fn step(&mut self, stream: &mut Stream) -> Result<Progress, QueueError> {
        stream.forward(|burst| burst.retain(|packet| self.answer(packet.data_mut()).is_some()))
    }
}

impl IcmpEcho {
    /// Turns a request into its reply.
    fn answer(&self, frame: &mut [u8]) -> Option<()> {
        let layers = Layers::of(frame)?;
        match &layers.ip {
            Some(ip) => answer_ping(frame, layers.l3, ip)?,
            None if layers.ether_type == layers::ARP => {
                self.answer_arp(frame[layers.l3..].first_chunk_mut()?)?;
                frame[..ADDRESSES_LEN / 2].copy_from_slice(&self.mac.0);
            }
            None => return None,
        }
        swap_halves(&mut frame[..ADDRESSES_LEN]);
        Some(())
    }

    fn answer_arp(&self, message: &mut [u8; ARP_LEN]) -> Option<()> {
        let (kind, parties) = message.split_at_mut(ARP_REQUEST.len());
        (*kind == ARP_REQUEST).then_some(())?;
        kind[ARP_REQUEST.len() - 1] = ARP_REPLY;
        swap_halves(parties);
        parties[..self.mac.0.len()].copy_from_slice(&self.mac.0);
        Some(())
    }
}

fn answer_ping(frame: &mut [u8], l3: usize, ip: &Ip) -> Option<()> {
    let echo = frame[ip.l4..].first_chunk_mut::<ECHO_LEN>()?;
    let is_icmp = ip.is_v4 && ip.protocol == layers::ICMP && !ip.is_fragment;
    (is_icmp && word(echo, 0) == ECHO_REQUEST).then_some(())?;
    // An incremental checksum update: take the old type out of the sum. The new one adds 0.
    let rest = layers::add(!word(echo, 2), !ECHO_REQUEST);
    set_word(echo, 0, ECHO_REPLY);
    // One's complement has two zeros, and an all-zero reply needs the checksum 0xffff.
    set_word(echo, 2, if rest == !0 { !0 } else { !rest });

    let addresses = &mut frame[ip.addresses.clone()];
    swap_halves(addresses);
    let (source, asker) = addresses.split_first_chunk_mut()?;
    if Ipv4Addr::from(*source).is_multicast() {
        // A reply cannot come from a multicast address. As testpmd does, use the other host address
        // of the requester's /30.
        source.copy_from_slice(asker);
        source[3] = source[3] & !3 | if source[3] & 3 == 1 { 2 } else { 1 };
        layers::set_ipv4_checksum(&mut frame[l3..ip.l4]);
    }
    Some(())
}
