//! The model's own counts and records, which no card would give.

use std::collections::BTreeMap;

use cxpmd_prm::{Bits, QpService, query_q_counter_out as queue};

use crate::host::DmaFault;

macro_rules! stats {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// The model's own counts since it was made. A reset does not clear them.
        ///
        /// Each frame taken from the wire, or looped back by Ethernet, is received, goes to RDMA,
        /// or is dropped for exactly one cause.
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Stats {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl Stats {
            /// Every count with its name.
            pub fn entries(&self) -> Vec<(&'static str, u64)> {
                vec![$((stringify!($name), self.$name)),*]
            }
        }
    };
}

stats! {
    /// Frames taken from the wire.
    frames_in,
    /// Frames that `loss=` kept from arriving. They are not among `frames_in`.
    frames_lost,
    /// Frames that the function sent to itself.
    frames_looped,
    /// Frames written to a receive buffer.
    frames_received,
    /// Those of them that LRO appended to an earlier one.
    frames_merged,
    /// Frames whose CQE described the packet inside a tunnel.
    frames_tunneled,
    /// RoCE frames for the port's own addresses.
    frames_to_rdma,
    /// Frames that arrived while the port or the function was down.
    dropped_port_down,
    /// Frames longer than the MTU of the port or the vport.
    dropped_too_long,
    /// Pause frames and others of MAC control, which the port keeps to itself.
    dropped_mac_control,
    /// Frames with a bad check sequence.
    dropped_bad_crc,
    /// Frames for an address that a VF does not have. On a PF they match no rule.
    dropped_not_addressed,
    /// Frames that matched no flow rule.
    dropped_no_rule,
    /// Frames that a flow rule dropped.
    dropped_by_rule,
    /// Frames that found no buffer posted.
    dropped_out_of_buffer,
    /// Frames steered to a receive queue that was not ready.
    dropped_queue_down,
    /// Frames whose buffer was too short or could not be written, which gave an error CQE.
    dropped_bad_buffer,
    /// Frames put on the wire.
    frames_out,
    /// Frames not sent because the port was down or the wire had failed.
    unsent_port_down,
    /// Frames not sent because they were longer than the MTU.
    unsent_too_long,
    /// Frames not sent because they were shorter than an Ethernet header.
    unsent_too_short,
    /// Frames not sent because a flow rule dropped them.
    unsent_by_rule,
    /// NOP WQEs.
    wqes_nop,
    /// UMR WQEs, on any kind of queue.
    wqes_umr,
    /// SEND WQEs.
    wqes_send,
    /// Those SEND WQEs that had headers in their Ethernet segment.
    wqes_inline_header,
    /// Enhanced multi-packet WQEs.
    wqes_multi_packet,
    /// LSO WQEs.
    wqes_lso,
    /// Frames that were cut from LSO WQEs.
    lso_segments,
    /// Frames whose WQE asked for their TCP or UDP checksum.
    checksums_offloaded,
    /// Frames whose WQE asked for the TCP or UDP checksum inside a tunnel.
    inner_checksums_offloaded,
    /// Frames whose WQE used the software parser to say where their headers are.
    frames_with_swp,
    /// Frames whose WQE had the card insert a VLAN tag.
    tags_inserted,
    /// Legacy multi-packet WQEs, whose frames are all of one length.
    wqes_legacy_multi_packet,
    /// Segments of send WQEs that pointed to their data.
    pointer_segments,
    /// Segments of send WQEs that held their data.
    inline_segments,
    /// Completions, events and replies that were garbled on purpose.
    lies,
    /// Send doorbells seen. In process, one may overwrite another before it is seen.
    doorbells,
    /// Doorbells for a queue that is not on that UAR, or not ready.
    stray_doorbells,
    /// Completions of any kind.
    cqes,
    /// Those completions that were written as mini CQEs.
    compressed_cqes,
    /// Compression sessions: runs of mini CQEs that share one title CQE.
    compression_sessions,
    /// Frames written to the strides of a multi-packet receive queue.
    frames_in_strides,
    /// Completions that gave up the last strides of a WQE.
    filler_cqes,
    /// Bytes of send WQEs read over the bus, in whole blocks, with the data that they hold.
    bus_send_wqe_bytes,
    /// Bytes of receive WQEs read over the bus.
    bus_receive_wqe_bytes,
    /// Bytes of completions, titles and mini-CQE arrays written over the bus.
    bus_cqe_bytes,
    /// Bytes written to the doorbells of send and completion queues, BlueFlame copies included.
    bus_doorbell_bytes,
    /// Send WQEs of queue pairs.
    rdma_wqes,
    /// Reads of those over the bus: one for each WQE that did not come with its doorbell.
    rdma_wqe_reads,
    /// Reads of RDMA's receive WQEs over the bus.
    rdma_receive_wqe_reads,
    /// Reads of RDMA's payload over the bus: one for each packet and segment.
    rdma_payload_reads,
    /// RoCE frames put on the wire.
    rdma_frames_out,
    /// RoCE frames that the function sent to itself.
    rdma_frames_looped,
    /// Packets of requests that had been sent before.
    rdma_retransmissions,
    /// RoCE frames that were cut short or had a wrong invariant CRC.
    rdma_bad_icrc,
    /// Intact RoCE frames of an unknown kind, or for no queue pair or connection that takes them.
    rdma_strays,
    /// The queue counter of this name, over all queues: connections that DCTs accepted.
    rx_dct_connect,
    /// Likewise: RDMA writes served.
    rx_write_requests,
    /// Likewise: RDMA reads served.
    rx_read_requests,
    /// Likewise: atomic requests served.
    rx_atomic_requests,
    /// Completions that held their message.
    cqes_with_data,
    /// Completions that report an error or a flush.
    error_cqes,
    /// Completion queues that overran.
    cq_overruns,
    /// Event queues that overran.
    eq_overruns,
    /// Commands answered.
    commands,
    /// Commands answered with a bad status or delivery status.
    commands_refused,
    /// Resets of the function.
    resets,
    /// Accesses that the IOMMU refused.
    dma_faults,
}

