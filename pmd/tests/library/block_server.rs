//! The block server and its clients, each a process with a model of its own, on one lossy link.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use cxpmd_testkit::bytes::pattern;
use cxpmd_testkit::wait::DEADLINE;

use crate::support::example;

/// Long enough that a client is killed well before the end.
const FILE_LEN: usize = 16 << 20;
/// What the others fetch. Its last block is short.
const FETCHED: usize = 600_001;

/// A child that is killed when this is dropped.
struct Process(Child);

impl Process {
    fn start(folder: &Path, name: &str, seed: u32, arguments: &[&str]) -> Self {
        let device = format!("emu,link=./switch,max_qp=1,loss=0.01,dup=0.01,seed={seed}");
        let mut command = Command::new(example(name));
        command.current_dir(folder).arg(device).args(arguments);
        Self(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    /// Its output, or its error. A client ends by itself if the server is silent.
    fn outcome(mut self) -> Result<Vec<u8>, String> {
        let (mut output, mut error) = (Vec::new(), String::new());
        self.0.stdout.take().unwrap().read_to_end(&mut output).unwrap();
        self.0.stderr.take().unwrap().read_to_string(&mut error).unwrap();
        if self.0.wait().unwrap().success() { Ok(output) } else { Err(error) }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
fn the_block_server_serves_a_file_to_several_clients_and_outlives_a_killed_one() {
    let (folder, file) = (tempfile::tempdir().unwrap(), pattern(1, FILE_LEN));
    fs::write(folder.path().join("disk"), &file).unwrap();
    let mut server = Process::start(folder.path(), "block_server", 0, &["disk"]);
    let (output, (sender, lines)) = (server.0.stdout.take().unwrap(), mpsc::channel());
    thread::spawn(move || {
        BufReader::new(output).lines().try_for_each(|it| sender.send(it.unwrap()))
    });
    let greeting = lines.recv_timeout(DEADLINE).unwrap();
    let (endpoint, len) = greeting.split_once(' ').unwrap();
    assert_eq!(len, FILE_LEN.to_string());
    let client = |seed, len: usize| {
        Process::start(folder.path(), "block_client", seed, &[endpoint, &len.to_string()])
    };
    let fetch = |seed| assert!(client(seed, FETCHED).outcome().unwrap() == file[..FETCHED]);

    thread::scope(|scope| {
        (1..3).for_each(|seed| drop(scope.spawn(move || fetch(seed))));
        // The server notices only a client to which it owes a reply, as it nearly always does.
        let report = (10..20).find_map(|seed| {
            let (mut victim, mut start) = (client(seed, FILE_LEN), vec![0; 100_000]);
            victim.0.stdout.as_mut().unwrap().read_exact(&mut start).unwrap();
            drop(victim);
            assert!(start == file[..start.len()]);
            lines.recv_timeout(Duration::from_secs(8)).ok()
        });
        assert!(report.as_ref().is_some_and(|it| it.starts_with("dropped a client")), "{report:?}");
    });
    fetch(3);
}

#[test]
fn a_block_past_the_end_is_an_error_for_the_client_alone() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("disk"), "one short block").unwrap();
    let mut server = Process::start(folder.path(), "block_server", 0, &["disk"]);
    let mut lines = BufReader::new(server.0.stdout.take().unwrap()).lines();
    let greeting = lines.next().unwrap().unwrap();
    let endpoint = greeting.split_once(' ').unwrap().0;
    let fetch = |len| Process::start(folder.path(), "block_client", 1, &[endpoint, len]).outcome();
    assert!(fetch("16").unwrap_err().contains("is the file that long?"));
    assert_eq!(fetch("15").unwrap(), b"one short block");
}
