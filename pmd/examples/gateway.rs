//! A gateway that puts a DC server on UDP port 7000, copies no payload, and sleeps when it is idle.
//!
//! Each datagram goes to the server as a message, behind the client's MAC address, IPv4 address
//! and port. A message that starts with those 12 bytes goes back as a datagram, and an empty one
//! ends the gateway. It prints the endpoint to send them to.
//!
//! ```text
//! cargo run --example gateway -- emu,link=/tmp/lan,ip=10.0.0.1/24 SERVER-ENDPOINT
//! ```

use std::{env::args, error::Error, net::IpAddr, time::Duration};

use cxpmd::rdma::{Buffer, Path, Request};
use cxpmd::{Burst, Checksum, Framing, Packet, Waitable};
use etherparse::{IpNumber, Ipv4Header};

const PORT: [u8; 2] = 7000u16.to_be_bytes();
const BURST: usize = 32;

/// Puts the client's addresses in place of the headers. `None` if it is not a datagram for `own`.
fn request(mut packet: Packet, own: [u8; 4]) -> Option<Packet> {
    let old: [u8; 42] = *packet.data().first_chunk()?;
    let is_udp = old[12..15] == [8, 0, 0x45] && old[23] == IpNumber::UDP.0;
    let is_ours = is_udp && old[30..34] == own && old[36..38] == PORT;
    (is_ours && packet.l4_checksum() == Checksum::Good).then_some(())?;
    packet.truncate(34 + usize::from(u16::from_be_bytes([old[38], old[39]])));
    packet.trim_front(old.len()).ok()?;
    for field in [&old[34..36], &old[26..30], &old[6..12]] {
        packet.prepend(field.len()).ok()?.copy_from_slice(field);
    }
    Some(packet)
}

/// Takes the client's addresses off a message, and returns the headers that go in their place.
fn reply(message: &mut Buffer, mac: [u8; 6], own: [u8; 4]) -> Option<[u8; 42]> {
    let client: [u8; 12] = *message.first_chunk()?;
    message.trim_front(client.len()).ok()?;
    let (len, to) = (8 + message.len() as u16, *client[6..].first_chunk()?);
    let ip = Ipv4Header::new(len, 64, IpNumber::UDP, own, to).ok()?.to_bytes();
    let fields = [&client[..6], &mac, &[8, 0], &ip, &PORT, &client[10..], &len.to_be_bytes()];
    let mut bytes = fields.into_iter().flatten().copied();
    Some(std::array::from_fn(|_| bytes.next().unwrap_or(0)))
}

fn main() -> Result<(), Box<dyn Error>> {
    let usage = "usage: gateway DEVICE SERVER-ENDPOINT (the device needs an IPv4 address)";
    let device = cxpmd::open(&args().nth(1).ok_or(usage)?)?;
    device.wait_for_link(cxpmd::Link::TRAINING_TIME)?;
    let (rdma, pool) = (device.rdma()?, device.create_pool(&Default::default())?);
    let IpAddr::V4(own) = rdma.addresses()[0].ip() else { return Err(usage.into()) };
    let server = rdma.address_handle(&args().nth(2).ok_or(usage)?.parse()?, &Path::default())?;
    let mut ethernet = device.open_port(&Default::default(), &pool)?;
    let (rx, tx) = (&mut ethernet.rx[0], &mut ethernet.tx[0]);
    let (mut dci, mac) = (rdma.create_dci(&Default::default())?, device.mac().0);
    let mut adapter = rdma.create_packet_adapter(&pool, dci.room())?;
    adapter.add_source(rx)?;
    // So few buffers that the send queue always has room for one.
    let mut inbox = rdma.create_receive_queue(&Default::default())?;
    rdma.create_buffers(256, 2048)?.into_iter().try_for_each(|buffer| inbox.post(buffer))?;
    let target = rdma.create_dct(&Default::default(), &inbox)?;
    println!("{}", target.endpoint());

    let mut burst = Burst::new(BURST);
    loop {
        while let Some(done) = dci.poll() {
            done.result?;
            adapter.packet_of(done.buffer.ok_or("a send gives its buffer back")?)?;
        }
        let has_room = dci.room() >= BURST;
        let mut is_idle = !has_room || rx.rx_burst(&mut burst)? == 0;
        for packet in burst.drain().filter_map(|packet| request(packet, own.octets())) {
            dci.enqueue(&server, Request::send(adapter.buffer_of(packet)?))?;
        }
        dci.ring_doorbell();

        while let Some(mut buffer) = tx.poll_buffer()? {
            buffer.reset();
            inbox.post(buffer)?;
        }
        while let Some(mut arrival) = inbox.poll() {
            if let Some(headers) = reply(&mut arrival.buffer, mac, own.octets()) {
                let framing = Framing::with_header(&headers).ip_checksum().l4_checksum();
                tx.enqueue_buffer(arrival.buffer, framing)?;
            } else if arrival.len == 0 && arrival.result.is_ok() {
                return Ok(());
            } else {
                inbox.post(arrival.buffer)?;
            }
            is_idle = false;
        }
        tx.ring_doorbell();
        if is_idle {
            let mut queues: [&mut dyn Waitable; 4] = [&mut dci, &mut inbox, tx, rx];
            cxpmd::wait_any(&mut queues[..3 + usize::from(has_room)], Duration::MAX)?;
        }
    }
}
