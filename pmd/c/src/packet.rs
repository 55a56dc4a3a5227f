//! Pools and packets

use std::ffi::{c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::ptr::{self, NonNull};
use std::slice;

use cxpmd::{Burst, NoRoom, Packet, Pool, PoolConfig};

use crate::arguments::{self, array, array_start, field, growable, need, saturated};
use crate::device::cxpmd_device;
use crate::error::{Failure, Result, call, create, destroy, invalid, status};

/// Packet buffers, like an rte_mempool of mbufs. Threads may share it, and any device can use it.
pub struct cxpmd_pool(pub(crate) Pool);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct cxpmd_pool_config {
    /// More than all the rings that it fills. The default is 8,192.
    buffers: u32,
    /// The bytes of a buffer after its headroom. The default is 2,048.
    buffer_len: u32,
    /// The default is 128.
    headroom: u32,
    /// The buffers in each thread's cache. The default is 256.
    cache: u32,
    /// Must be 0.
    reserved: u64,
}

growable!(cxpmd_pool_config from 24);

impl Default for cxpmd_pool_config {
    fn default() -> Self {
        let PoolConfig { buffers, buffer_len, headroom, cache, .. } = PoolConfig::default();
        let [buffers, buffer_len, headroom, cache] =
            [buffers, buffer_len, headroom, cache].map(field);
        Self { buffers, buffer_len, headroom, cache, reserved: 0 }
    }
}

/// Fills in the defaults.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_pool_config_init(
    config: *mut cxpmd_pool_config,
    size: usize,
) -> c_int {
    // SAFETY: the caller gives room for it.
    status(|| unsafe { arguments::write(config, size, Default::default()) })
}

/// Makes a pool on the device's NUMA node and kind of pages.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_pool_create(
    device: Option<&cxpmd_device>,
    config: *const cxpmd_pool_config,
    size: usize,
) -> Option<Box<cxpmd_pool>> {
    create(|| {
        // SAFETY: the caller gives a structure of that size.
        let given = unsafe { arguments::read(config, size, Default::default()) }?;
        arguments::check_reserved(given.reserved)?;
        let mut config = PoolConfig::default();
        (config.buffers, config.buffer_len) = (given.buffers as usize, given.buffer_len as usize);
        (config.headroom, config.cache) = (given.headroom as usize, given.cache as usize);
        Ok(cxpmd_pool(need(device, "device")?.0.create_pool(&config)?))
    })
}

/// Its memory stays until the last of its packets is freed.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_pool_destroy(pool: Option<Box<cxpmd_pool>>) -> c_int {
    destroy(pool)
}

/// Returns how many buffers are free. It is approximate while other threads use the pool.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_pool_available(pool: Option<&cxpmd_pool>) -> c_int {
    call(|| Ok(saturated(need(pool, "pool")?.0.available())))
}

/// A frame in one buffer, or in a chain of them. It does the job of a pointer to an mbuf, but is a
/// value, and the buffer has no header. Move it by assignment, to any thread, and use only the new
/// copy from then on. Send it or free it once. Its size never changes, and its fields are for the
/// inline functions below: never write them. One that is all zeros holds no packet.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct cxpmd_packet {
    private_address: u64,
    private_len: u16,
    private_flags: u16,
    private_hash: u32,
}

/// For the inline functions.
pub const CXPMD_PRIVATE_ADDRESS_MASK: u64 = 0xffff_ffff_ffff;
pub const CXPMD_PRIVATE_CHAINED: u16 = 0x11;

const _: () = {
    assert!(size_of::<cxpmd_packet>() == size_of::<Packet>());
    assert!(align_of::<cxpmd_packet>() == align_of::<Packet>());
    assert!(CXPMD_PRIVATE_ADDRESS_MASK == Packet::ADDRESS_MASK);
    assert!(CXPMD_PRIVATE_CHAINED == Packet::MORE_SEGMENTS);
};

impl cxpmd_packet {
    const NONE: Self =
        Self { private_address: 0, private_len: 0, private_flags: 0, private_hash: 0 };

    fn of(packet: Packet) -> Self {
        // SAFETY: `Packet` documents this layout.
        unsafe { mem::transmute::<Packet, Self>(packet) }
    }

    #[inline(always)]
    fn is_none(&self) -> bool {
        self.private_address == 0
    }

