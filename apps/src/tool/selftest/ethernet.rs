//! The checks of Ethernet.

use std::collections::BTreeSet;
use std::net::Ipv6Addr;
use std::time::{Duration, Instant};

use cxpmd::rdma::IpPrefix;
use cxpmd::{Checksum, Device, FlowControl, Formats, Packet, PortConfig, Rss, Trust, Tso, Tuning};
use etherparse::{
    ArpEthIpv4Packet, ArpOperation, IpHeaders, IpNumber, Ipv6Extensions, Ipv6Header,
    Ipv6RawExtHeader, NetSlice, SlicedPacket, TransportSlice,
};

use super::check::{Check, Outcome, Stop, ensure, expect, pattern, require, wait_for, with};
use super::looped_port::{HOSTS, LoopedPort, Received};

const PORTABLE_LOOPS: &str =
    if cfg!(target_arch = "aarch64") { "Ethernet: without NEON" } else { "Ethernet: without AVX2" };

pub const CHECKS: &[Check] = &[
    Check::feature("Ethernet: plain descriptors", |device| format(device, |_| {}, |_| true)),
    Check::feature(PORTABLE_LOOPS, |device| {
        frames_of_all_sizes(&mut LoopedPort::open(device, |config| config.vector = false)?)
    }),
    Check::feature("Ethernet: compressed completions", |device| {
        format(device, |to| to.compress_completions = Some(true), |has| has.compressed_completions)
    }),
    Check::feature("Ethernet: multi-packet receive", |device| {
        format(device, |to| to.multi_packet_receive = Some(true), |has| has.strides > 0)
    }),
    Check::feature("Ethernet: multi-packet send", |device| {
        format(device, |to| to.multi_packet_send = Some(true), |has| has.multi_packet_send)
    }),
    Check::feature("Ethernet: inlined frames", |device| {
        let inline =
            |to: &mut Tuning| (to.multi_packet_send, to.inline_len) = (Some(true), Some(256));
        format(device, inline, |has| has.inline_len > 0)
    }),
    Check::feature("Ethernet: jumbo and chained frames", jumbo_frames),
    Check::feature("Ethernet: checksum offload and status", checksums),
    Check::feature("Ethernet: VLAN insert and strip", vlan_tags),
    Check::feature("Ethernet: TSO", |device| segmented(device).map(drop)),
    Check::feature("Ethernet: LRO", merged),
    Check::feature("Ethernet: RSS", rss),
    Check::feature("Ethernet: ARP goes to a port and to RDMA's responder", two_destinations),
    Check::feature("Ethernet: timestamps", timestamps),
    Check::feature("Ethernet: timestamps in the host's time", host_time),
    Check::feature("Ethernet: stop and restart", restart),
    Check::feature("Ethernet: a full ring is counted", full_ring),
    Check::feature("assumed by cxpmd: the card sums UDP behind IPv6 options", sum_behind_options),
    Check::model_assumption("assumed by the model: TSO counts the IPv4 id up", tso_ids),
    Check::model_assumption(
        "assumed by the model: symmetric RSS hashes the OR and the XOR",
        symmetric_hash,
    ),
    Check::model_assumption(
        "assumed by the model: vport counters leave out the check sequence",
        vport_bytes,
    ),
    Check::model_assumption(
        "assumed by the model: the port has global pause and trusts PCP",
        port_defaults,
    )
    .without_link(),
];

/// Loops frames with every optional WQE and CQE format off, except the one that `choose` turns on.
fn format(device: &Device, choose: fn(&mut Tuning), is_used: fn(Formats) -> bool) -> Outcome {
    let mut port = LoopedPort::open(device, |PortConfig { tuning, .. }| {
        (tuning.compress_completions, tuning.multi_packet_receive) = (Some(false), Some(false));
        (tuning.multi_packet_send, tuning.inline_len) = (Some(false), Some(0));
        choose(tuning);
    })?;
    require(is_used(port.ethernet.port.formats()), "the function lacks this format")?;
    frames_of_all_sizes(&mut port)
}

/// Sends enough frames to wrap the rings, in bursts long enough for a card to compress CQEs.
fn frames_of_all_sizes(port: &mut LoopedPort) -> Outcome {
    let lens: Vec<usize> =
        [60; 128].into_iter().chain(61..=300).chain((301..=1514).rev().step_by(3)).collect();
    for lens in lens.chunks(128) {
        let frames: Vec<_> = (1..).zip(lens).map(|(flow, &len)| port.udp([flow, 9], len)).collect();
        port.echo(&frames)?;
    }
    Ok(())
}

