//! The handle with which an application or a test watches and disturbs a model.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use cxpmd_prm::{HealthSyndrome, Status};
use cxpmd_vfio::Device;

use super::device::Function;
use super::machine::{Pace, Shared, WireOwner};
use super::thread;
use crate::command_queue::{CommandRecord, Which};
use crate::error::Error;
use crate::fault_injection::Lie;
use crate::nic::Nic;
use crate::port::cage::Incident;
use crate::stats::{Leaks, Stats, WqeRecord};
use crate::wire::WireError;

/// Bounds one [`Model::step`], since a wire may never run dry.
const MAX_ROUNDS: usize = 1024;

/// The other side of a model's device. It stays usable after the device is dropped.
#[derive(Clone)]
pub struct Model {
    shared: Arc<Shared>,
    wire: Arc<WireOwner>,
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").finish_non_exhaustive()
    }
}

impl Model {
    pub(super) fn new(wire: Arc<WireOwner>) -> Self {
        Self { shared: Arc::clone(&wire.0), wire }
    }

    /// Moves the clock on, then does the work that is due, and says whether there was any.
    pub fn step(&self, time: Duration) -> bool {
        let mut machine = self.shared.lock();
        machine.skipped += time;
        (0..MAX_ROUNDS).take_while(|_| machine.step()).count() > 0
    }

    /// Whether no doorbell waits to be served, and no completion or event to be written.
    pub fn is_idle(&self) -> bool {
        let mut machine = self.shared.lock();
        machine.take_doorbells();
        let is_idle = machine.nic.is_idle();
        drop(machine);
        if !is_idle {
            thread::wake(&self.shared);
        }
        is_idle
    }

    /// The same card for another driver, in whatever state the last one left it, as when a program
    /// starts again. `None` while a driver still has it.
    pub fn reopen(&self) -> Result<Option<Box<dyn Device>>, Error> {
        let mut machine = self.shared.lock();
        machine.nic.set_files_locked(true)?;
        let (is_free, pci, pace) = (machine.plug_in(), machine.nic.pci(), machine.pace());
        drop(machine);
        if !is_free {
            return Ok(None);
        }
        let function = Box::new(Function::new(Arc::clone(&self.wire), pci));
        if pace == Pace::Threaded {
            thread::serve(&self.shared).map_err(Error::Thread)?;
        }
        Ok(Some(function))
    }

    /// Its permanent MAC address.
    pub fn mac(&self) -> [u8; 6] {
        self.shared.lock().nic.mac()
    }

    /// While held, nothing is taken from the wire.
    pub fn hold_input(&self, held: bool) {
        self.disturb(|nic| nic.hold_input(held));
    }

    /// Whether an input that has an end has reached it, or has failed: see [`Model::wire_error`].
    /// `None` if it has no end.
    pub fn input_drained(&self) -> Option<bool> {
        self.shared.lock().nic.input_drained()
    }

    /// Pushes out the frames that the wire still buffers. Fails if any sent frame was lost.
    pub fn flush(&self) -> Result<(), Error> {
        self.shared.lock().nic.flush()
    }

    /// Why the wire's input, or else its output, has stopped.
    pub fn wire_error(&self) -> Option<WireError> {
        self.shared.lock().nic.wire_error()
    }

    /// Plugs the cable's far end in or pulls it out. The module stays.
    pub fn set_link(&self, up: bool) {
        self.disturb(|nic| nic.set_link(up));
    }

    /// Has the firmware refuse to set the port's state and the vport's MTU, as if another host
    /// owned the port, or allow it again.
    pub fn lock_port(&self, is_locked: bool) {
        self.shared.lock().nic.lock_port(is_locked);
    }

    /// Has something happen to its module, link or slot.
    pub fn cause(&self, incident: Incident) {
        self.disturb(|nic| nic.cause(incident));
    }

    /// Changes the memory of its module, if it has one, as when a reading changes. What does not
    /// fit in the page of 256 bytes is left out.
    pub fn write_module(&self, i2c_address: u8, page: u8, offset: u8, bytes: &[u8]) {
        self.shared.lock().nic.write_module(i2c_address, page, offset, bytes);
    }

    /// Gives the next `count` frames that arrive a bad check sequence.
    pub fn corrupt_frames(&self, count: u64) {
        self.disturb(|nic| nic.corrupt_frames(count));
    }

    /// Has firmware ask for more pages or, with a negative count, offer some back.
    pub fn request_pages(&self, count: i32) {
        self.disturb(|nic| nic.request_pages(count));
    }

    /// Freezes the health counter until the next reset.
    pub fn stop_health_counter(&self) {
        self.disturb(Nic::stop_health_counter);
    }

    /// Fills the health buffer with a syndrome that asks for no reset. Nothing stops, and the
    /// function's reset does not clear it.
    pub fn raise_health_warning(&self, syndrome: HealthSyndrome) {
        self.disturb(|nic| nic.raise_health_warning(syndrome));
    }

    /// Fills the health buffer, asks for a reset, and stops the firmware and the queues until the
    /// function's next one.
    pub fn raise_health_syndrome(&self, syndrome: HealthSyndrome) {
        self.disturb(|nic| nic.raise_health_syndrome(syndrome));
    }

