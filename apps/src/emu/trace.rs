//! The record of firmware commands and send WQEs, as lines of JSON.

use std::io::Write;
use std::path::{Path, PathBuf};

use cxpmd_emu::{CommandRecord, Nic};
use cxpmd_prm::Opcode;
use serde_json::{Value, json};

use crate::Failure;
use crate::files::{OutputFile, PendingOutputs};

/// Each line goes straight to the file, so a trace is whole even after `kill -9`.
pub struct Trace {
    file: OutputFile,
    path: PathBuf,
    /// The first write error. `mark` reports it only to a control client, so it is kept for the
    /// next `record`, which ends the run.
    failure: Option<Failure>,
}

impl Trace {
    /// The file is emptied when `outputs` begin.
    pub fn create(path: &Path, outputs: &PendingOutputs) -> Result<Self, Failure> {
        let file = OutputFile::claim(path)?;
        outputs.add(&file)?;
        Ok(Self { file, path: path.into(), failure: None })
    }

    /// Writes what the NIC has recorded since the last call.
    pub fn record(&mut self, nic: &mut Nic) -> Result<(), Failure> {
        self.failure.clone().map_or(Ok(()), Err)?;
        self.commands(&nic.take_commands())?;
        nic.take_wqes().iter().try_for_each(|wqe| {
            let service = wqe.service.name();
            self.write(&json!({ "wqe": hex(&wqe.bytes), "qp": wqe.qp, "service": service }))
        })
    }

    fn commands(&mut self, commands: &[CommandRecord]) -> Result<(), Failure> {
        commands.iter().try_for_each(|command| {
            self.write(&json!({
                "name": Opcode(command.opcode()).name(),
                "opcode": command.opcode(),
                "op_mod": command.op_mod(),
                "status": command.status(),
                "syndrome": command.syndrome(),
                "reason": command.refusal,
                "input": hex(&command.input),
                "output": hex(&command.output),
            }))
        })
    }

    pub fn mark(&mut self, label: &str) -> Result<(), Failure> {
        self.write(&json!({ "mark": label }))
    }

    fn write(&mut self, record: &Value) -> Result<(), Failure> {
        let written = self.file.write_all(format!("{record}\n").as_bytes());
        written.map_err(|cause| {
            let failure = Failure::Run(format!("cannot write to {}: {cause}", self.path.display()));
            self.failure.insert(failure).clone()
        })
    }
}

fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 0xf]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}
