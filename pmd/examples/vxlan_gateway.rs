//! A VXLAN gateway. It bridges a LAN to one VNI of one remote tunnel endpoint, on several cores.
//!
//! The LAN's port hashes each frame, and the underlay's port the frame inside each tunnel, both with
//! one symmetric hash. So both directions of a flow meet on one core, whose table of flows needs no
//! lock. The card merges the LAN's TCP segments, and cuts them again inside the tunnel.
//!
//! It runs until its input ends, and then lists each core's TCP flows over IPv4.
//!
//! ```text
//! cargo run --release --example vxlan_gateway -- emu,tap=lan0 emu,tap=wan0 \
//!     192.0.2.2 192.0.2.1 02:00:00:00:00:01 42 0 1
//! ```

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;
use std::{env, error::Error, io};

use cxpmd::{Burst, Checksum, Ethernet, FlowPattern, FlowRule, FlowTarget, L3Type, L4Type};
use cxpmd::{MacAddress, Packet, PoolConfig, PortConfig, Rss, RxQueue, Stop, Tso, Tunnel};
use cxpmd::{TxQueue, Worker};

const USAGE: &str = "usage: vxlan_gateway LAN UNDERLAY OWN-IP REMOTE-IP NEXT-HOP-MAC VNI CORE...";
/// Ethernet, IPv4, UDP and VXLAN.
const OUTER_LEN: usize = 50;
/// The type of ARP, and a request's start: Ethernet, IPv4, their lengths, and the operation.
const ARP_REQUEST: [u8; 10] = [8, 6, 0, 1, 8, 0, 6, 4, 0, 1];

/// For both ends of a connection, the frames that went into the tunnel and those that came out.
type Flows = BTreeMap<[SocketAddrV4; 2], [u64; 2]>;

struct Gateway {
    /// The outer headers, but for their lengths and the source port.
    outer: [u8; OUTER_LEN],
    flows: Flows,
}

impl Gateway {
    fn count(&mut self, frame: &[u8], direction: usize) {
        let Some(start) = frame.first_chunk::<38>() else { return };
        if start[12..15] == [8, 0, 0x45] && start[23] == 6 {
            let mut ends = [(26, 34), (30, 36)].map(|(ip, port)| {
                let ip = Ipv4Addr::from(std::array::from_fn::<u8, 4, _>(|at| start[ip + at]));
                SocketAddrV4::new(ip, u16::from_be_bytes([start[port], start[port + 1]]))
            });
            ends.sort_unstable();
            self.flows.entry(ends).or_default()[direction] += 1;
        }
    }

    fn encapsulate(&mut self, packet: &mut Packet) -> Option<()> {
        self.count(packet.data(), 0);
        let (len, hash) = (packet.len() as u16, packet.rss_hash() as u16);
        let segmentation = packet.lro_segments().map(|segments| {
            let tcp = if packet.packet_type().l3 == Some(L3Type::Ipv4) { 34 } else { 54 };
            let headers = tcp + u16::from(packet.data()[usize::from(tcp) + 12] >> 4) * 4;
            let mss = (len - headers).div_ceil(segments as u16);
            Tso { header_len: OUTER_LEN as u16 + headers, mss }
        });
        let outer = packet.prepend(OUTER_LEN).ok()?;
        outer.copy_from_slice(&self.outer);
        // The source port follows the flow, so that routers and receivers can spread flows too.
        for (at, word) in [(16, len + 36), (34, 0xc000 | hash), (38, len + 16)] {
            outer[at..at + 2].copy_from_slice(&word.to_be_bytes());
        }
        match segmentation {
            Some(tso) => packet.request_inner_tso(Tunnel::Vxlan, tso),
            None => packet.request_ip_checksum(),
        }
        Some(())
    }

    fn decapsulate(&mut self, packet: &mut Packet) -> Option<()> {
        let tunnel = packet.tunnel()?;
        let is_tcp = packet.inner_packet_type()?.l4 == Some(L4Type::Tcp);
        let verdicts = [packet.inner_ip_checksum(), packet.inner_l4_checksum()];
        (!verdicts.contains(&Checksum::Bad)).then_some(())?;
        packet.trim_front(tunnel.len).ok()?;
        if is_tcp {
            self.count(packet.data(), 1);
        }
        Some(())
    }

    /// Turns an ARP request for the gateway's address into its reply.
    fn answer(&self, packet: &mut Packet) -> Option<()> {
        let (mac, ip) = (&self.outer[6..12], &self.outer[26..30]);
        let frame = packet.data_mut().first_chunk_mut::<42>()?;
        (frame[12..22] == ARP_REQUEST && frame[38..] == *ip).then_some(())?;
        frame.copy_within(22..32, 32);
        frame.copy_within(6..12, 0);
        for (at, bytes) in [(6, mac), (21, &[2]), (22, mac), (28, ip)] {
            frame[at..at + bytes.len()].copy_from_slice(bytes);
        }
        Some(())
    }