    #[inline(always)]
    fn check(&self) -> Result<()> {
        if self.is_none() { invalid("the struct cxpmd_packet holds no packet") } else { Ok(()) }
    }

    #[inline(always)]
    pub(crate) fn get(packet: Option<&Self>) -> Result<&Packet> {
        let packet = need(packet, "packet")?;
        // SAFETY: C may not write the fields, so they are those of a packet that it owns.
        packet.check().map(|()| unsafe { &*ptr::from_ref(packet).cast() })
    }

    #[inline(always)]
    pub(crate) fn get_mut(packet: Option<&mut Self>) -> Result<&mut Packet> {
        let packet = need(packet, "packet")?;
        // SAFETY: as in `get`.
        packet.check().map(|()| unsafe { &mut *ptr::from_mut(packet).cast() })
    }

    fn take(&mut self) -> Option<Packet> {
        // SAFETY: as in `get`, and C's copy is cleared.
        (!self.is_none())
            .then(|| unsafe { mem::transmute::<Self, Packet>(mem::replace(self, Self::NONE)) })
    }
}

fn no_room(error: NoRoom) -> Failure {
    Failure::new(libc::ENOSPC, error)
}

fn pool_empty() -> Failure {
    Failure::new(libc::ENOMEM, "the pool has too few free buffers")
}

/// Allocates up to `count` packets of `len` bytes, which are not zeroed, and returns how many.
/// That is fewer if the pool runs out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_packet_alloc(
    pool: Option<&cxpmd_pool>,
    packets: *mut cxpmd_packet,
    count: usize,
    len: usize,
) -> c_int {
    call(|| {
        let (pool, start) = (&need(pool, "pool")?.0, array_start(packets, count, "packets")?);
        if len > pool.buffer_len() {
            return invalid(format_args!(
                "{len} bytes do not fit in a buffer of {}",
                pool.buffer_len()
            ));
        }
        // SAFETY: the caller gives room for that many.
        let mut burst = unsafe { Burst::from_raw_parts(start.cast(), 0, count) };
        Ok(pool.alloc_burst(&mut burst, len) as c_int)
    })
}

/// Makes a packet of a copy of `len` bytes. It is a chain if one buffer is too small.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_packet_from(
    pool: Option<&cxpmd_pool>,
    packet: Option<&mut MaybeUninit<cxpmd_packet>>,
    bytes: *const c_void,
    len: usize,
) -> c_int {
    status(|| {
        let (pool, packet) = (&need(pool, "pool")?.0, need(packet, "packet")?);
        // SAFETY: the caller gives that many bytes.
        let bytes = unsafe { array(bytes.cast::<u8>(), len, "bytes") }?;
        packet.write(cxpmd_packet::of(pool.packet_from(bytes).ok_or_else(pool_empty)?));
        Ok(())
    })
}

/// Makes a copy of `packet`, with its metadata and its offload requests.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_packet_copy(
    pool: Option<&cxpmd_pool>,
    copy: *mut cxpmd_packet,
    packet: Option<&cxpmd_packet>,
) -> c_int {
    status(|| {
        let (pool, out) = (&need(pool, "pool")?.0, need(NonNull::new(copy), "copy")?);
        let packet = cxpmd_packet::get(packet)?;
        if ptr::addr_eq(copy, packet) {
            return invalid("a packet cannot be copied over itself");
        }
        let copy = pool.copy(packet).ok_or_else(pool_empty)?;
        // SAFETY: the caller gives room for it.
        unsafe { out.write(cxpmd_packet::of(copy)) };
        Ok(())
    })
}

/// Frees packets of any pools, with all their segments, and zeroes them. It skips those that are
/// zero.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_packet_free(packets: *mut cxpmd_packet, count: usize) -> c_int {
    status(|| {
        let start = array_start(packets, count, "packets")?;
        // SAFETY: the caller gives that many.
        let packets = unsafe { slice::from_raw_parts_mut(start.as_ptr(), count) };
        for run in packets.split_mut(cxpmd_packet::is_none) {
            let len = run.len();
            // SAFETY: each holds a packet, which the caller gives up.
            unsafe { Burst::from_raw_parts(NonNull::from(&mut *run).cast(), len, len) }.clear();
            run.fill(cxpmd_packet::NONE);
        }
        Ok(())
    })
}

