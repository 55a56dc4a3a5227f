//! The firmware's objects by number, and which of them keep which alive.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::ops::Range;

use cxpmd_prm::{SHARED_RESOURCE_UID, Status};

use super::command::{Outcome, Refusal, ensure};
use super::uid::Uid;

macro_rules! kinds {
    ($($kind:ident = $name:literal in $numbers:expr,)*) => {
        /// A kind of firmware object.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum Kind {
            $($kind,)*
        }

        impl Kind {
            /// What refusals and leak reports call it.
            const fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)*
                }
            }

            /// The numbers that its objects may have.
            pub const fn numbers(self) -> Range<u32> {
                match self {
                    $(Self::$kind => $numbers,)*
                }
            }
        }
    };
}

// UAR and EQ numbers start where a real card's do. The other ranges start apart and above zero,
// which catches a driver that mixes up two kinds, leaves a field unset, or uses a number as an
// index.
kinds! {
    Uar = "UAR" in 0x10..1 << 24,
    Eq = "EQ" in 0x10..1 << 8,
    Pd = "PD" in 0x20..1 << 24,
    TransportDomain = "transport domain" in 0x40..1 << 24,
    QueueCounters = "queue counter set" in 1..1 << 8,
    UserContext = "user context" in 1..SHARED_RESOURCE_UID as u32,
    Umem = "umem" in 0x500..1 << 24,
    Xrcd = "XRC domain" in 0x30..1 << 24,
    Mkey = "memory key" in 0x1800..1 << 24,
    Cq = "CQ" in 0x400..1 << 24,
    Tis = "TIS" in 0x60..1 << 24,
    // SQ and QP numbers must differ, since a doorbell may name either.
    Sq = "SQ" in 0x1000..0x2_0000,
    // As on a card, QP numbers are above the count that `log_max_qp` allows.
    Qp = "QP" in 0x4_0100..0x80_0000,
    Dct = "DCT" in 0x80_0000..0xc0_0000,
    Srq = "RMP" in 0x700..0x80_0000,
    XrcSrq = "XRC SRQ" in 0x80_0700..1 << 24,
    Rq = "RQ" in 0xc0_0040..1 << 24,
    Rqt = "RQT" in 0x80..1 << 24,
    Tir = "TIR" in 0x200..1 << 24,
    FlowTable = "flow table" in 0x4_0000..1 << 24,
    FlowGroup = "flow group" in 0x300..1 << 24,
    FlowEntry = "flow entry" in 1..1 << 24,
    FlowCounters = "block of flow counters" in 0x10..1 << 23,
    ModifyHeader = "modify-header context" in 0x900..1 << 24,
    Reformat = "packet reformat context" in 0xa00..1 << 24,
}

impl Kind {
    pub fn id(self, number: u32) -> Id {
        Id { kind: self, number }
    }

    /// How many more numbers must be freed before a freed one is given again. A card gives those of
    /// SRQs in turn, and Linux 6.12 loses an SRQ or a DCT that gets the number of one which another
    /// process is just destroying.
    ///
    /// ASSUMED: that a card gives DCT numbers in turn too.
    const fn reuse_delay(self) -> usize {
        if matches!(self, Self::Srq | Self::XrcSrq | Self::Dct) { 16 } else { 0 }
    }
}

/// The state that a [`Table`] keeps for each object of one kind.
pub(crate) trait Object {
    const KIND: Kind;
}

/// Names an object of any kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Id {
    kind: Kind,
    number: u32,
}

impl Id {
    fn missing(self) -> Refusal {
        Refusal::new(Status::BAD_RES_ERR, "no such object").about(self)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:#x}", self.kind.name(), self.number)
    }
}

#[derive(Default)]
struct Links {
    owner: Uid,
    users: usize,
    uses: Vec<Id>,
}

/// What is known of all objects, whatever their kind: who owns each, and which others use it.
///
/// Their state is in a [`Table`] that the module of that kind keeps. Commands reach a table through
/// these methods, which check the user context's rights. The data path indexes it directly.
#[derive(Default)]
pub(crate) struct Objects {
    links: BTreeMap<Id, Links>,
    counts: BTreeMap<Kind, usize>,
    /// The user context of the command that is being carried out.
    pub acting: Uid,
}

impl Objects {
    /// Adds an object that keeps `uses` alive, unless there are `limit` of its kind already.
    pub fn create<T: Object>(
        &mut self,
        table: &mut Table<T>,
        object: T,
        limit: u64,
        uses: Vec<Id>,
    ) -> Outcome<u32> {
        self.check_exist(&uses)?;
        let number = table.insert(object, limit).ok_or_else(|| {
            Refusal::new(Status::LIM_ERR, "the function may have no more").about(T::KIND.name())
        })?;
        self.links.insert(T::KIND.id(number), Links { owner: self.acting, ..Links::default() });
        self.counts.insert(T::KIND, table.len());
        self.relink(T::KIND.id(number), uses).map(|()| number)
    }

