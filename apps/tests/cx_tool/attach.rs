//! `cx-tool attach`, with this process as the application.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixListener;
use std::process::Child;
use std::time::Duration;

use cxpmd::emu::Pace;
use cxpmd::emu::wire::{self, Probe};
use cxpmd::{
    Burst, Device, Ethernet, FlowPattern, FlowRule, FlowTarget, Monitor, MonitorOptions,
    PoolConfig, PortConfig,
};
use cxpmd_testkit::{pcap, process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Run, command, run};

struct Application {
    monitor: Option<Monitor>,
    ethernet: Ethernet,
    device: Device,
    probe: Probe,
    folder: TempDir,
}

impl Application {
    fn start() -> Self {
        let ((cable, probe), folder) = (wire::memory(), TempDir::new().unwrap());
        let spec = "emu,profile=vf,max_qp=1".parse().unwrap();
        let device = Device::open_on_wire(&spec, cable, Pace::Stepped).unwrap();
        let pool = device.create_pool(&PoolConfig::default()).unwrap();
        let ethernet = device.open_port(&PortConfig::default(), &pool).unwrap();
        let mut options = MonitorOptions::default();
        options.control = Some(folder.path().join("control"));
        let monitor = Some(Monitor::start(&options, [&device]).unwrap());
        Self { monitor, ethernet, device, probe, folder }
    }

    fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    /// Receives `count` broadcasts and sends them on, and gives them.
    fn forward(&mut self, count: u8) -> Vec<Vec<u8>> {
        let frames: Vec<_> = (0..count).map(|n| [&[0xff; 6][..], &[n; 94]].concat()).collect();
        frames.iter().for_each(|frame| self.probe.inject(frame));
        let (model, mut burst) = (self.device.model().unwrap(), Burst::new(count.into()));
        model.step(Duration::from_millis(1));
        assert_eq!(self.ethernet.rx[0].rx_burst(&mut burst), Ok(count.into()));
        self.ethernet.tx[0].tx_burst(&mut burst).unwrap();
        while self.ethernet.tx[0].reclaim().unwrap() > 0 {
            model.step(Duration::from_millis(1));
        }
        frames
    }

    fn attach(&self, arguments: &[&str]) -> Run {
        run(&[&["attach", &self.path("control")], arguments].concat(), b"")
    }

    /// Starts a command that goes on, and waits until it says so.
    fn begin(&self, arguments: &[&str]) -> Child {
        let mut child =
            command(&["attach", &self.path("control")]).args(arguments).spawn().unwrap();
        let mut notice = String::new();
        BufReader::with_capacity(1, child.stderr.as_mut().unwrap()).read_line(&mut notice).unwrap();
        assert!(notice.contains("capturing") || notice.contains("tracing"), "{notice}");
        child
    }
}

/// The standard output of a child that ends well, with `notice`.
#[track_caller]
fn finish(child: Child, notice: &str) -> Vec<u8> {
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.success() && String::from_utf8_lossy(&output.stderr).contains(notice),
        "{output:?}"
    );
    output.stdout
}

#[test]
fn it_shows_counters_queues_and_drops() {
    let mut application = Application::start();
    application.forward(7);
    for (command, expected) in [
        (&[][..], "0 emu running up 7 0 7 0 ok"),
        (&[], "0 rx 0 running 1024 7 700"),
        (&[], "0 rx ring full 0"),
        (&["drops"], "0 rx bad CRC unavailable"),
        (&["queues"], "PORT DIRECTION QUEUE STATE DESCRIPTORS PACKETS BYTES"),
        (&["counters"], "0 ethtool tx_bytes 700"),
        (&["metrics"], "cxpmd_tx_packets_total{port=\"0\",device=\"emu\",queue=\"0\"} 7"),
    ] {
        let expected = expected.replace("emu", application.device.name());
        let out = application.attach(command).out;
        assert!(
            out.lines().any(|line| line.split_whitespace().eq(expected.split(' '))),
            "{expected}: {out}"
        );
    }
    let out = application.attach(&["drops", "--json"]).out;
    let rows: Vec<Value> = out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let row =
        json!({"table": "drops", "port": 0, "direction": "rx", "cause": "bad CRC", "frames": null});
    assert!(rows.contains(&row), "{out}");
}

