//! Running cx-testpmd in a scratch folder, and making frames for it.

use std::fs::File;
use std::io::Write;
use std::ops::Deref;
use std::process::{Child, Command, ExitStatus, Stdio};

pub use cxpmd_testkit::pcap;
use cxpmd_testkit::process;
use cxpmd_testkit::scratch::ScratchDir;
pub use cxpmd_testkit::wait::eventually;
use etherparse::{Ethernet2Header, PacketBuilder, PacketBuilderStep};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_cx-testpmd");
/// Where [`frames`] are addressed.
pub const PORT_MAC: &str = "02:00:00:00:00:aa";
pub const PROMPT: &str = "testpmd> ";

pub type Frames = Vec<Vec<u8>>;

/// UDP frames that all differ, over many flows, of 60 to 1,514 bytes.
pub fn frames(count: usize) -> Frames {
    let frame = |index: usize| {
        let payload: Vec<_> = (0..18 + index * 97 % 1455).map(|at| (at + index) as u8).collect();
        let mut frame = Vec::new();
        ethernet()
            .ipv4([198, 18, 0, 1], [198, 18, 0, 2], 64)
            .udp(index as u16, 9)
            .write(&mut frame, &payload)
            .unwrap();
        frame
    };
    (0..count).map(frame).collect()
}

/// A frame from `02:00:00:00:00:bb` to [`PORT_MAC`], to be built on.
pub fn ethernet() -> PacketBuilderStep<Ethernet2Header> {
    PacketBuilder::ethernet2([2, 0, 0, 0, 0, 0xbb], [2, 0, 0, 0, 0, 0xaa])
}

/// Finishes a frame with so many bytes of payload.
macro_rules! built {
    ($headers:expr, $len:expr) => {{
        let mut frame = Vec::new();
        $headers
            .write(&mut frame, &(0..$len).map(|at: usize| at as u8).collect::<Vec<_>>())
            .unwrap();
        frame
    }};
}
pub(crate) use built;

/// Compares without printing megabytes.
#[track_caller]
pub fn assert_frames(got: &[Vec<u8>], expected: &[Vec<u8>], case: &str) {
    let difference = got.iter().zip(expected).position(|(got, expected)| got != expected);
    assert_eq!((got.len(), difference), (expected.len(), None), "{case}");
}

/// A scratch folder that the program runs in.
pub struct Folder(ScratchDir);

impl Deref for Folder {
    type Target = ScratchDir;

    fn deref(&self) -> &ScratchDir {
        &self.0
    }
}

impl Folder {
    pub fn new() -> Self {
        Self(ScratchDir::default())
    }

    /// One whose `in.pcap` holds `frames`.
    pub fn with_input(frames: &[Vec<u8>]) -> Self {
        let folder = Self::new();
        folder.write("in.pcap", pcap::write(frames));
        folder
    }

    pub fn frames(&self, name: &str) -> Frames {
        pcap::parse(&self.read(name))
    }

    /// Starts `command`, with its output in the files `stdout` and `stderr` unless given `stdout`.
    pub fn spawn(&self, command: &mut Command, stdout: Option<Stdio>) -> Running<'_> {
        self.spawn_reading(command.stdin(Stdio::null()), stdout)
    }

    /// The same, with the standard input that `command` has.
    pub fn spawn_reading(&self, command: &mut Command, stdout: Option<Stdio>) -> Running<'_> {
        let [out, error] = ["stdout", "stderr"].map(|name| File::create(self.path(name)).unwrap());
        command.current_dir(self.root());
        let child = command.stdout(stdout.unwrap_or(out.into())).stderr(error).spawn().unwrap();
        Running { child, folder: self }
    }

    pub fn start(&self, line: &str) -> Running<'_> {
        self.spawn(&mut command(line), None)
    }

    #[track_caller]
    pub fn run(&self, line: &str, status: i32) -> Report {
        self.start(line).finish(status)
    }

    /// Starts the shell on a pipe.
    pub fn open_shell(&self, eal: &str, options: &str) -> Running<'_> {
        self.spawn_reading(command(&format!("{eal} -- -i {options}")).stdin(Stdio::piped()), None)
    }

    /// Pipes commands, with `;` between them, into the shell.
    #[track_caller]
    pub fn shell(&self, eal: &str, options: &str, commands: &str, status: i32) -> Report {
        let mut running = self.open_shell(eal, options);
        running.send(commands);
        running.finish(status)
    }

    /// Runs `setup`, forwards `in.pcap` to `out.pcap`, and runs `after`.
    #[track_caller]
    pub fn forward_after(&self, options: &str, setup: &str, after: &str) -> Report {
        let port = format!("-a emu,rx_pcap=in.pcap,tx_pcap=out.pcap,mac={PORT_MAC}");
        self.shell(&port, options, &format!("{setup}; start; wait; {after}; stop"), 0)
    }

    /// Forwards `in.pcap` to `out.pcap` through one port.
    #[track_caller]
    pub fn forward(&self, device: &str, options: &str, status: i32) -> Report {
        self.run(&format!("-a emu,rx_pcap=in.pcap,tx_pcap=out.pcap,{device} -- {options}"), status)
    }
}

