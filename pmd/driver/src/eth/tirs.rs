//! TIRs (transport interface receive), the destinations of flow table entries. A direct TIR leads
//! to one RQ; an indirect one hashes header fields and picks an RQ from an RQT, the RSS indirection
//! table.
//!
//! A TIR hashes one fixed set of fields, so each class of traffic needs its own TIR and its own
//! entry. None is ever modified: new settings get new TIRs.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use cxpmd_prm::{
    Dispatch, HashField, HashFunction, HashL3, HashL4, Opcode, SelfLoopbackBlock, create_rqt_in,
    create_rqt_out, create_tir_in, create_tir_out, destroy_rqt_in, destroy_tir_in,
    fte_match_set_lyr_2_4 as headers, rq_num, rqtc, rx_hash_field_select as select, tirc,
};

use super::{Rss, RssFields};
use crate::control::{Object, ObjectBuilder};
use crate::error::Result;
use crate::firmware::{Command, Limits};
use crate::port::IpVersion;
use crate::port::steering::matching::{Match, TCP, UDP};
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
/// One entry for each class, and one for the frames of no class.
pub(super) const MAX_RSS_ENTRIES: usize = CLASSES.len() + 1;
/// The `hash_level` of an entry that hashes nothing.
const UNHASHED: u8 = 2;

/// Where the frames of an entry go.
#[derive(Clone, Copy)]
pub(super) enum Route<'a> {
    Queue(usize),
    Spread(&'a Rss),
    Nowhere,
}

/// The TIRs and RQTs of a set of RQs. Each is created when an entry first needs it, is shared by
/// all that need the same, and is destroyed with the last of them.
pub(super) struct Tirs {
    queues: Vec<Arc<Object>>,
    domain: Arc<Object>,
    limits: Limits,
    loopback: bool,
    direct: Cache<usize>,
    hashing: Cache<(Rss, Class)>,
    rqts: Cache<Vec<usize>>,
}

struct Cache<K>(HashMap<K, Weak<Object>>);

impl<K: Eq + Hash> Cache<K> {
    fn get(&mut self, key: K, make: impl FnOnce() -> Result<Arc<Object>>) -> Result<Arc<Object>> {
        if let Some(object) = self.0.get(&key).and_then(Weak::upgrade) {
            return Ok(object);
        }
        let object = make()?;
        // Dead entries are swept only when the map is full, which keeps insertion amortised O(1).
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, known| known.strong_count() > 0);
            self.0.reserve(self.0.len());
        }
        self.0.insert(key, Arc::downgrade(&object));
        Ok(object)
    }
}

impl Tirs {
    pub fn new(
        queues: Vec<Arc<Object>>,
        domain: Arc<Object>,
        limits: Limits,
        loopback: bool,
    ) -> Self {
        let (direct, hashing, rqts) =
            (Cache(HashMap::new()), Cache(HashMap::new()), Cache(HashMap::new()));
        Self { queues, domain, limits, loopback, direct, hashing, rqts }
    }

    /// A set with another RQ at `index`, and no TIRs yet.
    pub fn with_queue(&self, index: usize, queue: Arc<Object>) -> Self {
        let mut queues = self.queues.clone();
        queues[index] = queue;
        Self::new(queues, Arc::clone(&self.domain), self.limits, self.loopback)
    }

