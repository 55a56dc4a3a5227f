//! A port whose frames come back to it inside the card.

use cxpmd::{Burst, Device, Ethernet, MacAddress, Packet, Pool, PoolConfig, PortConfig};
use etherparse::{Ethernet2Header, PacketBuilder, PacketBuilderStep};

use super::check::{Outcome, Stop, ensure, pattern, wait_for, with};

/// From the range that is kept for documentation, so that a frame that strays reaches nobody.
pub const HOSTS: [[u8; 4]; 2] = [[192, 0, 2, 1], [192, 0, 2, 2]];
pub const UDP_HEADERS: usize = 42;

pub struct LoopedPort {
    pub ethernet: Ethernet,
    pub pool: Pool,
    mac: MacAddress,
}

/// A packet, and the queue that it came on.
pub type Received = (usize, Packet);

impl LoopedPort {
    pub fn open(device: &Device, change: impl FnOnce(&mut PortConfig)) -> Outcome<Self> {
        let mut config = with(|config: &mut PortConfig| {
            (config.loopback, config.rx_descriptors, config.tx_descriptors) = (true, 256, 256);
        });
        change(&mut config);
        let pool = device.create_pool(&with(|pool: &mut PoolConfig| pool.buffers = 4096))?;
        Ok(Self { ethernet: device.open_port(&config, &pool)?, pool, mac: device.mac() })
    }

    pub fn header(&self) -> PacketBuilderStep<Ethernet2Header> {
        PacketBuilder::ethernet2(self.mac.0, self.mac.0)
    }

    /// A UDP frame of `len` bytes between these ports.
    pub fn udp(&self, ports: [u16; 2], len: usize) -> Vec<u8> {
        self.udp_between(HOSTS, ports, len)
    }

    pub fn udp_between(&self, hosts: [[u8; 4]; 2], ports: [u16; 2], len: usize) -> Vec<u8> {
        let (builder, mut frame) = (self.header().ipv4(hosts[0], hosts[1], 1), Vec::new());
        let written =
            builder.udp(ports[0], ports[1]).write(&mut frame, &pattern(len - UDP_HEADERS));
        written.expect("the checks' frames are short enough");
        frame
    }

    pub fn packet(&self, frame: &[u8]) -> Outcome<Packet> {
        self.pool.packet_from(frame).ok_or_else(|| Stop::Broken("the pool is empty".into()))
    }

    /// Sends `packets`, and waits until `count` frames have come back.
    pub fn exchange(&mut self, packets: Vec<Packet>, count: usize) -> Outcome<Vec<Received>> {
        let received = self.exchange_until(packets, |received| received.len() >= count)?;
        ensure(received.len() == count, || format!("{} frames came, not {count}", received.len()))?;
        Ok(received)
    }

    pub fn exchange_until(
        &mut self,
        packets: Vec<Packet>,
        is_all: impl Fn(&[Received]) -> bool,
    ) -> Outcome<Vec<Received>> {
        let (mut unsent, mut arrived) = (Burst::new(packets.len()), Burst::new(32));
        packets.into_iter().for_each(|packet| drop(unsent.push(packet)));
        let mut received = Vec::new();
        wait_for("a looped frame", || {
            self.ethernet.tx[0].tx_burst(&mut unsent)?;
            let in_flight = self.ethernet.tx[0].reclaim()?;
            for (index, queue) in self.ethernet.rx.iter_mut().enumerate() {
                queue.rx_burst(&mut arrived)?;
                // The network may send broadcasts meanwhile.
                let is_ours = |packet: &Packet| packet.data().get(6..12) == Some(&self.mac.0);
                received.extend(arrived.drain().filter(is_ours).map(|packet| (index, packet)));
            }
            Ok((is_all(&received) && unsent.is_empty() && in_flight == 0).then_some(()))
        })?;
        Ok(received)
    }

    /// Sends `frames`, which must all come back unchanged, in any order.
    pub fn echo(&mut self, frames: &[Vec<u8>]) -> Outcome<Vec<Received>> {
        let packets = frames.iter().map(|frame| self.packet(frame)).collect::<Outcome<_>>()?;
        let mut received = self.exchange(packets, frames.len())?;
        let place =
            |(_, packet): &Received| frames.iter().position(|frame| *frame == packet.to_vec());
        received.sort_by_cached_key(place);
        let is_whole = received.iter().zip(frames).all(|(came, frame)| came.1.to_vec() == *frame);
        ensure(is_whole, || "a frame came back changed".into())?;
        Ok(received)
    }

    /// Sends one packet, and gives what comes back.
    pub fn loop_back(&mut self, packet: Packet) -> Outcome<Packet> {
        Ok(self.exchange(vec![packet], 1)?.remove(0).1)
    }

    pub fn statistic(&self, name: &str) -> Outcome<u64> {
        let all = self.ethernet.port.monitor().xstats()?;
        let value = all.into_iter().find(|known| known.name == name).and_then(|known| known.value);
        value.ok_or_else(|| Stop::Unsupported(format!("the function cannot read {name}")))
    }
}
