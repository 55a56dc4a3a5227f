//! Replays a recording to a new card with a few steps damaged. The later steps then use whatever
//! the damaged ones have created.
//!
//! Each target returns whether the card's counters ended as they do with no damage.

use std::sync::OnceLock;
use std::time::Duration;

use cxpmd_emu::Stats;
use cxpmd_prm::{cmd_queue_entry as entry, *};
use etherparse::Ipv4Header;

use super::host::{BASE, Host, INPUT_MAILBOXES, Step};
use super::link::{BTH_AT, update_icrc};
use super::recordings::{self, Recording};
use crate::tape::Tape;

const MAX_DAMAGED: usize = 3;
/// A damaged WQE may ask for gigabytes, so the work in one tick is bounded.
const STEPS_PER_TICK: usize = 8;
/// Longer writes to memory are not WQEs: they initialize CQs and EQs.
const LONGEST_WQE_WRITE: usize = 256;
const IP_AT: usize = 14;
const UDP_LEN_AT: usize = 38;
const ROCE_PORT: [u8; 2] = 4791_u16.to_be_bytes();

#[derive(Clone, Copy)]
enum Target {
    Commands,
    Wqes,
    Frames,
}

impl Target {
    fn may_damage(self, step: &Step) -> bool {
        match (self, step) {
            (Self::Wqes, Step::Write(_, bytes)) => bytes.len() <= LONGEST_WQE_WRITE,
            (Self::Commands, Step::Command(..))
            | (Self::Wqes, Step::Register(..))
            | (Self::Frames, Step::Frame(_)) => true,
            _ => false,
        }
    }

    fn run(self, tape: &mut Tape) -> bool {
        let recording = tape.pick(recordings::all());
        let positions: Vec<_> = (0..recording.steps.len())
            .filter(|&at| self.may_damage(&recording.steps[at]))
            .collect();
        let damaged: Vec<_> =
            (0..=tape.below(MAX_DAMAGED)).map(|_| *tape.pick(&positions)).collect();
        let stats = play(recording, &damaged, tape);
        let counts = |it: &Stats| [it.commands_refused, it.frames_out, it.cqes];
        counts(&stats) == counts(&recording.stats)
    }
}

/// The fuzz target that damages commands, their queue entries and their mailboxes.
pub fn commands(tape: &mut Tape) -> bool {
    Target::Commands.run(tape)
}

/// The fuzz target that damages WQEs, doorbell records and doorbells.
pub fn wqes(tape: &mut Tape) -> bool {
    Target::Wqes.run(tape)
}

/// The fuzz target that damages frames from the wire.
pub fn frames(tape: &mut Tape) -> bool {
    Target::Frames.run(tape)
}

/// The fields of a structure at `offset`, with the first few elements of its arrays.
fn fields_of(layout: &Layout, offset: usize) -> Vec<Bits> {
    let moved = |field: Bits| Bits::new(offset + field.offset, field.width);
    let fields = layout.members.iter().flat_map(|(_, member)| match *member {
        Member::Bits(field) => vec![moved(field)],
        Member::Bytes(bytes) => {
            (0..4).map(|at| moved(Bits::new(bytes.offset + 8 * at, 8))).collect()
        }
        Member::Array(array) => vec![moved(array.at(0)), moved(array.at(1))],
        Member::Nested(nested) => fields_of(nested.layout, offset + nested.offset),
        Member::List(list) => fields_of(list.layout, offset + list.offset),
    });
    fields.collect()
}

struct Fields {
    /// The input fields of each opcode. One with no layout of its own gets those of all commands.
    commands: Vec<(Opcode, Vec<Bits>)>,
    wqes: Vec<Bits>,
}

fn known_fields() -> &'static Fields {
    static FIELDS: OnceLock<Fields> = OnceLock::new();
    let of_all = |is_meant: &dyn Fn(&str) -> bool| -> Vec<_> {
        layouts().filter(|it| is_meant(it.name)).flat_map(|it| fields_of(it, 0)).collect()
    };
    let command = |&(name, opcode): &(&str, u64)| {
        let name = name.to_lowercase().replace("flow_table_entry", "fte") + "_in";
        let own = Some(of_all(&|it| it == name)).filter(|fields| !fields.is_empty());
        (Opcode(opcode as u16), own.unwrap_or_else(|| of_all(&|it| it.ends_with("_in"))))
    };
    FIELDS.get_or_init(|| Fields {
        commands: code_sets()
            .find(|it| it.name == "Opcode")
            .unwrap()
            .codes
            .iter()
            .map(command)
            .collect(),
        wqes: of_all(&|it| it.starts_with("wqe_") || ["av", "klm", "mkc"].contains(&it)),
    })
}

struct Player<'a, 'b> {
    host: Host,
    now: Duration,
    tape: &'a mut Tape<'b>,
    /// The object numbers that the card has returned so far.
    numbers: Vec<u64>,
}

impl Player<'_, '_> {
    fn tick(&mut self) {
        self.now += Duration::from_micros(500);
        let Host { nic, maps, wire, .. } = &mut self.host;
        (0..STEPS_PER_TICK).all(|_| nic.step(maps, self.now));
        wire.take_sent();
    }

