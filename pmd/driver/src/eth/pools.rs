//! The pools that a port receives into: checking them against its rings, and their memory keys.

use std::sync::Arc;

use cxpmd_mem::Pool;
use cxpmd_mem::raw::{self, MprqShape};
use cxpmd_prm::{SEND_WQE_DS, cmd_hca_cap};

use super::{Formats, PortConfig, lro};
use crate::error::{Error, Result};
use crate::firmware::Capabilities;
use crate::resources::{Function, PoolKey};

/// One of the application's pools, as a port uses it.
#[derive(Clone)]
pub(super) struct RxPool {
    pub key: Arc<PoolKey>,
    /// The port's own pool of strides for it, if multi-packet queues use it.
    pub strides: Option<Arc<PoolKey>>,
}

impl RxPool {
    fn is(&self, pool: &Pool) -> bool {
        is_same(&self.key.pool, pool)
    }
}

/// A running port's pools.
#[derive(Clone)]
pub(super) struct Pools {
    /// The one that it was started with.
    port: RxPool,
    /// That of each receive queue.
    queues: Vec<RxPool>,
}

impl Pools {
    pub fn new(
        function: &Function,
        config: &PortConfig,
        formats: &Formats,
        pool: &Pool,
    ) -> Result<Self> {
        let port = RxPool { key: function.pool_key(pool)?, strides: None };
        let mut pools = Self { queues: vec![port.clone(); config.rx_queues], port };
        (0..config.rx_queues)
            .try_for_each(|index| pools.assign(function, config, formats, index))?;
        Ok(pools)
    }

    /// Gives receive queue `index` the pool that `config` names for it.
    pub fn assign(
        &mut self,
        function: &Function,
        config: &PortConfig,
        formats: &Formats,
        index: usize,
    ) -> Result<()> {
        let pool = config.rx_pool(index, &self.port.key.pool);
        formats.check_headroom(pool, index)?;
        let strides = formats.has_strides().then(|| self.strides(function, config, formats, pool));
        self.queues[index] =
            RxPool { strides: strides.transpose()?, key: function.pool_key(pool)? };
        Ok(())
    }

    /// The strides for the queues that use `pool`: those that they have, if they are enough.
    fn strides(
        &self,
        function: &Function,
        config: &PortConfig,
        formats: &Formats,
        pool: &Pool,
    ) -> Result<Arc<PoolKey>> {
        let users = config.rx_queues_of(pool, &self.port.key.pool);
        let in_rings: usize = users.map(|index| formats.receive_slots(config, index)).sum();
        let mut known = self.queues.iter().filter(|it| it.is(pool)).flat_map(|it| &it.strides);
        if let Some(strides) = known.find(|it| it.pool.capacity() >= 2 * in_rings) {
            return Ok(Arc::clone(strides));
        }
        // The application sized its pool for the packets that it holds, and those will be strides.
        let shape = MprqShape {
            groups: pool.capacity().max(2 * in_rings).div_ceil(formats.strides),
            members: formats.strides,
            stride: formats.stride_len,
            headroom: pool.headroom(),
        };
        function.pool_key(&raw::mprq_pool(&shape, function.heap.placement())?)
    }

    pub fn of_port(&self) -> &Arc<PoolKey> {
        &self.port.key
    }

    pub fn of_queue(&self, index: usize) -> &RxPool {
        &self.queues[index]
    }

    /// The application's pools, once each, and first the one that the port was started with.
    pub fn of_application(&self) -> Vec<Pool> {
        let keys = [&self.port].into_iter().chain(&self.queues).map(|it| &it.key);
        distinct(keys).iter().map(|key| key.pool.clone()).collect()
    }

    /// The keys of those and of their strides: all that a send queue needs in order to forward.
    pub fn keys(&self) -> Vec<Arc<PoolKey>> {
        let pools = [&self.port].into_iter().chain(&self.queues);
        distinct(pools.flat_map(|it| [&it.key].into_iter().chain(&it.strides)))
    }
}

fn distinct<'a>(keys: impl Iterator<Item = &'a Arc<PoolKey>>) -> Vec<Arc<PoolKey>> {
    let mut all: Vec<Arc<PoolKey>> = Vec::new();
    for key in keys {
        if !all.iter().any(|known| Arc::ptr_eq(known, key)) {
            all.push(Arc::clone(key));
        }
    }
    all
}

fn is_same(one: &Pool, other: &Pool) -> bool {
    raw::pool_number(one) == raw::pool_number(other)
}

impl PortConfig {
    /// The pool of receive queue `index`, on a port that is started with `port_pool`.
    pub(super) fn rx_pool<'a>(&'a self, index: usize, port_pool: &'a Pool) -> &'a Pool {
        self.own_rx_pool(index).unwrap_or(port_pool)
    }

    /// The receive queues that use `pool`.
    fn rx_queues_of(&self, pool: &Pool, port_pool: &Pool) -> impl Iterator<Item = usize> {
        (0..self.rx_queues).filter(move |&index| is_same(self.rx_pool(index, port_pool), pool))
    }

    /// Checks that each pool can fill the rings of all the queues that use it.
    pub(super) fn check_pools(&self, caps: &Capabilities, port_pool: &Pool) -> Result<()> {
        let own = self.rx_queue_config.values().flat_map(|queue| &queue.pool);
        [port_pool].into_iter().chain(own).try_for_each(|pool| {
            self.check_pool(caps, pool, &Vec::from_iter(self.rx_queues_of(pool, port_pool)))
        })
    }

    /// Checks that `pool` can fill the rings of `queues`.
    pub(super) fn check_pool(
        &self,
        caps: &Capabilities,
        pool: &Pool,
        queues: &[usize],
    ) -> Result<()> {
        let Some(&first) = queues.first() else { return Ok(()) };
        self.check_buffer_len(caps, pool, first)?;
        let buffers = queues.iter().map(|&index| self.rx_queue_buffers(index, pool.buffer_len()));
        let (needed, free) = (buffers.fold(0, usize::saturating_add), pool.available());
        if needed <= free {
            return Ok(());
        }
        let rings = match queues {
            _ if queues.len() == self.rx_queues => "the receive rings need".into(),
            [only] => format!("the ring of receive queue {only} needs"),
            _ => format!("the rings of receive queues {queues:?} need"),
        };
        Err(Error::Config(format!("{rings} {needed} buffers, and the pool has {free} free")))
    }

    /// Checks that a descriptor of receive queue `index` holds the longest frame.
    pub(super) fn check_buffer_len(
        &self,
        caps: &Capabilities,
        pool: &Pool,
        index: usize,
    ) -> Result<()> {
        let (frame, buffer) = (self.max_received_len(), pool.buffer_len());
        let max_segments = caps.general.get(cmd_hca_cap::MAX_WQE_SZ_RQ) as usize / SEND_WQE_DS;
        let fault = if frame > buffer && !self.scatter {
            format!(
                "do not fit the pool's buffers of {buffer}; use larger buffers, or turn scatter on"
            )
        } else if self.segments(buffer) > max_segments {
            format!(
                "need more than the card's {max_segments} buffers of {buffer} bytes; use larger \
                 buffers"
            )
        } else if self.lro.is_some() && buffer < lro::MIN_BUFFER_LEN {
            format!("need buffers of at least {} bytes, for their headers", lro::MIN_BUFFER_LEN)
        } else {
            return Ok(());
        };
        let frames = if self.lro.is_some() { "LRO's frames" } else { "frames" };
        Err(Error::Config(format!(
            "receive queue {index}: {frames} of up to {frame} bytes {fault}"
        )))
    }
}
