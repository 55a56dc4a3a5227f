//! TIRs (transport interface receive), the destinations of flow table entries. A direct TIR leads
//! to one RQ; an indirect one hashes header fields and picks an RQ from an RQT, the RSS indirection
//! table.
//!
//! A TIR hashes one fixed set of fields, so each class of traffic needs its own TIR and its own
//! entry. None is ever modified: new settings get new TIRs.

use std::sync::{Arc, Weak};

use cxpmd_prm::{
    Dispatch, HashField, HashFunction, HashL3, HashL4, Opcode, SelfLoopbackBlock, create_rqt_in,
    create_rqt_out, create_tir_in, create_tir_out, destroy_rqt_in, destroy_tir_in,
    flow_table_fields_supported, flow_table_prop_layout, fte_match_set_lyr_2_4 as headers, rq_num,
    rqtc, rx_hash_field_select as select, tirc,
};

use super::flow::{GRE, IP_IN_IP};
use super::lro::Lro;
use super::rq_state::RqState;
use super::{Rss, RssFields, RxQueue};
use crate::control::{Object, ObjectBuilder, ObjectCache};
use crate::error::Result;
use crate::firmware::{Capabilities, Command, Limits};
use crate::port::IpVersion;
use crate::port::steering::matching::{Level, Match, TCP, UDP};
use crate::port::steering::{Action, Entry, Key, Rank};

/// A class of traffic with a TIR of its own: the bit that enables it, its IP version and protocol.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Class(RssFields, IpVersion, Option<u8>);

/// In the order in which the flow table must try them.
const CLASSES: [Class; 6] = [
    Class(RssFields::IPV4_UDP, IpVersion::V4, Some(UDP)),
    Class(RssFields::IPV4_TCP, IpVersion::V4, Some(TCP)),
    Class(RssFields::IPV6_UDP, IpVersion::V6, Some(UDP)),
    Class(RssFields::IPV6_TCP, IpVersion::V6, Some(TCP)),
    Class(RssFields::IPV4, IpVersion::V4, None),
    Class(RssFields::IPV6, IpVersion::V6, None),
];
/// The `hash_level` of an entry that hashes nothing. Each of two levels of headers has two below it.
const UNHASHED: u8 = 4;

/// Where the frames of an entry go.
#[derive(Clone, Copy)]
pub(super) enum Route<'a> {
    Queue(usize),
    Spread(&'a Rss),
    Nowhere,
}

/// What the TIRs of an entry make of tunnels.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tunnels {
    /// CQEs describe the outer headers, unless the inner ones are hashed.
    Ignored,
    Parsed,
    /// The entry decapsulates, so what it matches as inner headers, the TIR gets as outer ones.
    Removed,
}

impl Tunnels {
    pub fn parsed_if(is_parsed: bool) -> Self {
        if is_parsed { Self::Parsed } else { Self::Ignored }
    }
}

/// What all TIRs of a port share.
#[derive(Clone)]
pub(super) struct TirSettings {
    domain: Arc<Object>,
    limits: Limits,
    loopback: bool,
    lro: Option<Lro>,
    has_inner_version: bool,
}

/// The TIRs and RQTs of a set of RQs. Each is created when an entry first needs it, is shared by
/// all that need the same, and is destroyed with the last of them.
pub(super) struct Tirs {
    queues: Vec<Target>,
    settings: TirSettings,
    /// These two also go by whether the TIR parses tunnels.
    direct: ObjectCache<(usize, bool)>,
    hashing: ObjectCache<(Rss, Class, Level, bool)>,
    rqts: ObjectCache<Vec<usize>>,
}

/// An RQ, and the state that it shares with its queue until that is dropped.
#[derive(Clone)]
struct Target {
    object: Arc<Object>,
    state: Weak<RqState>,
}

impl Target {
    fn of(queue: &RxQueue) -> Self {
        Self { object: queue.object(), state: Arc::downgrade(queue.state()) }
    }

    fn expect_offloads(&self) {
        self.state.upgrade().inspect(|state| state.expect_offloads());
    }
}

impl TirSettings {
    pub fn new(caps: &Capabilities, domain: Arc<Object>, loopback: bool, lro: Option<Lro>) -> Self {
        let inner_version = flow_table_fields_supported::INNER_IP_VERSION;
        let inner_version = flow_table_prop_layout::FT_FIELD_SUPPORT.field(inner_version);
        let has_inner_version = caps.receive_table(inner_version) != 0;
        Self { domain, limits: caps.limits(), loopback, lro, has_inner_version }
    }

