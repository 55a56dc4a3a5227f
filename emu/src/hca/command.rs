//! One command as its handler sees it, and the ways to refuse it.

use std::fmt::Display;

use cxpmd_prm::{Array, Bits, Bytes, Layout, Member, Nested, Opcode, Status, mbox_in};

use crate::host::Host;

/// Real syndromes have 24 bits. Those that the model makes up have this in the top byte.
const MADE_UP_SYNDROME: u32 = 0xee00_0000;

pub(crate) type Outcome<T = ()> = Result<T, Refusal>;

/// Why a command fails. A card gives only the status and the syndrome.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub status: Status,
    pub syndrome: u32,
    pub reason: String,
}

impl Refusal {
    /// ASSUMED: the status, wherever no real syndrome goes with it.
    pub fn new(status: Status, reason: &'static str) -> Self {
        // A hash of the reason, so that each refusal has a stable syndrome of its own.
        let hash = reason.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(31) ^ u32::from(byte));
        Self { status, syndrome: MADE_UP_SYNDROME | hash & 0xff_ffff, reason: reason.into() }
    }

    pub fn bad_parameter(reason: &'static str) -> Self {
        Self::new(Status::BAD_PARAM_ERR, reason)
    }

    /// Replaces the made-up syndrome with the one that real firmware gives.
    pub fn with_syndrome(self, syndrome: u32) -> Self {
        Self { syndrome, ..self }
    }

    /// Names what is at fault.
    pub fn about(self, subject: impl Display) -> Self {
        Self { reason: format!("{subject}: {}", self.reason), ..self }
    }
}

pub(crate) fn ensure(holds: bool, status: Status, reason: &'static str) -> Outcome {
    if holds { Ok(()) } else { Err(Refusal::new(status, reason)) }
}

/// Refuses with `BAD_PARAM` unless the condition holds.
pub(crate) fn require(holds: bool, reason: &'static str) -> Outcome {
    ensure(holds, Status::BAD_PARAM_ERR, reason)
}

/// A command's input and its zeroed output. It tracks which bits the handler has read, so that
/// [`Command::finish`] can refuse any other that is set.
pub(crate) struct Command<'a> {
    input: &'a [u8],
    /// The input, with each bit cleared that has been read.
    unread: Vec<u8>,
    finished: bool,
    pub output: &'a mut [u8],
    pub host: &'a mut dyn Host,
}

impl<'a> Command<'a> {
    pub fn new(input: &'a [u8], output: &'a mut [u8], host: &'a mut dyn Host) -> Self {
        let mut command = Self { input, unread: input.to_vec(), finished: false, output, host };
        command.ignore([mbox_in::OPCODE]);
        command
    }

    /// The whole input. Nothing is marked as read.
    pub fn input(&self) -> &'a [u8] {
        self.input
    }

    pub fn opcode(&self) -> Opcode {
        Opcode::read(mbox_in::OPCODE, self.input)
    }

    pub fn op_mod(&mut self) -> u16 {
        self.get(mbox_in::OP_MOD) as u16
    }

    pub fn get(&mut self, field: Bits) -> u64 {
        field.set(&mut self.unread, 0u8);
        field.get(self.input)
    }

    pub fn get32(&mut self, field: Bits) -> u32 {
        debug_assert!(field.width <= 32);
        self.get(field) as u32
    }

    pub fn get8(&mut self, field: Bits) -> u8 {
        debug_assert!(field.width <= 8);
        self.get(field) as u8
    }

    pub fn flag(&mut self, field: Bits) -> bool {
        self.get(field) != 0
    }

    /// A run of bytes, with zeros for what a short input lacks.
    pub fn bytes(&mut self, field: Bytes) -> Vec<u8> {
        field.of_mut(&mut self.unread).fill(0);
        let mut bytes = field.of(self.input).to_vec();
        bytes.resize(bytes.len().max(field.len), 0);
        bytes
    }

    /// The first `count` elements of the array that ends the input. Any more are ignored.
    pub fn list(&mut self, array: Array, count: u64) -> Outcome<Vec<u64>> {
        let present = (self.input.len() * 8).saturating_sub(array.offset) / array.width;
        let fits = count <= present as u64;
        ensure(fits, Status::BAD_INP_LEN_ERR, "the input is shorter than its list")?;
        array.bytes().of_mut(&mut self.unread).fill(0);
        Ok((0..count as usize).map(|index| array.at(index).get(self.input)).collect())
    }

    /// Reads a whole context. Its fields may hold anything, but the bits between them stay unread.
    pub fn context(&mut self, place: Nested) -> Vec<u8> {
        self.ignore_layout(place.offset, place.layout);
        let mut context = place.bytes().of(self.input).to_vec();
        context.resize(place.bytes().len, 0);
        context
    }

    fn ignore_layout(&mut self, start: usize, layout: &Layout) {
        for &(_, member) in layout.members {
            match member {
                Member::Bits(field) => self.ignore([Bits::new(start + field.offset, field.width)]),
                Member::Array(array) => {
                    self.bytes(Array { offset: start + array.offset, ..array }.bytes());
                }
                Member::Nested(inner) => self.ignore_layout(start + inner.offset, inner.layout),
                Member::Bytes(_) | Member::List(_) => {}
            }
        }
    }

    /// Accepts any value in these fields, which have no effect that the model could show.
    pub fn ignore(&mut self, fields: impl IntoIterator<Item = Bits>) {
        for field in fields {
            self.get(field);
        }
    }

    /// Refuses the command if any bit is set that has not been read.
    pub fn finish(&mut self) -> Outcome {
        self.finished = true;
        match self.unread.iter().position(|&byte| byte != 0) {
            None => Ok(()),
            Some(index) => {
                let bit = index * 8 + self.unread[index].leading_zeros() as usize;
                Err(Refusal::bad_parameter("a reserved or unsupported field is set")
                    .about(format_args!("bit {bit:#x} of the input")))
            }
        }
    }

    pub fn is_finished(&self) -> bool {
        self.finished
    }

    /// Reads the one field that a command has, and finishes it.
    pub fn only(&mut self, field: Bits) -> Outcome<u32> {
        let value = self.get32(field);
        self.finish().map(|()| value)
    }

    /// Writes a field of the output.
    pub fn reply(&mut self, field: Bits, value: impl Into<u64>) -> Outcome {
        field.set(self.output, value);
        Ok(())
    }
}