fn jumbo_frames(device: &Device) -> Outcome {
    require(!device.is_virtual_function(), "a VF's PF decides the port's MTU")?;
    let mut port = LoopedPort::open(device, |config| (config.mtu, config.scatter) = (9000, true))?;
    let came = port.echo(&[port.udp([1, 9], 9014)])?;
    ensure(came[0].1.segments().count() > 1, || "the frame did not come as a chain".into())
}

fn checksums(device: &Device) -> Outcome {
    const IP_SUM: usize = 24;
    const UDP_SUM: usize = 40;
    let mut port = LoopedPort::open(device, |_| {})?;
    let right = port.udp([1, 9], 200);
    let mut wrong = right.clone();
    wrong[UDP_SUM] ^= 0x55;
    let status = |packet: &Packet| [packet.ip_checksum(), packet.l4_checksum()];
    expect(
        "the status of a wrong sum",
        status(&port.loop_back(port.packet(&wrong)?)?),
        [Checksum::Good, Checksum::Bad],
    )?;

    wrong[IP_SUM..][..2].fill(0);
    let mut packet = port.packet(&wrong)?;
    packet.request_ip_checksum();
    packet.request_l4_checksum();
    let mended = port.loop_back(packet)?;
    ensure(mended.to_vec() == right, || "the card filled in other sums than ours".into())?;
    expect("the status of right sums", status(&mended), [Checksum::Good; 2])
}

fn vlan_tags(device: &Device) -> Outcome {
    const TAG: u16 = 0x6005;
    let mut port = LoopedPort::open(device, |_| {})?;
    let frame = port.udp([1, 9], 100);
    let tagged = [&frame[..12], &[0x81, 0], &TAG.to_be_bytes(), &frame[12..]].concat();
    for (strips, expected) in [(false, &tagged), (true, &frame)] {
        port.ethernet.port.configure(|config| config.strip_vlan = strips)?;
        let mut packet = port.packet(&frame)?;
        packet.request_vlan(TAG);
        let came = port.loop_back(packet)?;
        expect("the stripped tag", came.vlan(), strips.then_some(TAG))?;
        ensure(came.to_vec() == *expected, || {
            format!("the frame is wrong with stripping {strips}")
        })?;
    }
    Ok(())
}

/// Has TSO cut a TCP message into five segments, and returns the IPv4 id of each.
fn segmented(device: &Device) -> Outcome<Vec<u16>> {
    const MSS: usize = 1000;
    require(device.limits().max_tso_len > 0, "the function has no TSO")?;
    let mut port = LoopedPort::open(device, |_| {})?;
    let (payload, mut message) = (pattern(4 * MSS + 500), Vec::new());
    let builder = port.header().ipv4(HOSTS[0], HOSTS[1], 1).tcp(1, 9, 0, 100);
    builder.write(&mut message, &payload).expect("the message is short enough");
    let mut packet = port.packet(&message)?;
    packet.request_tso(Tso { header_len: (message.len() - payload.len()) as u16, mss: MSS as u16 });

    let check = |(index, (_, part)): (usize, (usize, Packet))| {
        let frame = part.to_vec();
        let parsed = SlicedPacket::from_ethernet(&frame)
            .ok()
            .and_then(|frame| frame.net.zip(frame.transport));
        let Some((NetSlice::Ipv4(ip), TransportSlice::Tcp(tcp))) = parsed else {
            return Err(Stop::Unexpected(format!("part {index} is no TCP segment")));
        };
        expect("a part's sequence number", tcp.sequence_number() as usize, index * MSS)?;
        expect("a part's sums", [part.ip_checksum(), part.l4_checksum()], [Checksum::Good; 2])?;
        let is_right = payload.chunks(MSS).nth(index) == Some(tcp.payload());
        ensure(is_right, || format!("part {index} has the wrong payload"))?;
        Ok(ip.header().identification())
    };
    port.exchange(vec![packet], 5)?.into_iter().enumerate().map(check).collect()
}

fn tso_ids(device: &Device) -> Outcome {
    expect("the ids", segmented(device)?, vec![0, 1, 2, 3, 4])
}

