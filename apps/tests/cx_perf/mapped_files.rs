//! `--mmap`, with which an end's memory is a file.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use cxpmd_testkit::bytes::pattern;
use tempfile::NamedTempFile;

use crate::support::{NO_RESENDING, PATIENT, Process, assert_verified, local, number, rdma_tests};
use crate::two_processes::{Pair, SLOW_RETRIES};

/// A file of random bytes.
pub struct ScratchFile {
    file: NamedTempFile,
    original: Vec<u8>,
}

impl ScratchFile {
    fn new(folder: &str, len: usize) -> Self {
        let file = NamedTempFile::new_in(folder).unwrap();
        let original = pattern(fastrand::u64(..), len);
        fs::write(&file, &original).unwrap();
        Self { file, original }
    }

    pub fn in_memory(len: usize) -> Self {
        Self::new("/dev/shm", len)
    }

    /// On a disk, unless the build itself is in tmpfs.
    fn beside_the_build(len: usize) -> Self {
        Self::new(env!("CARGO_TARGET_TMPDIR"), len)
    }

    fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn flag(&self) -> String {
        format!("--mmap='{}'", self.path().display())
    }

    fn bytes(&self) -> Vec<u8> {
        fs::read(self.path()).unwrap()
    }

    pub fn is_unchanged(&self) -> bool {
        self.bytes() == self.original
    }
}

fn start_pair(line: &str, server: &ScratchFile, client: &ScratchFile) -> Pair {
    let line = format!("{line} -d emu,link=switch --json {PATIENT} {SLOW_RETRIES}");
    Pair::start(&format!("{line} {}", server.flag()), &format!("{line} {}", client.flag()))
}

#[test]
fn each_test_is_verified_in_a_short_file_and_only_arriving_data_changes_it() {
    for (verb, test) in rdma_tests() {
        let file = ScratchFile::in_memory(10_000);
        let size = if verb == "atomic" { 8 } else { 1000 };
        let flags = format!("-d emu -s {size} -t 4 -n 40 --verify {NO_RESENDING}");
        let report = local(&format!("{test} {flags} {}", file.flag()));
        assert_verified(&report, 40);
        assert_eq!(report["mmap"], file.path().to_str().unwrap());
        assert_eq!((file.is_unchanged(), file.bytes().len()), (verb == "read", 10_000), "{test}");
    }
}

#[test]
fn the_bytes_of_a_file_on_disk_arrive_in_the_peers_file() {
    for test in ["read-bw", "write-bw", "write-bw --verify", "send-bw --verify", "fanout --peers 1"]
    {
        let (from, to) = (ScratchFile::beside_the_build(8192), ScratchFile::in_memory(8200));
        let [server, client] = if test == "read-bw" { [&from, &to] } else { [&to, &from] };
        let mut pair = start_pair(&format!("{test} -s 8K -n 5 -t 1"), server, client);
        let said = [&mut pair.server, &mut pair.client].map(|end| end.finish(0));
        let warned = said.each_ref().map(|said| said.notices.contains("overwrites"));
        assert_eq!(warned, [test != "read-bw", test == "read-bw"], "{test}");
        assert!(from.is_unchanged(), "{test}");
        assert!(to.bytes() == [&from.original, &to.original[8192..]].concat(), "{test}");
    }
}

#[test]
fn an_inlined_payload_comes_from_the_file_too() {
    let (from, to) = (ScratchFile::beside_the_build(64), ScratchFile::in_memory(64));
    start_pair("write-bw -s 64 -I 64 -n 5", &to, &from).server.finish(0);
    assert_eq!(to.bytes(), from.original);
}

#[test]
fn each_size_of_a_sweep_reuses_the_file() {
    let file = ScratchFile::in_memory(16 << 20);
    let line =
        format!("send-lat -e -a -n 1 --warmup 0 -r 2 -m 4096 -d emu --verify {NO_RESENDING}");
    assert_verified(&local(&format!("{line} {}", file.flag())), 23);
}

#[test]
fn verify_notices_a_file_that_changes_under_it() {
    let file = ScratchFile::in_memory(4096);
    let flags =
        format!("-s 4K -D 3600 --warmup 0 --verify --local --json {PATIENT} {}", file.flag());
    let mut run = Process::start(&format!("read-bw -d emu,tx_pcap=sent.pcap {flags}"));
    run.wait_for_traffic("sent.pcap");
    file.file.as_file().write_all_at(&[!file.original[9]], 9).unwrap();
    run.wait_for_traffic("sent.pcap");
    run.signal("INT");
    let report = run.finish(1).json();
    assert!(number(&report["verified"]) > 0.0 && number(&report["corrupt"]) > 0.0, "{report}");
}

#[test]
fn a_file_that_cannot_be_used_is_refused_and_left_alone() {
    let refuse =
        |line: String, words| Process::start(&format!("{line} -d emu --local")).fail(2, words);
    let (file, empty) = (ScratchFile::in_memory(100_000), ScratchFile::in_memory(0));
    for (flags, words) in [
        ("write-bw -a", "it has 100000 bytes, and write-bw with messages of 8388608 needs 8388608"),
        ("write-lat -s 64K", "with messages of 65536 needs 131072"),
        ("eth-lat", "--mmap does not apply to eth-lat"),
    ] {
        refuse(format!("{flags} {}", file.flag()), words);
    }
    refuse(format!("read-bw {}", empty.flag()), "it is empty");
    refuse("read-bw --mmap=.".into(), "it is not a regular file");
    let missing = format!("{}.missing", file.path().display());
    refuse(format!("write-bw --mmap='{missing}'"), "cannot open it for writing: No such file");
    assert!(!Path::new(&missing).exists());

    let as_output = format!("-d emu,tx_pcap='{}' --local", file.path().display());
    Process::start(&format!("read-bw {} {as_output}", file.flag())).finish(2);
    assert!(file.is_unchanged());

    let on_disk = ScratchFile::beside_the_build(100_000);
    if rustix::fs::statfs(on_disk.path()).unwrap().f_type != libc::TMPFS_MAGIC {
        refuse(format!("write-bw {}", on_disk.flag()), "cannot pin a file on a disk for writing");
        assert!(on_disk.is_unchanged());
    }
}

#[test]
fn a_server_whose_file_is_too_short_for_the_clients_size_tells_it() {
    let file = ScratchFile::in_memory(4096);
    let line = format!("write-bw -d emu,link=switch {PATIENT}");
    let mut pair = Pair::start(&format!("{line} {}", file.flag()), &format!("{line} -s 8K"));
    pair.client.fail(2, "it is too short: it has 4096 bytes");
    pair.server.fail(2, "it is too short");
    assert!(file.is_unchanged());
}
