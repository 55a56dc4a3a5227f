//! The Prometheus endpoint, and the control socket's file. `cx-tool`'s tests use the socket.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, thread};

use cxpmd::emu::{Pace, wire};
use cxpmd::monitor_protocol::{self as protocol, Kind, Request};
use cxpmd::{Device, Monitor, MonitorOptions, rdma};
use cxpmd_prm::HealthSyndrome;
use cxpmd_testkit::driver::frames::udp;
use cxpmd_testkit::driver::rig::{self, Rig, refusal};
use cxpmd_testkit::wait::eventually;

fn start(
    metrics: Option<&str>,
    control: Option<&Path>,
    devices: &[&Device],
) -> cxpmd::Result<Monitor> {
    let mut options = MonitorOptions::default();
    (options.metrics, options.control) = (metrics.map(Into::into), control.map(Into::into));
    Monitor::start(&options, devices)
}

pub fn serve(devices: &[&Device]) -> (Monitor, SocketAddr) {
    let monitor = start(Some("0"), None, devices).unwrap();
    let address = monitor.metrics_address().unwrap();
    assert!(address.ip().is_loopback());
    (monitor, address)
}

/// The answer, or nothing if the server hangs up.
pub fn exchange(address: SocketAddr, request: &[u8]) -> String {
    let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    let sent = stream.write_all(request).and_then(|()| stream.shutdown(Shutdown::Write));
    drop(sent.and_then(|()| stream.read_to_string(&mut response)));
    response
}

/// Each sample, by its name and its labels other than `device`.
pub fn scrape(address: SocketAddr) -> HashMap<String, u64> {
    let response = exchange(address, b"GET /metrics HTTP/1.1\r\nHost: test\r\n\r\n");
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    assert!(
        head.starts_with("HTTP/1.1 200") && head.contains(&format!("Length: {}\r", body.len()))
    );
    let (mut samples, mut family) = (HashMap::new(), "");
    for line in body.lines().filter(|line| !line.starts_with("# HELP")) {
        if let Some(declared) = line.strip_prefix("# TYPE ") {
            family = declared.split(' ').next().unwrap();
            continue;
        }
        let (labels, value) = line.strip_prefix(family).unwrap().split_once("} ").unwrap();
        let labels = labels.split(['{', ',']).filter(|label| !label.starts_with("device="));
        let key = format!("{family}{}", labels.collect::<Vec<_>>().join(" ").replace('"', ""));
        assert!(samples.insert(key, value.parse().unwrap()).is_none(), "twice: {line}");
    }
    samples
}

#[test]
fn metrics_count_frames_and_drops_and_leave_out_what_cannot_be_read() {
    let (mut pf, vf) = (Rig::new("", |_| {}), Rig::new("profile=vf", |_| {}));
    let (_monitor, address) = serve(&[&pf.device, &vf.device]);
    let mut arrived = pf.receive(&vec![udp(100, 1); 130]).remove(0);
    arrived[0].truncate(5);
    pf.send(arrived);
    let samples = scrape(address);
    for (key, value) in [
        ("device_healthy port=0", Some(1)),
        ("link_up port=1", Some(1)),
        ("port_running port=0", Some(1)),
        ("queue_failed port=0 direction=tx queue=0", Some(0)),
        ("rx_packets_total port=0 queue=0", Some(128)),
        ("rx_bytes_total port=0 queue=0", Some(12_800)),
        ("rx_packets_total port=1 queue=0", Some(0)),
        ("rx_dropped_total port=0 cause=ring_full", Some(2)),
        ("tx_packets_total port=0 queue=0", Some(127)),
        ("tx_dropped_total port=0 cause=too_short", Some(1)),
        ("ethtool_total port=0 counter=rx_packets_phy", Some(130)),
        ("rx_dropped_total port=0 cause=bad_crc", Some(0)),
        ("rx_dropped_total port=1 cause=bad_crc", None),
        ("ethtool_total port=1 counter=rx_packets_phy", None),
    ] {
        assert_eq!(samples.get(&format!("cxpmd_{key}")).copied(), value, "{key} in {samples:#?}");
    }
}

#[test]
fn it_follows_a_device_through_its_life_and_never_keeps_it_open() {
    let (device, model, _probe) = rig::open(&rig::spec(""));
    let (_monitor, address) = serve(&[&device]);
    let running = || scrape(address).get("cxpmd_port_running port=0").copied();
    let pool = rig::pool(&device, 256, 2048);
    for _ in 0..2 {
        assert_eq!(running(), Some(0));
        let mut ethernet = device.open_port(&rig::config(|_| {}), &pool).unwrap();
        assert_eq!(running(), Some(1));
        ethernet.port.stop().unwrap();
        assert_eq!(running(), Some(0));
    }
    let is_scraping = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                while running().is_some() {
                    is_scraping.store(true, Relaxed);
                }
            });
        }
        eventually("a scrape", || is_scraping.load(Relaxed));
        device.close().unwrap();
    });
    assert_eq!(model.leaks(), Default::default());
}

