//! RDMA over Converged Ethernet: its objects, and the transports RC, DC and UD.
//!
//! A send WQE goes from [`send_queue`] to its transport, which for RC is one [`requester`] and for
//! a [`dci`] one for each stream. A packet goes from [`port`] to the [`responder`] of a queue pair
//! or of a DC [`session`]. Nothing is ever scanned for work: what has some is on the [`agenda`].

mod agenda;
mod completion;
mod datagram;
mod dci;
pub mod dct;
mod frame;
pub mod gid;
mod message;
mod packet;
mod path;
mod port;
pub mod qp;
mod receive_queue;
mod requester;
mod responder;
mod send_queue;
mod session;
pub mod srq;
mod timers;
mod wqe;

use std::collections::VecDeque;
use std::time::Duration;

use cxpmd_prm::{Bits, Status, cmd_hca_cap};

use self::agenda::Agenda;
pub(crate) use self::agenda::{ring, step, wake_all};
use self::gid::GidTable;
pub(crate) use self::port::take;
pub(crate) use self::qp::note_blueflame;
pub use self::send_queue::WqeRecord;
use self::session::Sessions;
use self::timers::{Backlog, Clock};
use crate::Host;
use crate::card::Card;
use crate::firmware::command::{Outcome, ensure, require};
use crate::firmware::counters;

/// ASSUMED: how many of its QPs a function keeps for itself. Real ones keep some too.
const RESERVED_QPS: u64 = 8;
const SYNDROME_TOO_MANY_QPS: u32 = 0x65b500;

/// A function's RDMA, apart from its objects.
#[derive(Default)]
pub(crate) struct Roce {
    /// The vport context's `roce_en`.
    pub enabled: bool,
    pub clock: Clock,
    /// Of the requesters' waits for answers.
    backlog: Backlog,
    gids: GidTable,
    agenda: Agenda,
    sessions: Sessions,
    port: port::State,
    /// The queue pair that gets what is sent to number 1.
    management_qp: Option<u32>,
    /// DC targets that are draining, and when each is done.
    draining: VecDeque<(u32, Duration)>,
    /// The number that the last DC connection from here had.
    last_connection: u32,
}

impl Roce {
    /// Whether no doorbell waits to be served, and no packet to be sent.
    pub fn is_idle(&self) -> bool {
        self.agenda.is_empty() && self.port.is_idle() && self.draining.is_empty()
    }
}

/// The card and the host, which nearly every step of the data path needs together.
struct Bus<'a> {
    card: &'a mut Card,
    host: &'a mut dyn Host,
}

impl Bus<'_> {
    /// The time by the transports' [`Clock`].
    #[inline]
    fn now(&self) -> Duration {
        self.card.roce.clock.now()
    }

    /// Adds one to a field of `query_q_counter_out`.
    fn count(&mut self, set: u32, counter: Bits) {
        counters::count(self.card, set, counter);
    }
}

fn require_enabled(card: &Card) -> Outcome {
    require(card.roce.enabled, "roce_en is not set in the vport context")
}

/// Queue pairs and DC targets come out of one allowance.
fn check_qp_allowance(card: &Card) -> Outcome {
    let used = (card.objects.qps.len() + card.objects.dcts.len()) as u64;
    let fits = used + RESERVED_QPS < card.capabilities.limit(cmd_hca_cap::LOG_MAX_QP);
    ensure(fits, Status::BAD_RES_ERR, "the function may have no more QPs")
        .map_err(|refusal| refusal.real(SYNDROME_TOO_MANY_QPS))
}
