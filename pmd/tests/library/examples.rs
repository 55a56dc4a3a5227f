//! Each example, on the model.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use cxpmd::rdma::Request;
use cxpmd::{Burst, MacAddress};
use cxpmd_testkit::bytes::{padded, pattern};
use cxpmd_testkit::driver::frames::{self, IPV4_CHECKSUM_AT, SENDER, Transport, UDP_CHECKSUM_AT};
use cxpmd_testkit::driver::rig::MAC;
use cxpmd_testkit::wait::retry;
use etherparse::{Ipv4Header, UdpHeader};

use crate::support::{Cable, PACKAGE, Running, example, output_of};

/// More than the rings hold.
fn traffic() -> Vec<Vec<u8>> {
    (0..3000).map(|serial| frames::udp(60 + serial as usize * 7 % 1455, serial % 500 + 1)).collect()
}

fn damaged(at: usize) -> Vec<u8> {
    let mut frame = frames::udp(100, 1);
    frame[at] ^= 1;
    frame
}

fn tcp(source: &str, target: &str) -> Vec<u8> {
    frames::between(source.parse().unwrap(), target.parse().unwrap(), Transport::Tcp, &[0; 20])
}

#[test]
fn every_example_is_short_and_safe() {
    let files = fs::read_dir(Path::new(PACKAGE).join("examples")).unwrap();
    for path in files.map(|file| file.unwrap().path()) {
        let text = fs::read_to_string(&path).unwrap();
        let most = if path.ends_with("vxlan_gateway.rs") { 200 } else { 100 };
        assert!(text.lines().count() < most && !text.contains("unsafe"), "{path:?}");
    }
}

#[test]
fn the_forwarder_changes_the_addresses_and_nothing_else() {
    let mut frames = traffic();
    let cable = Cable::with(&frames);
    assert_eq!(cable.run(&example("l2fwd"), &["02:00:00:00:00:77"]), "received 3000, sent 3000\n");
    frames
        .iter_mut()
        .for_each(|frame| frame[..12].copy_from_slice(&[[2, 0, 0, 0, 0, 0x77], MAC.0].concat()));
    assert!(cable.sent() == frames);
}

#[test]
fn arrivals_are_in_the_time_of_the_host_with_either_clock() {
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    for profile in ["cx5", "cx7"] {
        let mut command = Command::new(example("arrivals"));
        command.args([&format!("emu,profile={profile},max_qp=1,gen=64,count=3"), "3"]);
        let (start, shown) = (now(), output_of(&mut command));
        let times: Vec<f64> =
            shown.lines().map(|line| line.split(' ').next().unwrap().parse().unwrap()).collect();
        let run = start..now();
        assert!(times.len() == 3 && times.iter().all(|it| run.contains(it)), "{run:?}: {shown}");
    }
}

#[test]
fn a_capture_that_is_cut_short_is_an_error() {
    let cable = Cable::with(&traffic()[..10]);
    let path = cable.folder().join("in.pcap");
    let whole = fs::read(&path).unwrap();
    fs::write(&path, &whole[..whole.len() - 5]).unwrap();
    let device = format!("emu,rx_pcap={}", path.display());
    let output = Command::new(example("l2fwd")).arg(device).output().unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("in.pcap"), "{output:?}");
}

#[test]
fn the_pipeline_counts_down_the_time_to_live_of_sound_ipv4() {
    let with_time_to_live = |mut frame: Vec<u8>, time_to_live| {
        let (mut header, _) = Ipv4Header::from_slice(&frame[14..]).unwrap();
        header.time_to_live = time_to_live;
        header.header_checksum = header.calc_header_checksum();
        frame[14..34].copy_from_slice(&header.to_bytes());
        frame
    };
    let expired = with_time_to_live(frames::udp(100, 1), 1);
    let unwanted = vec![damaged(IPV4_CHECKSUM_AT), tcp("[fd00::1]:1", "[fd00::2]:2"), expired];
    let cable = Cable::with(&[unwanted, traffic()].concat());
    let cores = core_affinity::get_core_ids().unwrap();
    let [first, last] = [cores[0], cores[cores.len() - 1]].map(|core| core.id.to_string());
    assert_eq!(cable.run(&example("pipeline"), &[&first, &last]), "received 3003, sent 3000\n");
    let expected: Vec<_> =
        traffic().into_iter().map(|frame| with_time_to_live(frame, 63)).collect();
    assert!(cable.sent() == expected);
}

