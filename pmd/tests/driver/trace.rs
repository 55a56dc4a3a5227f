//! The firmware command trace.

use std::fs::{self, File};
use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use cxpmd::CommandTrace;
use cxpmd_prm::{Opcode, Status};
use cxpmd_testkit::driver::rig;
use tempfile::NamedTempFile;

fn to_file() -> (CommandTrace, NamedTempFile) {
    let file = NamedTempFile::new().unwrap();
    (CommandTrace::new(file.reopen().unwrap()).unwrap(), file)
}

/// The bytes of each dump in `direction`.
fn dumps(text: &str, direction: &str) -> Vec<Vec<u8>> {
    let dumps = text.split("\n\n").filter(|dump| dump.contains(direction));
    let words = |row: &str| row.split(' ').skip(2).map(str::to_owned).collect::<Vec<_>>();
    let bytes = |word: String| u32::from_str_radix(&word, 16).unwrap().to_be_bytes();
    dumps.map(|dump| dump.lines().skip(1).flat_map(words).flat_map(bytes).collect()).collect()
}

#[test]
fn a_trace_from_the_start_shows_bring_up_and_teardown_in_linux_s_format() {
    let (trace, file) = to_file();
    let mut spec = rig::spec("");
    spec.options.trace = Some(trace.clone());
    let (device, ..) = rig::open(&spec);
    let name = device.name().to_owned();
    device.close().unwrap();
    trace.stop().unwrap();
    let text = fs::read_to_string(&file).unwrap();
    let first = format!(
        "{name}: cmd[0]: dump command data ENABLE_HCA(0x104) INPUT\n\
         cmd[0]: 000: 01040000 00000000 00000000 00000000\n\n\
         {name}: cmd[0]: dump command data ENABLE_HCA(0x104) OUTPUT\n\
         cmd[0]: 000: 00000000 00000000 00000000 00000000\n\n"
    );
    assert!(text.starts_with(&first), "{}", &text[..400]);
    assert!(text.contains("DISABLE_HCA(0x105) OUTPUT"));
}

#[test]
fn a_live_trace_holds_the_bytes_that_the_card_saw_until_it_is_dropped() {
    let (device, model, _probe) = rig::open(&rig::spec(""));
    let (trace, file) = to_file();
    device.trace_commands(&trace);
    device.trace_commands(&trace);
    model.record_commands(true);
    device.link().unwrap();
    model.fail_command(Opcode::QUERY_VPORT_STATE, Status::RES_BUSY);
    device.link().unwrap_err();
    trace.flush().unwrap();

    let (text, seen) = (fs::read_to_string(&file).unwrap(), model.take_commands());
    let (inputs, outputs) = (dumps(&text, "INPUT"), dumps(&text, "OUTPUT"));
    assert!(seen.len() > 2 && inputs.len() == seen.len() && outputs.len() == seen.len(), "{text}");
    for ((command, input), output) in seen.iter().zip(inputs).zip(&outputs) {
        assert!(input.starts_with(&command.input) && output.starts_with(&command.output), "{text}");
    }
    assert_eq!(outputs.last().unwrap()[0], Status::RES_BUSY.0);

    drop(trace);
    device.link().unwrap();
    assert_eq!(fs::read_to_string(&file).unwrap(), text);
}

#[test]
fn a_command_without_an_answer_shows_as_a_timeout() {
    let mut spec = rig::spec("");
    spec.options.command_timeout = Some(Duration::from_secs(2));
    let (device, model, _probe) = rig::open(&spec);
    let (trace, file) = to_file();
    device.trace_commands(&trace);
    model.ignore_command(Opcode::QUERY_VPORT_STATE);
    device.link().unwrap_err();
    trace.stop().unwrap();
    assert!(fs::read_to_string(&file).unwrap().contains("QUERY_VPORT_STATE(0x750) timeout."));
}

#[test]
fn a_full_disk_is_reported_and_the_device_goes_on() {
    let (device, ..) = rig::open(&rig::spec(""));
    let trace = CommandTrace::new(File::create("/dev/full").unwrap()).unwrap();
    device.trace_commands(&trace);
    device.link().unwrap();
    let message = trace.flush().unwrap_err().to_string();
    assert!(message.starts_with("cannot write the command trace: No space"), "{message}");
    device.link().unwrap();
}

/// A file that takes one write for each message, and all once the sender is dropped.
pub struct Stuck(pub Receiver<()>, pub File);

impl Write for Stuck {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let _ = self.0.recv();
        self.1.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_stuck_writer_stalls_no_command_and_what_it_missed_is_counted() {
    let (device, model, _probe) = rig::open(&rig::spec(""));
    let (file, (gate, stuck)) = (NamedTempFile::new().unwrap(), mpsc::channel());
    let trace = CommandTrace::new(Stuck(stuck, file.reopen().unwrap())).unwrap();
    device.trace_commands(&trace);
    model.record_commands(true);
    let mut commands = 0;
    while commands < 8400 {
        device.link().unwrap();
        commands += model.take_commands().len();
    }
    drop(gate);
    trace.stop().unwrap();
    let text = fs::read_to_string(&file).unwrap();
    let missed = text.split_once("leaves out ").unwrap().1.split(' ').next().unwrap();
    assert_eq!(
        text.matches("dump command").count() + missed.parse::<usize>().unwrap(),
        2 * commands
    );
}
