//! The smoltcp device, and the HTTP server that is built on it.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use cxpmd::smoltcp::phy::{Device, RxToken, TxToken};
use cxpmd::smoltcp::time::Instant;
use cxpmd::{SmoltcpDevice, Waitable};
use cxpmd_testkit::driver::frames;
use cxpmd_testkit::driver::rig::Rig;

use crate::support::{Running, example};

const NOW: Instant = Instant::ZERO;

/// With buffers that long frames overflow.
fn stack() -> (SmoltcpDevice, Rig) {
    let mut rig = Rig::with_buffers("", 1024, 512, |config| config.scatter = true);
    (SmoltcpDevice::new(&rig.port, rig.rx.remove(0), rig.tx.remove(0)), rig)
}

fn send(token: impl TxToken, frame: &[u8]) {
    token.consume(frame.len(), |place| place.copy_from_slice(frame));
}

#[test]
fn frames_of_any_length_pass_both_ways_in_order() {
    let (mut device, rig) = stack();
    assert_eq!(device.capabilities().ip_mtu(), 1500);
    let frames: Vec<_> =
        (0..40).map(|serial| frames::udp(1514 - 37 * serial as usize, serial)).collect();
    frames.iter().for_each(|frame| rig.probe.inject(frame));
    rig.settle();
    while let Some((arrived, reply)) = device.receive(NOW) {
        arrived.consume(|frame| send(reply, frame));
    }
    rig.settle();
    assert!(rig.probe.take_sent() == frames);
    assert_eq!((device.health(), device.dropped()), (Ok(()), 0));
}

#[test]
fn a_full_ring_holds_the_stack_back_and_an_empty_pool_is_counted() {
    let (mut device, rig) = stack();
    let mut frames = Vec::new();
    while let Some(token) = device.transmit(NOW) {
        frames.push(frames::udp(60, frames.len() as u32));
        send(token, frames.last().unwrap());
    }
    rig.settle();
    assert!(device.transmit(NOW).is_some());
    rig.settle();
    assert!(frames.len() > 100 && rig.probe.take_sent() == frames);
    assert_eq!(device.dropped(), 0);

    let hoard: Vec<_> = std::iter::from_fn(|| rig.pool.alloc()).collect();
    send(device.transmit(NOW).unwrap(), &frames[0]);
    assert_eq!(device.dropped(), 1);
    drop(hoard);
}

#[test]
fn the_device_sleeps_only_once_the_stack_has_had_every_frame() {
    let (mut device, rig) = stack();
    assert!(device.arm().unwrap());
    (0..3).for_each(|serial| rig.probe.inject(&frames::udp(60, serial)));
    rig.settle();
    for _ in 0..3 {
        assert!(!device.arm().unwrap() && device.receive(NOW).is_some());
    }
    assert!(device.arm().unwrap());
}

#[test]
#[ignore = "needs root, to make a network namespace"]
fn curl_fetches_from_the_http_server_over_a_tap() {
    for (profile, server_address, linux_address, host) in [
        ("cx6dx", "198.18.0.2/24", "198.18.0.1/24", "198.18.0.2"),
        ("cx4lx", "fd00::2/64", "fd00::1/64 nodad", "[fd00::2]"),
    ] {
        let mut command = Command::new("unshare");
        command.arg("--net").arg(example("http_server")).stdout(Stdio::piped());
        command.args([&format!("emu,profile={profile},max_qp=1,tap=cx0"), server_address]);
        let mut server = Running(command.spawn().unwrap());
        let greeting = BufReader::new(server.0.stdout.take().unwrap()).lines().next();
        assert!(greeting.unwrap().unwrap().starts_with("serving"));
        server.run_beside(&format!("ip address add {linux_address} dev cx0"));
        server.run_beside("ip link set cx0 up");

        let curl = "curl --disable --silent --show-error --noproxy * --max-time 60 --retry 5 --retry-connrefused";
        let fetch =
            |path| server.run_beside(&format!("{curl} -w %{{http_code}} http://{host}/{path}"));
        let page: String = (1..=10_000).map(|line| format!("hello from cxpmd {line}\n")).collect();
        assert!(fetch("10000") == page + "200");
        assert_eq!(fetch("absent"), "404");
        // More than it has sockets for.
        (0..10).for_each(|_| assert_eq!(fetch(""), "hello from cxpmd 1\n200"));
    }
}
