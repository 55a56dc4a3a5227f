//! BAR 0: the init segment in its first page, and the doorbells in the UAR pages.

use std::collections::BTreeMap;
use std::time::Duration;

use cxpmd_prm::{
    COMMAND_INTERFACE_REVISION, NicInterface, UAR_BLUEFLAME, UAR_CQ_DOORBELL, UAR_EQ_ARM,
    UAR_EQ_UPDATE, health_buffer, init_seg,
};

use crate::card::Card;
use crate::command_queue::{self, CommandQueue};
use crate::hca::clock::Clock;
use crate::hca::{Hca, cq};

/// ASSUMED: how long firmware takes to start. A card takes far longer.
const START_UP: Duration = Duration::from_millis(2);
/// ASSUMED: how often the health counter ticks.
const HEALTH_TICK: Duration = Duration::from_millis(1);
/// The severity that real health buffers show: an error.
const SEVERITY_ERROR: u8 = 3;
/// A UAR has four BlueFlame registers of two halves each.
const BLUEFLAME_HALVES: usize = 8;
const BLUEFLAME_HALF_LEN: usize = 256;

/// The offsets in a UAR of the registers that ring a send queue.
pub(crate) fn send_doorbells() -> impl Iterator<Item = usize> {
    (0..BLUEFLAME_HALVES).map(|half| UAR_BLUEFLAME + half * BLUEFLAME_HALF_LEN)
}

/// The registers' own state.
#[derive(Default)]
pub(crate) struct Bar {
    reset_at: Duration,
    /// The time of the latest step or register read.
    seen_at: Duration,
    /// Time that has passed for the firmware alone; see [`Bar::advance_firmware_time`].
    head_start: Duration,
    stopped_health_counter: Option<u32>,
    queue_address_high: u32,
    interface: NicInterface,
    /// The first words of 64-bit doorbells whose second word has yet to be written, by offset.
    half_written: BTreeMap<u64, u32>,
    /// The latest send doorbell, and the offset of the next word if a BlueFlame copy follows it.
    last_send: Option<([u32; 2], u64)>,
}

impl Bar {
    pub fn reset(&mut self, now: Duration) {
        *self = Self { reset_at: now, seen_at: now, ..Self::default() };
    }

    /// Resets the firmware of the whole card. The function loses all that it had, but keeps its
    /// PCI configuration, and serves no commands until it is given a queue again.
    pub fn reset_firmware(&mut self, card: &mut Card, commands: &mut CommandQueue) {
        let bus_master = card.hca.bus_master;
        (card.hca.faults.warning, card.hca.faults.crash) = (None, None);
        card.reset();
        card.hca.bus_master = bus_master;
        commands.reset();
        self.reset(self.seen_at);
        self.interface = NicInterface::SW_RESET;
    }

    /// Lets the firmware's own time pass, so that a driver can boot a stepped model whose clock
    /// stands still.
    pub fn advance_firmware_time(&mut self) {
        self.head_start += HEALTH_TICK;
    }

    pub fn stop_health_counter(&mut self) {
        self.stopped_health_counter = Some(self.health_counter());
    }

    fn uptime(&self) -> Duration {
        self.seen_at.saturating_sub(self.reset_at) + self.head_start
    }

    fn is_initializing(&self, hca: &Hca) -> bool {
        let delays = hca.faults.start_delays.into_iter();
        self.uptime() < delays.fold(START_UP, Duration::saturating_add)
    }

    fn health_counter(&self) -> u32 {
        let ticks = self.uptime().as_nanos() / HEALTH_TICK.as_nanos();
        self.stopped_health_counter.unwrap_or(ticks as u32)
    }

    pub fn advance(&mut self, hca: &Hca, now: Duration) {
        if hca.syndrome.is_some() {
            self.stop_health_counter();
        }
        self.seen_at = self.seen_at.max(now);
        if self.interface == NicInterface::SW_RESET && !self.is_initializing(hca) {
            self.interface = NicInterface::DISABLED;
        }
    }