    fn create(
        &self,
        target: &Arc<Object>,
        parses_tunnels: bool,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<Arc<Object>> {
        let own_frames = if self.loopback { SelfLoopbackBlock::BLOCK_UNICAST.0 } else { 0 };
        let mut create = Command::new(Opcode::CREATE_TIR, create_tir_in::BYTES);
        let context = create_tir_in::CTX.of_mut(&mut create.input);
        tirc::TRANSPORT_DOMAIN.set(context, self.domain.number());
        tirc::SELF_LB_BLOCK.set(context, own_frames);
        tirc::TUNNELED_OFFLOAD_EN.set(context, parses_tunnels);
        self.lro.inspect(|lro| lro.describe(context));
        fill(context);
        ObjectBuilder::new(create, Command::new(Opcode::DESTROY_TIR, destroy_tir_in::BYTES))
            .numbered(create_tir_out::TIRN, destroy_tir_in::TIRN)
            .needs(&self.domain)
            .needs(target)
            .create(self.domain.control())
    }
}

impl Tirs {
    pub fn new(queues: &[RxQueue], settings: TirSettings) -> Self {
        Self::of(queues.iter().map(Target::of).collect(), settings)
    }

    fn of(queues: Vec<Target>, settings: TirSettings) -> Self {
        let (direct, hashing, rqts) = Default::default();
        Self { queues, settings, direct, hashing, rqts }
    }

    /// A set with another RQ at `index`, and no TIRs yet.
    pub fn with_queue(&self, index: usize, queue: &RxQueue) -> Self {
        let mut queues = self.queues.clone();
        queues[index] = Target::of(queue);
        Self::of(queues, self.settings.clone())
    }

    /// One entry for each class, and one for the frames of no class.
    pub fn most_entries(rss: &Rss) -> usize {
        CLASSES.len() * (1 + usize::from(rss.inner)) + 1
    }

    /// The entries that send `frames` along `route` and do the rest of `action`.
    pub fn entries(
        &mut self,
        rank: &Rank,
        frames: &[Match],
        (route, tunnels): (Route, Tunnels),
        action: &Action,
    ) -> Result<Vec<Entry>> {
        let (mut entries, has_inner_version) = (Vec::new(), self.settings.has_inner_version);
        let mut add = |hash_level, frames: Match, tir: Option<Arc<Object>>| {
            let frames = if has_inner_version { frames.by_inner_version() } else { frames };
            let action = Action { tirs: tir.into_iter().collect(), ..action.clone() };
            entries.push((Key::new(rank.clone(), hash_level, frames.pack()), action));
        };
        let hashes_inner = matches!(route, Route::Spread(rss) if rss.inner);
        // Each level that is matched, and the one that is then hashed.
        let (levels, parses): (&[_], _) = match tunnels {
            Tunnels::Removed => (&[(Level::Inner, Level::Outer)], false),
            _ if hashes_inner => {
                (&[(Level::Inner, Level::Inner), (Level::Outer, Level::Outer)], true)
            }
            _ => (&[(Level::Outer, Level::Outer)], tunnels == Tunnels::Parsed),
        };
        'next: for &whole in frames {
            let rest = match route {
                Route::Nowhere => None,
                Route::Queue(queue) => Some(queue),
                Route::Spread(rss) => {
                    let classes = levels.iter().flat_map(|levels| CLASSES.map(|it| (*levels, it)));
                    for ((matched, hashed), class) in
                        classes.filter(|it| rss.fields.contains(it.1.0))
                    {
                        let Some(part) = class.among(&whole, matched) else { continue };
                        let hash_level =
                            2 * u8::from(matched == Level::Outer) + u8::from(class.2.is_none());
                        add(hash_level, part, Some(self.hashing(rss, class, hashed, parses)?));
                        if part == whole {
                            continue 'next;
                        }
                    }
                    Some(rss.table.first().copied().unwrap_or(0))
                }
            };
            add(UNHASHED, whole, rest.map(|queue| self.direct(queue, parses)).transpose()?);
        }
        Ok(entries)
    }

    pub fn direct(&mut self, queue: usize, parses_tunnels: bool) -> Result<Arc<Object>> {
        let target = &self.queues[queue];
        self.direct.get_or_create((queue, parses_tunnels), || {
            if parses_tunnels {
                target.expect_offloads();
            }
            self.settings.create(&target.object, parses_tunnels, |context| {
                tirc::DISP_TYPE.set(context, Dispatch::DIRECT);
                tirc::INLINE_RQN.set(context, target.object.number());
            })
        })
    }

