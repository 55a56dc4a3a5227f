//! The firmware's objects by number, and which of them keep which alive.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use cxpmd_prm::{SHARED_RESOURCE_UID, Status};

use super::command::{Outcome, Refusal, ensure};
use super::counters::QueueCounters;
use super::cq::Cq;
use super::domains::{Pd, TransportDomain, Uar, Xrcd};
use super::eq::Eq;
use super::mkey::Mkey;
use super::umem::Umem;
use super::users::{Uid, UserContext};
use crate::eth::flow_counter::FlowCounters;
use crate::eth::flow_entry::FlowEntry;
use crate::eth::flow_table::{FlowGroup, FlowTable};
use crate::eth::rq::Rq;
use crate::eth::rqt::Rqt;
use crate::eth::sq::Sq;
use crate::eth::tir::Tir;
use crate::eth::tis::Tis;
use crate::roce::dct::Dct;
use crate::roce::qp::Qp;
use crate::roce::srq::{Srq, XrcSrq};

/// A kind of object.
pub(crate) trait Object: Sized {
    const KIND: &'static str;
    fn table(objects: &Objects) -> &Table<Self>;
    fn table_mut(objects: &mut Objects) -> &mut Table<Self>;
}

macro_rules! objects {
    ($($table:ident: $type:ty = $kind:literal in $numbers:expr,)*) => {
        /// A table for each kind of object.
        pub(crate) struct Objects {
            $(pub $table: Table<$type>,)*
            links: BTreeMap<Id, Links>,
            /// Whom the command that is being carried out acts for.
            pub(super) acting: Uid,
        }

        impl Default for Objects {
            fn default() -> Self {
                Self { $($table: Table::new($numbers),)* links: BTreeMap::new(), acting: Uid::DRIVER }
            }
        }

        $(impl Object for $type {
            const KIND: &'static str = $kind;

            fn table(objects: &Objects) -> &Table<Self> {
                &objects.$table
            }

            fn table_mut(objects: &mut Objects) -> &mut Table<Self> {
                &mut objects.$table
            }
        })*
    };
}

// UARs and EQs start where a real card's do. The others start apart and above zero, so that a
// number of the wrong kind, a field left unset, or a table indexed by number shows.
objects! {
    uars: Uar = "UAR" in 0x10..1 << 24,
    eqs: Eq = "EQ" in 0x10..1 << 8,
    pds: Pd = "PD" in 0x20..1 << 24,
    transport_domains: TransportDomain = "transport domain" in 0x40..1 << 24,
    queue_counters: QueueCounters = "queue counter set" in 1..1 << 8,
    user_contexts: UserContext = "user context" in 1..SHARED_RESOURCE_UID as u32,
    umems: Umem = "umem" in 0x500..1 << 24,
    xrcds: Xrcd = "XRC domain" in 0x30..1 << 24,
    mkeys: Mkey = "memory key" in 0x1800..1 << 24,
    cqs: Cq = "CQ" in 0x400..1 << 24,
    tises: Tis = "TIS" in 0x60..1 << 24,
    // Send queues share their numbers with QPs, which have all from 0x20000 on.
    sqs: Sq = "SQ" in 0x1000..0x2_0000,
    // As on a card, their numbers are above the count that there may be.
    qps: Qp = "QP" in 0x4_0100..0x80_0000,
    dcts: Dct = "DCT" in 0x80_0000..0xc0_0000,
    srqs: Srq = "RMP" in 0x700..0x80_0000,
    xrc_srqs: XrcSrq = "XRC SRQ" in 0x80_0700..1 << 24,
    rqs: Rq = "RQ" in 0xc0_0040..1 << 24,
    rqts: Rqt = "RQT" in 0x80..1 << 24,
    tirs: Tir = "TIR" in 0x200..1 << 24,
    flow_tables: FlowTable = "flow table" in 0x4_0000..1 << 24,
    flow_groups: FlowGroup = "flow group" in 0x300..1 << 24,
    flow_entries: FlowEntry = "flow entry" in 1..1 << 24,
    flow_counters: FlowCounters = "block of flow counters" in 0x10..1 << 23,
}

/// Names an object of any kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Id {
    kind: &'static str,
    number: u32,
}

impl Id {
    pub fn of<T: Object>(number: u32) -> Self {
        Self { kind: T::KIND, number }
    }

    fn missing(self) -> Refusal {
        Refusal::new(Status::BAD_RES_ERR, "no such object").about(self)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:#x}", self.kind, self.number)
    }
}

#[derive(Default)]
struct Links {
    owner: Uid,
    users: usize,
    uses: Vec<Id>,
}

impl Objects {
    /// Adds an object that keeps `uses` alive, unless there are `limit` of its kind already.
    pub fn create<T: Object>(&mut self, object: T, limit: u64, uses: Vec<Id>) -> Outcome<u32> {
        self.check_exist(&uses)?;
        let number = T::table_mut(self).insert(object, limit).ok_or_else(|| {
            Refusal::new(Status::LIM_ERR, "the function may have no more").about(T::KIND)
        })?;
        self.links.insert(Id::of::<T>(number), Links { owner: self.acting, ..Links::default() });
        self.relink::<T>(number, uses).map(|()| number)
    }