    fn corrupt_field(&mut self, fields: &[Bits], bytes: &mut [u8]) {
        let field = *self.tape.pick(fields);
        let value = match self.tape.below(6) {
            0 => return self.tape.overwrite(bytes),
            1 => *self.tape.pick(&self.numbers),
            2 => field.get(bytes).wrapping_add(self.tape.number()),
            _ => self.tape.number(),
        };
        field.set(bytes, value & field.max());
    }

    fn ring(&mut self) {
        self.host.bar_write(init_seg::CMD_DBELL.word() as u64, &1_u32.to_be_bytes());
        self.tick();
        let reply = self.host.read(BASE, entry::BYTES);
        self.numbers.extend(
            Some(create_cq_out::CQN.get(entry::OUTPUT_INLINE.of(&reply))).filter(|&it| it > 0),
        );
    }

    fn command(&mut self, input: &[u8], output_len: usize) {
        self.host.post(0, input, output_len);
        self.ring();
    }

    fn damaged_command(&mut self, input: &[u8], output_len: usize) {
        let (all, mut input) = (&known_fields().commands, input.to_vec());
        let kind = self.tape.below(8);
        if kind < 3 {
            // Run it intact, then damage a random command, most often on a recent object.
            self.command(&input, output_len);
            input = command(self.tape.pick(all).0, 0x400);
            destroy_cq_in::CQN
                .set(&mut input, *self.numbers.iter().rev().nth(self.tape.below(12)).unwrap_or(&0));
        }
        let opcode = Opcode::read(mbox_in::OPCODE, &input);
        let fields = &all.iter().find(|it| it.0 == opcode).unwrap().1;
        (0..self.tape.below(4)).for_each(|_| self.corrupt_field(fields, &mut input));
        self.host.post(0, &input, output_len);
        if kind == 7 {
            let layouts = [(BASE, &entry::LAYOUT), (INPUT_MAILBOXES, &mailbox::LAYOUT)];
            let (address, layout) = *self.tape.pick(&layouts);
            let mut posted = self.host.read(address, layout.bits / 8);
            self.corrupt_field(&fields_of(layout, 0), &mut posted);
            self.host.write(address, &posted);
        }
        self.ring();
    }

    fn damaged_wqe(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        for _ in 0..=self.tape.below(3) {
            let segment = self.tape.below(bytes.len().div_ceil(SEND_WQE_DS)) * SEND_WQE_DS;
            self.corrupt_field(&known_fields().wqes, &mut bytes[segment..]);
        }
        bytes
    }

    /// Most RoCE frames get valid lengths, checksum and ICRC again, so that the transport sees
    /// them.
    fn damaged_frame(&mut self, frame: &[u8]) -> Vec<u8> {
        let mut frame = frame.to_vec();
        if frame[UDP_LEN_AT - 2..UDP_LEN_AT] != ROCE_PORT || self.tape.one_in(8) {
            self.tape.overwrite(&mut frame[..BTH_AT]);
            self.tape.damage(&mut frame);
            return frame;
        }
        let (mut ip, _) = Ipv4Header::from_slice(&frame[IP_AT..]).unwrap();
        for _ in 0..=self.tape.below(3) {
            let end = frame.len().min(BTH_AT + 56);
            match self.tape.below(6) {
                0 => frame[BTH_AT] = self.tape.byte(),
                1 => frame.resize(BTH_AT + 12 + self.tape.number() as usize % 1400, 0),
                _ => self.tape.overwrite(&mut frame[BTH_AT..end]),
            }
        }
        ip.total_len = (frame.len() - IP_AT) as u16;
        ip.header_checksum = ip.calc_header_checksum();
        frame[IP_AT..][..ip.header_len()].copy_from_slice(&ip.to_bytes());
        frame[UDP_LEN_AT..][..2]
            .copy_from_slice(&(ip.total_len - ip.header_len() as u16).to_be_bytes());
        update_icrc(&mut frame);
        frame
    }
}

/// Replays `recording`, damaging the steps whose indices are in `damaged`. Returns the counters.
pub fn play(recording: &Recording, damaged: &[usize], tape: &mut Tape) -> Stats {
    let mut host = Host::new(&recording.options);
    host.nic.record_commands(false);
    let mut player = Player { now: host.now, host, tape, numbers: vec![0] };
    for (position, step) in recording.steps.iter().enumerate() {
        match (step, damaged.contains(&position)) {
            (Step::Tick, _) => player.tick(),
            (Step::Command(input, output_len), false) => player.command(input, *output_len),
            (Step::Command(input, output_len), true) => player.damaged_command(input, *output_len),
            (Step::Write(address, bytes), false) => player.host.write(*address, bytes),
            (Step::Write(address, bytes), true) => {
                let bytes = player.damaged_wqe(bytes);
                player.host.write(*address, &bytes);
            }
            (Step::Register(offset, bytes), false) => player.host.bar_write(*offset, bytes),
            (Step::Register(offset, bytes), true) => {
                let (offset, bytes) =
                    (offset ^ (player.tape.number() << 2), player.damaged_wqe(bytes));
                player.host.bar_write(offset, &bytes);
            }
            (Step::Frame(frame), false) => player.host.inject(frame),
            (Step::Frame(frame), true) => {
                let frame = player.damaged_frame(frame);
                player.host.inject(&frame);
            }
        }
    }
    player.host.nic.stats()
}