#[test]
fn rdma_counters_are_there_while_rdma_is_on() {
    let open = |wire| Device::open_on_wire(&"emu,max_qp=1".parse().unwrap(), wire, Pace::Threaded);
    let devices = <[_; 2]>::from(wire::pair()).map(|wire| open(wire).unwrap());
    let (_monitor, address) = serve(&[&devices[1]]);
    let writes = || scrape(address).remove("cxpmd_rdma_total port=0 counter=rx_write_requests");
    assert_eq!(writes(), None);
    {
        let [near, far] = devices.each_ref().map(|device| device.rdma().unwrap());
        let [mut asker, mut server] =
            [&near, &far].map(|end| end.create_rc(&Default::default(), None).unwrap());
        let mut options = rdma::ConnectOptions::default();
        // However long the model waits for a core.
        options.retries.timeout = 0;
        asker.connect(&server.endpoint(), &options).unwrap();
        server.connect(&asker.endpoint(), &options).unwrap();
        let region = far.create_region(8, rdma::Access::WRITE).unwrap();
        asker.post(rdma::Request::write(b"hello", region.remote())).unwrap();
        eventually("the write", || asker.poll().is_some());
        assert_eq!(writes(), Some(1));
    }
    assert_eq!(writes(), None);
}

#[test]
fn a_failed_card_shows_as_unhealthy() {
    let rig = Rig::new("", |_| {});
    let (_monitor, address) = serve(&[&rig.device]);
    rig.model.raise_health_syndrome(HealthSyndrome::HW_FATAL_ERR);
    let samples = scrape(address);
    assert_eq!(samples["cxpmd_device_healthy port=0"], 0);
    assert!(!samples.contains_key("cxpmd_link_up port=0"));
}

#[test]
fn silent_and_rubbish_clients_keep_nobody_out() {
    let (rig, folder) = (Rig::new("", |_| {}), tempfile::tempdir().unwrap());
    let path = folder.path().join("control");
    let monitor = start(Some("127.0.0.1:0"), Some(&path), &[&rig.device]).unwrap();
    let address = monitor.metrics_address().unwrap();
    let connect = || (TcpStream::connect(address).unwrap(), UnixStream::connect(&path).unwrap());
    let _silent: Vec<_> = (0..80).map(|_| connect()).collect();

    for (request, answer) in [
        (&b"GET /other HTTP/1.0\n\n"[..], "HTTP/1.1 404"),
        (b"POST /metrics HTTP/1.1\r\n\r\n", "HTTP/1.1 405"),
        (b"\xff\x00\n\n", "HTTP/1.1 400"),
        (b"\n\n", "HTTP/1.1 400"),
        (b"HEAD /metrics?x HTTP/1.1\r\n\r\n", "HTTP/1.1 200"),
    ] {
        assert!(exchange(address, request).starts_with(answer), "{request:?}");
    }
    assert_eq!(exchange(address, &vec![b'a'; 1 << 20]), "");
    let ask = |line: &[u8]| {
        let mut stream = UnixStream::connect(&path).unwrap();
        stream.write_all(&[line, b"\n"].concat()).unwrap();
        protocol::receive(&mut stream).unwrap().0
    };
    let mut random = fastrand::Rng::with_seed(1);
    let words = ["capture", "table", "0", "true", "-1", "99999999999999999999", "\u{0}", "é"];
    for _ in 0..200 {
        let line: Vec<_> = (0..random.usize(..7)).filter_map(|_| random.choice(words)).collect();
        assert_eq!(
            ask(format!("cxpmd-1 {}", line.join(" ")).as_bytes()),
            Kind::Refused,
            "{line:?}"
        );
    }
    assert_eq!(ask(b"\xff"), Kind::Refused);
    assert_eq!(ask(Request::Metrics.to_string().as_bytes()), Kind::Data);
    assert_eq!(scrape(address)["cxpmd_device_healthy port=0"], 1);
}

#[test]
fn a_client_that_reads_nothing_holds_up_neither_traffic_nor_the_end() {
    let (mut rig, folder) = (Rig::new("", |_| {}), tempfile::tempdir().unwrap());
    let path = folder.path().join("control");
    let monitor = start(None, Some(&path), &[&rig.device]).unwrap();
    let mut client = UnixStream::connect(&path).unwrap();
    writeln!(client, "{}", Request::Capture(0, Default::default())).unwrap();
    assert_eq!(protocol::receive(&mut client).unwrap().0, Kind::Data);
    (0..20).for_each(|_| assert_eq!(rig.receive(&vec![udp(1514, 1); 100])[0].len(), 100));
    drop(monitor);
    rig.device.capture(&Default::default(), Vec::new()).unwrap();
}

#[test]
fn the_socket_is_private_and_only_a_dead_one_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("control");
    fs::write(&path, "precious").unwrap();
    assert!(refusal(start(None, Some(&path), &[])).contains("not a socket"));
    fs::remove_file(&path).unwrap();

    drop(UnixListener::bind(&path).unwrap());
    // A child that another test is starting may hold the dead socket for a moment.
    eventually("the socket's death", || UnixStream::connect(&path).is_err());
    let monitor = start(Some(":0"), Some(&path), &[]).unwrap();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(refusal(start(None, Some(&path), &[])).contains("another process"));
    let taken = monitor.metrics_address().unwrap().to_string();
    assert!(refusal(start(Some(&taken), None, &[])).contains("in use"));
    for address in ["", "127.0.0.1", "127.0.0.1:65536", "65536"] {
        assert!(refusal(start(Some(address), None, &[])).contains("expected ADDRESS:PORT"));
    }
    drop(monitor);
    assert!(!path.exists());
}
