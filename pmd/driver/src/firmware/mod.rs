//! The command queue, the event queue, firmware pages, and starting and stopping the function. Only
//! the control thread drives them.

mod boot;
pub(crate) mod capabilities;
mod command;
pub(crate) mod events;
pub(crate) mod health;
mod pages;
mod queue;
mod ready;
mod teardown;

use std::sync::Arc;
use std::{fmt, mem};

use cxpmd_mem::Window;
use cxpmd_prm::{ADAPTER_PAGE_SIZE, Bits, init_seg};
use cxpmd_vfio::Device;

pub(crate) use self::boot::{BootOptions, Started};
pub(crate) use self::capabilities::Capabilities;
pub use self::capabilities::Limits;
pub(crate) use self::command::{Command, register_data};
pub(crate) use self::events::Eqe;
use self::events::EventQueue;
use self::pages::Pages;
pub(crate) use self::pages::{PageRequest, Transfer};
pub(crate) use self::queue::{CommandQueue, PostedCommand, SlotClass};
use crate::dma::DmaHeap;
use crate::error::{Cause, Failure, HealthReport, Result};
use crate::sync::pause;
use crate::trace::Tracer;

/// `local_port` in commands and registers: a function sees its port as number 1, whichever it is on
/// the card.
pub(crate) const PORT: u8 = 1;

/// Memory that the card may be using, or a value that owns some.
pub(crate) type DeviceMemory = Box<dyn Send + Sync>;

/// How far bring-up has come.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Reset,
    Enabled,
    Initialised,
}

/// One function's firmware, and the memory that it has been lent.
pub(crate) struct Firmware {
    pub device: Arc<dyn Device>,
    heap: Arc<DmaHeap>,
    tracer: Tracer,
    stage: Stage,
    queue: Option<CommandQueue>,
    pub pages: Pages,
    uar: Option<u32>,
    events: Option<EventQueue>,
    kept: Vec<DeviceMemory>,
    /// Whether some object could not be destroyed, so that teardown must reset the function.
    has_orphans: bool,
    /// The failure after which no command is sent.
    pub dead: Option<Failure>,
}

impl Firmware {
    pub fn new(device: Arc<dyn Device>, heap: Arc<DmaHeap>, tracer: Tracer) -> Self {
        Self {
            device,
            pages: Pages::new(Arc::clone(&heap)),
            heap,
            tracer,
            stage: Stage::Reset,
            queue: None,
            uar: None,
            events: None,
            kept: Vec::new(),
            has_orphans: false,
            dead: None,
        }
    }

    pub fn queue(&mut self) -> &mut CommandQueue {
        self.queue.as_mut().expect("commands are sent only between bring-up and teardown")
    }

    pub fn next_event(&mut self) -> Option<Eqe> {
        self.events.as_mut()?.poll()
    }

    /// The command's outcome, once it has one or the card has failed.
    pub fn poll(&mut self, posted: &PostedCommand) -> Option<Result<Vec<u8>>> {
        self.queue().poll(posted).or_else(|| {
            let failure = self.check_alive().err()?;
            Some(Err(posted.command().failed(Cause::Abandoned(failure))))
        })
    }

    /// Keeps the memory of an object that could not be destroyed, until the function has stopped.
    pub fn adopt_orphan(&mut self, memory: Vec<DeviceMemory>) {
        self.has_orphans = true;
        self.kept.extend(memory);
    }

    fn keep_until_stopped(&mut self, memory: DeviceMemory) {
        self.kept.push(memory);
    }

    /// The failure that the registers show now, or else any warning in the health buffer.
    pub fn inspect(&self) -> Result<Option<HealthReport>, Failure> {
        let warning = health::inspect(&*self.device)?;
        // The interface's state changes as it is enabled and disabled, so it is not read then.
        if self.stage >= Stage::Enabled {
            health::check_interface(&*self.device)?;
        }
        Ok(warning)
    }

    fn check_alive(&mut self) -> Result<(), Failure> {
        if self.dead.is_none() {
            self.dead = self.inspect().err();
        }
        self.dead.clone().map_or(Ok(()), Err)
    }

    /// Runs one command to its end. For bring-up and teardown, when nothing else goes on.
    fn execute(&mut self, command: Command) -> Result<Vec<u8>> {
        self.execute_in(SlotClass::General, command)
    }

    fn execute_in(&mut self, class: SlotClass, command: Command) -> Result<Vec<u8>> {
        let queue = self.queue();
        let slot = queue.free_slot(class);
        let slot = slot.ok_or_else(|| command.failed(Cause::Unanswered(queue.timeout)))?;
        let posted = queue.post(slot, command)?;
        loop {
            match self.poll(&posted) {
                Some(outcome) => return outcome,
                None => pause(posted.age()),
            }
        }
    }

    fn transfer_pages(&mut self, request: PageRequest) -> Result<usize> {
        let (command, transfer) = self.pages.answer(request);
        let outcome = self.execute_in(SlotClass::Pages, command);
        self.pages.finish(transfer, outcome)
    }

    fn take_pages(&mut self) -> Pages {
        mem::replace(&mut self.pages, Pages::new(Arc::clone(&self.heap)))
    }
}

/// Reads a field of the init segment.
fn read_field(device: &dyn Device, field: Bits) -> u32 {
    field.from_word(device.read_register(field.word()))
}

/// The doorbell registers of the UAR with this index. UARs are 4 KiB apart on any host.
pub(crate) fn uar_page(device: &dyn Device, uar: u32) -> Result<Window> {
    Ok(device.map_bar(uar as usize * ADAPTER_PAGE_SIZE, ADAPTER_PAGE_SIZE)?)
}

/// A firmware release, such as 22.30.1004.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FirmwareVersion {
    /// The card's generation.
    pub major: u16,
    /// The release.
    pub minor: u16,
    /// The build.
    pub subminor: u16,
}

impl FirmwareVersion {
    pub(crate) fn read(device: &dyn Device) -> Self {
        let part = |field| read_field(device, field) as u16;
        Self {
            major: part(init_seg::FW_REV_MAJOR),
            minor: part(init_seg::FW_REV_MINOR),
            subminor: part(init_seg::FW_REV_SUBMINOR),
        }
    }
}

impl fmt::Display for FirmwareVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{:04}", self.major, self.minor, self.subminor)
    }
}
