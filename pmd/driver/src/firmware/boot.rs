//! Bring-up, in the order that Linux and rdma-core use.

use std::sync::Arc;
use std::time::Duration;

use cxpmd_prm::{
    CapabilityType, EventType, Opcode, PageStage, PortType, RegisterAccess, RegisterId,
    alloc_uar_in, alloc_uar_out, atomic_caps, cmd_hca_cap as general, create_eq_out,
    default_timeout, enable_hca_in, init_hca_in, init_seg, query_issi_in, query_issi_out,
    query_pages_in, query_pages_out, roce_cap, set_issi_in,
};
use cxpmd_vfio::{Device, Fault};

use super::capabilities::{Page, Which};
use super::events::{self, EventQueue};
use super::ready::wait_until_ready;
use super::{
    Capabilities, Command, CommandQueue, Firmware, PageRequest, Stage, health, read_field, uar_page,
};
use crate::error::{Error, Result};

/// Linux's limit. A command can wait for pages.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);
/// Linux's default, as seen in a real card's command trace. It costs about 50 MiB of firmware
/// pages.
const DEFAULT_LOG_MAX_QP: u32 = 17;
/// The ISSI (interface step sequence id). At 0, the Ethernet capabilities read as zero.
const ISSI: u32 = 1;
/// Log2 of the entries in the EQ for asynchronous events, which is polled and never armed.
const LOG_ASYNC_EVENTS: u32 = 12;

/// As the fields of [`NicOptions`](crate::NicOptions) with these names.
#[derive(Clone, Copy)]
pub(crate) struct BootOptions {
    pub max_qp: Option<usize>,
    pub command_timeout: Option<Duration>,
}

/// What the rest of the driver needs to know of a started function.
#[derive(Clone)]
pub(crate) struct Started {
    pub capabilities: Capabilities,
    /// The EQ for asynchronous events, and its UAR. A CQ that can never be armed names them.
    pub event_queue: u32,
    pub uar: u32,
}

impl Firmware {
    /// On failure, [`Firmware::shut_down`] undoes as much as was done.
    pub fn start(&mut self, options: BootOptions) -> Result<Started> {
        self.open_command_queue(options)?;
        self.execute(Command::new(Opcode::ENABLE_HCA, enable_hca_in::BYTES))?;
        self.stage = Stage::Enabled;
        self.set_interface_step()?;
        self.give_startup_pages(PageStage::BOOT_PAGES)?;
        self.set_capabilities(options)?;
        // The number depends on the capabilities, so it is asked only now.
        self.give_startup_pages(PageStage::INIT_PAGES)?;
        self.execute(Command::new(Opcode::INIT_HCA, init_hca_in::BYTES))?;
        self.stage = Stage::Initialised;
        let capabilities = Capabilities::query(|command| self.execute(command))?;
        let (event_queue, uar) = self.create_event_queue(&capabilities)?;
        Ok(Started { capabilities, event_queue, uar })
    }

    fn open_command_queue(&mut self, options: BootOptions) -> Result<()> {
        refuse_embedded_cpu(&*self.device)?;
        // Whoever had the function last may have died with it running.
        self.device.reset()?;
        wait_until_ready(&*self.device)?;
        refuse_embedded_cpu(&*self.device)?;
        // The function's reset does not cure firmware that asks for one of its own.
        health::inspect(&*self.device)?;
        self.device.set_bus_master(true)?;
        let timeout = options.command_timeout.unwrap_or_else(|| command_timeout(&*self.device));
        let (device, heap) = (Arc::clone(&self.device), Arc::clone(&self.heap));
        self.queue = Some(CommandQueue::new(device, heap, self.tracer.clone(), timeout)?);
        wait_until_ready(&*self.device)
    }

    fn set_interface_step(&mut self) -> Result<()> {
        let query = Command::new(Opcode::QUERY_ISSI, query_issi_in::BYTES);
        let reply = self.execute(query.reply(query_issi_out::BYTES))?;
        if query_issi_out::SUPPORTED_ISSI_DW0.get(&reply) & 1 << ISSI == 0 {
            let lack = format!("the firmware lacks interface step (ISSI) {ISSI}; update it");
            return Err(Error::Unsupported(lack));
        }
        let set = Command::new(Opcode::SET_ISSI, set_issi_in::BYTES);
        self.execute(set.with(set_issi_in::CURRENT_ISSI, ISSI)).map(drop)
    }