#[test]
fn the_balancer_keeps_each_flow_on_one_backend_with_right_checksums() {
    let datagrams = [traffic(), vec![frames::udp(43, 1)]].concat();
    let unwanted = vec![damaged(UDP_CHECKSUM_AT), tcp("198.18.0.1:1", "198.18.0.2:2")];
    let cable = Cable::with(&[unwanted, datagrams.clone()].concat());
    let backends = ["198.18.1.1", "198.18.1.2", "198.18.1.3"];
    assert_eq!(cable.run(&example("udp_balancer"), &backends), "received 3003, sent 3001\n");

    let (sent, mut backend_of_flow) = (cable.sent(), HashMap::new());
    assert_eq!(sent.len(), datagrams.len());
    for (frame, datagram) in sent.iter().zip(&datagrams) {
        let (ip, rest) = Ipv4Header::from_slice(&frame[14..]).unwrap();
        let (udp, inner) = UdpHeader::from_slice(rest).unwrap();
        assert_eq!((&frame[..6], inner), (&SENDER[..], &datagram[14..]));
        assert_eq!([ip.total_len, udp.length].map(usize::from), [28, 8].map(|n| n + inner.len()));
        assert_eq!(ip.header_checksum, ip.calc_header_checksum());
        assert_eq!(udp.checksum, udp.calc_checksum_ipv4(&ip, inner).unwrap());
        assert_eq!(
            *backend_of_flow.entry(&datagram[34..36]).or_insert(ip.destination),
            ip.destination
        );
    }
    let used: HashSet<_> = backend_of_flow.into_values().collect();
    assert_eq!(used, HashSet::from([1, 2, 3].map(|host| [198, 18, 1, host])));
}

#[test]
fn the_nat_translates_both_ways_with_the_checksums_of_a_full_computation() {
    let frame = |source: &str, target: &str, flow: usize| {
        let transport = [Transport::Tcp, Transport::Udp][flow % 2];
        let payload = vec![flow as u8; 18 + flow];
        let ends = [source, target].map(|end| end.parse().unwrap());
        let mut frame = frames::between(ends[0], ends[1], transport, &payload);
        if flow % 10 == 1 {
            frame[UDP_CHECKSUM_AT..][..2].fill(0);
        }
        frame
    };
    let returned = |mut frame: Vec<u8>| {
        frame[..12].rotate_left(6);
        frame
    };
    let server = "198.18.0.2:443";
    let mut fragment = frame("10.9.9.9:1", server, 0);
    fragment[20] |= 0x20;
    let unmapped = frame(server, "192.0.2.1:1024", 0);
    let (mut input, mut outbound, mut inbound) = (vec![fragment, unmapped], vec![], vec![]);
    for flow in (0..750).chain(0..750) {
        let host = format!("10.0.{}.{}:{}", flow / 250, flow % 250, 40_000 + flow % 7);
        let public = format!("192.0.2.1:{}", 1024 + flow);
        input.extend([frame(&host, server, flow), frame(server, &public, flow)]);
        outbound.push(returned(frame(&public, server, flow)));
        inbound.push(returned(frame(server, &host, flow)));
    }
    let cable = Cable::with(&input);
    let report = cable.run(&example("nat"), &["192.0.2.1"]);
    assert_eq!(report, "received 3002, sent 1500 out and 1500 in\n");
    let sent: (Vec<_>, Vec<_>) = cable.sent().into_iter().partition(|frame| frame[26] == 192);
    assert!(sent == (outbound, inbound));
}

