//! A multicast router on one port. It replicates each IPv4 multicast datagram onto some VLANs, and
//! fragments it where a VLAN's MTU is smaller. No payload is copied: each frame that leaves is a
//! private header in front of shared bytes.
//!
//! ```text
//! cargo run --example multicast -- emu,rx_pcap=in.pcap,tx_pcap=out.pcap 10:1500 20:576
//! ```

use std::error::Error;
use std::time::Duration;

use cxpmd::{Burst, Checksum, L3Type, Packet, Pool, PoolConfig, PortConfig};
use etherparse::{IpFragOffset, Ipv4Header};

const ETHERNET: usize = 14;

/// Adds to `out` the frames for each VLAN and its MTU. `None` if the datagram is not for routing.
fn replicate(
    packet: Packet,
    vlans: &[(u16, u16)],
    pool: &Pool,
    out: &mut Vec<Packet>,
) -> Option<()> {
    let kind = packet.packet_type();
    (kind.l3 == Some(L3Type::Ipv4) && !kind.is_tagged).then_some(())?;
    let ethernet: [u8; ETHERNET] = *packet.data().first_chunk()?;
    let (mut ip, _) = Ipv4Header::from_slice(&packet.data()[ETHERNET..]).ok()?;
    let is_sound = packet.ip_checksum() == Checksum::Good && ip.options.is_empty();
    (is_sound && ip.destination[0] >> 4 == 0xe && ip.time_to_live > 1).then_some(())?;
    ip.time_to_live -= 1;
    let payload = ETHERNET + ip.header_len()..ETHERNET + usize::from(ip.total_len);
    let payload = packet.share().slice(payload)?;

    for &(vlan, mtu) in vlans.iter().filter(|(_, mtu)| ip.total_len <= *mtu || !ip.dont_fragment) {
        // Every fragment but the last has a multiple of 8 bytes.
        let room = usize::from(mtu) - ip.header_len();
        let room = if payload.len() > room { room & !7 } else { room };
        let (mut rest, mut header) = (payload.clone(), ip.clone());
        while !rest.is_empty() {
            let offset = ip.fragment_offset.value() + ((payload.len() - rest.len()) / 8) as u16;
            let piece = rest.split_to(room);
            header.fragment_offset = IpFragOffset::try_new(offset).ok()?;
            header.more_fragments = ip.more_fragments || !rest.is_empty();
            header.set_payload_len(piece.len()).ok()?;
            let mut frame = pool.attach(piece).ok()?;
            frame.prepend(header.header_len()).ok()?.copy_from_slice(&header.to_bytes());
            frame.prepend(ETHERNET).ok()?.copy_from_slice(&ethernet);
            frame.request_ip_checksum();
            frame.request_vlan(vlan);
            out.push(frame);
        }
    }
    Some(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let usage = "usage: multicast DEVICE VLAN:MTU... (an MTU is 68 to 1500)";
    let parse = |text: String| {
        let (vlan, mtu) = text.split_once(':')?;
        Some((vlan.parse().ok()?, mtu.parse().ok().filter(|mtu| (68..=1500).contains(mtu))?))
    };
    let vlans: Vec<_> = std::env::args().skip(2).map(parse).collect::<Option<_>>().ok_or(usage)?;
    let device = cxpmd::open(&std::env::args().nth(1).ok_or(usage)?)?;
    device.wait_for_link(cxpmd::Link::TRAINING_TIME)?;
    let pool = device.create_pool(&PoolConfig::default())?;
    let mut config = PortConfig::default();
    config.all_multicast = true;
    let mut ethernet = device.open_port(&config, &pool)?;
    let (rx, tx) = (&mut ethernet.rx[0], &mut ethernet.tx[0]);

    let (mut received, mut sending) = (Burst::new(32), Burst::new(32));
    let (mut frames, mut drained) = (Vec::new(), false);
    while rx.rx_burst(&mut received)? > 0 || !drained {
        drained = received.is_empty() && device.is_drained()?;
        received.iter().for_each(Packet::prefetch);
        received.drain().for_each(|packet| _ = replicate(packet, &vlans, &pool, &mut frames));
        frames.iter_mut().for_each(|it| it.data_mut()[6..12].copy_from_slice(&device.mac().0));
        let mut waiting = frames.drain(..);
        while sending.fill_from(&mut waiting) > 0 || !sending.is_empty() {
            tx.tx_burst(&mut sending)?;
        }
    }

    tx.flush(Duration::from_secs(10))?;
    let sent = tx.stats();
    println!("received {}, sent {}, copied {}", rx.stats().packets, sent.packets, sent.copied);
    drop(ethernet);
    Ok(device.close()?)
}