    /// Reads any bytes. All but the init segment reads as zero.
    pub fn read(&self, hca: &Hca, commands: &CommandQueue, offset: u64, out: &mut [u8]) {
        if self.uptime() < hca.faults.start_delays[0] {
            return out.fill(u8::MAX);
        }
        let mut segment = [0; init_seg::BYTES];
        let [major, minor, subminor] = hca.profile.firmware;
        let [timer, real_time] =
            [Clock::FreeRunning, Clock::RealTime].map(|clock| clock.read(hca, self.seen_at));
        let address = commands.address().unwrap_or(0);
        for (field, value) in [
            (init_seg::FW_REV_MAJOR, major.into()),
            (init_seg::FW_REV_MINOR, minor.into()),
            (init_seg::FW_REV_SUBMINOR, subminor.into()),
            (init_seg::CMD_INTERFACE_REV, COMMAND_INTERFACE_REVISION),
            (init_seg::CMDQ_ADDR_H, self.queue_address_high),
            (init_seg::CMDQ_ADDR_L, init_seg::CMDQ_ADDR_L.from_word(address as u32)),
            (init_seg::NIC_INTERFACE, self.interface.0.into()),
            (init_seg::LOG_CMDQ_SIZE, command_queue::SLOTS.ilog2()),
            (init_seg::LOG_CMDQ_STRIDE, command_queue::ENTRY_LEN.ilog2()),
            (init_seg::INITIALIZING, self.is_initializing(hca).into()),
            (init_seg::FW_RESET_SUPPORTED, 1),
            (init_seg::EMBEDDED_CPU, hca.faults.is_embedded_cpu.into()),
            (init_seg::INTERNAL_TIMER_H, (timer >> 32) as u32),
            (init_seg::INTERNAL_TIMER_L, timer as u32),
            (init_seg::HEALTH_COUNTER, self.health_counter()),
            (init_seg::REAL_TIME_H, (real_time >> 32) as u32),
            (init_seg::REAL_TIME_L, real_time as u32),
        ] {
            field.set(&mut segment, value);
        }
        if let Some(syndrome) = hca.syndrome.or(hca.faults.warning) {
            let health = init_seg::HEALTH.of_mut(&mut segment);
            let version = u32::from(major) << 24 | u32::from(minor) << 16 | u32::from(subminor);
            health_buffer::FW_VER.set(health, version);
            health_buffer::HW_ID.set(health, hca.profile.hardware_id);
            health_buffer::RFR.set(health, hca.syndrome.is_some());
            health_buffer::SEVERITY.set(health, SEVERITY_ERROR);
            health_buffer::SYND.set(health, syndrome);
        }
        let from = usize::try_from(offset).ok().and_then(|offset| segment.get(offset..));
        let from = from.unwrap_or_default();
        let len = from.len().min(out.len());
        out.fill(0);
        out[..len].copy_from_slice(&from[..len]);
    }

    /// Writes one aligned word.
    pub fn write(&mut self, card: &mut Card, commands: &mut CommandQueue, offset: u64, word: u32) {
        let shift = card.hca.capabilities.uar_shift();
        let (page, register) = (offset >> shift, (offset & ((1 << shift) - 1)) as usize);
        let Ok(uar) = u32::try_from(page) else { return };
        let is_wide = |start| start == UAR_CQ_DOORBELL || send_doorbells().any(|at| at == start);
        match register {
            _ if uar == 0 => self.write_init_segment(card, commands, register, word),
            UAR_EQ_ARM | UAR_EQ_UPDATE => card.ring_eq(uar, word, register == UAR_EQ_ARM),
            _ if is_wide(register) => drop(self.half_written.insert(offset, word)),
            _ => {
                // The rest of a BlueFlame copy is only counted: the WQE is read from its ring.
                let Some(first) = self.half_written.remove(&(offset - 4)) else {
                    card.hca.stats.bus_doorbell_bytes += size_of_val(&word) as u64;
                    if let Some((doorbell, _)) = self.last_send.take_if(|last| last.1 == offset) {
                        card.note_blueflame(doorbell);
                    }
                    return;
                };
                if register - 4 == UAR_CQ_DOORBELL {
                    cq::arm(&mut card.hca, uar, first, word);
                } else {
                    card.ring_send_queue(uar, word);
                    self.last_send = Some(([first, word], offset + 4));
                }
            }
        }
    }

    fn write_init_segment(
        &mut self,
        card: &mut Card,
        commands: &mut CommandQueue,
        register: usize,
        word: u32,
    ) {
        if self.is_initializing(&card.hca) {
            tracing::debug!("register {register:#x} was written while firmware was starting");
        } else if register == init_seg::CMDQ_ADDR_H.word() {
            self.queue_address_high = word;
        } else if register == init_seg::CMDQ_ADDR_L.word() {
            // Writing the low word sets the whole address, so the high word must come first.
            let low = word & init_seg::CMDQ_ADDR_L.in_word(u32::MAX);
            commands.move_to(u64::from(self.queue_address_high) << 32 | u64::from(low));
            self.interface = NicInterface(init_seg::NIC_INTERFACE.from_word(word) as u8);
            if self.interface == NicInterface::SW_RESET {
                self.reset_firmware(card, commands);
            }
        } else if register == init_seg::CMD_DBELL.word()
            && self.interface == NicInterface::FULL_DRIVER
        {
            commands.ring(word);
        }
    }
}