pub fn command(line: &str) -> Command {
    let mut command = Command::new(PROGRAM);
    command.env_remove("RUST_LOG");
    command.args(line.split_whitespace());
    command
}

/// A program that is killed if the test ends first.
pub struct Running<'a> {
    pub child: Child,
    folder: &'a Folder,
}

impl Running<'_> {
    #[track_caller]
    pub fn wait_for_output(&mut self, words: &str) {
        eventually(words, || {
            assert!(!self.has_ended(), "{}", self.folder.text("stderr"));
            self.folder.text("stdout").contains(words)
        });
    }

    /// Writes commands, with `;` between them, to the shell.
    pub fn send(&mut self, commands: &str) {
        let lines = commands.replace(';', "\n") + "\n";
        self.child.stdin.as_mut().unwrap().write_all(lines.as_bytes()).unwrap();
    }

    /// Runs one command, and gives what the shell printed up to its next prompt.
    #[track_caller]
    pub fn ask(&mut self, command: &str) -> Report {
        let before = self.folder.read("stdout").len();
        self.send(command);
        let mut out = None;
        eventually(command, || {
            assert!(!self.has_ended(), "{}", self.folder.text("stderr"));
            let text = self.folder.text("stdout");
            let answer = text[before..].split_once(&format!("{command}\n"));
            out = answer.and_then(|(_, rest)| Some(rest.split_once(PROMPT)?.0.to_owned()));
            out.is_some()
        });
        Report { out: out.unwrap(), notices: self.folder.text("stderr") }
    }

    /// Waits until `more` packets have been sent than so far.
    #[track_caller]
    pub fn see_traffic(&mut self, more: usize) {
        let mut sent = || self.ask("show fwd stats all").count("TX-packets");
        let goal = sent() + more;
        eventually("traffic", || sent() >= goal);
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn signal(&self, name: &str) {
        process::signal(&self.child, name);
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually("the program to end", || self.has_ended());
        self.child.wait().unwrap()
    }

    #[track_caller]
    pub fn finish(mut self, status: i32) -> Report {
        drop(self.child.stdin.take());
        let ended = self.wait();
        let [out, notices] = ["stdout", "stderr"].map(|name| self.folder.text(name));
        assert_eq!(ended.code(), Some(status), "{out}{notices}");
        Report { out, notices }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub struct Report {
    pub out: String,
    pub notices: String,
}

impl Report {
    /// The number after the last `label`, which for a forward statistic is that of all ports.
    #[track_caller]
    pub fn count(&self, label: &str) -> usize {
        let (_, rest) = self.out.rsplit_once(&format!("{label}:")).expect(&self.out);
        rest.trim_start().split([' ', ',', '\n']).next().unwrap().parse().unwrap()
    }

    /// Packets received and dropped, then sent and dropped.
    #[track_caller]
    pub fn totals(&self) -> [usize; 4] {
        ["RX-packets", "RX-dropped", "TX-packets", "TX-dropped"].map(|label| self.count(label))
    }

    /// Fails unless the output has each of these, whatever the spaces between words.
    #[track_caller]
    pub fn assert_shows(&self, expected: &[&str]) {
        let squeeze = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        let out = squeeze(&self.out);
        expected.iter().for_each(|it| assert!(out.contains(&squeeze(it)), "{it}: {}", self.out));
    }

    /// The number, in decimal or after `0x`, that follows each `label`.
    pub fn numbers(&self, label: &str) -> Vec<u64> {
        let number = |rest: &str| {
            let word = rest.split_whitespace().next().unwrap();
            word.strip_prefix("0x")
                .map_or(word.parse(), |hex| u64::from_str_radix(hex, 16))
                .unwrap()
        };
        self.out.split(label).skip(1).map(number).collect()
    }

    #[track_caller]
    pub fn assert_says_once(&self, words: &str) {
        assert_eq!(self.notices.matches(words).count(), 1, "{words}: {}", self.notices);
    }
}
