//! The card as the bus and the cable see it.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use cxpmd_prm::{HealthSyndrome, Status};

use crate::bar::Bar;
use crate::card::Card;
use crate::command_queue::{CommandFault, CommandQueue, CommandRecord, Which};
use crate::error::{Error, WireError};
use crate::eth::{Input, Receiver, Sender};
use crate::fault_injection::{Garbler, Lie};
use crate::hca::{Hca, cq};
use crate::host::Host;
use crate::idle::Activity;
use crate::options::Options;
use crate::pcie::Pcie;
use crate::port::Port;
use crate::port::cable::Cable;
use crate::port::cage::Incident;
use crate::port::traffic::Mac;
use crate::profile::PciIdentity;
use crate::stats::{Leaks, Stats, WqeRecord};
use crate::wire::{Unplugged, Wire};

/// One ConnectX function with its port and cable.
///
/// It has no thread and no clock: writes to the BAR are only noted, and [`Nic::step`] does the
/// work. Every `now` counts from the same moment and never goes back.
pub struct Nic {
    card: Card,
    bar: Bar,
    pcie: Pcie,
    commands: CommandQueue,
    cable: Cable,
    sender: Sender,
    receiver: Receiver,
    is_real_time: bool,
}

impl Nic {
    /// A card on the wire that the options name.
    pub fn new(options: &Options) -> Result<Self, Error> {
        let mac = options.assign_mac();
        Ok(Self::assemble(options, mac, options.wire().connect(mac)?))
    }

    /// A card on the given wire, whatever wire the options name.
    pub fn with_wire(options: &Options, wire: Box<dyn Wire>) -> Self {
        Self::assemble(options, options.assign_mac(), wire)
    }

    fn assemble(options: &Options, mac: Mac, wire: Box<dyn Wire>) -> Self {
        let (profile, mut timing) = (options.profile(), options.timing());
        let mut commands = CommandQueue::new(timing.fork());
        if let Some(opcode) = options.failing() {
            commands.plan(opcode.into(), CommandFault::Fail(Status::INT_ERR));
        }
        let mut nic = Self {
            commands,
            card: Card::new(Hca::new(
                profile,
                Port {
                    corruption: options.corruption(),
                    ..Port::new(profile, mac, options.link())
                },
                timing,
            )),
            bar: Bar::default(),
            pcie: options.pcie(),
            cable: Cable::new(wire),
            sender: Sender::default(),
            receiver: Receiver::default(),
            is_real_time: false,
        };
        nic.card.hca.faults.warning = options.warning();
        nic
    }

    /// What its PCI configuration space says.
    pub fn pci(&self) -> PciIdentity {
        self.card.hca.profile.pci
    }

    pub(crate) fn pcie(&self) -> Pcie {
        self.pcie
    }

    /// Its permanent MAC address.
    pub fn mac(&self) -> [u8; 6] {
        self.card.hca.port.mac
    }

    /// Reads from BAR 0. Registers are big-endian.
    pub fn bar_read(&mut self, offset: u64, out: &mut [u8], now: Duration) {
        if self.is_removed() {
            return out.fill(u8::MAX);
        }
        self.bar.advance(&self.card.hca, now);
        self.bar.read(&self.card.hca, &self.commands, offset, out);
    }

    /// Writes whole, aligned 32-bit words to BAR 0. Any other write is lost.
    pub fn bar_write(&mut self, offset: u64, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        if offset.is_multiple_of(4) && offset < self.pci().bar_len && rest.is_empty() {
            for (at, word) in (offset..).step_by(4).zip(words) {
                self.bar.write(&mut self.card, &mut self.commands, at, u32::from_be_bytes(*word));
            }
        }
    }

    /// Allows or forbids DMA and interrupts.
    pub fn set_bus_master(&mut self, enabled: bool) {
        self.card.hca.bus_master = enabled && !self.is_removed();
    }

    /// Says whether `now` is the host's own time. If so, a long gap between two steps means that
    /// the host did not run the model, and RDMA's timers leave it out. At first it is not.
    pub fn set_real_time(&mut self, is_real_time: bool) {
        self.is_real_time = is_real_time;
    }

    /// A function-level reset: firmware forgets everything and starts again, with DMA forbidden.
    pub fn reset(&mut self, now: Duration) {
        self.card.hca.stats.resets += 1;
        self.card.reset();
        self.bar.reset(now);
        self.commands.reset();
    }

    /// Does a bounded amount of the work that is due, and says whether there was any.
    pub fn step(&mut self, host: &mut dyn Host, now: Duration) -> bool {
        let mut worked = self.serve_firmware(host, now, false);
        let Card { hca, firmware, eth, roce, .. } = &mut self.card;
        roce.advance_clock(now, self.is_real_time);
        if hca.is_alive() {
            worked |= self.sender.step(eth, hca, host, &mut self.cable);
            worked |= eth.flush_failed_rqs(hca, host);
        }
        if self.is_real_time && self.receiver.input == Input::Paused {
            // The pause may have ended just now, after a long sleep.
            self.cable.skip_to(now);
        }
        let divert =
            &mut |hca: &mut Hca, host: &mut dyn Host, frame: &[u8]| roce.take(hca, host, frame);
        worked |= self.receiver.step(eth, hca, host, &mut self.cable, divert);
        if hca.is_alive() {
            worked |= roce.step(hca, host, &mut self.cable);
            worked |= cq::release_due(hca, host);
            worked |= firmware.deliver_events(hca, host);
        }
        self.cable.flush_if_quiet(now);
        worked
    }