    /// Fills the health buffer, asks for a reset, and stops the firmware and the queues until the
    /// firmware itself is reset. The function's reset does not help.
    pub fn crash_firmware(&self, syndrome: HealthSyndrome) {
        self.disturb(|nic| nic.crash_firmware(syndrome));
    }

    /// Resets the card's firmware, as the driver of its other port may. That clears the health
    /// buffer, and leaves the function disabled and without its objects.
    pub fn reset_firmware(&self) {
        self.disturb(Nic::reset_firmware);
    }

    /// After the latest reset and each later one, has every register read as all ones for
    /// `unreadable`, and the firmware then take `initializing` longer to start.
    pub fn delay_start(&self, unreadable: Duration, initializing: Duration) {
        self.disturb(|nic| nic.delay_start(unreadable, initializing));
    }

    /// Has the init segment say that the function is a BlueField's own, on its Arm side. Nothing
    /// else of such a function is modelled.
    pub fn claim_embedded_cpu(&self) {
        self.disturb(Nic::claim_embedded_cpu);
    }

    /// Has firmware ask for pages on behalf of the first VF.
    pub fn request_vf_pages(&self, count: u16) {
        self.disturb(|nic| nic.request_vf_pages(count));
    }

    /// Has firmware give up the first VF's pages: with one event if the driver has left
    /// `release_all_pages` on, and else by offering them back.
    pub fn release_vf_pages(&self) {
        self.disturb(Nic::release_vf_pages);
    }

    /// Takes the card off the bus for good: it stops at once, and every read gives ones.
    pub fn remove(&self) {
        self.disturb(Nic::remove);
    }

    /// Has the host ask for the function back, as vfio-pci does when it is unbound.
    pub fn request_release(&self) {
        self.shared.lock().is_release_requested = true;
    }

    /// Has the next completion overrun its queue, which stops it with an event.
    pub fn overrun_next_completion(&self) {
        self.disturb(Nic::overrun_next_completion);
    }

    /// Has the IOMMU refuse each access that starts at one of these addresses, such as a packet's
    /// `data().as_ptr_range()`. A later call replaces them, and `None` ends the fault.
    pub fn deny_dma(&self, addresses: Option<Range<*const u8>>) {
        self.shared
            .lock()
            .maps
            .deny(addresses.map_or(0..0, |all| all.start.addr()..all.end.addr()));
    }

    /// Has the host refuse to enable MSI-X or to give a vector an eventfd, as when it is out of IRQs.
    pub fn refuse_interrupts(&self, refuses: bool) {
        self.shared.lock().refuses_interrupts = refuses;
    }

    /// Garbles this fraction of one kind of what the card writes, repeatably by `seed`.
    ///
    /// As with a faulty card, a garbled completion can hand over a buffer that is still to be
    /// written, so do not hold a packet's bytes while such a model runs.
    pub fn lie(&self, about: Lie, chance: f64, seed: u64) {
        self.shared.lock().nic.lie(about, chance, seed);
    }

    /// Answers one command with `status`, without carrying it out.
    pub fn fail_command(&self, which: impl Into<Which>, status: Status) {
        self.shared.lock().nic.fail_command(which, status);
    }

    /// Never answers one command.
    pub fn ignore_command(&self, which: impl Into<Which>) {
        self.shared.lock().nic.ignore_command(which);
    }

    /// Carries out one command only `delay` after its doorbell.
    pub fn delay_command(&self, which: impl Into<Which>, delay: Duration) {
        self.shared.lock().nic.delay_command(which, delay);
    }

    /// Starts or stops keeping each answered command for [`Model::take_commands`].
    pub fn record_commands(&self, on: bool) {
        self.shared.lock().nic.record_commands(on);
    }

    /// The commands recorded since the last call, in the order of their answers.
    pub fn take_commands(&self) -> Vec<CommandRecord> {
        self.shared.lock().nic.take_commands()
    }

    /// Starts or stops keeping each send WQE of a queue pair for [`Model::take_wqes`].
    pub fn record_wqes(&self, on: bool) {
        self.shared.lock().nic.record_wqes(on);
    }

    /// The WQEs recorded since the last call, in the order in which they were fetched.
    pub fn take_wqes(&self) -> Vec<WqeRecord> {
        self.shared.lock().nic.take_wqes()
    }

    /// The model's own counts.
    pub fn stats(&self) -> Stats {
        self.shared.lock().nic.stats()
    }

    /// What the driver has not given back.
    pub fn leaks(&self) -> Leaks {
        self.shared.lock().leaks()
    }

    /// Changes the card, and has it report the change at once.
    fn disturb(&self, change: impl FnOnce(&mut Nic)) {
        let mut machine = self.shared.lock();
        // The change is dated by the card's clock, which stands still while it is idle.
        let now = machine.now();
        machine.nic.card_mut().hca.advance(now);
        change(&mut machine.nic);
        machine.step_firmware();
        drop(machine);
        thread::wake(&self.shared);
    }
}
