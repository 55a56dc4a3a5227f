//! A pair of queues as a device of the smoltcp TCP/IP stack.

use std::fmt;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use smoltcp::phy::{self, DeviceCapabilities, Medium};
use smoltcp::time::Instant;

use crate::{Burst, Packet, Pool, Port, QueueError, RxQueue, TxQueue, Waitable};

const ETHERNET_HEADER: usize = 14;

/// A [`smoltcp::phy::Device`] on one receive queue and one send queue. Like them, it makes no
/// syscall and allocates nothing. smoltcp reads and writes the pool's buffers in place, and does
/// the checksums itself.
///
/// smoltcp's device trait cannot return errors, so call [`SmoltcpDevice::health`] after polling.
pub struct SmoltcpDevice {
    rx: RxQueue,
    /// Received packets in reverse order, so that `pop` gives the oldest.
    arrived: Burst,
    /// A contiguous copy of a chained packet, since smoltcp needs one slice.
    joined: Vec<u8>,
    sender: Sender,
    max_frame_len: usize,
}

struct Sender {
    tx: TxQueue,
    pool: Pool,
    /// Packets that did not fit in the send ring.
    backlog: Burst,
    /// Where smoltcp builds a frame if it is longer than a buffer or the pool is empty.
    scratch: Vec<u8>,
    dropped: u64,
    /// The first error of either queue.
    failure: Option<QueueError>,
}

impl SmoltcpDevice {
    /// Takes two queues of `port`. For IPv6, the port must receive multicast.
    pub fn new(port: &Port, rx: RxQueue, tx: TxQueue) -> Self {
        let max_frame_len = port.config().mtu + ETHERNET_HEADER;
        let (pool, scratch) = (rx.pool().clone(), Vec::with_capacity(max_frame_len));
        let sender =
            Sender { tx, pool, backlog: Burst::default(), scratch, dropped: 0, failure: None };
        // VLAN tags can make a received frame longer than `max_frame_len`.
        let joined = Vec::with_capacity(2 * max_frame_len);
        Self { rx, arrived: Burst::default(), joined, sender, max_frame_len }
    }

    /// An error if the card has stopped one of the queues.
    pub fn health(&self) -> Result<(), QueueError> {
        self.sender.failure.map_or(Ok(()), Err)
    }

    /// How many of smoltcp's frames were lost because the pool was empty or the ring stayed full.
    pub fn dropped(&self) -> u64 {
        self.sender.dropped
    }
}

/// For [`wait_any`](crate::wait_any) between polls, with smoltcp's `poll_delay` as the timeout. A
/// frame that arrives ends the wait. It does not sleep while frames wait for room in the send ring.
impl Waitable for SmoltcpDevice {
    fn arm(&mut self) -> crate::Result<bool> {
        self.health()?;
        Ok(self.arrived.is_empty() && self.sender.backlog.is_empty() && self.rx.arm()?)
    }

    fn fd(&self) -> crate::Result<Arc<OwnedFd>> {
        self.rx.fd()
    }
}

impl Sender {
    fn record_error(&mut self, outcome: Result<usize, QueueError>) {
        self.failure = self.failure.or(outcome.err());
    }

    fn send_backlog(&mut self) {
        if !self.backlog.is_empty() {
            let sent = self.tx.tx_burst(&mut self.backlog);
            self.record_error(sent);
        }
    }
}

impl phy::Device for SmoltcpDevice {
    type RxToken<'a> = RxToken<'a>;
    type TxToken<'a> = TxToken<'a>;

    fn receive(&mut self, _now: Instant) -> Option<(RxToken<'_>, TxToken<'_>)> {
        self.sender.send_backlog();
        if self.arrived.is_empty() {
            self.sender.record_error(self.rx.rx_burst(&mut self.arrived));
            self.arrived.reverse();
        }
        Some((RxToken(self.arrived.pop()?, &mut self.joined), TxToken(&mut self.sender)))
    }

    fn transmit(&mut self, _now: Instant) -> Option<TxToken<'_>> {
        self.sender.send_backlog();
        self.sender.backlog.is_empty().then_some(TxToken(&mut self.sender))
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.medium = Medium::Ethernet;
        capabilities.max_transmission_unit = self.max_frame_len;
        capabilities
    }
}

impl fmt::Debug for SmoltcpDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SmoltcpDevice").field("rx", &self.rx).field("tx", &self.sender.tx).finish()
    }
}

/// A frame that has arrived.
pub struct RxToken<'a>(Packet, &'a mut Vec<u8>);

impl phy::RxToken for RxToken<'_> {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        let Self(packet, joined) = self;
        if packet.next().is_none() {
            return read(packet.data());
        }
        joined.resize(packet.len(), 0);
        packet.copy_to(joined);
        read(joined)
    }
}

/// Permission to send one frame.
pub struct TxToken<'a>(&'a mut Sender);

impl phy::TxToken for TxToken<'_> {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, len: usize, write: F) -> R {
        let sender = self.0;
        let mut packet = sender.pool.alloc();
        let result = match packet.as_mut().and_then(|packet| packet.append(len).ok()) {
            Some(frame) => write(frame),
            None => {
                drop(packet);
                sender.scratch.resize(len, 0);
                let result = write(&mut sender.scratch);
                let reclaimed = sender.tx.reclaim();
                sender.record_error(reclaimed);
                packet = sender.pool.packet_from(&sender.scratch);
                result
            }
        };
        if packet.is_none_or(|packet| sender.backlog.push(packet).is_err()) {
            sender.dropped += 1;
        }
        // Send now and not in a batch: smoltcp does not tell a device when a poll ends.
        sender.send_backlog();
        result
    }
}
