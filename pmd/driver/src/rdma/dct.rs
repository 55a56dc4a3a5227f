//! DC targets (DCTs), which any number of initiators reach.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use cxpmd_prm::{
    DctState, EventQueueType, EventType, Opcode, arm_dct_in, create_dct_in, create_dct_out, dctc,
    destroy_dct_in, query_dct_in, query_dct_out,
};

use super::gids::Gid;
use super::network::mtu_code;
use super::rc::{DEFAULT_RNR_TIMER, check_rnr_timer};
use super::{Access, CounterSet, DcEndpoint, Domain, Path, ReceiveQueue, ReceiverId};
use crate::control::{Object, ObjectBuilder, Subject, Watch};
use crate::error::{Error, Result};
use crate::firmware::{Command, PORT};
use crate::random::random;

/// A target drains once its initiators have disconnected or timed out.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// How to make a [`Dct`].
#[doc(alias = "mlx5dv_dc_init_attr")]
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DctConfig {
    /// The DC access key, which initiators must present. The default is a random one.
    #[doc(alias = "dct_access_key")]
    pub key: Option<u64>,
    /// What initiators may do, in regions that allow it too. The default is all that the card
    /// supports.
    #[doc(alias = "qp_access_flags")]
    pub access: Access,
    /// Its source address, and the IP header fields of its responses. The `next_hop` is not used.
    #[doc(alias = "ah_attr")]
    pub path: Path,
    /// As [`ConnectOptions::min_rnr_timer`](super::ConnectOptions::min_rnr_timer). The card cannot
    /// change it later.
    pub min_rnr_timer: u8,
    /// The counter set that it adds to. The default is the device's own.
    pub counters: Option<CounterSet>,
}

impl Default for DctConfig {
    fn default() -> Self {
        Self {
            key: None,
            access: Access::ALL,
            path: Path::default(),
            min_rnr_timer: DEFAULT_RNR_TIMER,
            counters: None,
        }
    }
}

/// The state of a DC target, as the firmware reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DctStatus {
    /// Whether it takes new connections, which it does until it is drained.
    pub active: bool,
    /// How many requests came with a wrong key.
    pub key_violations: u32,
    /// See [`DctConfig::min_rnr_timer`].
    pub min_rnr_timer: u8,
}

/// A DC target (DCT). The card serves writes, reads and atomic requests by itself, and messages
/// arrive on the target's [`ReceiveQueue`]. Dropping the target drains it first.
#[doc(alias = "MLX5DV_DCTYPE_DCT")]
pub struct Dct {
    watch: Watch,
    object: Arc<Object>,
    source: Arc<Gid>,
    key: u64,
    id: ReceiverId,
    is_draining: bool,
    domain: Arc<Domain>,
}

impl Dct {
    pub(crate) fn new(
        domain: &Arc<Domain>,
        config: &DctConfig,
        into: &ReceiveQueue,
    ) -> Result<Self> {
        domain.require_dc()?;
        let (function, path) = (domain.function(), &config.path);
        path.check()?;
        check_rnr_timer(config.min_rnr_timer)?;
        let (source, receive) = (domain.gids.source(path.source)?, into.attachment(domain)?);
        let counter_set = domain.counter_set(config.counters.as_ref())?;
        let (key, id) = (config.key.unwrap_or_else(random), domain.next_receiver());
        let atomic = config.access.atomic && domain.limits.dc_atomics;

        let field = |field| create_dct_in::DCT_CONTEXT_ENTRY.field(field);
        let create = Command::new(Opcode::CREATE_DCT, create_dct_in::BYTES)
            .with(field(dctc::USER_INDEX), id.0)
            .with(field(dctc::CQN), receive.cq.number())
            .with(field(dctc::SRQN_XRQN), receive.srq.number())
            .with(field(dctc::CS_RES), receive.cs_res)
            .with(field(dctc::PD), function.protection_domain.number())
            .with(field(dctc::COUNTER_SET_ID), counter_set.number())
            .with(field(dctc::DC_ACCESS_KEY), key)
            .with(field(dctc::RRE), config.access.read)
            .with(field(dctc::RWE), config.access.write)
            .with(field(dctc::RAE), atomic)
            .with(field(dctc::ATOMIC_MODE), domain.require_dc()?.atomic_mode(atomic))
            .with(field(dctc::MIN_RNR_NAK), config.min_rnr_timer)
            .with(field(dctc::MTU), mtu_code(domain.network.roce_mtu))
            .with(field(dctc::PORT), PORT)
            .with(field(dctc::MY_ADDR_INDEX), source.index)
            .with(field(dctc::HOP_LIMIT), path.hop_limit)
            .with(field(dctc::FLOW_LABEL), path.flow_label)
            .with(field(dctc::ETH_PRIO), path.priority)
            // Old firmware reads the traffic class, and newer the DSCP.
            .with(field(dctc::TCLASS), path.traffic_class)
            .with(field(dctc::DSCP), path.dscp());
        let object =
            ObjectBuilder::new(create, Command::new(Opcode::DESTROY_DCT, destroy_dct_in::BYTES))
                .numbered(create_dct_out::DCTN, destroy_dct_in::DCTN)
                .needs(&receive.srq)
                .needs(&receive.cq)
                .needs(counter_set)
                .needs(&function.protection_domain)
                .create(&function.control)
                .map_err(|error| domain.explain_shortage(error))?;
        let watch =
            function.control.watch(Subject::Queue(EventQueueType::DCT, object.number()), None);
        Ok(Self { watch, object, source, key, id, is_draining: false, domain: Arc::clone(domain) })
    }

