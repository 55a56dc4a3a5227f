//! A port's rules, which outlast its queues.

use std::collections::{BTreeMap, HashMap};

use super::rule::{Rule, Setting};
use super::{FlowId, FlowRule, FlowTarget};
use crate::error::{Error, ErrorKind, Result};
use crate::port::steering::matching::Packed;
use crate::port::steering::{MAX_TABLES, Rank, Scope};

/// A flow table that a rule needs: a group's last, or the one that ends with a rank.
type TableNeed = (Scope, Option<Rank>);

#[derive(Default)]
pub(in crate::eth) struct Rules {
    by_id: BTreeMap<FlowId, Box<Rule>>,
    by_frames: HashMap<(Scope, Rank, Packed), FlowId>,
    /// How many rules need each.
    tables: HashMap<TableNeed, usize>,
}

fn frames_of(rule: &Rule) -> (Scope, Rank, Packed) {
    (rule.scope(), rule.rank.clone(), rule.value.clone())
}

/// Beyond the last of group 0, which there always is.
fn tables_of(rule: &Rule) -> impl Iterator<Item = TableNeed> {
    let scope = rule.scope();
    let further = match rule.given.target {
        FlowTarget::Jump(group) => Some((Scope { group, ..scope }, None)),
        FlowTarget::Pass => Some((scope, Some(rule.rank.clone()))),
        _ => None,
    };
    (scope.group > 0).then_some((scope, None)).into_iter().chain(further)
}

impl Rules {
    /// Checks a rule, also against the others than the one that it `replaces`.
    pub fn prepare(
        &self,
        given: &FlowRule,
        setting: Setting,
        replaces: Option<FlowId>,
    ) -> Result<Rule> {
        let rule = Rule::new(given, setting)?;
        if let Some(twin) =
            self.by_frames.get(&frames_of(&rule)).filter(|&&id| Some(id) != replaces)
        {
            let why = format!("flow rule {twin} has the same pattern and priority");
            return Err(Error::config(ErrorKind::AlreadyExists, why));
        }
        let new = tables_of(&rule).filter(|need| !self.tables.contains_key(need)).count();
        let old = || self.tables.keys().filter(|it| it.0.direction == given.direction).count();
        if new > 0 && old() + new >= MAX_TABLES {
            let why = format!(
                "a direction has up to {MAX_TABLES} flow tables: one for each group, and one for \
                 each priority and mask of the rules that pass frames on"
            );
            return Err(Error::config(ErrorKind::NoSpace, why));
        }
        Ok(rule)
    }

    /// An error if some rule would be refused by a port with other settings.
    pub fn check(&self, setting: Setting) -> Result<()> {
        self.iter().try_for_each(|(id, rule)| {
            Rule::new(&rule.given, setting).map(drop).map_err(|error| {
                Error::config(ErrorKind::Busy, format!("flow rule {id} is in the way: {error}"))
            })
        })
    }

    pub fn next_id(&self) -> Result<FlowId> {
        let next = self.by_id.keys().next_back().map_or(Some(0), |id| id.0.checked_add(1));
        next.map(FlowId).ok_or_else(|| {
            Error::config(ErrorKind::NoSpace, "rule numbers have run out; flush them")
        })
    }

    pub fn insert(&mut self, id: FlowId, rule: Rule) {
        tables_of(&rule).for_each(|need| *self.tables.entry(need).or_default() += 1);
        self.by_frames.insert(frames_of(&rule), id);
        self.by_id.insert(id, Box::new(rule));
    }

    pub fn remove(&mut self, id: FlowId) -> Option<Rule> {
        let rule = self.by_id.remove(&id)?;
        self.by_frames.remove(&frames_of(&rule));
        for need in tables_of(&rule) {
            if let Some(users @ 2..) = self.tables.remove(&need) {
                self.tables.insert(need, users - 1);
            }
        }
        Some(*rule)
    }

    pub fn get(&self, id: FlowId) -> Result<&Rule> {
        let missing = || Error::config(ErrorKind::NotFound, format!("there is no flow rule {id}"));
        self.by_id.get(&id).map(|rule| &**rule).ok_or_else(missing)
    }

    /// The rules from number `first` to `last`.
    pub fn range_mut(&mut self, first: FlowId, last: FlowId) -> Vec<&mut Rule> {
        self.by_id.range_mut(first..=last).map(|(_, rule)| &mut **rule).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = (FlowId, &Rule)> {
        self.by_id.iter().map(|(&id, rule)| (id, &**rule))
    }
}