    /// The entries that send `frames` along `route` and do the rest of `action`.
    pub fn entries(
        &mut self,
        rank: Rank,
        frames: &[Match],
        route: Route,
        action: &Action,
    ) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        let mut add = |hash_level, frames, tir: Option<Arc<Object>>| {
            let action = Action { tirs: tir.into_iter().collect(), ..action.clone() };
            entries.push((Key { rank, hash_level, is_whole: true, frames }, action));
        };
        'next: for &whole in frames {
            let rest = match route {
                Route::Nowhere => None,
                Route::Queue(queue) => Some(queue),
                Route::Spread(rss) => {
                    for class in CLASSES.into_iter().filter(|class| rss.fields.contains(class.0)) {
                        let Some(part) = whole.and(&class.frames()) else { continue };
                        add(class.2.is_none().into(), part, Some(self.hashing(rss, class)?));
                        if part == whole {
                            continue 'next;
                        }
                    }
                    Some(rss.table.first().copied().unwrap_or(0))
                }
            };
            add(UNHASHED, whole, rest.map(|queue| self.direct(queue)).transpose()?);
        }
        Ok(entries)
    }

    pub fn direct(&mut self, queue: usize) -> Result<Arc<Object>> {
        let target = &self.queues[queue];
        self.direct.get(queue, || {
            create_tir(&self.domain, target, self.loopback, |context| {
                tirc::DISP_TYPE.set(context, Dispatch::DIRECT);
                tirc::INLINE_RQN.set(context, target.number());
            })
        })
    }

    fn hashing(&mut self, rss: &Rss, class: Class) -> Result<Arc<Object>> {
        self.hashing.get((rss.clone(), class), || {
            let rqt = self.rqts.get(rss.table.clone(), || {
                create_rqt(&self.queues, &rss.full_table(self.queues.len(), &self.limits))
            })?;
            create_tir(&self.domain, &rqt, self.loopback, |context| {
                tirc::DISP_TYPE.set(context, Dispatch::INDIRECT);
                tirc::INDIRECT_TABLE.set(context, rqt.number());
                class.describe_hash(context, rss);
            })
        })
    }
}

impl Class {
    fn frames(self) -> Match {
        let frames = Match::ANY.over(self.1);
        self.2.map_or(frames, |protocol| frames.exactly(headers::IP_PROTOCOL, protocol))
    }

    fn describe_hash(self, context: &mut [u8], rss: &Rss) {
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
        let selector = tirc::RX_HASH_FIELD_SELECTOR_OUTER.of_mut(context);
        let network = if version == IpVersion::V4 { HashL3::IPV4 } else { HashL3::IPV6 };
        let transport = if protocol == Some(UDP) { HashL4::UDP } else { HashL4::TCP };
        select::L3_PROT_TYPE.set(selector, network);
        select::L4_PROT_TYPE.set(selector, transport);
        select::SELECTED_FIELDS.set(selector, addresses | protocol.map_or(0, |_| ports));
    }
}

fn create_tir(
    domain: &Arc<Object>,
    target: &Arc<Object>,
    loopback: bool,
    fill: impl FnOnce(&mut [u8]),
) -> Result<Arc<Object>> {
    let own_frames = if loopback { SelfLoopbackBlock::BLOCK_UNICAST.0 } else { 0 };
    let mut create = Command::new(Opcode::CREATE_TIR, create_tir_in::BYTES)
        .with(create_tir_in::CTX.field(tirc::TRANSPORT_DOMAIN), domain.number())
        .with(create_tir_in::CTX.field(tirc::SELF_LB_BLOCK), own_frames);
    fill(create_tir_in::CTX.of_mut(&mut create.input));
    ObjectBuilder::new(create, Command::new(Opcode::DESTROY_TIR, destroy_tir_in::BYTES))
        .numbered(create_tir_out::TIRN, destroy_tir_in::TIRN)
        .needs(domain)
        .needs(target)
        .create(domain.control())
}

/// An RQT, whose `entries` are indices into `queues`.
fn create_rqt(queues: &[Arc<Object>], entries: &[usize]) -> Result<Arc<Object>> {
    let len = create_rqt_in::BYTES + entries.len() * rq_num::BYTES;
    let mut create = Command::new(Opcode::CREATE_RQT, len);
    let context = create_rqt_in::RQT_CONTEXT.of_mut(&mut create.input);
    rqtc::RQT_MAX_SIZE.set(context, entries.len() as u64);
    rqtc::RQT_ACTUAL_SIZE.set(context, entries.len() as u64);
    for (index, &queue) in entries.iter().enumerate() {
        rqtc::RQ_NUM.at(index).field(rq_num::RQ_NUM).set(context, queues[queue].number());
    }
    let builder =
        ObjectBuilder::new(create, Command::new(Opcode::DESTROY_RQT, destroy_rqt_in::BYTES))
            .numbered(create_rqt_out::RQTN, destroy_rqt_in::RQTN);
    queues.iter().fold(builder, ObjectBuilder::needs).create(queues[0].control())
}