impl Stats {
    /// Frames taken from the wire and dropped, whatever the cause.
    pub fn dropped(&self) -> u64 {
        let causes = self.entries().into_iter().filter(|(name, _)| name.starts_with("dropped_"));
        causes.map(|(_, count)| count).sum()
    }

    /// Keeps the queue counters that tell what a driver's traffic was, for after it has gone.
    pub(crate) fn note_queue_counter(&mut self, counter: Bits) {
        match counter {
            queue::RX_DCT_CONNECT => self.rx_dct_connect += 1,
            queue::RX_WRITE_REQUESTS => self.rx_write_requests += 1,
            queue::RX_READ_REQUESTS => self.rx_read_requests += 1,
            queue::RX_ATOMIC_REQUESTS => self.rx_atomic_requests += 1,
            _ => {}
        }
    }

    #[cold]
    pub(crate) fn note_fault(&mut self, fault: DmaFault, doing: &str) {
        tracing::debug!("{fault} while {doing}");
        self.dma_faults += 1;
    }
}

/// What a driver has not given back.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leaks {
    /// Firmware objects that are alive, by kind.
    pub objects: BTreeMap<&'static str, usize>,
    /// Pages that the firmware holds.
    pub pages: usize,
    /// DMA maps that exist, or that did when the device was dropped.
    pub dma_maps: usize,
    /// Objects that were still alive at a teardown or a reset, by kind.
    pub abandoned_objects: BTreeMap<&'static str, usize>,
    /// Pages that the firmware still held at a reset.
    pub abandoned_pages: usize,
}

impl Leaks {
    /// Whether everything was given back, and in order.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A send WQE of a queue pair, as the model fetched it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WqeRecord {
    /// The number of its queue pair.
    pub qp: u32,
    /// The transport of that queue pair.
    pub service: QpService,
    /// All its segments.
    pub bytes: Vec<u8>,
}
