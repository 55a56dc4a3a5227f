//! A port's counters: its queues', and the card's count of frames that reached no queue.

use std::sync::{Arc, Mutex};

use cxpmd_mem::Pool;
use cxpmd_prm::{
    Bits, cmd_hca_cap, eth_802_3_cntrs_grp_data_layout as ieee,
    eth_2863_cntrs_grp_data_layout as rfc2863, query_vport_counter_out as vport, traffic_counter,
    vnic_diagnostic_statistics as vnic,
};

use super::card::{Reading, Source, wide};
use super::{
    CounterSet, Drops, FlowCounters, PortStats, RxCounters, RxStats, Statistic,
    StoppedQueueCounter, TxCounters, linux,
};
use crate::error::{Error, ErrorKind, Result};
use crate::resources::Function;
use crate::sync::lock;

/// A pool with fewer free buffers cannot give a ring a whole refill.
const NEARLY_EMPTY: usize = 32;

pub(crate) struct PortCounters {
    pub set: CounterSet,
    pub stopped: StoppedQueueCounter,
    pub flows: FlowCounters,
    queues: Arc<Mutex<Queues>>,
    at_open: Reading,
}

/// The queues' counters. The control thread reads them too, to tell a full ring from an empty pool.
#[derive(Default)]
struct Queues {
    rx: Vec<Arc<RxCounters>>,
    tx: Vec<Arc<TxCounters>>,
    /// While the port runs.
    pools: Vec<Pool>,
    failed_refills: u64,
    is_starved: bool,
    ring_full: u64,
    pool_empty: u64,
}

/// The counters of each receive and send queue, from one start of a port to its stop.
pub(crate) type QueueCounters = (Vec<Arc<RxCounters>>, Vec<Arc<TxCounters>>);

impl Queues {
    /// Adds the increase of `out_of_buffer` to either `ring_full` or `pool_empty`.
    fn attribute_drops(&mut self, out_of_buffer: u64) {
        let failed_refills =
            self.rx.iter().map(|queue| queue.snapshot()).sum::<RxStats>().pool_empty;
        let was_starved = self.is_starved || failed_refills != self.failed_refills;
        let lost = out_of_buffer.saturating_sub(self.ring_full + self.pool_empty);
        *(if was_starved { &mut self.pool_empty } else { &mut self.ring_full }) += lost;
        let is_low = |pool: &Pool| pool.available() < NEARLY_EMPTY;
        self.is_starved = was_starved && self.pools.iter().any(is_low);
        self.failed_refills = failed_refills;
    }
}

impl PortCounters {
    pub fn new(function: &Function) -> Result<Self> {
        let queues = Arc::new(Mutex::new(Queues::default()));
        let watched = Arc::clone(&queues);
        let set = CounterSet::watched(&function.control, move |total| {
            lock(&watched).attribute_drops(total)
        })?;
        let at_open = Reading::first(function)?;
        let (stopped, flows) = (StoppedQueueCounter::default(), FlowCounters::new(function));
        Ok(Self { set, stopped, flows, queues, at_open })
    }

    /// Counters for new queues, which go on from where the last ones left off.
    pub fn lend(&self, rx_queues: usize, tx_queues: usize) -> Result<QueueCounters> {
        fn first<T: Default>(all: &mut Vec<Arc<T>>, count: usize) -> Option<Vec<Arc<T>>> {
            all.resize_with(all.len().max(count), Arc::default);
            // A counter may have only one writer, so the old queues must be gone.
            let all_back = all.iter_mut().all(|counters| Arc::get_mut(counters).is_some());
            all_back.then(|| all[..count].to_vec())
        }
        let queues = &mut *lock(&self.queues);
        let lent = first(&mut queues.rx, rx_queues).zip(first(&mut queues.tx, tx_queues));
        lent.ok_or_else(|| {
            Error::config(ErrorKind::Busy, "drop the port's old queues before it starts again")
        })
    }

    /// The counters for a new receive queue at `index`. The old queue must have been dropped.
    pub fn lend_rx(&self, index: usize, count: usize) -> Result<Arc<RxCounters>> {
        lend_one("receive", &mut lock(&self.queues).rx[..count], index)
    }