    fn hashing(
        &mut self,
        rss: &Rss,
        class: Class,
        level: Level,
        parses_tunnels: bool,
    ) -> Result<Arc<Object>> {
        self.hashing.get_or_create((rss.clone(), class, level, parses_tunnels), || {
            let table = rss.full_table(self.queues.len(), &self.settings.limits);
            if parses_tunnels {
                table.iter().for_each(|&queue| self.queues[queue].expect_offloads());
            }
            let rqt =
                self.rqts.get_or_create(rss.table.clone(), || create_rqt(&self.queues, &table))?;
            self.settings.create(&rqt, parses_tunnels, |context| {
                tirc::DISP_TYPE.set(context, Dispatch::INDIRECT);
                tirc::INDIRECT_TABLE.set(context, rqt.number());
                class.describe_hash(context, rss, level);
            })
        })
    }
}

impl Class {
    /// Those of `frames` that are of this class at `level`, if there can be any.
    fn among(self, frames: &Match, level: Level) -> Option<Match> {
        let carries_tunnels =
            |outer: u64| [UDP, GRE].iter().chain(&IP_IN_IP).any(|&it| outer == u64::from(it));
        (level == Level::Outer || frames.get(headers::IP_PROTOCOL).is_none_or(carries_tunnels))
            .then_some(())?;
        let own = Match::ANY.over(level, self.1);
        frames.and(&self.2.map_or(own, |it| own.exactly(level.at(headers::IP_PROTOCOL), it)))
    }

    fn describe_hash(self, context: &mut [u8], rss: &Rss, level: Level) {
        let Self(_, version, protocol) = self;
        // As in DPDK, asking for only the source and only the destination gives both.
        let pair = |only: [RssFields; 2], fields: [HashField; 2]| {
            let [source, destination] = only.map(|only| rss.fields.contains(only));
            u32::from(source || !destination) << fields[0].0
                | u32::from(destination || !source) << fields[1].0
        };
        let addresses = pair(
            [RssFields::L3_SRC_ONLY, RssFields::L3_DST_ONLY],
            [HashField::SRC_IP, HashField::DST_IP],
        );
        let ports = pair(
            [RssFields::L4_SRC_ONLY, RssFields::L4_DST_ONLY],
            [HashField::L4_SPORT, HashField::L4_DPORT],
        );
        tirc::RX_HASH_FN.set(context, HashFunction::TOEPLITZ);
        tirc::RX_HASH_SYMMETRIC.set(context, rss.symmetric);
        tirc::RX_HASH_TOEPLITZ_KEY.bytes().set(context, &rss.key);
        let selector = match level {
            Level::Outer => tirc::RX_HASH_FIELD_SELECTOR_OUTER.of_mut(context),
            Level::Inner => tirc::RX_HASH_FIELD_SELECTOR_INNER.of_mut(context),
        };
        let network = if version == IpVersion::V4 { HashL3::IPV4 } else { HashL3::IPV6 };
        let transport = if protocol == Some(UDP) { HashL4::UDP } else { HashL4::TCP };
        select::L3_PROT_TYPE.set(selector, network);
        select::L4_PROT_TYPE.set(selector, transport);
        select::SELECTED_FIELDS.set(selector, addresses | protocol.map_or(0, |_| ports));
    }
}

/// An RQT, whose `entries` are indices into `queues`.
fn create_rqt(queues: &[Target], entries: &[usize]) -> Result<Arc<Object>> {
    let len = create_rqt_in::BYTES + entries.len() * rq_num::BYTES;
    let mut create = Command::new(Opcode::CREATE_RQT, len);
    let context = create_rqt_in::RQT_CONTEXT.of_mut(&mut create.input);
    rqtc::RQT_MAX_SIZE.set(context, entries.len() as u64);
    rqtc::RQT_ACTUAL_SIZE.set(context, entries.len() as u64);
    for (index, &queue) in entries.iter().enumerate() {
        rqtc::RQ_NUM.at(index).field(rq_num::RQ_NUM).set(context, queues[queue].object.number());
    }
    let builder =
        ObjectBuilder::new(create, Command::new(Opcode::DESTROY_RQT, destroy_rqt_in::BYTES))
            .numbered(create_rqt_out::RQTN, destroy_rqt_in::RQTN);
    let objects = queues.iter().map(|queue| &queue.object);
    objects.fold(builder, ObjectBuilder::needs).create(queues[0].object.control())
}