#[test]
fn the_multicast_router_replicates_and_fragments_without_a_copy() {
    let to_group = |len: usize, dont_fragment| {
        let mut frame = frames::addressed(frames::udp(len, 1), MacAddress([1, 0, 0x5e, 1, 2, 3]));
        let (mut ip, _) = Ipv4Header::from_slice(&frame[14..]).unwrap();
        (ip.destination, ip.dont_fragment) = ([239, 1, 2, 3], dont_fragment);
        ip.header_checksum = ip.calc_header_checksum();
        frame[14..34].copy_from_slice(&ip.to_bytes());
        frame[42..].iter_mut().enumerate().for_each(|(at, byte)| *byte = (at % 251) as u8);
        frame
    };
    let datagrams: Vec<_> = (0..1455).map(|more| to_group(60 + more, false)).collect();
    let cable =
        Cable::with(&[&datagrams[..], &[frames::udp(100, 1), to_group(1000, true)]].concat());
    let output = cable.run(&example("multicast"), &["10:1500", "20:576"]);

    let (sent, mut payloads) = (cable.sent(), HashMap::<u8, Vec<Vec<u8>>>::new());
    assert_eq!(output, format!("received 1457, sent {}, copied 0\n", sent.len()));
    for frame in &sent {
        let (vlan, (ip, rest)) = (frame[15], Ipv4Header::from_slice(&frame[18..]).unwrap());
        assert_eq!((&frame[6..12], ip.time_to_live), (&MAC.0[..], 63));
        assert!(
            ip.header_checksum == ip.calc_header_checksum() && (vlan == 10 || ip.total_len <= 576)
        );
        let reassembled = payloads.entry(vlan).or_default();
        if ip.fragment_offset.value() == 0 {
            reassembled.push(Vec::new());
        }
        let payload = reassembled.last_mut().unwrap();
        assert_eq!(payload.len(), usize::from(ip.fragment_offset.byte_offset()));
        payload.extend(&rest[..ip.payload_len().unwrap().into()]);
    }
    let mut expected: Vec<_> = datagrams.iter().map(|frame| frame[34..].to_vec()).collect();
    assert!(payloads[&20] == expected);
    expected.push(to_group(1000, true)[34..].to_vec());
    assert!(payloads[&10] == expected);
}

#[test]
fn the_key_value_store_is_read_from_three_servers() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new("timeout");
    command.current_dir(&folder).arg("120").arg(example("dc_key_value"));
    let output = output_of(command.args(["emu,link=./switch,max_qp=1"; 4]));
    let mut lines: Vec<_> = output.lines().collect();
    lines.sort_unstable();
    assert_eq!(
        lines,
        ["Au: gold", "C: carbon", "Fe: iron", "H: hydrogen", "He: helium", "Xx: not found"]
    );
}

#[test]
fn the_echo_server_drops_the_client_that_fails_and_serves_the_others() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new("timeout");
    command.current_dir(&folder).arg("120").arg(example("rc_echo"));
    let output = output_of(command.args(["emu,link=./switch"; 2]));
    assert!(output.starts_with("dropped client 0: "), "{output}");
    assert!(
        output.ends_with("memory that it may not use\n199 clients got their echo\n"),
        "{output}"
    );
}

