//! Requests for metrics, and to the control sockets of an application and of cx-emu.

use std::fs;
use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use cxpmd::monitor_protocol::{self as protocol, Kind};
use cxpmd::{Device, Monitor, MonitorOptions};
use cxpmd_apps::emu::{Control, Trace};
use cxpmd_apps::files::PendingOutputs;
use cxpmd_emu::{Nic, Options};
use cxpmd_testkit::tape::Tape;
use serde_json::Value;
use tempfile::TempDir;

const READ_TIMEOUT: Option<Duration> = Some(Duration::from_secs(60));
const SCRAPES: &[&str] = &[
    "GET /metrics HTTP/1.1\r\nHost: localhost:9100\r\nAccept: text/plain",
    "GET /readyz HTTP/1.1",
    "HEAD /?name=1 HTTP/1.0",
];
const REQUESTS: &[&str] = &[
    "cxpmd-1 table ports",
    "cxpmd-1 table drops",
    "cxpmd-1 metrics",
    "cxpmd-1 trace",
    "cxpmd-1 capture 0 true false 128 10",
];
const EMU_REQUESTS: &[&str] = &[
    "stats",
    "hold",
    "release",
    "drained",
    "flush",
    "link up",
    "link down",
    "mark step 1",
    "module qsfp28-copper",
    "module_fault bad_cable",
    "link_fault 13",
    "slot_power 25",
    "overheat",
];
/// Requests are cut to this length, since a server hangs up on one that is too long.
const MAX_REQUEST: usize = 4000;

fn request(tape: &mut Tape, samples: &[&str]) -> Vec<u8> {
    let is_whole = tape.one_in(5);
    let mut request =
        if is_whole { tape.pick(samples).as_bytes().into() } else { tape.mistyped(samples) };
    request.truncate(MAX_REQUEST);
    request
}

/// An application whose monitor serves metrics on loopback and has a control socket.
pub struct Application {
    monitor: Monitor,
    folder: TempDir,
    _device: Device,
}

impl Application {
    /// Opens a model and starts the monitor.
    pub fn start() -> Self {
        let (device, folder) = (cxpmd::open("emu,max_qp=1").unwrap(), TempDir::new().unwrap());
        let mut options = MonitorOptions::default();
        options.metrics = Some("127.0.0.1:0".into());
        options.control = Some(folder.path().join("control"));
        Self { monitor: Monitor::start(&options, [&device]).unwrap(), folder, _device: device }
    }

    /// Sends a mistyped HTTP request, which must get an HTTP response.
    pub fn scrape(&self, tape: &mut Tape) -> bool {
        let mut stream = TcpStream::connect(self.monitor.metrics_address().unwrap()).unwrap();
        stream.set_read_timeout(READ_TIMEOUT).unwrap();
        // Otherwise closed connections would use up the host's ports.
        rustix::net::sockopt::set_socket_linger(&stream, Some(Duration::ZERO)).unwrap();
        stream.write_all(&[&request(tape, SCRAPES)[..], b"\r\n\r\n"].concat()).unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.1 ") && answer.contains("\r\n\r\n"), "{answer}");
        answer.starts_with("HTTP/1.1 200")
    }

    /// Sends a mistyped control request, which must get a whole reply. Then gives a damaged copy of
    /// the reply to the reader that `cx-tool attach` uses.
    pub fn control_request(&self, tape: &mut Tape) -> bool {
        let mut stream = UnixStream::connect(self.folder.path().join("control")).unwrap();
        stream.set_read_timeout(READ_TIMEOUT).unwrap();
        stream.write_all(&[&request(tape, REQUESTS)[..], b"\n"].concat()).unwrap();
        stream.shutdown(Shutdown::Write).unwrap();
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer).unwrap();
        let last_kind = |mut bytes: &[u8]| {
            std::iter::from_fn(|| protocol::receive(&mut bytes).ok()).last().map(|it| it.0)
        };
        let last = last_kind(&answer).unwrap();
        assert_ne!(last, Kind::Data);
        tape.damage(&mut answer);
        last_kind(&answer);
        last == Kind::Done
    }
}

/// Sends mistyped lines to cx-emu's control socket. Each must get one line back, and a `mark` label
/// must become one JSON string in the trace.
pub fn emu_control(tape: &mut Tape) -> bool {
    let folder = TempDir::new().unwrap();
    let [socket, file] = ["control", "trace"].map(|name| folder.path().join(name));
    let outputs = PendingOutputs::new();
    let (mut control, mut trace) =
        (Control::bind(&socket).unwrap(), Trace::create(&file, &outputs).unwrap());
    outputs.begin().unwrap();
    let mut nic = Nic::new(&Options::default()).unwrap();
    let sent = [&request(tape, EMU_REQUESTS)[..], b"\n"].concat();
    let mut stream = UnixStream::connect(&socket).unwrap();
    stream.write_all(&sent).and_then(|()| stream.set_nonblocking(true)).unwrap();
    let mut answers = Vec::new();
    while answers.is_empty() {
        std::thread::sleep(Duration::from_millis(1));
        control.serve(&mut nic, Some(&mut trace));
        assert_eq!(stream.read_to_end(&mut answers).unwrap_err().kind(), ErrorKind::WouldBlock);
    }
    let (sent, answers) = (String::from_utf8_lossy(&sent), String::from_utf8(answers).unwrap());
    assert_eq!(answers.lines().count(), sent.lines().count(), "{answers}");
    let labels = sent.lines().filter_map(|line| line.trim().strip_prefix("mark "));
    let trace = fs::read_to_string(file).unwrap();
    let marks =
        trace.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["mark"].take());
    assert!(marks.eq(labels), "{trace}");
    answers.starts_with("ok ")
}