    /// Of each pair of queues, the first is the LAN's.
    fn run(
        mut self,
        mut rx: [RxQueue; 2],
        mut tx: [TxQueue; 2],
        stop: &Stop,
    ) -> cxpmd::Result<Flows> {
        let [mut burst, mut arrivals, mut replies] = [32; 3].map(Burst::new);
        let send = |tx: &mut TxQueue, burst: &mut Burst| tx.tx_burst(burst).map(|_| burst.clear());
        while !stop.requested() {
            let mut received = rx[0].rx_burst(&mut burst)?;
            burst.retain(|packet| self.encapsulate(packet).is_some());
            send(&mut tx[1], &mut burst)?;

            received += rx[1].rx_burst(&mut arrivals)?;
            for mut packet in arrivals.drain() {
                if self.decapsulate(&mut packet).is_some() {
                    burst.push(packet).expect("all hold as many");
                } else if self.answer(&mut packet).is_some() {
                    replies.push(packet).expect("all hold as many");
                }
            }
            send(&mut tx[0], &mut burst)?;
            send(&mut tx[1], &mut replies)?;
            if received == 0 {
                let [lan, underlay] = &mut rx;
                cxpmd::wait_any(&mut [lan, underlay], Duration::from_millis(100))?;
            }
        }
        Ok(self.flows)
    }
}

/// Lets only ARP, and this VNI from the remote endpoint, reach the queues.
fn steer(underlay: &mut Ethernet, mut rss: Rss, remote: Ipv4Addr, vni: u32) -> cxpmd::Result<()> {
    let [mut tunnel, mut arp] = <[FlowPattern; 2]>::default();
    (tunnel.tunnel, tunnel.tunnel_id) = (Some(Tunnel::Vxlan), Some(vni.into()));
    tunnel.src_ip = Some(std::net::IpAddr::V4(remote).into());
    (arp.ether_type, rss.inner) = (Some(0x0806.into()), true);
    let rules =
        [FlowRule::new(tunnel, FlowTarget::Rss(rss)), FlowRule::new(arp, FlowTarget::Queue(0))];
    underlay.port.create_flows(&rules).map(drop)
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [lan, underlay, own, remote, next_hop, vni, cores @ ..] = &arguments[..] else {
        return Err(USAGE.into());
    };
    let (own, remote): (Ipv4Addr, Ipv4Addr) = (own.parse()?, remote.parse()?);
    let (next_hop, vni): (MacAddress, u32) = (next_hop.parse()?, vni.parse()?);
    let devices = [cxpmd::open(lan)?, cxpmd::open(underlay)?];

    let (mut rss, mut config) = (Rss::default(), PortConfig::default());
    rss.symmetric = true;
    (config.rx_queues, config.tx_queues, config.rx_descriptors) = (cores.len(), cores.len(), 512);
    let mut of_lan = config.clone();
    (of_lan.promiscuous, of_lan.rss, of_lan.mtu) =
        (true, Some(rss.clone()), config.mtu - OUTER_LEN);
    (of_lan.lro, of_lan.scatter, config.isolated) = (Some(8192), true, true);
    let mut pool = PoolConfig::default();
    pool.buffers = 8192 * cores.len().max(1);
    let pool = devices[0].create_pool(&pool)?;
    let mut ports = [devices[0].open_port(&of_lan, &pool)?, devices[1].open_port(&config, &pool)?];
    steer(&mut ports[1], rss, remote, vni)?;

    let ip = [8, 0, 0x45, 0, 0, 0, 0, 0, 0x40, 0, 64, 17, 0, 0];
    let (udp, id) = ([0, 0, 0x12, 0xb5, 0, 0, 0, 0, 8, 0, 0, 0], (vni << 8).to_be_bytes());
    let outer =
        [&next_hop.0[..], &devices[1].mac().0, &ip, &own.octets(), &remote.octets(), &udp, &id];
    let outer = outer.concat().try_into().expect("they have that length");
    let mut workers = Vec::new();
    for core in cores {
        let rx = ports.each_mut().map(|port| port.rx.remove(0));
        let tx = ports.each_mut().map(|port| port.tx.remove(0));
        let gateway = Gateway { outer, flows: Flows::new() };
        workers.push(Worker::spawn(core.parse()?, move |stop| gateway.run(rx, tx, stop))?);
    }
    println!("bridging VNI {vni}");

    io::copy(&mut io::stdin(), &mut io::sink())?;
    for (index, worker) in workers.into_iter().enumerate() {
        for ([one, other], [sent, received]) in worker.stop()?? {
            println!("worker {index}: {one} and {other}: {sent} into the tunnel, {received} out");
        }
    }
    Ok(())
}
