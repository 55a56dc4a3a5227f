//! What each vfio-user command means, and its answer.

use std::fs::File;
use std::ops::Range;
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use vfio_bindings::bindings::vfio::{
    VFIO_DEVICE_FLAGS_PCI, VFIO_DEVICE_FLAGS_RESET, VFIO_DMA_MAP_FLAG_READ,
    VFIO_DMA_MAP_FLAG_WRITE, VFIO_DMA_UNMAP_FLAG_ALL, VFIO_IRQ_INFO_EVENTFD,
    VFIO_IRQ_SET_ACTION_TRIGGER, VFIO_IRQ_SET_DATA_EVENTFD, VFIO_IRQ_SET_DATA_NONE,
    VFIO_PCI_ERR_IRQ_INDEX, VFIO_PCI_MSIX_IRQ_INDEX, VFIO_PCI_NUM_IRQS, VFIO_PCI_NUM_REGIONS,
    VFIO_REGION_INFO_FLAG_READ, VFIO_REGION_INFO_FLAG_WRITE,
};

use super::function::Function;
use super::message::{FLAG_TYPE, Fields, MAX_FDS, MAX_TRANSFER, Message, Refusal, words};

pub const VERSION: u16 = 1;
pub const DMA_MAP: u16 = 2;
pub const DMA_UNMAP: u16 = 3;
pub const DEVICE_GET_INFO: u16 = 4;
pub const DEVICE_GET_REGION_INFO: u16 = 5;
pub const DEVICE_GET_IRQ_INFO: u16 = 7;
pub const DEVICE_SET_IRQS: u16 = 8;
pub const REGION_READ: u16 = 9;
pub const REGION_WRITE: u16 = 10;
pub const DEVICE_RESET: u16 = 13;

pub const READ_ONLY: u32 = VFIO_DMA_MAP_FLAG_READ;
pub const READ_WRITE: u32 = VFIO_DMA_MAP_FLAG_READ | VFIO_DMA_MAP_FLAG_WRITE;
pub const SET_EVENTFDS: u32 = VFIO_IRQ_SET_ACTION_TRIGGER | VFIO_IRQ_SET_DATA_EVENTFD;
pub const TRIGGER: u32 = VFIO_IRQ_SET_ACTION_TRIGGER | VFIO_IRQ_SET_DATA_NONE;

const MAJOR_VERSION: u16 = 0;
const MINOR_VERSION: u16 = 1;
const INFO_LEN: u32 = 16;
const REGION_INFO_LEN: u32 = 32;
const REGION_ACCESS_LEN: usize = 16;
const DMA_UNMAP_LEN: usize = 24;

type Answer = Result<Vec<u8>, Refusal>;

/// Carries out a request, and returns its reply's payload.
pub fn answer(function: &mut Function, negotiated: &mut bool, message: Message) -> Answer {
    let Message { header, payload, fds } = message;
    let fields = Fields(&payload);
    match header.command {
        _ if header.flags & FLAG_TYPE != 0 => Err(Refusal::invalid("it is not a request")),
        VERSION => version(fields).inspect(|_| *negotiated = true),
        _ if !*negotiated => Err(Refusal::invalid("the version must be agreed first")),
        DMA_MAP => dma_map(function, fields, fds),
        DMA_UNMAP => dma_unmap(function, &payload),
        DEVICE_GET_INFO => {
            let flags = VFIO_DEVICE_FLAGS_PCI | VFIO_DEVICE_FLAGS_RESET;
            Ok(words(&[INFO_LEN, flags, VFIO_PCI_NUM_REGIONS, VFIO_PCI_NUM_IRQS]))
        }
        DEVICE_GET_REGION_INFO => region_info(function, fields),
        DEVICE_GET_IRQ_INFO => irq_info(function, fields),
        DEVICE_SET_IRQS => set_irqs(function, fields, fds),
        REGION_READ => region_read(function, &payload),
        REGION_WRITE => region_write(function, &payload),
        DEVICE_RESET => {
            function.reset();
            Ok(Vec::new())
        }
        _ => Err(Refusal::new(Errno::NOTSUP, "it is not supported")),
    }
}

