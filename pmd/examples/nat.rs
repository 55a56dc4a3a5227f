//! NAT with port translation for TCP and UDP, on one port. Hosts in 10.0.0.0/8 share a public
//! address, and each frame goes back to the router that it came from. Mappings never expire.
//!
//! ```text
//! cargo run --example nat -- emu,rx_pcap=in.pcap,tx_pcap=out.pcap 192.0.2.1
//! ```

use std::collections::HashMap;
use std::net::Ipv4Addr;

use cxpmd::{Burst, PoolConfig, PortConfig, TxBuffer, update_checksum, update_udp_checksum};

/// Each direction has a send queue, so that neither can fill the other's ring.
const OUTBOUND: usize = 0;
const INBOUND: usize = 1;
const PORTS: std::ops::Range<u16> = 1024..u16::MAX;
const TCP: u8 = 6;
const UDP: u8 = 17;

/// For each direction, the address and port that replace an address and port.
type Mappings = [HashMap<([u8; 4], [u8; 2]), ([u8; 4], [u8; 2])>; 2];

/// Translates an untagged, unfragmented packet without IP options, and gives its direction.
fn translate(frame: &mut [u8], public: [u8; 4], mappings: &mut Mappings) -> Option<usize> {
    let (ethernet, rest) = frame.split_first_chunk_mut::<14>()?;
    let (ip, l4) = rest.split_first_chunk_mut::<20>()?;
    let (protocol, is_fragment) = (ip[9], [ip[6] & 0x3f, ip[7]] != [0, 0]);
    if ethernet[12..] != [8, 0] || ip[0] != 0x45 || is_fragment || ![TCP, UDP].contains(&protocol) {
        return None;
    }
    let direction = if ip[12] == 10 { OUTBOUND } else { INBOUND };
    // The source changes on the way out, and the destination on the way in.
    let (ip, addresses) = ip.split_at_mut(12);
    let address = &mut addresses.as_chunks_mut().0[direction];
    let checksum_word = if protocol == TCP { 8 } else { 3 };
    let [port, checksum] =
        l4.as_chunks_mut().0.get_disjoint_mut([direction, checksum_word]).ok()?;

    let old = (*address, *port);
    if direction == OUTBOUND && !mappings[OUTBOUND].contains_key(&old) {
        let new = (public, PORTS.clone().nth(mappings[OUTBOUND].len())?.to_be_bytes());
        mappings[OUTBOUND].insert(old, new);
        mappings[INBOUND].insert(new, old);
    }
    (*address, *port) = *mappings[direction].get(&old)?;
    *checksum = match protocol {
        TCP => update_checksum(update_checksum(*checksum, old.0, *address), old.1, *port),
        _ => update_udp_checksum(update_udp_checksum(*checksum, old.0, *address), old.1, *port),
    };
    [ip[10], ip[11]] = update_checksum([ip[10], ip[11]], old.0, *address);
    ethernet[..12].rotate_left(6);
    Some(direction)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [name, public] = &arguments[..] else { return Err("usage: nat DEVICE ADDRESS".into()) };
    let public = public.parse::<Ipv4Addr>()?.octets();
    let device = cxpmd::open(name)?;
    device.wait_for_link(cxpmd::Link::TRAINING_TIME)?;
    let mut config = PortConfig::default();
    config.tx_queues = 2;
    let mut ethernet = device.open_port(&config, &device.create_pool(&PoolConfig::default())?)?;
    let (rx, tx) = (&mut ethernet.rx[0], &mut ethernet.tx);

    // With room for every port, the loop never allocates.
    let mut mappings = [(); 2].map(|()| HashMap::with_capacity(PORTS.len()));
    let (mut burst, mut buffer, mut drained) = (Burst::new(32), TxBuffer::new(2, 32)?, false);
    loop {
        // Receiving only when nothing waits means that a whole burst fits in either batch.
        while buffer.flush(tx)? > 0 {}
        if rx.rx_burst(&mut burst)? == 0 {
            if drained {
                break;
            }
            drained = device.is_drained()?;
        }
        for mut packet in burst.drain() {
            if let Some(direction) = translate(packet.data_mut(), public, &mut mappings) {
                buffer.push(tx, direction, packet)?;
            }
        }
    }

    tx.iter_mut().try_for_each(|queue| queue.flush(std::time::Duration::from_secs(10)))?;
    let [out, back] = [OUTBOUND, INBOUND].map(|direction| tx[direction].stats().packets);
    println!("received {}, sent {out} out and {back} in", rx.stats().packets);
    drop(ethernet);
    Ok(device.close()?)
}