    /// Removes an object that no other uses.
    pub fn destroy<T: Object>(&mut self, table: &mut Table<T>, number: u32) -> Outcome<T> {
        let id = T::KIND.id(number);
        self.check_access(id, Uid::may_modify)?;
        let unused = self.links.get(&id).ok_or_else(|| id.missing())?.users == 0;
        ensure(unused, Status::BAD_RES_STATE_ERR, "other objects still use it")
            .map_err(|refusal| refusal.about(id))?;
        self.relink(id, Vec::new())?;
        self.links.remove(&id);
        let object = table.remove(number).ok_or_else(|| id.missing())?;
        self.counts.insert(T::KIND, table.len());
        Ok(object)
    }

    /// Replaces what an object keeps alive.
    pub fn relink(&mut self, id: Id, uses: Vec<Id>) -> Outcome {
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

    pub fn get<'a, T: Object>(&self, table: &'a Table<T>, number: u32) -> Outcome<&'a T> {
        self.check_access(T::KIND.id(number), Uid::may_use)?;
        table.get(number).ok_or_else(|| T::KIND.id(number).missing())
    }

    pub fn get_mut<'a, T: Object>(
        &self,
        table: &'a mut Table<T>,
        number: u32,
    ) -> Outcome<&'a mut T> {
        self.check_access(T::KIND.id(number), Uid::may_modify)?;
        table.get_mut(number).ok_or_else(|| T::KIND.id(number).missing())
    }

    pub fn count(&self, kind: Kind) -> usize {
        self.counts.get(&kind).copied().unwrap_or(0)
    }

    /// How many objects there are of each kind that has any, by the kind's name.
    pub fn census(&self) -> BTreeMap<&'static str, usize> {
        let in_use = self.counts.iter().filter(|&(_, &count)| count > 0);
        in_use.map(|(kind, &count)| (kind.name(), count)).collect()
    }

    pub fn check_exist(&self, ids: &[Id]) -> Outcome {
        ids.iter().try_for_each(|&id| self.check_access(id, Uid::may_use))
    }

    fn check_access(&self, id: Id, may: fn(Uid, Uid) -> bool) -> Outcome {
        let owner = self.owner(id).ok_or_else(|| id.missing())?;
        ensure(may(self.acting, owner), Status::BAD_RES_ERR, "it is another user context's")
            .map_err(|refusal| refusal.about(id))
    }

    pub fn owner(&self, id: Id) -> Option<Uid> {
        self.links.get(&id).map(|links| links.owner)
    }

    pub fn any_owned_by(&self, owner: Uid) -> bool {
        self.links.values().any(|links| links.owner == owner)
    }
}

/// The objects of one kind. The data path finds one by indexing.
pub(crate) struct Table<T> {
    slots: Vec<Option<T>>,
    /// Free slots. The lowest is reused first, so that a driver's stale number soon names another
    /// object.
    vacant: BTreeSet<usize>,
    /// Free slots that wait out [`Kind::reuse_delay`], oldest first.
    resting: VecDeque<usize>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), vacant: BTreeSet::new(), resting: VecDeque::new() }
    }
}

impl<T: Object> Table<T> {
    const FIRST: u32 = T::KIND.numbers().start;

    pub fn len(&self) -> usize {
        self.slots.len() - self.vacant.len() - self.resting.len()
    }

    #[inline]
    pub fn get(&self, number: u32) -> Option<&T> {
        self.slots.get(number.wrapping_sub(Self::FIRST) as usize)?.as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, number: u32) -> Option<&mut T> {
        self.slots.get_mut(number.wrapping_sub(Self::FIRST) as usize)?.as_mut()
    }

    /// Each object with its number.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        let slots = T::KIND.numbers().zip(&self.slots);
        slots.filter_map(|(number, slot)| Some((number, slot.as_ref()?)))
    }

    /// The numbers that are or have been in use. Unlike [`Table::iter`], it does not borrow the
    /// table.
    pub fn span(&self) -> Range<u32> {
        Self::FIRST..Self::FIRST + self.slots.len() as u32
    }

    fn insert(&mut self, object: T, limit: u64) -> Option<u32> {
        let usable = T::KIND.numbers().len() - T::KIND.reuse_delay();
        if self.len() as u64 >= limit.min(usable as u64) {
            return None;
        }
        let index = self.vacant.pop_first().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.slots[index] = Some(object);
        Some(Self::FIRST + index as u32)
    }

    fn remove(&mut self, number: u32) -> Option<T> {
        let index = number.wrapping_sub(Self::FIRST) as usize;
        let object = self.slots.get_mut(index)?.take()?;
        self.resting.push_back(index);
        if self.resting.len() > T::KIND.reuse_delay() {
            self.vacant.extend(self.resting.pop_front());
        }
        Some(object)
    }
}
