//! Forwarding through the public API, as an application would write it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use cxpmd::emu::{Model, Pace};
use cxpmd::{
    Burst, Device, DeviceSpec, Ethernet, MacAddress, Packet, PagePolicy, Pool, PoolConfig,
    PortConfig, QueueError, RxQueue, TxQueue,
};

use super::traffic::{self, HEADERS_LEN, PORT_MAC, RSS_KEY, Traffic};
use super::{Workload, nat};
use crate::Result;

/// How many packets each queue moves in a round.
const ROUND: usize = 256;
const TICK: Duration = Duration::from_micros(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Io,
    MacSwap,
    /// The source address and port change, with incremental checksum updates.
    Nat,
    /// The card is asked for both checksums.
    Checksums,
    RxOnly,
    TxOnly,
    /// As `TxOnly`, with checksums. The driver has to look at the headers of such frames.
    TxChecksums,
}

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub mode: Mode,
    /// Options to add to the device string.
    pub options: &'static str,
    pub burst: usize,
    pub vector: bool,
    pub queues: usize,
    pub descriptors: usize,
    pub frame_len: usize,
    pub buffer_len: usize,
}

pub struct Forwarding {
    setup: Setup,
    pub(super) ethernet: Ethernet,
    burst: Burst,
    pool: Pool,
    /// What `txonly` writes.
    headers: [u8; HEADERS_LEN],
    model: Model,
    intact: Arc<AtomicUsize>,
}

impl Forwarding {
    pub fn new(setup: Setup) -> Result<Self> {
        let Setup { mode, queues, descriptors, frame_len, .. } = setup;
        let mut frames: Vec<_> =
            (0..queues).map(|queue| traffic::frame(queue, frame_len)).collect();
        let headers = *frames[0].first_chunk().ok_or("the frame is too short")?;
        let mut expected = frames.clone();
        match mode {
            Mode::MacSwap => expected.iter_mut().for_each(|frame| swap_addresses(frame)),
            Mode::Nat => expected.iter_mut().try_for_each(|frame| nat::translate_in_full(frame))?,
            // Nothing is received. What is sent equals the first queue's frame, since that has a
            // payload of zeros, as a fresh buffer does.
            Mode::TxOnly | Mode::TxChecksums => frames.clear(),
            Mode::Io | Mode::Checksums | Mode::RxOnly => {}
        }
        let (wire, intact) = Traffic::new(frames, expected.into_iter().collect());

        let text = format!("emu,max_qp=1,mac={},{}", MacAddress(PORT_MAC), setup.options);
        let mut spec: DeviceSpec = text.parse()?;
        spec.options.pages = PagePolicy::Ordinary;
        let device = Device::open_on_wire(&spec, Box::new(wire), Pace::Stepped)?;
        let mut config = PortConfig::default();
        (config.rx_queues, config.tx_queues, config.vector) = (queues, queues, setup.vector);
        (config.rx_descriptors, config.tx_descriptors) = (descriptors, descriptors);
        (config.mtu, config.scatter) = (frame_len.max(config.mtu), frame_len > setup.buffer_len);
        config.rss.get_or_insert_default().key = RSS_KEY;
        let mut pool = PoolConfig::default();
        (pool.buffers, pool.buffer_len) =
            (2 * config.rx_buffers(setup.buffer_len), setup.buffer_len);
        let pool = device.create_pool(&pool)?;
        let ethernet = device.open_port(&config, &pool)?;
        let model = device.model().ok_or("not the model")?.clone();
        Ok(Self { setup, ethernet, burst: Burst::new(setup.burst), pool, headers, model, intact })
    }
}

impl Workload for Forwarding {
    fn round_len(&self) -> usize {
        ROUND * self.setup.queues
    }

    fn warm_up_rounds(&self) -> usize {
        2 * self.setup.descriptors / ROUND
    }

    fn prepare(&mut self) -> Result<()> {
        while self.model.step(TICK) {}
        Ok(())
    }

    #[inline(always)]
    fn round(&mut self) -> Result<()> {
        let Self { setup, ethernet, burst, pool, headers, .. } = self;
        Ok(match setup.mode {
            Mode::Io => poll_all(ethernet, burst, |rx, tx, burst| {
                rx.rx_burst(burst)?;
                tx.tx_burst(burst)
            }),
            Mode::MacSwap => poll_all(ethernet, burst, |rx, tx, burst| {
                rx.rx_burst(burst)?;
                burst.iter_mut().for_each(|packet| swap_addresses(packet.data_mut()));
                tx.tx_burst(burst)
            }),
            Mode::Nat => poll_all(ethernet, burst, |rx, tx, burst| {
                rx.rx_burst(burst)?;
                burst.iter_mut().for_each(|packet| nat::translate(packet.data_mut()));
                tx.tx_burst(burst)
            }),
            Mode::Checksums => poll_all(ethernet, burst, |rx, tx, burst| {
                rx.rx_burst(burst)?;
                burst.iter_mut().for_each(request_checksums);
                tx.tx_burst(burst)
            }),
            Mode::RxOnly => poll_all(ethernet, burst, |rx, _, burst| {
                rx.rx_burst(burst).inspect(|_| burst.clear())
            }),
            Mode::TxOnly => poll_all(ethernet, burst, |_, tx, burst| {
                build(pool, burst, setup.frame_len, *headers, |_| {});
                tx.tx_burst(burst)
            }),
            Mode::TxChecksums => poll_all(ethernet, burst, |_, tx, burst| {
                build(pool, burst, setup.frame_len, *headers, request_checksums);
                tx.tx_burst(burst)
            }),
        }?)
    }

    fn verify(&mut self, total: usize) -> Result<()> {
        for tx in &mut self.ethernet.tx {
            while tx.reclaim()? > 0 {
                self.model.step(TICK);
            }
        }
        let moved = match self.setup.mode {
            Mode::RxOnly => self.ethernet.rx[0].stats().bytes as usize / self.setup.frame_len,
            _ => self.intact.load(Relaxed),
        };
        if moved != total {
            return Err(format!("{moved} of {total} packets arrived intact").into());
        }
        Ok(())
    }
}

/// Runs a round: calls `step` on each pair of queues in turn, once for each burst.
#[inline(never)]
fn poll_all(
    ethernet: &mut Ethernet,
    burst: &mut Burst,
    mut step: impl FnMut(&mut RxQueue, &mut TxQueue, &mut Burst) -> Result<usize, QueueError>,
) -> Result<(), QueueError> {
    for _ in 0..ROUND / burst.capacity() {
        for (rx, tx) in ethernet.rx.iter_mut().zip(&mut ethernet.tx) {
            step(rx, tx, burst)?;
        }
    }
    Ok(())
}

#[inline(always)]
fn build(
    pool: &Pool,
    burst: &mut Burst,
    len: usize,
    headers: [u8; HEADERS_LEN],
    finish: impl Fn(&mut Packet),
) {
    pool.alloc_burst(burst, len);
    for packet in burst.iter_mut() {
        packet.data_mut()[..HEADERS_LEN].copy_from_slice(&headers);
        finish(packet);
    }
}

#[inline]
fn request_checksums(packet: &mut Packet) {
    packet.request_ip_checksum();
    packet.request_l4_checksum();
}

#[inline]
fn swap_addresses(frame: &mut [u8]) {
    let (destination, source) = frame[..12].split_at_mut(6);
    destination.swap_with_slice(source);
}