    fn give_startup_pages(&mut self, stage: PageStage) -> Result<()> {
        let query = Command::new(Opcode::QUERY_PAGES, query_pages_in::BYTES).op_mod(stage);
        let reply = self.execute(query)?;
        let request = PageRequest {
            function: query_pages_out::FUNCTION_ID.get(&reply) as u16,
            count: query_pages_out::NUM_PAGES.get32(&reply).cast_signed(),
        };
        if request.count != 0 {
            self.transfer_pages(request)?;
        }
        Ok(())
    }

    fn set_capabilities(&mut self, options: BootOptions) -> Result<()> {
        if !self.device.info().is_virtual_function() {
            let mut endianness = [0; 16];
            endianness[0] = if cfg!(target_endian = "big") { 0x80 } else { 0 };
            let id = RegisterId::HOST_ENDIANNESS;
            self.execute(Command::register(RegisterAccess::WRITE, id, &endianness))?;
        }
        let (maximum, current) = self.capability_pages(CapabilityType::GENERAL)?;
        if current.get(general::PORT_TYPE) != u32::from(PortType::ETH.0) {
            let device = self.device.info().name.clone();
            return Err(Error::Device(Fault::InfiniBandPort { device }.into()));
        }
        let chosen = choose_general(&maximum, current, options.max_qp);
        self.execute(chosen.apply(CapabilityType::GENERAL))?;
        if chosen.has(general::ATOMIC) {
            self.fetch_atomics_in_host_order()?;
        }
        if chosen.has(general::ROCE) {
            self.choose_own_udp_ports()?;
        }
        Ok(())
    }

    fn fetch_atomics_in_host_order(&mut self) -> Result<()> {
        let (_, current) = self.capability_pages(CapabilityType::ATOMIC)?;
        if current.has(atomic_caps::SUPPORTED_ATOMIC_REQ_8B_ENDIANNESS_MODE_1) {
            // As in Linux, the rest of this page is sent as zeros.
            let mut chosen = Page::zeroed();
            chosen.set(atomic_caps::ATOMIC_REQ_8B_ENDIANNESS_MODE, Capabilities::HOST_ORDER);
            self.execute(chosen.apply(CapabilityType::ATOMIC))?;
        }
        Ok(())
    }

    /// Lets the driver, and not the firmware, choose each RoCE path's UDP source port.
    fn choose_own_udp_ports(&mut self) -> Result<()> {
        let (maximum, mut current) = self.capability_pages(CapabilityType::ROCE)?;
        let field = roce_cap::SW_R_ROCE_SRC_UDP_PORT;
        if maximum.has(field) && !current.has(field) {
            current.set(field, true);
            self.execute(current.apply(CapabilityType::ROCE))?;
        }
        Ok(())
    }

    /// The maximum and the current capabilities of one type.
    fn capability_pages(&mut self, kind: CapabilityType) -> Result<(Page, Page)> {
        let mut page =
            |which| Ok::<_, Error>(Page::from_reply(&self.execute(Page::query(kind, which))?));
        Ok((page(Which::Maximum)?, page(Which::Current)?))
    }

