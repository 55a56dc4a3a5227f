//! A minimal host: DMA memory, the command queue and the boot sequence.

use std::cell::RefCell;
use std::time::Duration;

use cxpmd_emu::wire::{self, Probe};
use cxpmd_emu::{DmaMaps, Nic, Options};
use cxpmd_mem::{Region, Window};
use cxpmd_prm::{cmd_queue_entry as entry, *};

/// The I/O address of the host's memory. It is above 4 GiB, so that high words matter.
pub const BASE: u64 = 1 << 32;
/// The size of the host's memory.
pub const MEMORY_LEN: usize = 96 << 20;
/// The card's page size.
pub const PAGE: u64 = 4096;
/// The first input mailbox. The command queue is in the page before it.
pub const INPUT_MAILBOXES: u64 = BASE + PAGE;
/// The first output mailbox.
pub const OUTPUT_MAILBOXES: u64 = BASE + (1 << 20);
const TOKEN: u8 = 0x5a;

/// Values for fields of a layout. Where a field is given twice, the later value wins.
pub type Fields<'a> = &'a [(Bits, u64)];

/// A command's input of `len` bytes, zero but for the opcode and `fields`.
pub fn input(opcode: Opcode, len: usize, fields: Fields) -> Vec<u8> {
    let mut input = command(opcode, len);
    fields.iter().for_each(|&(field, value)| field.set(&mut input, value));
    input
}

/// Parses the model's options from `key=value,...`. Words with no `=` are ignored.
pub fn options(text: &str) -> Options {
    let mut options = Options::default();
    for (key, value) in text.split(',').filter_map(|option| option.split_once('=')) {
        options.set(key, value).unwrap();
    }
    options
}

/// A word in the options of [`Host::new`] that makes the host record its steps.
pub const JOURNAL: &str = "journal";

/// One thing that a host did to its card.
pub enum Step {
    /// A command's input, and the length of its output.
    Command(Vec<u8>, usize),
    /// A write to host memory at an I/O address.
    Write(u64, Vec<u8>),
    /// A write to the BAR at an offset.
    Register(u64, Vec<u8>),
    /// A frame from the wire.
    Frame(Vec<u8>),
    /// A call of [`Host::tick`].
    Tick,
}

/// A card, its host's memory, and the far end of its cable.
pub struct Host {
    /// The options that it was made with.
    pub options: String,
    /// Its steps since [`Host::new`], if [`JOURNAL`] was among the options.
    pub journal: RefCell<Option<Vec<Step>>>,
    /// The model.
    pub nic: Nic,
    /// The far end of the cable.
    pub wire: Probe,
    /// What the card may reach by DMA.
    pub maps: DmaMaps,
    memory: Window,
    next: u64,
    /// The model's clock.
    pub now: Duration,
}

impl Host {
    /// A card that has finished initializing and has its command queue, but no command yet.
    pub fn new(text: &str) -> Self {
        let (cable, wire) = wire::memory();
        let memory = Window::from(Region::sparse(MEMORY_LEN).unwrap());
        let mut maps = DmaMaps::default();
        maps.insert(BASE, memory.clone(), true);
        let mut nic = Nic::with_wire(&options(text), cable);
        nic.set_bus_master(true);
        nic.record_commands(true);
        let (next, now) = (BASE + (2 << 20), Duration::ZERO);
        let mut host =
            Self { options: text.into(), journal: None.into(), nic, wire, maps, memory, next, now };
        assert_eq!(host.register(init_seg::INITIALIZING), 1);
        host.run();
        assert_eq!(host.register(init_seg::INITIALIZING), 0);
        host.nic.bar_write(init_seg::CMDQ_ADDR_H.word() as u64, &BASE.to_be_bytes());
        host.journal.replace(text.contains(JOURNAL).then(Vec::new));
        host
    }

    fn record(&self, step: impl FnOnce() -> Step) {
        if let Some(journal) = &mut *self.journal.borrow_mut() {
            journal.push(step());
        }
    }

    /// Writes to the card's BAR.
    pub fn bar_write(&mut self, offset: u64, bytes: &[u8]) {
        self.record(|| Step::Register(offset, bytes.into()));
        self.nic.bar_write(offset, bytes);
    }

    /// Puts a frame on the wire towards the card.
    pub fn inject(&self, frame: &[u8]) {
        self.record(|| Step::Frame(frame.into()));
        self.wire.inject(frame);
    }

    /// A card after `INIT_HCA`.
    pub fn booted(text: &str) -> Self {
        let mut host = Self::new(text);
        host.ok(Opcode::ENABLE_HCA, &[]);
        host.ok(Opcode::SET_ISSI, &[(set_issi_in::CURRENT_ISSI, 1)]);
        host.give_pages(PageStage::BOOT_PAGES);
        host.give_pages(PageStage::INIT_PAGES);
        host.ok(Opcode::INIT_HCA, &[]);
        host
    }

    /// Reads a field of the initialization segment.
    pub fn register(&mut self, field: Bits) -> u32 {
        let mut word = [0; 4];
        self.nic.bar_read(field.word() as u64, &mut word, self.now);
        field.from_word(u32::from_be_bytes(word))
    }

    /// Advances the clock by 500 µs, and lets the card do all that is due.
    pub fn tick(&mut self) {
        self.record(|| Step::Tick);
        self.now += Duration::from_micros(500);
        while self.nic.step(&mut self.maps, self.now) {}
    }

    /// Runs 100 ticks, which is enough for the card to finish what it can.
    pub fn run(&mut self) {
        (0..100).for_each(|_| self.tick());
    }

    /// Takes `len` bytes of host memory at a page boundary, and returns their I/O address.
    pub fn allocate(&mut self, len: u64) -> u64 {
        let start = self.next;
        self.next += len.next_multiple_of(PAGE);
        start
    }

