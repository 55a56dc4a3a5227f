//! A command on its way to the firmware.

use cxpmd_prm::{
    Bits, Opcode, RegisterAccess, RegisterId, access_register_in, access_register_out, mbox_in,
    mbox_out,
};

use crate::error::{Cause, CommandError, Error};

#[derive(Clone)]
pub(crate) struct Command {
    pub input: Vec<u8>,
    pub output_len: usize,
}

impl Command {
    /// A zeroed command of `input_len` bytes, whose reply is the common 16 bytes.
    pub fn new(opcode: Opcode, input_len: usize) -> Self {
        Self { input: cxpmd_prm::command(opcode, input_len), output_len: mbox_out::BYTES }
    }

    /// Reads or writes a register. [`register_data`] finds the register in the reply.
    pub fn register(access: RegisterAccess, id: RegisterId, data: &[u8]) -> Self {
        let mut command = Self::new(Opcode::ACCESS_REG, access_register_in::BYTES)
            .op_mod(access)
            .with(access_register_in::REGISTER_ID, id)
            .reply(access_register_out::BYTES + data.len());
        command.input.extend_from_slice(data);
        command
    }

    /// Sets the length of the reply.
    pub fn reply(mut self, output_len: usize) -> Self {
        self.output_len = output_len;
        self
    }

    pub fn with(mut self, field: Bits, value: impl Into<u64>) -> Self {
        field.set(&mut self.input, value);
        self
    }

    pub fn op_mod(self, value: impl Into<u64>) -> Self {
        self.with(mbox_in::OP_MOD, value)
    }

    pub fn opcode(&self) -> Opcode {
        Opcode::read(mbox_in::OPCODE, &self.input)
    }

    pub fn failed(&self, cause: Cause) -> Error {
        let opcode = self.opcode();
        CommandError { opcode, op_mod: mbox_in::OP_MOD.get(&self.input) as u16, cause }.into()
    }
}

pub(crate) fn register_data(reply: &[u8]) -> &[u8] {
    access_register_out::REGISTER_DATA.bytes().of(reply)
}
