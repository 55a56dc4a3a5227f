//! Running any of the programs in a scratch folder, with little memory.

use std::ops::Deref;
use std::path::Path;
use std::process::{Command, Stdio};

use cxpmd_testkit::scratch::ScratchDir;

/// 2 GiB of address space, in KiB. A program that hangs is killed.
const CONFINED: &str = "ulimit -v 2097152; exec timeout -s KILL 120";

pub struct Folder(ScratchDir);

impl Deref for Folder {
    type Target = ScratchDir;

    fn deref(&self) -> &ScratchDir {
        &self.0
    }
}

pub struct Run {
    pub status: Option<i32>,
    pub out: String,
    pub notices: String,
}

impl Folder {
    pub fn new() -> Self {
        Self(ScratchDir::default())
    }

    /// `line` is for a shell, and starts with a program's name.
    pub fn command(&self, line: &str) -> Command {
        let programs = Path::new(env!("CARGO_BIN_EXE_cx-tool")).parent().unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{CONFINED} \"$0\"/{line}")]).arg(programs);
        shell.current_dir(self.root()).stdin(Stdio::null());
        shell
    }

    pub fn run(&self, line: &str) -> Run {
        Run::of(&mut self.command(line))
    }
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code(),
            out: text(&output.stdout),
            notices: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn assert_fails(&self, status: i32, words: &str, case: &str) {
        let is_so = self.status == Some(status) && self.notices.contains(words);
        assert!(is_so, "{case:.200}: status {:?}, {:.2000}", self.status, self.notices);
    }
}
