//! A UDP load balancer. It wraps each datagram in IPv4 and UDP (Linux's `ip fou` unwraps it) for
//! the backend that its flow hashes to. The card checks, hashes and fills in all checksums.
//!
//! ```text
//! cargo run --example udp_balancer -- emu,gen=64,count=1000,tx_pcap=out.pcap 198.18.1.1 198.18.1.2
//! ```

use std::env;
use std::error::Error;
use std::net::Ipv4Addr;
use std::time::Duration;

use cxpmd::{Burst, Checksum, Packet, PoolConfig, PortConfig};

const OWN_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 100);
const TUNNEL_PORT: u16 = 5555;
const ETHERNET: usize = 14;
/// The outer IPv4 and UDP headers.
const TUNNEL: usize = 20 + 8;
const UDP: u8 = 17;

/// Encapsulates a frame for its backend, and addresses it to the router that it came from.
fn encapsulate(packet: &mut Packet, backends: &[Ipv4Addr]) -> Option<()> {
    let head: [u8; 24] = *packet.data().first_chunk()?;
    let is_valid = [packet.ip_checksum(), packet.l4_checksum()] == [Checksum::Good; 2];
    if head[12..14] != [8, 0] || head[23] != UDP || !is_valid {
        return None;
    }
    let hash = packet.rss_hash();
    let backend = backends[hash as usize % backends.len()];
    let inner_len = u16::from_be_bytes([head[16], head[17]]);
    let outer_len = inner_len.checked_add(TUNNEL as u16)?;

    // A short frame has padding, which is no part of the datagram.
    packet.truncate(ETHERNET + usize::from(inner_len));
    packet.prepend(TUNNEL).ok()?;
    let headers: [&[u8]; 11] = [
        &head[6..12],
        &head[..6],
        &[8, 0, 0x45, 0],
        &outer_len.to_be_bytes(),
        &[0, 0, 0x40, 0, 64, UDP, 0, 0],
        &OWN_ADDRESS.octets(),
        &backend.octets(),
        // A source port for each flow, from the dynamic range, lets the backend's RSS spread them.
        &(0xc000 | (hash >> 16) as u16).to_be_bytes(),
        &TUNNEL_PORT.to_be_bytes(),
        &(outer_len - 20).to_be_bytes(),
        &[0, 0],
    ];
    let mut place = packet.data_mut();
    for field in headers {
        place.split_off_mut(..field.len())?.copy_from_slice(field);
    }
    packet.request_ip_checksum();
    packet.request_l4_checksum();
    Some(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let backends = env::args().skip(2).map(|text| text.parse()).collect::<Result<Vec<_>, _>>()?;
    let name = env::args().nth(1).filter(|_| !backends.is_empty());
    let device = cxpmd::open(&name.ok_or("usage: udp_balancer DEVICE BACKEND...")?)?;
    device.wait_for_link(cxpmd::Link::TRAINING_TIME)?;
    let pool = device.create_pool(&PoolConfig::default())?;
    let mut config = PortConfig::default();
    config.mtu += TUNNEL;
    let mut ethernet = device.open_port(&config, &pool)?;
    let (rx, tx) = (&mut ethernet.rx[0], &mut ethernet.tx[0]);

    let (mut burst, mut drained) = (Burst::new(32), false);
    loop {
        if rx.rx_burst(&mut burst)? == 0 {
            if drained {
                break;
            }
            drained = device.is_drained()?;
        }
        burst.retain(|packet| encapsulate(packet, &backends).is_some());
        while !burst.is_empty() {
            tx.tx_burst(&mut burst)?;
        }
    }

    tx.flush(Duration::from_secs(10))?;
    println!("received {}, sent {}", rx.stats().packets, tx.stats().packets);
    drop(ethernet);
    Ok(device.close()?)
}
