use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::LazyLock;

use cxpmd_testkit::driver::rig::MAC;
use cxpmd_testkit::pcap;
use cxpmd_testkit::scratch::ScratchDir;

pub const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");

/// The standard output of a command that must succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Where an example is. Cargo tells a test of no example, so they are built here, which after
/// `cargo test --workspace` leaves nothing to do.
pub fn example(name: &str) -> PathBuf {
    static BUILT: LazyLock<String> = LazyLock::new(|| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(PACKAGE).args([
            "build",
            "--workspace",
            "--examples",
            "--message-format=json",
        ]);
        output_of(&mut cargo)
    });
    let messages =
        BUILT.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let mut programs =
        messages.filter_map(|message| message["executable"].as_str().map(PathBuf::from));
    programs.find(|program| program.ends_with(name)).unwrap()
}

/// A capture for a model to receive, and the one that it sends.
pub struct Cable(ScratchDir);

impl Cable {
    pub fn with(frames: &[Vec<u8>]) -> Self {
        let cable = Self(ScratchDir::default());
        cable.0.write("in.pcap", pcap::write(frames));
        cable
    }

    pub fn folder(&self) -> &Path {
        self.0.root()
    }

    /// Runs `program` with the model as its first argument, and gives its output.
    #[track_caller]
    pub fn run(&self, program: &Path, arguments: &[&str]) -> String {
        let device = format!("emu,mac={MAC},max_qp=1,rx_pcap=in.pcap,tx_pcap=out.pcap");
        let mut command = Command::new("timeout");
        output_of(
            command.current_dir(self.folder()).arg("120").arg(program).arg(device).args(arguments),
        )
    }

    pub fn sent(&self) -> Vec<Vec<u8>> {
        pcap::parse(&self.0.read("out.pcap"))
    }
}

/// A process that ends with its test.
pub struct Running(pub Child);

impl Running {
    /// Runs a command in its network namespace.
    pub fn run_beside(&self, line: &str) -> String {
        let mut command = Command::new("nsenter");
        output_of(
            command.args(["--net", "--target", &self.0.id().to_string()]).args(line.split(' ')),
        )
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
