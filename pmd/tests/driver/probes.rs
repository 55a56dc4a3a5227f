//! `/livez` and `/readyz`.

use std::net::SocketAddr;
use std::thread;
use std::time::Duration;

use cxpmd::emu::Opcode;
use cxpmd::{Burst, Monitor, MonitorOptions};
use cxpmd_testkit::driver::frames::udp;
use cxpmd_testkit::driver::rig::Rig;
use cxpmd_testkit::wait::eventually;

use crate::monitor::{exchange, serve};

/// The faults that it names, which must agree with its status.
fn probe(address: SocketAddr, path: &str) -> String {
    let response = exchange(address, format!("GET {path} HTTP/1.1\r\n\r\n").as_bytes());
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    assert!(
        head.starts_with(if body == "ok\n" { "HTTP/1.1 200" } else { "HTTP/1.1 503" }),
        "{head}"
    );
    body.trim_end().into()
}

#[track_caller]
fn assert_live_and(address: SocketAddr, readiness: &str) {
    eventually(readiness, || probe(address, "/readyz") == readiness);
    assert_eq!(probe(address, "/livez"), "ok");
}

#[test]
fn what_a_restart_would_not_mend_fails_only_readiness() {
    let mut rig = Rig::new("", |_| {});
    let (monitor, address) = serve(&[&rig.device]);
    assert_live_and(address, "ok");
    monitor.set_ready(false);
    assert_live_and(address, "the application says that it is not ready");
    monitor.set_ready(true);
    rig.model.set_link(false);
    assert_live_and(address, "port 0: the link is down");
    rig.model.set_link(true);
    rig.restart(|_| assert_live_and(address, "port 0: the port is stopped"));
    assert_live_and(address, "ok");
    rig.model.overrun_next_completion();
    rig.probe.inject(&udp(64, 0));
    rig.settle();
    let _ = rig.rx[0].rx_burst(&mut Burst::new(8));
    assert_live_and(address, "port 0: receive queue 0 has failed");
    rig.model.request_release();
    assert_live_and(address, "port 0: the kernel has asked for the function back");
    drop(rig);
    assert_live_and(address, "port 0: the device is closed");
}

#[test]
fn a_failed_card_fails_both() {
    let devices = ["emu", "emu"].map(|name| cxpmd::open(name).unwrap());
    let (_monitor, address) = serve(&devices.each_ref());
    assert_live_and(address, "ok");
    devices[1].model().unwrap().remove();
    eventually("the failure", || devices[1].health().is_err());
    let fault = format!("port 1: {}", devices[1].health().unwrap_err());
    for path in ["/livez", "/healthz", "/health", "/readyz"] {
        assert_eq!(probe(address, path), fault);
    }
}

#[test]
fn liveness_is_answered_while_readiness_waits_for_the_firmware() {
    let rig = Rig::new("", |_| {});
    let (_monitor, address) = serve(&[&rig.device]);
    assert_live_and(address, "ok");
    rig.model.ignore_command(Opcode::QUERY_VPORT_STATE);
    let readiness = thread::spawn(move || probe(address, "/readyz"));
    for _ in 0..20 {
        thread::sleep(Duration::from_millis(5));
        assert_eq!(probe(address, "/livez"), "ok");
    }
    assert!(!readiness.is_finished());
    rig.model.remove();
    assert_ne!(readiness.join().unwrap(), "ok");
}

#[test]
fn a_worker_that_counts_no_round_fails_both_until_it_does_or_ends() {
    let (mut options, timeout) = (MonitorOptions::default(), Duration::from_millis(20));
    (options.metrics, options.worker_timeout) = (Some("0".into()), Some(timeout));
    let monitor = Monitor::start(&options, [] as [cxpmd::Device; 0]).unwrap();
    let address = monitor.metrics_address().unwrap();
    assert_live_and(address, "no worker is running");
    let mut load = monitor.worker_load(3).unwrap();
    for _ in 0..2 {
        load.count_poll(false);
        assert_eq!(probe(address, "/livez"), "ok");
        thread::sleep(2 * timeout);
        for path in ["/livez", "/readyz"] {
            assert_eq!(probe(address, path), "worker 3: no round in 20ms");
        }
    }
    drop(load);
    assert_live_and(address, "no worker is running");
}

#[test]
fn a_worker_that_panicked_fails_both_until_it_is_replaced() {
    let (monitor, address) = serve(&[]);
    let mut load = monitor.worker_load(1).unwrap();
    let worker = thread::spawn(move || {
        load.count_poll(true);
        panic!("on purpose");
    });
    assert!(worker.join().is_err());
    for path in ["/livez", "/readyz"] {
        assert_eq!(probe(address, path), "worker 1: it panicked");
    }
    let _replacement = monitor.worker_load(1).unwrap();
    assert_live_and(address, "ok");
}
