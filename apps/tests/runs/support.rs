//! Running any of the programs in a scratch folder.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::ops::Deref;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use cxpmd::emu::wire::capture::read_frames;
use cxpmd_testkit::process;
use cxpmd_testkit::scratch::ScratchDir;
pub use cxpmd_testkit::wait::{DEADLINE, eventually, within};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub const PRECIOUS: &str = "the results of an earlier run";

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

    /// The text of a file, or nothing if it does not exist yet.
    pub fn text(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    pub fn len(&self, name: &str) -> u64 {
        self.path(name).metadata().map_or(0, |file| file.len())
    }

    /// How many frames a capture holds. It must be whole.
    #[track_caller]
    pub fn frames(&self, name: &str) -> usize {
        read_frames(self.path(name)).unwrap().len()
    }

    /// Every name, with the text of each regular file.
    pub fn contents(&self) -> BTreeMap<String, Option<String>> {
        let entry = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().unwrap();
            let text = entry.file_type().unwrap().is_file().then(|| self.text(&name));
            (name, text)
        };
        fs::read_dir(self.root()).unwrap().map(Result::unwrap).map(entry).collect()
    }

    pub fn sockets(&self) -> Vec<String> {
        let is_socket = |name: &String| {
            self.path(name).symlink_metadata().is_ok_and(|file| file.file_type().is_socket())
        };
        self.contents().into_keys().filter(is_socket).collect()
    }

    /// A FIFO with both ends open, at which nothing happens.
    pub fn idle_fifo(&self, name: &str) -> File {
        self.make_fifo(name);
        let mut options = File::options();
        options.read(true).write(true).custom_flags(libc::O_NONBLOCK).open(self.path(name)).unwrap()
    }

    /// `line` is for a shell, and starts with a program's name.
    pub fn start(&self, line: &str) -> Process {
        self.start_after(":", line)
    }

    /// Starts it after the shell command `setup`, with at most 2 GiB of data.
    pub fn start_after(&self, setup: &str, line: &str) -> Process {
        let programs = Path::new(env!("CARGO_BIN_EXE_cx-tool")).parent().unwrap();
        let script = format!("ulimit -d 2097152; {setup}; exec \"$0\"/{line}");
        let logs = Folder::new();
        let log = |name| File::create(logs.path(name)).unwrap();
        // The tests themselves may run under `nohup`.
        let mut shell = Command::new("env");
        shell.args(["--default-signal=HUP", "sh", "-c", &script]).arg(programs);
        shell
            .current_dir(self.root())
            .stdin(Stdio::piped())
            .stdout(log("out"))
            .stderr(log("notices"));
        Process { child: shell.spawn().unwrap(), logs, line: line.into() }
    }
}

pub fn fill(fifo: &mut File) {
    while fifo.write(&[b'\n'; 4096]).is_ok() {}
}

pub fn is_full(fifo: &File) -> bool {
    poll(&mut [PollFd::new(fifo, PollFlags::OUT)], Some(&Timespec::default())) == Ok(0)
}

/// A program, which is killed if the test ends first.
pub struct Process {
    child: Child,
    logs: Folder,
    line: String,
}

impl Process {
    /// Its standard output, and then its standard error.
    pub fn said(&self) -> String {
        self.logs.text("out") + &self.logs.text("notices")
    }

    #[track_caller]
    pub fn wait_for(&self, words: &str) {
        let has_said = within(DEADLINE, || self.said().contains(words));
        assert!(has_said, "{}: no {words:?} in {:.2000}", self.line, self.said());
    }

    /// The number after the last `label` that it has printed.
    #[track_caller]
    pub fn count(&self, label: &str) -> usize {
        let said = self.said();
        said.rsplit_once(label).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    }

    pub fn has_thread(&self, name: &str) -> bool {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap().flatten();
        let mut names = threads.flat_map(|thread| fs::read_to_string(thread.path().join("comm")));
        names.any(|comm| comm.trim_end() == name)
    }

    pub fn send(&mut self, commands: &str) {
        self.child.stdin.as_mut().unwrap().write_all(commands.as_bytes()).unwrap();
    }

    pub fn signal(&self, name: &str) {
        process::signal(&self.child, name);
    }

    pub fn status_within(&mut self, limit: Duration) -> Option<ExitStatus> {
        within(limit, || self.child.try_wait().unwrap().is_some());
        self.child.try_wait().unwrap()
    }

    /// Waits for it to exit with `status`, having said `words`.
    #[track_caller]
    pub fn finish(&mut self, status: i32, words: &str) {
        let ended = self.status_within(DEADLINE);
        let is_so = ended.and_then(|it| it.code()) == Some(status) && self.said().contains(words);
        assert!(is_so, "{}: {ended:?}, {:.2000}", self.line, self.said());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