/// How many segments a card merges is up to it, but some must be, and no byte may change.
fn merged(device: &Device) -> Outcome {
    // Cards merge no segments below their `lro_min_mss_size`.
    const MSS: usize = 1400;
    require(device.limits().max_lro_len > 0, "the function has no LRO")?;
    let mut port =
        LoopedPort::open(device, |config| (config.lro, config.scatter) = (Some(8192), true))?;
    let payload = pattern(32 * MSS);
    let segment = |(index, data): (usize, &[u8])| {
        let (ip, mut frame) = (port.header().ipv4(HOSTS[0], HOSTS[1], 1), Vec::new());
        let tcp = ip.tcp(1, 9, (index * MSS) as u32, 100).ack(1);
        tcp.write(&mut frame, data).expect("the segment is short enough");
        port.packet(&frame)
    };
    let segments = payload.chunks(MSS).enumerate().map(segment).collect::<Outcome<Vec<_>>>()?;
    let (sent, count) = (segments.len(), |it: &Received| it.1.lro_segments().unwrap_or(1));
    let came =
        port.exchange_until(segments, |came| came.iter().map(count).sum::<usize>() >= sent)?;
    let mut data = Vec::<u8>::new();
    for (_, packet) in &came {
        let frame = packet.to_vec();
        let parsed = SlicedPacket::from_ethernet(&frame).ok().and_then(|frame| frame.transport);
        let Some(TransportSlice::Tcp(tcp)) = parsed else {
            return Err(Stop::Unexpected("a merged frame is no TCP segment".into()));
        };
        let sum = tcp.calc_checksum_ipv4(HOSTS[0], HOSTS[1]).ok();
        expect("a merged frame's checksum", Some(tcp.checksum()), sum)?;
        data.extend(tcp.payload());
    }
    ensure(data == payload, || "the merged frames have the wrong payload".into())?;
    ensure(came.len() < sent, || "the card merged nothing".into())
}

/// The Toeplitz hash under the default key.
pub fn toeplitz(input: &[u8]) -> u32 {
    let key = Rss::default().key;
    let window = |bit: usize| {
        let word = key[bit / 8..][..5].iter().fold(0u64, |word, &byte| word << 8 | u64::from(byte));
        (word >> (8 - bit % 8)) as u32
    };
    let set_bits = (0..input.len() * 8).filter(|bit| input[bit / 8] & 0x80 >> (bit % 8) != 0);
    set_bits.map(window).fold(0, |hash, part| hash ^ part)
}

fn rss(device: &Device) -> Outcome {
    let mut port = LoopedPort::open(device, |config| config.rx_queues = 4)?;
    let frames: Vec<_> = (1..=64).map(|flow| port.udp([flow, 9], 64)).collect();
    let (table, mut queues) = (port.ethernet.port.rss_table(), BTreeSet::new());
    for ((queue, packet), frame) in port.echo(&frames)?.into_iter().zip(&frames) {
        // The addresses and the ports lie side by side.
        let hash = toeplitz(&frame[26..38]);
        expect(
            "a hash and its queue",
            (packet.rss_hash(), queue),
            (hash, table[hash as usize % table.len()]),
        )?;
        queues.insert(queue);
    }
    expect("the queues in use", queues.len(), 4)
}

fn symmetric_hash(device: &Device) -> Outcome {
    let symmetric = with(|rss: &mut Rss| rss.symmetric = true);
    let mut port = LoopedPort::open(device, |config| config.rss = Some(symmetric))?;
    let frames = [port.udp([1234, 9], 64), port.udp_between([HOSTS[1], HOSTS[0]], [9, 1234], 64)];
    let hashes: Vec<_> = port.echo(&frames)?.iter().map(|came| came.1.rss_hash()).collect();
    if hashes[0] != hashes[1] {
        return Err(Stop::Broken(format!("the two directions have the hashes {hashes:x?}")));
    }
    let fold = |both: &[u8]| {
        let (source, destination) = both.split_at(both.len() / 2);
        let pairs = || source.iter().zip(destination);
        pairs().map(|(a, b)| a | b).chain(pairs().map(|(a, b)| a ^ b)).collect::<Vec<u8>>()
    };
    let input = [fold(&frames[0][26..34]), fold(&frames[0][34..38])].concat();
    expect("the hash", hashes[0], toeplitz(&input))
}

/// While RDMA has an IPv4 address, one flow entry forwards ARP to two TIRs.
fn two_destinations(device: &Device) -> Outcome {
    let (rdma, mut port) = (device.rdma()?, LoopedPort::open(device, |_| {})?);
    let address = IpPrefix::new(HOSTS[0].into(), 32)?;
    // It asks for another address, so that nothing answers.
    let ask = ArpEthIpv4Packet {
        operation: ArpOperation::REQUEST,
        sender_mac: device.mac().0,
        sender_ipv4: [0; 4],
        target_mac: [0; 6],
        target_ipv4: HOSTS[1],
    };
    let mut frame = Vec::new();
    port.header().arp(ask.into()).write(&mut frame).expect("the frame is short enough");
    frame.resize(60, 0);
    rdma.add_address(address)?;
    let echoed = port.echo(&[frame]);
    rdma.remove_address(address.ip())?;
    echoed.map(drop)
}