    fn create_event_queue(&mut self, capabilities: &Capabilities) -> Result<(u32, u32)> {
        let reply = self.execute(Command::new(Opcode::ALLOC_UAR, alloc_uar_in::BYTES))?;
        let uar = *self.uar.insert(alloc_uar_out::UAR.get32(&reply));
        let page = uar_page(&*self.device, uar)?;
        let mut wanted = vec![
            EventType::PAGE_REQUEST,
            EventType::PORT_CHANGE,
            EventType::CQ_ERROR,
            EventType::WQ_CATAS_ERROR,
            EventType::WQ_INVAL_REQ_ERROR,
            EventType::WQ_ACCESS_ERROR,
            EventType::SRQ_CATAS_ERROR,
            EventType::SRQ_LAST_WQE,
        ];
        if capabilities.general.has(general::DCT) {
            wanted.extend([EventType::DCT_DRAINED, EventType::DCT_KEY_VIOLATION]);
        }
        let has = |field| capabilities.general.has(field);
        wanted.extend(has(general::PORT_MODULE_EVENT).then_some(EventType::PORT_MODULE_EVENT));
        wanted.extend(has(general::TEMP_WARN_EVENT).then_some(EventType::TEMP_WARN_EVENT));
        // Of the general events only the slot's power is used, which `MCAM` must offer.
        let tells_power = has(general::GENERAL_NOTIFICATION_EVENT) && has(general::MCAM_REG);
        wanted.extend(tells_power.then_some(EventType::GENERAL_EVENT));
        let ring = events::ring(&self.heap, LOG_ASYNC_EVENTS)?;
        let (create, entries) = (events::create_command(&ring, uar, 0, &wanted), ring.clone());
        self.keep_until_stopped(Box::new(ring));
        let number = create_eq_out::EQ_NUMBER.get32(&self.execute(create)?);
        self.events = Some(EventQueue::new(number, entries, page));
        Ok((number, uar))
    }
}

/// The general capabilities to run with.
pub(super) fn choose_general(maximum: &Page, mut current: Page, max_qp: Option<usize>) -> Page {
    let offered = maximum.get(general::LOG_MAX_QP);
    let asked = max_qp.map(|count| usize::BITS - count.saturating_sub(1).leading_zeros());
    if asked.is_some_and(|asked| asked > offered) {
        let most = maximum.count(general::LOG_MAX_QP);
        tracing::warn!("the firmware offers {most} queue pairs, fewer than were asked for");
    }
    // Never below the firmware's own default, which leaves room for the queues that it uses itself.
    let least = current.get(general::LOG_MAX_QP);
    current.set(general::LOG_MAX_QP, asked.unwrap_or(DEFAULT_LOG_MAX_QP).max(least).min(offered));
    current.set(general::CMDIF_CHECKSUM, 0u8);
    // So the firmware returns each page by its address, and none is freed on an event's word.
    current.set(general::RELEASE_ALL_PAGES, false);
    // Code 0 is the smallest P_Key table, of 128 entries; Ethernet uses one.
    current.set(general::PKEY_TABLE_SIZE, 0u8);
    // What Linux asks for on x86, on any host. It asks for UARs of the CPU's page size so as to map
    // each to one process. We map the whole BAR, and a VF's would hold only 16 UARs of 64 KiB.
    current.set(general::LOG_UAR_PAGE_SZ, 0u8);
    // Buffers and strides are laid out for padding to 64 bytes, whatever the CPU's cache line.
    current.set(general::CACHE_LINE_128BYTE, false);

    current.set(general::DCT, maximum.get(general::DCT));
    current
}

/// On a BlueField's Arm cores, commands that do not say otherwise are about the host's PF.
fn refuse_embedded_cpu(device: &dyn Device) -> Result<()> {
    // While it starts, and when it reads as all ones, the bit means nothing.
    let word = device.read_register(init_seg::EMBEDDED_CPU.word());
    if init_seg::INITIALIZING.from_word(word) == 0 && init_seg::EMBEDDED_CPU.from_word(word) != 0 {
        return Err(Error::Unsupported(format!(
            "{} is on the Arm side of a BlueField, where its driver must also serve the host's \
             functions; give it back to mlx5_core, and run cxpmd on the host",
            device.info().name
        )));
    }
    Ok(())
}

/// The limit that the firmware states for its commands, where it states one.
fn command_timeout(device: &dyn Device) -> Duration {
    const UNIT_MILLIS: [u64; 4] = [1, 1000, 60 * 1000, 60 * 60 * 1000];
    let part = |field| read_field(device, init_seg::CMD_EXEC_TO.field(field));
    let unit = UNIT_MILLIS[part(default_timeout::TO_MULTIPLIER) as usize % UNIT_MILLIS.len()];
    match u64::from(part(default_timeout::TO_VALUE)) {
        0 => COMMAND_TIMEOUT,
        value => Duration::from_millis(value * unit),
    }
}