/// Returns the length of the frame, over all segments. cxpmd_packet_len() calls it only for a
/// chain.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_chain_len(packet: Option<&cxpmd_packet>) -> c_int {
    call(|| Ok(saturated(cxpmd_packet::get(packet)?.len())))
}

/// The next segment, or NULL after the last. It stays a part of the packet.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_next(packet: Option<&cxpmd_packet>) -> *const cxpmd_packet {
    call(|| {
        Ok(cxpmd_packet::get(packet)?.next().map_or(ptr::null(), |it| ptr::from_ref(it).cast()))
    })
}

/// Moves the segments of `tail` to the end of `packet`, with no copy, and zeroes `tail`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_packet_chain(
    packet: *mut cxpmd_packet,
    tail: *mut cxpmd_packet,
) -> c_int {
    status(|| {
        if packet == tail && !tail.is_null() {
            return invalid("a packet cannot be chained to itself");
        }
        // SAFETY: the caller gives packets, and they are two.
        let (packet, tail) = unsafe { (cxpmd_packet::get_mut(packet.as_mut())?, tail.as_mut()) };
        let Some(tail) = need(tail, "tail")?.take() else { return invalid("tail holds no packet") };
        packet.chain(tail);
        Ok(())
    })
}

/// Returns how many bytes cxpmd_packet_prepend() can add.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_headroom(packet: Option<&cxpmd_packet>) -> c_int {
    call(|| Ok(saturated(cxpmd_packet::get(packet)?.headroom())))
}

/// Returns how many bytes cxpmd_packet_append() can add.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_tailroom(packet: Option<&cxpmd_packet>) -> c_int {
    call(|| Ok(saturated(cxpmd_packet::get(packet)?.tailroom())))
}

/// Grows the frame at the front, and returns the new bytes, which are not zeroed. Fails with
/// ENOSPC.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_prepend(packet: Option<&mut cxpmd_packet>, len: usize) -> *mut u8 {
    call(|| Ok(cxpmd_packet::get_mut(packet)?.prepend(len).map_err(no_room)?.as_mut_ptr()))
}

/// The same at the end of its last segment.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_append(packet: Option<&mut cxpmd_packet>, len: usize) -> *mut u8 {
    call(|| Ok(cxpmd_packet::get_mut(packet)?.append(len).map_err(no_room)?.as_mut_ptr()))
}

/// Removes `len` bytes from the front, and frees the segments that they cover. Fails with -ENOSPC
/// if the frame is shorter.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_trim_front(packet: Option<&mut cxpmd_packet>, len: usize) -> c_int {
    status(|| cxpmd_packet::get_mut(packet)?.trim_front(len).map_err(no_room))
}

/// Keeps at most the first `len` bytes, and frees the segments past them.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_truncate(packet: Option<&mut cxpmd_packet>, len: usize) -> c_int {
    status(|| cxpmd_packet::get_mut(packet).map(|packet| packet.truncate(len)))
}

/// Brings the frame's first `len` bytes into its first segment, and returns them. Fails with
/// ENOSPC.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_packet_pull_up(packet: Option<&mut cxpmd_packet>, len: usize) -> *mut u8 {
    call(|| Ok(cxpmd_packet::get_mut(packet)?.pull_up(len).map_err(no_room)?.as_mut_ptr()))
}

/// Returns the `len` bytes at `offset` in the frame. They are copied to `scratch`, which has room
/// for them, only if they lie in several segments; it may change whenever they are not all in the
/// first. Fails with ENOSPC if the frame ends before them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_packet_read(
    packet: Option<&cxpmd_packet>,
    offset: usize,
    len: usize,
    scratch: *mut c_void,
) -> *const u8 {
    call(|| {
        let packet = cxpmd_packet::get(packet)?;
        let scratch = array_start(scratch.cast::<u8>(), len, "scratch")?;
        if let Some(bytes) = packet.data().get(offset..).and_then(|rest| rest.get(..len)) {
            return Ok(bytes.as_ptr());
        }
        // SAFETY: the caller gives room for them. A slice must be initialised, hence the zeros.
        let scratch = unsafe {
            scratch.write_bytes(0, len);
            slice::from_raw_parts_mut(scratch.as_ptr(), len)
        };
        packet.read(offset, scratch).map(<[u8]>::as_ptr).ok_or_else(|| {
            let why = format_args!("a frame of {} bytes has no {len} at {offset}", packet.len());
            Failure::new(libc::ENOSPC, why)
        })
    })
}