    /// Says that its thread has chosen to sleep for `time` since the last step.
    pub(crate) fn note_sleep(&mut self, time: Duration) {
        self.card.roce.note_sleep(time);
    }

    /// What it waits for, after a step that found no work.
    pub(crate) fn outlook(&self) -> Activity {
        let Card { hca, roce, .. } = &self.card;
        let frame = self.cable.next_due().filter(|_| self.receiver.input == Input::Open);
        let port = frame.into_iter().chain(hca.port.link.next_due());
        let port = port.map(|due| due.saturating_sub(hca.now));
        let timer = roce.next_timer().filter(|_| hca.is_alive());
        Activity {
            worked: false,
            is_stalled: !self.is_idle() || self.receiver.input == Input::Blocked,
            due_in: port.chain(timer).min().unwrap_or(Duration::MAX),
        }
    }

    /// See [`Wire::descriptor`].
    pub(crate) fn wire_descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.cable.descriptor()
    }

    /// Serves commands and events for a driver in this process, whose model either is stepped or
    /// runs in real time.
    pub(crate) fn step_firmware(
        &mut self,
        host: &mut dyn Host,
        now: Duration,
        is_stepped: bool,
    ) -> bool {
        self.set_real_time(!is_stepped);
        self.serve_firmware(host, now, is_stepped)
    }

    /// Serves commands and events, but no work queue. With `skip_delays`, irregular timing delays
    /// no command.
    fn serve_firmware(&mut self, host: &mut dyn Host, now: Duration, skip_delays: bool) -> bool {
        self.card.hca.advance(now);
        self.bar.advance(&self.card.hca, now);
        if skip_delays {
            self.bar.advance_firmware_time();
        }
        let served = self.commands.serve(&mut self.card, host, skip_delays);
        if !self.card.hca.is_alive() {
            return served;
        }
        let Card { hca, firmware, roce, .. } = &mut self.card;
        roce.finish_draining(hca, host, skip_delays);
        served | firmware.deliver_events(hca, host)
    }

    /// Whether no doorbell waits to be served, and no completion or event to be written.
    pub fn is_idle(&self) -> bool {
        !self.card.hca.is_alive() || (self.commands.is_idle() && self.card.is_idle())
    }

    /// While held, nothing is taken from the wire.
    pub fn hold_input(&mut self, held: bool) {
        self.receiver.held = held;
    }

    /// Whether an input that has an end has reached it, or has failed. `None` if it has no end.
    pub fn input_drained(&self) -> Option<bool> {
        self.cable.drained()
    }

    /// Pushes out the frames that the wire still buffers. Fails if any sent frame was lost.
    pub fn flush(&mut self) -> Result<(), Error> {
        Ok(self.cable.flush()?)
    }

    /// Lets other runs have the wire's files, or takes them back.
    pub(crate) fn set_files_locked(&mut self, is_locked: bool) -> Result<(), Error> {
        Ok(self.cable.set_files_locked(is_locked)?)
    }

    /// Takes its wire away, and leaves it unplugged.
    pub(crate) fn take_cable(&mut self) -> Cable {
        std::mem::replace(&mut self.cable, Cable::new(Box::new(Unplugged)))
    }

    /// Why the wire's input, or else its output, has stopped.
    pub fn wire_error(&self) -> Option<WireError> {
        self.cable.error().cloned()
    }

    /// Plugs the cable's far end in or pulls it out.
    pub fn set_link(&mut self, up: bool) {
        self.card.hca.change_port(|port| port.link.plugged = up);
    }

    /// Has the firmware refuse to set the port's state and the vport's MTU, as if another host
    /// owned the port, or allow it again.
    pub fn lock_port(&mut self, is_locked: bool) {
        self.card.hca.port.link.is_locked = is_locked;
    }

    /// Has something happen to its module, link or slot.
    pub fn cause(&mut self, incident: Incident) {
        self.card.hca.suffer(incident);
    }

    /// Changes the memory of its module, if it has one.
    pub fn write_module(&mut self, i2c_address: u8, page: u8, offset: u8, bytes: &[u8]) {
        if let Some(module) = &mut self.card.hca.port.link.cage.module {
            module.write(i2c_address, page, offset, bytes);
        }
    }

    /// Gives the next `count` frames that arrive a bad check sequence.
    pub fn corrupt_frames(&mut self, count: u64) {
        self.card.hca.port.corruption.next = count;
    }

    /// Has firmware ask for more pages or, with a negative count, offer some back.
    pub fn request_pages(&mut self, count: i32) {
        self.card.firmware.pages.request(count);
    }

    /// Freezes the health counter until the next reset.
    pub fn stop_health_counter(&mut self) {
        self.bar.stop_health_counter();
    }

    /// Fills the health buffer with a syndrome that asks for no reset. Nothing stops, and the
    /// function's reset does not clear it.
    pub fn raise_health_warning(&mut self, syndrome: HealthSyndrome) {
        self.card.hca.faults.warning = Some(syndrome);
    }

    /// Fills the health buffer, asks for a reset, and stops the firmware and the queues until the
    /// function's next one.
    pub fn raise_health_syndrome(&mut self, syndrome: HealthSyndrome) {
        self.card.hca.halt(syndrome);
    }

    /// Fills the health buffer, asks for a reset, and stops the firmware and the queues until the
    /// firmware itself is reset. The function's reset does not help.
    pub fn crash_firmware(&mut self, syndrome: HealthSyndrome) {
        self.card.hca.faults.crash = Some(syndrome);
        self.card.hca.halt(syndrome);
    }

    /// Resets the card's firmware, as the driver of its other port may. That clears the health
    /// buffer, and leaves the function disabled and without its objects.
    pub fn reset_firmware(&mut self) {
        self.bar.reset_firmware(&mut self.card, &mut self.commands);
    }

    /// After the latest reset and each later one, has every register read as all ones for
    /// `unreadable`, and the firmware then take `initializing` longer to start.
    pub fn delay_start(&mut self, unreadable: Duration, initializing: Duration) {
        self.card.hca.faults.start_delays = [unreadable, initializing];
    }

    /// Has the init segment say that the function is a BlueField's own, on its Arm side. Nothing
    /// else of such a function is modelled.
    pub fn claim_embedded_cpu(&mut self) {
        self.card.hca.faults.is_embedded_cpu = true;
    }

    /// Has firmware ask for pages on behalf of the first VF.
    pub fn request_vf_pages(&mut self, count: u16) {
        let event = self.card.firmware.pages.request_for_vf(count);
        self.card.hca.events.push_back(event);
    }

    /// Has firmware give up the first VF's pages: with one event if the driver has left
    /// `release_all_pages` on, and else by offering them back.
    pub fn release_vf_pages(&mut self) {
        let event = self.card.firmware.pages.release_for_vf(&self.card.hca);
        self.card.hca.events.extend(event);
    }

    /// Takes it off the bus for good: it stops at once, and every read gives ones.
    pub fn remove(&mut self) {
        self.card.hca.faults.is_removed = true;
        self.set_bus_master(false);
    }

    /// Whether it is off the bus.
    pub fn is_removed(&self) -> bool {
        self.card.hca.faults.is_removed
    }

    /// Has the next completion overrun its queue, which stops it with an event.
    pub fn overrun_next_completion(&mut self) {
        self.card.hca.faults.overruns_next = true;
    }

    /// Garbles this fraction of one kind of what it writes, repeatably by `seed`.
    pub fn lie(&mut self, about: Lie, chance: f64, seed: u64) {
        self.card.hca.faults.garbler =
            Some(Garbler { about, chance, random: fastrand::Rng::with_seed(seed) });
    }

    /// Answers one command with `status`, without carrying it out.
    pub fn fail_command(&mut self, which: impl Into<Which>, status: Status) {
        self.commands.plan(which.into(), CommandFault::Fail(status));
    }

    /// Never answers one command.
    pub fn ignore_command(&mut self, which: impl Into<Which>) {
        self.commands.plan(which.into(), CommandFault::Ignore);
    }

    /// Carries out one command only `delay` after its doorbell.
    pub fn delay_command(&mut self, which: impl Into<Which>, delay: Duration) {
        self.commands.plan(which.into(), CommandFault::Delay(delay));
    }

    /// Starts or stops keeping each answered command for [`Nic::take_commands`].
    pub fn record_commands(&mut self, on: bool) {
        self.commands.recording = on;
    }

    /// The commands recorded since the last call, in the order of their answers.
    pub fn take_commands(&mut self) -> Vec<CommandRecord> {
        std::mem::take(&mut self.commands.records)
    }

    /// Starts or stops keeping each send WQE of a queue pair for [`Nic::take_wqes`].
    pub fn record_wqes(&mut self, on: bool) {
        self.card.hca.wqe_records = on.then(|| self.take_wqes());
    }

    /// The WQEs recorded since the last call, in the order in which they were fetched.
    pub fn take_wqes(&mut self) -> Vec<WqeRecord> {
        self.card.hca.wqe_records.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// The model's own counts.
    pub fn stats(&self) -> Stats {
        Stats { frames_lost: self.cable.lost(), ..self.card.hca.stats.clone() }
    }

    /// The objects and pages that a driver has not given back.
    pub fn leaks(&self) -> Leaks {
        self.card.leaks()
    }

    pub(crate) fn card_mut(&mut self) -> &mut Card {
        &mut self.card
    }
}