    /// What initiators need in order to reach it, the access key included.
    pub fn endpoint(&self) -> DcEndpoint {
        let Domain { network, limits, .. } = &*self.domain;
        DcEndpoint {
            ip: self.source.address.ip(),
            mac: Some(self.source.mac),
            number: self.number(),
            key: self.key,
            mtu: network.roce_mtu,
            max_reads: limits.dci.map_or(1, |dc| network.dct_reads(&dc)),
        }
    }

    /// Its DCT number, which events carry.
    #[doc(alias = "qp_num")]
    pub fn number(&self) -> u32 {
        self.object.number()
    }

    /// Its id in [`Arrival`](super::Arrival)s.
    pub fn id(&self) -> ReceiverId {
        self.id
    }

    /// Queries the firmware for its state.
    #[doc(alias = "ibv_query_qp")]
    pub fn query(&self) -> Result<DctStatus> {
        let reply = self.execute(Opcode::QUERY_DCT, query_dct_out::BYTES)?;
        let context = query_dct_out::DCT_CONTEXT_ENTRY.of(&reply);
        Ok(DctStatus {
            active: DctState::read(dctc::STATE, context) == DctState::ACTIVE,
            key_violations: dctc::DC_ACCESS_KEY_VIOLATION_COUNT.get32(context),
            min_rnr_timer: dctc::MIN_RNR_NAK.get(context) as u8,
        })
    }

    /// Asks for one [`Event::KeyViolation`](crate::Event::KeyViolation), at the next request with a
    /// wrong key. Since each event must be asked for, no peer can flood the host with them.
    pub fn report_next_key_violation(&self) -> Result<()> {
        // ASSUMED: ARM_DCT_FOR_KEY_VIOLATION gives one event for each arming. Linux has the
        // command's layout and the event, and sends the command only on behalf of DevX.
        self.execute(Opcode::ARM_DCT_FOR_KEY_VIOLATION, 0).map(drop)
    }

    /// Refuses new connections, and waits until those that it has are closed.
    pub fn drain(&mut self) -> Result<()> {
        if !self.is_draining {
            self.execute(Opcode::DRAIN_DCT, 0)?;
            self.is_draining = true;
        }
        if self.watch.wait(EventType::DCT_DRAINED, DRAIN_TIMEOUT) {
            return Ok(());
        }
        self.domain.function().health()?;
        Err(Error::TimedOut { what: "draining a DC target", limit: DRAIN_TIMEOUT })
    }

    /// Drains and destroys it. Unlike dropping it, this returns any error.
    #[doc(alias = "ibv_destroy_qp")]
    pub fn destroy(mut self) -> Result<()> {
        self.drain()?;
        let object = Arc::clone(&self.object);
        drop(self);
        object.destroy_now()
    }

    /// Runs a command whose only argument is the DCT number.
    fn execute(&self, opcode: Opcode, reply_len: usize) -> Result<Vec<u8>> {
        const _: () = assert!(query_dct_in::DCTN.offset == arm_dct_in::DCT_NUMBER.offset);
        let command =
            Command::new(opcode, query_dct_in::BYTES).with(query_dct_in::DCTN, self.number());
        let reply_len = reply_len.max(command.output_len);
        self.object.control().execute(command.reply(reply_len))
    }
}

impl Drop for Dct {
    fn drop(&mut self) {
        if !self.is_draining {
            let drained = self.drain();
            self.object.control().report_at_close(drained);
        }
    }
}

impl fmt::Debug for Dct {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dct").field("number", &self.number()).finish_non_exhaustive()
    }
}
