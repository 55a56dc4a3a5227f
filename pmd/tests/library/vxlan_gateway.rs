//! The VXLAN gateway, between a host on its LAN and a Linux VXLAN device.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::process::{ChildStdout, Command, Stdio};
use std::thread;
use std::time::Duration;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space, sched_getaffinity};

use crate::support::{Running, example};

const CONNECTIONS: usize = 24;
const PATIENCE: Duration = Duration::from_secs(60);

/// A process in a network namespace of its own, once it has printed a line.
fn isolated(command: &[&str]) -> (Running, BufReader<ChildStdout>) {
    let mut unshare = Command::new("unshare");
    unshare.arg("--net").args(command).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut process = Running(unshare.spawn().unwrap());
    let mut output = BufReader::new(process.0.stdout.take().unwrap());
    assert!(output.read_line(&mut String::new()).unwrap() > 0, "{command:?} has ended");
    (process, output)
}

/// Makes sockets in the network namespace of a process.
fn inside<T: Send>(process: &Running, make: impl FnOnce() -> T + Send) -> T {
    let namespace = File::open(format!("/proc/{}/ns/net", process.0.id())).unwrap();
    let work = || {
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
        make()
    };
    thread::scope(|scope| scope.spawn(work).join().unwrap())
}

fn patient(stream: TcpStream) -> TcpStream {
    stream.set_read_timeout(Some(PATIENCE)).and(stream.set_write_timeout(Some(PATIENCE))).unwrap();
    stream
}

#[test]
#[ignore = "needs root, to make network namespaces"]
fn tcp_crosses_to_a_linux_vxlan_device_and_each_flow_stays_on_one_core() {
    let cpus = sched_getaffinity(None).unwrap();
    let core = (0..).find(|&cpu| cpus.is_set(cpu)).unwrap().to_string();
    for profile in ["cx6dx", "cx4lx"] {
        let [lan, underlay] =
            ["lan0", "wan0"].map(|tap| format!("emu,profile={profile},max_qp=1,tap={tap}"));
        let program = example("vxlan_gateway");
        let ends = ["198.18.0.2", "198.18.0.1", "02:00:00:00:00:01", "42"];
        let devices = [program.to_str().unwrap(), &lan, &underlay];
        let (mut gateway, report) = isolated(&[&devices[..], &ends, &[core.as_str(); 4]].concat());
        let (host, _) = isolated(&["sh", "-c", "echo; exec cat"]);
        for line in [
            &format!("link set lan0 netns {}", host.0.id()),
            "link set wan0 address 02:00:00:00:00:01 up",
            "address add 198.18.0.1/24 dev wan0",
            "link add vx0 up type vxlan id 42 remote 198.18.0.2 dstport 4789 dev wan0",
            "address add 10.0.0.1/24 dev vx0",
        ] {
            gateway.run_beside(&format!("ip {line}"));
        }
        host.run_beside("ip link set lan0 mtu 1450 up");
        host.run_beside("ip address add 10.0.0.2/24 dev lan0");

        let server = SocketAddr::from(([10, 0, 0, 1], 7));
        let listener = inside(&gateway, || TcpListener::bind(server).unwrap());
        for turn in 0..CONNECTIONS {
            let client = inside(&host, || TcpStream::connect_timeout(&server, PATIENCE).unwrap());
            let [client, served] = [client, listener.accept().unwrap().0].map(patient);
            let text: Vec<_> = (0..100_000).map(|at| (at % 251 + turn) as u8).collect();
            let mut echo = Vec::new();
            thread::scope(|scope| {
                scope.spawn(|| (&client).write_all(&text).and(client.shutdown(Shutdown::Write)));
                scope.spawn(|| {
                    io::copy(&mut &served, &mut &served).and(served.shutdown(Shutdown::Write))
                });
                (&client).read_to_end(&mut echo).unwrap();
            });
            assert!(echo == text, "connection {turn} gave {} bytes", echo.len());
        }
        let counters = gateway.run_beside("cat /proc/net/snmp");
        assert_eq!(checksum_errors(&counters), 0, "{counters}");

        drop(gateway.0.stdin.take());
        let mut workers = BTreeMap::<String, Vec<String>>::new();
        for line in report.lines().map(Result::unwrap) {
            let [worker, flow, counts] = line.splitn(3, ": ").collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            assert!(!counts.starts_with("0 ") && !counts.ends_with(" 0 out"), "{line}");
            workers.entry(flow.into()).or_default().push(worker.into());
        }
        assert!(gateway.0.wait().unwrap().success());
        assert!(
            workers.len() == CONNECTIONS && workers.values().all(|it| it.len() == 1),
            "{workers:?}"
        );
        assert!(
            workers.values().min() != workers.values().max(),
            "one worker had all: {workers:?}"
        );
    }
}

/// The sum of Linux's `InCsumErrors` and `InHdrErrors`. Its lines are of names and of values in turn.
fn checksum_errors(snmp: &str) -> u64 {
    let lines: Vec<_> = snmp.lines().collect();
    let counters = lines.chunks(2).flat_map(|pair| pair[0].split(' ').zip(pair[1].split(' ')));
    let errors = counters.filter(|(name, _)| ["InCsumErrors", "InHdrErrors"].contains(name));
    errors.map(|(_, value)| value.parse::<u64>().unwrap()).reduce(|sum, it| sum + it).unwrap()
}
