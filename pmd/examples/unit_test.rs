//! A unit test of a packet function, on the real driver and a model that moves only when stepped.
//! It needs no card, root or thread, and every run is the same.
//!
//! ```text
//! cargo test --example unit_test
//! ```

use std::error::Error;
use std::time::Duration;

use cxpmd::emu::{Pace, wire};
use cxpmd::{Burst, Checksum, Device, Packet, PoolConfig, PortConfig};

/// The function under test: turns a valid UDP datagram into its own reply.
fn echo(packet: &mut Packet) -> bool {
    let is_valid = packet.l4_checksum() == Checksum::Good;
    let frame = packet.data_mut();
    if !is_valid || frame[12..15] != [8, 0, 0x45] || frame[23] != 17 {
        return false;
    }
    // Swap the MAC addresses, the IP addresses and the ports. That changes no checksum.
    for (start, len) in [(0, 6), (26, 4), (34, 2)] {
        frame[start..start + 2 * len].rotate_left(len);
    }
    true
}

/// The frames that a port running `echo` sends when it receives `frames`.
fn replies_to(frames: &[Vec<u8>]) -> Result<Vec<Vec<u8>>, Box<dyn Error>> {
    let (cable, far_end) = wire::memory();
    let device = Device::open_on_wire(&"emu,mac=02:00:00:00:00:01".parse()?, cable, Pace::Stepped)?;
    let model = device.model().ok_or("not the model")?;
    let pool = device.create_pool(&PoolConfig::default())?;
    let mut ethernet = device.open_port(&PortConfig::default(), &pool)?;

    frames.iter().for_each(|frame| far_end.inject(frame));
    model.step(Duration::from_millis(1));
    let mut burst = Burst::new(frames.len());
    ethernet.rx[0].rx_burst(&mut burst)?;
    burst.retain(echo);
    ethernet.tx[0].tx_burst(&mut burst)?;
    while ethernet.tx[0].reclaim()? > 0 {
        model.step(Duration::from_millis(1));
    }
    Ok(far_end.take_sent())
}

/// A datagram from one numbered host to another.
fn datagram(from: u8, to: u8) -> Vec<u8> {
    let mut frame = Vec::new();
    etherparse::PacketBuilder::ethernet2([2, 0, 0, 0, 0, from], [2, 0, 0, 0, 0, to])
        .ipv4([198, 18, 0, from], [198, 18, 0, to], 64)
        .udp(from.into(), to.into())
        .write(&mut frame, b"long enough not to be padded")
        .expect("a vector takes any length");
    frame
}

#[test]
fn a_datagram_comes_back_to_its_sender() {
    assert_eq!(replies_to(&[datagram(9, 1)]).unwrap(), [datagram(1, 9)]);
}

#[test]
fn a_damaged_datagram_and_another_host_s_get_no_reply() {
    let mut damaged = datagram(9, 1);
    damaged[50] ^= 1;
    let replies = replies_to(&[damaged, datagram(9, 2), datagram(8, 1)]).unwrap();
    assert_eq!(replies, [datagram(1, 8)]);
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("{:02x?}", replies_to(&[datagram(9, 1)])?);
    Ok(())
}