    /// Reads host memory.
    pub fn read(&self, iova: u64, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.memory.read((iova - BASE) as usize, &mut bytes);
        bytes
    }

    /// Writes host memory.
    pub fn write(&self, iova: u64, bytes: &[u8]) {
        self.record(|| Step::Write(iova, bytes.into()));
        self.memory.write((iova - BASE) as usize, bytes);
    }

    fn chain(&self, first: u64, message: &[u8]) {
        for (number, data) in message[16..].chunks(mailbox::DATA.len).enumerate() {
            let (mut block, at) = ([0; mailbox::BYTES], first + (number * MAILBOX_ALIGN) as u64);
            mailbox::DATA.set(&mut block, data);
            mailbox::NEXT.set(&mut block, at + MAILBOX_ALIGN as u64);
            mailbox::BLOCK_NUM.set(&mut block, number as u64);
            mailbox::TOKEN.set(&mut block, TOKEN);
            self.write(at, &block);
        }
    }

    /// Writes a command to a slot of the command queue, without ringing the doorbell.
    pub fn post(&self, slot: u64, input: &[u8], output_len: usize) {
        self.chain(INPUT_MAILBOXES, input);
        self.chain(OUTPUT_MAILBOXES, &vec![0; output_len]);
        let mut posted = [0; entry::BYTES];
        entry::TYPE.set(&mut posted, COMMAND_TRANSPORT_PCIE);
        entry::INPUT_LENGTH.set(&mut posted, input.len() as u64);
        entry::INPUT_MAILBOX.set(&mut posted, INPUT_MAILBOXES);
        entry::INPUT_INLINE.set(&mut posted, input);
        entry::OUTPUT_LENGTH.set(&mut posted, output_len as u64);
        entry::OUTPUT_MAILBOX.set(&mut posted, OUTPUT_MAILBOXES);
        entry::TOKEN.set(&mut posted, TOKEN);
        entry::OWNERSHIP.set(&mut posted, true);
        self.write(BASE + slot * entry::BYTES as u64, &posted);
    }

    /// Rings the command doorbell for the bit mask `slots`, and runs the card.
    pub fn ring(&mut self, slots: u32) {
        self.nic.bar_write(init_seg::CMD_DBELL.word() as u64, &slots.to_be_bytes());
        self.run();
    }

    /// Reads a field of slot 0 of the command queue.
    pub fn first_slot(&self, field: Bits) -> u64 {
        field.get(&self.read(BASE, entry::BYTES))
    }

    /// Runs a command and returns its output, whatever its status.
    pub fn execute(&mut self, input: &[u8], output_len: usize) -> Vec<u8> {
        self.record(|| Step::Command(input.into(), output_len));
        let journal = self.journal.take();
        self.post(0, input, output_len);
        self.ring(1);
        self.journal.replace(journal);
        assert_eq!([entry::OWNERSHIP, entry::STATUS].map(|field| self.first_slot(field)), [0, 0]);
        let mut output = entry::OUTPUT_INLINE.of(&self.read(BASE, entry::BYTES)).to_vec();
        for block in (OUTPUT_MAILBOXES..).step_by(MAILBOX_ALIGN).take(output_len / 512 + 1) {
            output.extend(self.read(block, mailbox::DATA.len));
        }
        output.truncate(output_len);
        output
    }

    /// Runs a command that must succeed, and returns its output.
    pub fn accept(&mut self, input: &[u8], output_len: usize) -> Vec<u8> {
        let output = self.execute(input, output_len);
        assert_eq!(self.nic.take_commands().pop().unwrap().refusal, None);
        assert_eq!(mbox_out::STATUS.get(&output), 0);
        output
    }

    /// [`Self::accept`] for a command that is built from `fields`, with lengths that suit any.
    pub fn ok(&mut self, opcode: Opcode, fields: Fields) -> Vec<u8> {
        self.accept(&input(opcode, 0x400, fields), 0x1010)
    }

    /// Creates an object and returns its number, which every reply has in the same place.
    pub fn create(&mut self, opcode: Opcode, fields: Fields) -> u64 {
        create_cq_out::CQN.get(&self.ok(opcode, fields))
    }

    /// Runs a command that may fail.
    pub fn status_and_syndrome(&mut self, opcode: Opcode, fields: Fields) -> (Status, u32) {
        let output = self.execute(&input(opcode, 0x400, fields), 0x1010);
        (Status::read(mbox_out::STATUS, &output), mbox_out::SYNDROME.get32(&output))
    }

    /// Runs a command that may fail, and returns its status.
    pub fn status(&mut self, opcode: Opcode, fields: Fields) -> Status {
        self.status_and_syndrome(opcode, fields).0
    }

    /// The count that `QUERY_PAGES` gives. It is negative if the card has pages to return.
    pub fn pages_wanted(&mut self, stage: PageStage) -> i32 {
        let output = self.ok(Opcode::QUERY_PAGES, &[(mbox_in::OP_MOD, stage.into())]);
        query_pages_out::NUM_PAGES.get32(&output).cast_signed()
    }

    /// Gives the card the pages that it asks for, and returns the address of the first.
    pub fn give_pages(&mut self, stage: PageStage) -> u64 {
        let (count, first) = (self.pages_wanted(stage) as usize, self.next);
        let mut fields =
            vec![(mbox_in::OP_MOD, 1), (manage_pages_in::INPUT_NUM_ENTRIES, count as u64)];
        fields
            .extend((0..count).map(|index| (manage_pages_in::PAS.at(index), self.allocate(PAGE))));
        self.accept(&input(Opcode::MANAGE_PAGES, manage_pages_in::PAS.end(count), &fields), 16);
        first
    }
}