#[test]
fn the_gateway_carries_datagrams_to_a_dc_server_and_back_and_sleeps_between_them() {
    const LONG: Duration = Duration::from_secs(120);
    let folder = tempfile::tempdir().unwrap();
    let on_link = |rest: &str| format!("emu,link={}/lan,max_qp=1,{rest}", folder.path().display());
    // This one function is both the server and the clients.
    let device = cxpmd::open(&on_link("ip=10.0.0.2/24")).unwrap();
    let (rdma, pool) = (device.rdma().unwrap(), device.create_pool(&Default::default()).unwrap());
    let mut clients = device.open_port(&Default::default(), &pool).unwrap();
    let mut inbox = rdma.create_receive_queue(&Default::default()).unwrap();
    rdma.create_buffers(64, 2048).unwrap().into_iter().for_each(|it| inbox.post(it).unwrap());
    let target = rdma.create_dct(&Default::default(), &inbox).unwrap();
    let mut command = Command::new(example("gateway"));
    command.args([on_link(&format!("ip=10.0.0.1/24,mac={MAC}")), target.endpoint().to_string()]);
    let mut gateway = Running(command.stdout(Stdio::piped()).spawn().unwrap());
    let endpoint = BufReader::new(gateway.0.stdout.take().unwrap()).lines().next().unwrap();
    let back = rdma.address_handle(&endpoint.unwrap().parse().unwrap(), &Default::default());
    let (back, mut dci) = (back.unwrap(), rdma.create_dci(&Default::default()).unwrap());

    let datagram = |ends: [&str; 2], macs: [MacAddress; 2], payload: &[u8]| {
        let [source, target] = ends.map(|end| end.parse().unwrap());
        let mut frame = frames::between(source, target, Transport::Udp, payload);
        frame[..12].copy_from_slice(&[macs[1].0, macs[0].0].concat());
        padded(frame)
    };
    let mut burst = Burst::new(32);
    // More than the gateway has buffers, so each is used again.
    for round in 0..30 {
        let ends = (0..20).map(|at| format!("10.0.0.{}:{}", 9 + at, 1000 + round));
        let requests: Vec<_> = ends
            .zip(0..)
            .map(|(end, at)| (end, pattern(at, (round * 20 + at as usize) * 7 % 1473)))
            .collect();
        let to_gateway = |from, to, payload| datagram([from, to], [device.mac(), MAC], payload);
        let mut damaged = to_gateway("10.0.0.9:1", "10.0.0.1:7000", b"damaged");
        damaged[UDP_CHECKSUM_AT] ^= 1;
        let unwanted = [damaged, to_gateway("10.0.0.9:1", "10.0.0.1:7001", b"elsewhere")];
        let wanted = requests.iter().map(|(end, bytes)| to_gateway(end, "10.0.0.1:7000", bytes));
        burst.fill_from(unwanted.into_iter().chain(wanted).flat_map(|it| pool.packet_from(&it)));
        assert_eq!(clients.tx[0].tx_burst(&mut burst), Ok(22));
        for (end, payload) in &requests {
            assert!(inbox.wait(LONG).unwrap());
            let mut message = inbox.poll().unwrap().buffer;
            assert_eq!((&message[..6], &message[12..]), (&device.mac().0[..], &payload[..]));
            message[12..].reverse();
            let answer = datagram(["10.0.0.1:7000", end], [MAC, device.mac()], &message[12..]);
            dci.post(&back, Request::send(message)).unwrap();
            assert!(dci.wait(LONG).unwrap() && clients.rx[0].wait(LONG).unwrap());
            inbox.post(dci.poll().unwrap().buffer.unwrap()).unwrap();
            clients.rx[0].rx_burst(&mut burst).unwrap();
            assert_eq!(Vec::from_iter(burst.drain().map(|it| it.to_vec())), [answer]);
        }
    }

    // The time for which its main thread has run, and has waited to.
    let times = || fs::read_to_string(format!("/proc/{}/schedstat", gateway.0.id())).unwrap();
    let is_asleep = |_| {
        let before = times();
        std::thread::sleep(Duration::from_millis(500));
        times() == before
    };
    assert!((0..20).any(is_asleep));
    dci.post(&back, Request::send(b"")).unwrap();
    assert!(retry("its end", || gateway.0.try_wait().unwrap()).success());
}