    /// Removes an object that no other uses.
    pub fn destroy<T: Object>(&mut self, number: u32) -> Outcome<T> {
        let id = Id::of::<T>(number);
        self.check_reach(id, Uid::commands)?;
        let unused = self.links.get(&id).ok_or_else(|| id.missing())?.users == 0;
        ensure(unused, Status::BAD_RES_STATE_ERR, "other objects still use it")
            .map_err(|refusal| refusal.about(id))?;
        self.relink::<T>(number, Vec::new())?;
        self.links.remove(&id);
        T::table_mut(self).remove(number).ok_or_else(|| id.missing())
    }

    /// Replaces what an object keeps alive.
    pub fn relink<T: Object>(&mut self, number: u32, uses: Vec<Id>) -> Outcome {
        let id = Id::of::<T>(number);
        self.check_exist(&[id])?;
        self.check_exist(&uses)?;
        for &used in &uses {
            self.links.entry(used).or_default().users += 1;
        }
        for released in std::mem::replace(&mut self.links.entry(id).or_default().uses, uses) {
            self.links.entry(released).or_default().users -= 1;
        }
        Ok(())
    }

    pub fn get<T: Object>(&self, number: u32) -> Outcome<&T> {
        self.check_reach(Id::of::<T>(number), Uid::sees)?;
        T::table(self).get(number).ok_or_else(|| Id::of::<T>(number).missing())
    }

    pub fn get_mut<T: Object>(&mut self, number: u32) -> Outcome<&mut T> {
        self.check_reach(Id::of::<T>(number), Uid::commands)?;
        T::table_mut(self).get_mut(number).ok_or_else(|| Id::of::<T>(number).missing())
    }

    /// How many objects of each kind there are.
    pub fn census(&self) -> BTreeMap<&'static str, usize> {
        let mut census = BTreeMap::new();
        for id in self.links.keys() {
            *census.entry(id.kind).or_default() += 1;
        }
        census
    }

    fn check_exist(&self, ids: &[Id]) -> Outcome {
        ids.iter().try_for_each(|&id| self.check_reach(id, Uid::sees))
    }

    fn check_reach(&self, id: Id, may: fn(Uid, Uid) -> bool) -> Outcome {
        let owner = self.owner(id).ok_or_else(|| id.missing())?;
        ensure(may(self.acting, owner), Status::BAD_RES_ERR, "it is another user context's")
            .map_err(|refusal| refusal.about(id))
    }

    pub(super) fn owner(&self, id: Id) -> Option<Uid> {
        self.links.get(&id).map(|links| links.owner)
    }

    pub(super) fn any_owned_by(&self, owner: Uid) -> bool {
        self.links.values().any(|links| links.owner == owner)
    }
}

/// The objects of one kind. The data path finds one by indexing.
pub(crate) struct Table<T> {
    numbers: std::ops::Range<u32>,
    slots: Vec<Option<T>>,
    /// The lowest is used first, so that a stale number soon names another object.
    vacant: BTreeSet<usize>,
}

impl<T> Table<T> {
    fn new(numbers: std::ops::Range<u32>) -> Self {
        Self { numbers, slots: Vec::new(), vacant: BTreeSet::new() }
    }

    /// The lowest number that an object can have.
    pub fn first_number(&self) -> u32 {
        self.numbers.start
    }

    pub fn len(&self) -> usize {
        self.slots.len() - self.vacant.len()
    }

    #[inline]
    pub fn get(&self, number: u32) -> Option<&T> {
        self.slots.get(number.wrapping_sub(self.numbers.start) as usize)?.as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, number: u32) -> Option<&mut T> {
        self.slots.get_mut(number.wrapping_sub(self.numbers.start) as usize)?.as_mut()
    }

    /// Each object with its number.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        let slots = self.numbers.clone().zip(&self.slots);
        slots.filter_map(|(number, slot)| Some((number, slot.as_ref()?)))
    }

    /// The numbers that are or have been in use, to walk over while the card is borrowed.
    pub fn span(&self) -> std::ops::Range<u32> {
        self.numbers.start..self.numbers.start + self.slots.len() as u32
    }

    fn insert(&mut self, object: T, limit: u64) -> Option<u32> {
        if self.len() as u64 >= limit.min(self.numbers.len() as u64) {
            return None;
        }
        let index = self.vacant.pop_first().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.slots[index] = Some(object);
        Some(self.numbers.start + index as u32)
    }

    fn remove(&mut self, number: u32) -> Option<T> {
        let index = number.wrapping_sub(self.numbers.start) as usize;
        let object = self.slots.get_mut(index)?.take()?;
        self.vacant.insert(index);
        Some(object)
    }
}
