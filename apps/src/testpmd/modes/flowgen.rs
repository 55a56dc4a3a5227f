use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cxpmd::{Pool, QueueError};

use super::TxOnly;
use super::forward::{Egress, Forward, PortShared};
use super::txonly::udp_headers;
use crate::testpmd::layers::{self, ETHERNET_LEN};
use crate::testpmd::{Progress, Settings, Stream};

// As in testpmd.
const ADDRESSES: [u8; 12] = [0, 1, 2, 3, 4, 1, 0, 1, 2, 3, 4, 0];
const SOURCE: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(10, 254, 0, 0), 1000);
const FIRST_DESTINATION: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(10, 253, 0, 0), 1001);
const CRC_LEN: usize = 4;
const IP_LEN: usize = 20;

/// Sends UDP frames to one address after another, and drops what it receives.
#[derive(Debug)]
pub struct FlowGen {
    headers: [u8; TxOnly::HEADERS_LEN],
    len: usize,
    flows: u32,
    next_flow: u32,
    pool: Pool,
    shared: Arc<PortShared>,
}

impl FlowGen {
    /// The least `txpkts`, which in this mode counts the check sequence.
    pub const MIN_LEN: usize = TxOnly::HEADERS_LEN + CRC_LEN;
}

impl Forward for FlowGen {
    fn new(settings: &Settings, egress: &Egress) -> Self {
        let len = settings.tx_packet_len().max(Self::MIN_LEN) - CRC_LEN;
        Self {
            headers: udp_headers(ADDRESSES, SOURCE, FIRST_DESTINATION, len),
            len,
            flows: settings.flows as u32,
            next_flow: 0,
            pool: egress.pool.clone(),
            shared: Arc::clone(&egress.shared),
        }
    }

    #[inline(always)]
    fn step(&mut self, stream: &mut Stream) -> Result<Progress, QueueError> {
        if !stream.burst.is_empty() {
            return stream.send();
        }
        let received = stream.receive()?;
        stream.burst.clear();
        if self.shared.is_quiescing.load(Relaxed) {
            return Ok(if received { Progress::Moved } else { Progress::Quiet });
        }
        if self.pool.alloc_burst(&mut stream.burst, self.len) == 0 {
            return stream.reclaim();
        }
        for packet in stream.burst.iter_mut() {
            let destination = FIRST_DESTINATION.ip().to_bits() + self.next_flow;
            self.next_flow = if self.next_flow + 1 < self.flows { self.next_flow + 1 } else { 0 };
            let Some(headers) = packet.data_mut().first_chunk_mut() else { continue };
            *headers = self.headers;
            let ip = &mut headers[ETHERNET_LEN..][..IP_LEN];
            ip[IP_LEN - 4..].copy_from_slice(&destination.to_be_bytes());
            layers::set_ipv4_checksum(ip);
        }
        stream.send()
    }
}
