//! Making, changing and destroying an open port's flow rules.

use std::collections::BTreeMap;
use std::time::Duration;

use super::OpenPort;
use crate::control::Object;
use crate::counters::{Ageing, FlowCount};
use crate::error::{Error, Result};
use crate::eth::flow::{Rule, Setting};
use crate::eth::tirs::Tirs;
use crate::eth::{FlowId, FlowRule, PortConfig};
use crate::port::steering::{Client, Request};

impl OpenPort {
    fn setting(&self) -> Setting<'_> {
        Setting { caps: self.vport.function.capabilities(), config: &self.config }
    }

    pub fn validate_flow(&self, rule: &FlowRule) -> Result<()> {
        let rule = self.rules.prepare(rule, self.setting(), None)?;
        self.vport.steering().check_room(&self.vport.function, rule.scope(), rule.most_entries)
    }

    /// Makes all of the rules or none. An error for one of several says which.
    pub fn create_flows(&mut self, rules: &[FlowRule]) -> Result<Vec<FlowId>> {
        let mut ids = Vec::with_capacity(rules.len());
        let listed = rules.iter().enumerate().try_for_each(|(index, given)| {
            let rule = self.rules.prepare(given, self.setting(), None);
            let rule = rule.map_err(|error| in_batch(error, index, rules.len()))?;
            let id = self.rules.next_id()?;
            self.rules.insert(id, rule);
            ids.push(id);
            Ok(())
        });
        match listed.and_then(|()| self.install(&ids)) {
            Ok(()) => Ok(ids),
            Err(error) => self.forget(&ids).and(Err(error)),
        }
    }

    pub fn update_flow(&mut self, id: FlowId, change: impl FnOnce(&mut FlowRule)) -> Result<()> {
        let old = &self.rules.get(id)?.given;
        let mut given = old.clone();
        change(&mut given);
        let place = |rule: &FlowRule| (rule.direction, rule.group, rule.priority);
        if given.pattern != old.pattern || place(&given) != place(old) {
            let why = "only a rule's actions can change, and not its pattern, priority, group or \
                       direction";
            return Err(Error::Config(why.into()));
        }
        let new = self.rules.prepare(&given, self.setting(), Some(id))?;
        let old = self.rules.remove(id).expect("it was just found");
        self.rules.insert(id, new);
        if let Err(error) = self.install(&[id]) {
            let refused = self.rules.remove(id);
            self.rules.insert(id, old);
            return self.release(refused).and(Err(error));
        }
        let counted = old.counter.as_ref().filter(|_| old.given.count && given.count);
        let counted = counted.map(|lease| lease.count()).transpose();
        self.release([old])?;
        if let ([new], Some(count)) = (&mut self.rules.range_mut(id, id)[..], counted?) {
            new.counter.iter_mut().for_each(|lease| lease.carry(count));
        }
        self.publish_counters(&[id])
    }

    pub fn flows(&self) -> impl Iterator<Item = (FlowId, &FlowRule)> {
        self.rules.iter().map(|(id, rule)| (id, &rule.given))
    }

    pub fn flow(&self, id: FlowId) -> Option<&FlowRule> {
        self.rules.get(id).ok().map(|rule| &rule.given)
    }

    pub fn query_flow(&self, id: FlowId) -> Result<FlowCount> {
        let rule = self.rules.get(id)?;
        let lease = rule.counter.as_ref().filter(|_| rule.given.count);
        lease.ok_or_else(|| Error::Config(format!("flow rule {id} does not count")))?.count()
    }

    pub fn flow_idle_time(&self, id: FlowId) -> Result<Duration> {
        let ageing = self.rules.get(id)?.counter.as_ref().and_then(|lease| lease.ageing.as_ref());
        let ageing = ageing.ok_or_else(|| Error::Config(format!("flow rule {id} does not age")))?;
        Ageing::refresh([ageing], &self.vport.function.control).map(|()| ageing.idle_time())
    }

    pub fn aged_flows(&self) -> Result<Vec<FlowId>> {
        let ageing = self.rules.iter().filter_map(|(id, rule)| {
            Some((id, rule.counter.as_ref()?.ageing.as_ref()?, rule.given.age?))
        });
        let mut aged: Vec<_> = ageing.filter(|(_, it, age)| it.idle_time() >= *age).collect();
        // A frame may have come since the last sample.
        Ageing::refresh(aged.iter().map(|it| it.1), &self.vport.function.control)?;
        aged.retain(|(_, it, age)| it.idle_time() >= *age);
        Ok(aged.into_iter().map(|it| it.0).collect())
    }

    /// Destroys none unless all exist.
    pub fn destroy_flows(&mut self, ids: &[FlowId]) -> Result<()> {
        ids.iter().try_for_each(|&id| self.rules.get(id).map(drop))?;
        let clients = ids.iter().map(|id| Client::Rule(id.0));
        self.vport.steering().withdraw(&self.vport.function, clients);
        self.forget(ids)?;
        self.vport.function.health()
    }

    /// Equips the listed rules of the consecutive `ids`, and puts them in force if the port runs.
    fn install(&mut self, ids: &[FlowId]) -> Result<()> {
        let Some((&first, &last)) = ids.first().zip(ids.last()) else { return Ok(()) };
        let Self { rules, contexts, monitor, vport, .. } = self;
        let mut new = rules.range_mut(first, last);
        monitor.with(|state| Rule::equip(&mut new, &mut state.counters.flows, contexts))?;
        if let Some(tirs) = &mut self.tirs {
            let new = ids.iter().copied().zip(new.into_iter().map(|rule| &*rule));
            let requests = requests(new, tirs, &self.config)?;
            vport.steering().submit(&vport.function, requests)?;
        }
        self.publish_counters(ids)
    }

    /// Tells the monitors what these rules count with, or that they do not.
    fn publish_counters(&self, ids: &[FlowId]) -> Result<()> {
        self.monitor.with(|state| {
            let counted = &mut state.counters.flows.counted_rules;
            for &id in ids {
                let rule = self.rules.get(id).ok().filter(|rule| rule.given.count);
                match rule.and_then(|rule| rule.counter.as_ref()) {
                    Some(lease) => counted.insert(id.0, (lease.counter.clone(), lease.before)),
                    None => counted.remove(&id.0),
                };
            }
            Ok(())
        })
    }

    /// Drops rules that are not in force.
    fn forget(&mut self, ids: &[FlowId]) -> Result<()> {
        let gone: Vec<_> = ids.iter().filter_map(|&id| self.rules.remove(id)).collect();
        self.publish_counters(ids)?;
        self.release(gone)
    }

    fn release(&self, rules: impl IntoIterator<Item = Rule>) -> Result<()> {
        let edits: Vec<_> = self.monitor.with(|state| {
            Ok(rules.into_iter().map(|rule| rule.unequip(&mut state.counters.flows)).collect())
        })?;
        Object::drop_all(
            edits.into_iter().flat_map(|it| [it.modify_header, it.reformat]).flatten(),
        );
        Ok(())
    }
}

pub(super) fn requests<'a>(
    rules: impl Iterator<Item = (FlowId, &'a Rule)>,
    tirs: &mut Tirs,
    config: &PortConfig,
) -> Result<BTreeMap<Client, Request>> {
    rules.map(|(id, rule)| Ok((Client::Rule(id.0), rule.request(tirs, config)?))).collect()
}

fn in_batch(error: Error, index: usize, len: usize) -> Error {
    let message = format!("rule {index} of the batch: {error}");
    match error {
        Error::Config(_) if len > 1 => Error::config(error.kind(), message),
        Error::Unsupported(_) if len > 1 => Error::Unsupported(message),
        other => other,
    }
}
