//! Completion interrupts: which EQ and MSI-X vector each CQ gets, and arming it.
//!
//! A CQ names its EQ when it is created, before anyone knows whether it will sleep. So queues are
//! spread over the vectors, and what a vector signals is decided only when they first sleep:
//!
//! | Queues of the vector that have slept | It signals |
//! |---|---|
//! | None | Nothing |
//! | One | That queue's eventfd. The queue reads the EQ when it next arms |
//! | More | The `relay` thread, which reads the EQ and signals the queues that it names |

mod cq;
mod relay;
mod vector;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use cxpmd_prm::cmd_hca_cap;
use cxpmd_vfio::Device;

pub(crate) use self::cq::{CqInterrupt, Sleeper};
use self::relay::Relay;
use self::vector::Vector;
use super::Function;
use crate::error::Result;
use crate::firmware::Capabilities;
use crate::sync::lock;

/// The most vectors that queues are spread over. Each takes an EQ and a UAR.
const MAX_VECTORS: usize = 32;
/// Log2 of the entries in each of their EQs.
const LOG_ENTRIES: u32 = 10;
/// The vector of the large EQ that takes the CQs for which the others have no room. The EQ for
/// asynchronous events names it too, but is never armed.
const OVERFLOW_VECTOR: u16 = 0;

pub(super) struct Vectors {
    /// Why no queue can sleep, if the host has refused MSI-X.
    refusal: Option<String>,
    /// How many `spread` may come to hold. They are the vectors from 1 on.
    limit: usize,
    spread: Vec<Arc<Vector>>,
    overflow: Option<Arc<Vector>>,
    relay: Arc<Relay>,
}

impl Vectors {
    /// Enables MSI-X. As in rdma-core's VFIO driver, that is done once for all vectors, since
    /// kernels before 6.5 cannot add any later. A vector takes no IRQ until it has an eventfd.
    pub fn enable(device: &dyn Device, caps: &Capabilities) -> Self {
        // One EQ is for asynchronous events, and one is the overflow.
        let wanted = caps.max_event_queues().saturating_sub(2).min(MAX_VECTORS);
        let (limit, refusal) = match device.enable_interrupts(wanted as u16 + 1) {
            Ok(granted) => (usize::from(granted).saturating_sub(1), None),
            Err(error) => (0, Some(error.to_string())),
        };
        Self { refusal, limit, spread: Vec::new(), overflow: None, relay: Arc::new(Relay::new()) }
    }

    /// An unused vector, or else the one with the fewest queues that has room for `cqs` more CQs.
    /// The inner error says why there is none.
    fn choose(&mut self, function: &Function, cqs: usize) -> Result<Result<Arc<Vector>, String>> {
        if let Some(refusal) = &self.refusal {
            return Ok(Err(refusal.clone()));
        }
        let general = &function.capabilities().general;
        let log_largest = general.get(cmd_hca_cap::LOG_MAX_EQ_SZ);
        let queues = |vector: &&Arc<Vector>| Arc::strong_count(vector) - 1;
        if self.spread.len() < self.limit && self.spread.iter().all(|it| queues(&it) > 0) {
            let number = self.spread.len() as u16 + 1;
            match Vector::create(function, number, LOG_ENTRIES.min(log_largest), &self.relay) {
                Ok(vector) => self.spread.push(vector),
                Err(error) if error.is_shortage() && !self.spread.is_empty() => {
                    self.limit = self.spread.len();
                }
                Err(error) => return Err(error),
            }
        }
        if let Some(vector) = self.spread.iter().filter(|it| it.has_room(cqs)).min_by_key(queues) {
            return Ok(Ok(Arc::clone(vector)));
        }
        if self.overflow.is_none() {
            let log_entries = (general.get(cmd_hca_cap::LOG_MAX_QP) + 1).min(log_largest);
            match Vector::create(function, OVERFLOW_VECTOR, log_entries, &self.relay) {
                Ok(vector) => self.overflow = Some(vector),
                Err(error) if error.is_shortage() => return Ok(Err(error.to_string())),
                Err(error) => return Err(error),
            }
        }
        let overflow = self.overflow.clone().filter(|vector| vector.has_room(cqs));
        Ok(overflow.ok_or_else(|| "the function's event queues are full; use fewer queues".into()))
    }
}

/// Room in an EQ for the events of some CQs. It lasts until they are destroyed.
struct Reservation {
    total: Arc<AtomicUsize>,
    cqs: usize,
}

impl Reservation {
    fn new(total: &Arc<AtomicUsize>, cqs: usize) -> Self {
        total.fetch_add(cqs, Relaxed);
        Self { total: Arc::clone(total), cqs }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.total.fetch_sub(self.cqs, Relaxed);
    }
}

impl Function {
    /// The [`Sleeper`] for a new queue that is to have `cqs` CQs.
    pub fn sleeper(&self, cqs: usize) -> Result<Arc<Sleeper>> {
        let mut vectors = lock(&self.vectors);
        Ok(Sleeper::new(self, vectors.choose(self, cqs)?, cqs))
    }
}