#[test]
fn it_shows_pools_rules_workers_and_the_application_s_own_metrics() {
    let mut application = Application::start();
    let mut rule = FlowRule::new(FlowPattern::default(), FlowTarget::Queue(0));
    rule.count = true;
    application.ethernet.port.create_flow(&rule).unwrap();
    application.forward(7);
    let monitor = application.monitor.as_ref().unwrap();
    monitor.worker_load(5).unwrap().count_poll(true);
    monitor.counter("hits", "", &[("peer", "a\t\",b=\"\x1b")]).unwrap().add(u64::MAX);
    monitor.gauge("skew", "", &[]).unwrap().set(-0.5);

    let rows = |table: &str| -> Vec<Value> {
        let out = application.attach(&[table, "--json"]).out;
        out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let pool = application.ethernet.rx[0].pool();
    let (number, free) = (cxpmd_mem::raw::pool_number(pool), pool.available());
    let labels = r#"{peer="a\t\",b=\"\u{1b}"}"#;
    for (table, mut expected) in [
        (
            "pools",
            json!([{
                "port": 0, "pool": number, "buffer_len": 2048, "buffers": 8192, "free": free,
                "rx_queues": "[0]"
            }]),
        ),
        ("rules", json!([{"port": 0, "rule": 0, "packets": 7, "bytes": 700}])),
        (
            "workers",
            json!([{
                "worker": 5, "busy_polls": 1, "idle_polls": 0, "busy_cycles": null, "idle_cycles": null
            }]),
        ),
        (
            "application",
            json!([
                {"metric": "hits_total", "labels": labels, "value": u64::MAX},
                {"metric": "skew", "labels": "{}", "value": -0.5},
            ]),
        ),
    ] {
        expected.as_array_mut().unwrap().iter_mut().for_each(|row| row["table"] = table.into());
        assert_eq!(Value::from(rows(table)), expected);
    }
}

#[test]
fn a_capture_ends_with_its_count_a_signal_its_time_or_the_application() {
    let mut application = Application::start();
    let file = application.path("out.pcap");
    let child = application.begin(&["capture", &file, "--count", "5", "--tx"]);
    let frames = application.forward(9);
    finish(child, "5 frames captured, 0 dropped");
    assert_eq!(pcap::parse(&fs::read(&file).unwrap()), frames[..5]);

    let child = application.begin(&["capture", "-"]);
    application.forward(9);
    process::signal(&child, "INT");
    assert_eq!(pcap::parse(&finish(child, "18 frames")), [&frames[..], &frames].concat());

    let child = application.begin(&["capture", "-", "--duration", "0.05"]);
    assert_eq!(pcap::parse(&finish(child, "0 frames")).len(), 0);

    let child = application.begin(&["capture", "-", "--rx"]);
    application.forward(9);
    application.monitor = None;
    assert_eq!(pcap::parse(&finish(child, "9 frames")), frames);
}

#[test]
fn a_capture_that_cannot_be_had_costs_no_file_and_one_that_is_killed_frees_the_port() {
    let application = Application::start();
    let file = application.path("precious");
    fs::write(&file, "precious").unwrap();
    let fails = |arguments: &[&str], status, words: &str| {
        let run = application.attach(arguments);
        assert!(run.status == Some(status) && run.notices.contains(words), "{}", run.notices);
    };
    fails(&["capture", &file, "--port", "1"], 2, "no port 1; the application has 1");
    fails(&["capture", &file, "--snap-len", "4000000000"], 2, "1 to 262144");
    fails(&["capture", &file, "--duration=-1"], 2, "above 0");
    let mut child = application.begin(&["capture", "-"]);
    fails(&["capture", &file], 2, "captured already");
    assert_eq!(fs::read(&file).unwrap(), b"precious");

    child.kill().and_then(|()| child.wait()).unwrap();
    let mut tries = (0..1000).map(|_| application.attach(&["capture", "/dev/full"]));
    let run = tries.find(|run| !run.notices.contains("captured already")).unwrap();
    assert!(run.status == Some(1) && run.notices.contains("No space left"), "{}", run.notices);
}

#[test]
fn it_traces_the_commands_of_a_running_application() {
    let application = Application::start();
    let child = application.begin(&["trace"]);
    application.device.link().unwrap();
    process::signal(&child, "INT");
    let trace = String::from_utf8(finish(child, "")).unwrap();
    assert!(trace.contains("dump command data QUERY_VPORT_STATE(0x750) OUTPUT"), "{trace}");
}

#[test]
fn a_socket_that_is_missing_dead_or_another_program_s_is_named() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("control");
    let failure = || {
        let run = run(&["attach", path.to_str().unwrap()], b"");
        assert_eq!(run.status, Some(1));
        run.notices
    };
    assert!(failure().contains("start the application with a control socket"));
    let listener = UnixListener::bind(&path).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let (stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().next();
            std::io::Write::write_all(&mut &stream, b"220 hello\r\n").unwrap();
        });
        assert!(failure().contains("no cxpmd control socket"));
    });
    assert!(failure().contains("no application is running"));
}