    pub fn lend_tx(&self, index: usize, count: usize) -> Result<Arc<TxCounters>> {
        lend_one("send", &mut lock(&self.queues).tx[..count], index)
    }

    /// Names the pools that refill the rings.
    pub fn set_pools(&self, pools: Vec<Pool>) {
        lock(&self.queues).pools = pools;
    }

    pub fn read(&self, function: &Function) -> Result<PortStats> {
        let sources = [Source::Vport, Source::Diagnostics, Source::Ieee802_3, Source::Rfc2863];
        let card = self.read_card(function, sources)?;
        let mut stats = self.read_queues()?;
        let counts_misses =
            function.capabilities().general.has(cmd_hca_cap::NIC_RECEIVE_STEERING_DISCARD);
        let over_port = card(Source::Ieee802_3, wide(ieee::A_FRAME_TOO_LONG_ERRORS_HIGH));
        // A frame passes the port's MTU and not the vport's on a VF, and while the two change.
        // ASSUMED: a vport's receive errors are the frames that were longer than its MTU.
        let over_vport =
            card(Source::Vport, vport::RECEIVED_ERRORS.field(traffic_counter::PACKETS));
        let over_buffer = Some(stats.rx().too_long).filter(|&count| count > 0);
        stats.drops = Drops {
            no_rule: card(Source::Diagnostics, vnic::NIC_RECEIVE_STEERING_DISCARD)
                .filter(|_| counts_misses),
            by_rule: self.flows.dropped()?,
            too_long: [over_port, over_vport, over_buffer]
                .into_iter()
                .flatten()
                .reduce(u64::saturating_add),
            bad_crc: card(Source::Ieee802_3, wide(ieee::A_FRAME_CHECK_SEQUENCE_ERRORS_HIGH)),
            congestion: card(Source::Rfc2863, wide(rfc2863::IF_IN_DISCARDS_HIGH)),
            unread: stats.rx().unread,
            ..stats.drops
        };
        Ok(stats)
    }

    pub fn read_extended(&self, function: &Function, has_pfc: bool) -> Result<Vec<Statistic>> {
        let card = self.read_card(function, Source::all())?;
        Ok(linux::statistics(function, &self.read_queues()?, has_pfc, card))
    }

    /// Returns a function that gives the increase of any counter of `sources` since the port was
    /// opened. The VLAN filter drops frames with flow table entries of its own; those are added to
    /// the steering misses, which is where Linux counts them.
    fn read_card<S: IntoIterator<Item = Source>>(
        &self,
        function: &Function,
        sources: S,
    ) -> Result<impl Fn(Source, Bits) -> Option<u64> + use<'_, S>> {
        let (card, refused) =
            (self.at_open.since(function, sources)?, self.flows.refused_by_vlan()?);
        Ok(move |source, field| {
            let is_misses =
                source == Source::Diagnostics && field == vnic::NIC_RECEIVE_STEERING_DISCARD;
            Some(card(source, field)?.wrapping_add(if is_misses { refused? } else { 0 }))
        })
    }

    fn read_queues(&self) -> Result<PortStats> {
        // Reading the set calls `attribute_drops`.
        drop(self.set.read()?);
        let queue_stopped = self.stopped.read()?;
        let queues = lock(&self.queues);
        let (ring_full, pool_empty) = (queues.ring_full, queues.pool_empty);
        Ok(PortStats {
            rx_queues: queues.rx.iter().map(|queue| queue.snapshot()).collect(),
            tx_queues: queues.tx.iter().map(|queue| queue.snapshot()).collect(),
            drops: Drops { ring_full, pool_empty, queue_stopped, ..Drops::default() },
        })
    }
}

fn lend_one<T>(kind: &str, all: &mut [Arc<T>], index: usize) -> Result<Arc<T>> {
    let count = all.len();
    let counters = all.get_mut(index).ok_or_else(|| Error::no_such_queue(kind, index, count))?;
    let in_use = || {
        Error::state(ErrorKind::Busy, format!("drop {kind} queue {index} before it is replaced"))
    };
    Arc::get_mut(counters).ok_or_else(in_use)?;
    Ok(Arc::clone(counters))
}