fn sum_behind_options(device: &Device) -> Outcome {
    const UDP_SUM: usize = 14 + 40 + 8 + 6;
    let mut port = LoopedPort::open(device, |_| {})?;
    let host = |last| Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, last).octets();
    let ip = Ipv6Header { source: host(1), destination: host(2), ..Default::default() };
    let padding = Ipv6RawExtHeader::new_raw(IpNumber::UDP, &[1, 4, 0, 0, 0, 0]).ok();
    let options = Ipv6Extensions { destination_options: padding, ..Default::default() };
    let (builder, mut right) = (port.header().ip(IpHeaders::Ipv6(ip, options)), Vec::new());
    builder.udp(1, 9).write(&mut right, &pattern(100)).expect("the frame is short enough");
    let mut packet = port.packet(&right)?;
    packet.data_mut()[UDP_SUM] ^= 0x55;
    packet.request_l4_checksum();
    ensure(port.loop_back(packet)?.to_vec() == right, || {
        "the card left another sum than ours".into()
    })
}

fn vport_bytes(device: &Device) -> Outcome {
    let mut port = LoopedPort::open(device, |_| {})?;
    port.echo(&[port.udp([9, 1], 100)])?;
    let counted = || Ok(Some(port.statistic("tx_vport_unicast_bytes")?).filter(|&bytes| bytes > 0));
    expect("the bytes of a frame of 100", wait_for("the vport's count", counted)?, 100)
}

fn timestamps(device: &Device) -> Outcome {
    let mut port = LoopedPort::open(device, |config| config.timestamps = true)?;
    let before = device.clock_ticks()?;
    let stamp = port.loop_back(port.packet(&port.udp([1, 9], 64))?)?.timestamp();
    let span = before..=device.clock_ticks()?;
    ensure(stamp.is_some_and(|stamp| span.contains(&stamp)), || {
        format!("{stamp:?} is not in {span:?}")
    })
}

fn host_time(device: &Device) -> Outcome {
    /// Far more than two crystals drift apart during the check.
    const DRIFT: Duration = Duration::from_millis(1);
    let mut port = LoopedPort::open(device, |config| config.timestamps = true)?;
    let before = Instant::now();
    let stamp = port.loop_back(port.packet(&port.udp([1, 9], 64))?)?.timestamp();
    let (after, sync) = (Instant::now(), device.sync_clock()?);
    let arrived = sync.instant(stamp.ok_or(Stop::Unexpected("the frame has no stamp".into()))?);
    let error =
        before.saturating_duration_since(arrived) + arrived.saturating_duration_since(after);
    ensure(error <= sync.uncertainty() + DRIFT, || format!("it is {error:?} off"))
}

fn restart(device: &Device) -> Outcome {
    let mut port = LoopedPort::open(device, |_| {})?;
    port.echo(&[port.udp([1, 9], 64)])?;
    port.ethernet.port.stop()?;
    port.ethernet.rx.clear();
    port.ethernet.tx.clear();
    port.ethernet.port.configure(|config| config.rx_queues = 2)?;
    let queues = port.ethernet.port.start(&port.pool)?;
    (port.ethernet.rx, port.ethernet.tx) = (queues.rx, queues.tx);
    frames_of_all_sizes(&mut port)
}

fn full_ring(device: &Device) -> Outcome {
    const RING: usize = 64;
    const TOO_MANY: u64 = 10;
    let mut port = LoopedPort::open(device, |config| {
        (config.rx_descriptors, config.tuning.multi_packet_receive) = (RING, Some(false));
    })?;
    let unread = std::mem::take(&mut port.ethernet.rx);
    let packets = (0..RING + TOO_MANY as usize).map(|_| port.packet(&port.udp([1, 9], 64)));
    port.exchange(packets.collect::<Outcome<_>>()?, 0)?;
    // The network's own frames may add to the count.
    let counted = || Ok((port.ethernet.port.stats()?.drops.ring_full >= TOO_MANY).then_some(()));
    wait_for("the count of frames that found no buffer", counted).map(|()| drop(unread))
}

fn port_defaults(device: &Device) -> Outcome {
    expect("the flow control", device.flow_control()?, FlowControl::Pause { rx: true, tx: true })?;
    expect("the trust mode", device.trust()?, Trust::Pcp)
}