/// The client's capabilities limit only what a server starts, which we never do.
fn version(mut fields: Fields) -> Answer {
    let (major, minor) = (fields.u16()?, fields.u16()?);
    if major != MAJOR_VERSION {
        return Err(Refusal::new(Errno::NOTSUP, format!("version {major}.{minor} is unknown")));
    }
    let mut reply = [major.to_ne_bytes(), minor.min(MINOR_VERSION).to_ne_bytes()].concat();
    let limits = format!(r#""max_msg_fds":{MAX_FDS},"max_data_xfer_size":{MAX_TRANSFER}"#);
    let capabilities = format!("{{\"capabilities\":{{{limits}}}}}\0");
    // QEMU takes the reply into the buffer that held its request.
    if capabilities.len() <= fields.0.len() {
        reply.extend(capabilities.bytes());
    }
    Ok(reply)
}

fn dma_map(function: &mut Function, mut fields: Fields, mut fds: Vec<OwnedFd>) -> Answer {
    let (_len, access, offset) = (fields.u32()?, fields.u32()?, fields.u64()?);
    let iovas = address_range(&mut fields)?;
    if ![READ_ONLY, READ_WRITE].contains(&access) || fds.len() > 1 {
        let reason = format!("a map has flags {access:#x} and {} descriptors", fds.len());
        return Err(Refusal::invalid(reason));
    }
    // QEMU's ROMs come without a descriptor. They stay unmapped, and DMA to one faults.
    if let Some(fd) = fds.pop() {
        function.bus.memory.map(iovas, &File::from(fd), offset, access == READ_WRITE)?;
    }
    Ok(Vec::new())
}

fn dma_unmap(function: &mut Function, payload: &[u8]) -> Answer {
    let mut fields = Fields(payload);
    match (fields.u32()?, fields.u32()?) {
        (_, 0) => function.bus.memory.unmap(address_range(&mut fields)?),
        (_, VFIO_DMA_UNMAP_FLAG_ALL) => match (fields.u64()?, fields.u64()?) {
            (0, 0) => function.bus.memory.unmap_all(),
            _ => return Err(Refusal::invalid("an unmap of everything names a range")),
        },
        (_, flags) => return Err(Refusal::new(Errno::NOTSUP, format!("unmap flags {flags:#x}"))),
    }
    Ok(payload[..DMA_UNMAP_LEN].to_vec())
}

fn address_range(fields: &mut Fields) -> Result<Range<u64>, Refusal> {
    let (start, len) = (fields.u64()?, fields.u64()?);
    let range = start.checked_add(len).map(|end| start..end).filter(|range| !range.is_empty());
    range.ok_or_else(|| Refusal::invalid(format!("there are no {len:#x} bytes at {start:#x}")))
}

/// The index that a region or interrupt request names after its length and flags.
fn flags_and_index(fields: &mut Fields, count: u32) -> Result<(u32, u32), Refusal> {
    let (_len, flags, index) = (fields.u32()?, fields.u32()?, fields.u32()?);
    if index >= count {
        return Err(Refusal::invalid(format!("there is no index {index}")));
    }
    Ok((flags, index))
}

fn region_info(function: &Function, mut fields: Fields) -> Answer {
    let (_, index) = flags_and_index(&mut fields, VFIO_PCI_NUM_REGIONS)?;
    let len = function.region_len(index);
    let flags = if len > 0 { VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE } else { 0 };
    let (no_capabilities, no_file_offset) = (0, 0u64);
    let mut reply = words(&[REGION_INFO_LEN, flags, index, no_capabilities]);
    reply.extend([len, no_file_offset].into_iter().flat_map(u64::to_ne_bytes));
    Ok(reply)
}

fn irq_info(function: &Function, mut fields: Fields) -> Answer {
    let (_, index) = flags_and_index(&mut fields, VFIO_PCI_NUM_IRQS)?;
    let count = match index {
        VFIO_PCI_MSIX_IRQ_INDEX => function.nic.pci().msix_vectors,
        // Every PCIe function has this one. No uncorrectable error happens here to raise it.
        VFIO_PCI_ERR_IRQ_INDEX => 1,
        _ => 0,
    };
    Ok(words(&[INFO_LEN, VFIO_IRQ_INFO_EVENTFD, index, count.into()]))
}

fn set_irqs(function: &mut Function, mut fields: Fields, fds: Vec<OwnedFd>) -> Answer {
    let (flags, index) = flags_and_index(&mut fields, VFIO_PCI_NUM_IRQS)?;
    let (start, count) = (fields.u32()?, fields.u32()?);
    let interrupts = &mut function.bus.interrupts;
    match (index, flags, count) {
        (VFIO_PCI_MSIX_IRQ_INDEX, TRIGGER, 0) => interrupts.disconnect_all(),
        (_, TRIGGER, 0) | (VFIO_PCI_ERR_IRQ_INDEX, SET_EVENTFDS, 1) => {}
        (VFIO_PCI_MSIX_IRQ_INDEX, TRIGGER, _) => {
            interrupts.range(start, count)?.for_each(|vector| interrupts.raise(vector));
        }
        (VFIO_PCI_MSIX_IRQ_INDEX, SET_EVENTFDS, _) if [0, count as usize].contains(&fds.len()) => {
            interrupts.connect(interrupts.range(start, count)?, fds);
        }
        _ => {
            let asked = format!("flags {flags:#x} and {} descriptors", fds.len());
            return Err(Refusal::invalid(format!("{asked} for {count} of interrupt type {index}")));
        }
    }
    Ok(Vec::new())
}

fn region_access(fields: &mut Fields) -> Result<(u32, u64, usize), Refusal> {
    let (offset, region, len) = (fields.u64()?, fields.u32()?, fields.u32()? as usize);
    if len > MAX_TRANSFER {
        return Err(Refusal::invalid(format!("{len} bytes are too many for one access")));
    }
    Ok((region, offset, len))
}

fn region_read(function: &mut Function, payload: &[u8]) -> Answer {
    let (region, offset, len) = region_access(&mut Fields(payload))?;
    let mut reply = payload[..REGION_ACCESS_LEN].to_vec();
    reply.resize(REGION_ACCESS_LEN + len, 0);
    function.read(region, offset, &mut reply[REGION_ACCESS_LEN..])?;
    Ok(reply)
}

fn region_write(function: &mut Function, payload: &[u8]) -> Answer {
    let mut fields = Fields(payload);
    let (region, offset, len) = region_access(&mut fields)?;
    if fields.0.len() != len {
        return Err(Refusal::invalid(format!("a write of {len} bytes has {}", fields.0.len())));
    }
    function.write(region, offset, fields.0)?;
    Ok(payload[..REGION_ACCESS_LEN].to_vec())
}
