//! A port's rules, which outlast its queues.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::{FlowId, FlowRule, FlowTarget};
use crate::counters::{FlowCount, FlowCounter, FlowCounters};
use crate::error::{Error, ErrorKind, Result};
use crate::eth::tirs::{self, Route, Tirs};
use crate::firmware::Capabilities;
use crate::port::steering::matching::Match;
use crate::port::steering::{Action, Client, Rank, Request};

/// A rule that has been checked and compiled.
pub(in crate::eth) struct Rule {
    given: FlowRule,
    rank: Rank,
    frames: Match,
    variants: Vec<Match>,
    /// The counter, and its value when the rule got it: counters are reused, and never cleared.
    counter: Option<(FlowCounter, FlowCount)>,
}

#[derive(Default)]
pub(in crate::eth) struct Rules {
    by_id: BTreeMap<FlowId, Rule>,
    by_frames: HashMap<(Rank, Match), FlowId>,
}

impl Rules {
    /// Checks a rule for a port of `queues` receive queues, and asks nothing of the card.
    pub fn prepare(&self, given: &FlowRule, queues: usize, caps: &Capabilities) -> Result<Rule> {
        let pattern = given.pattern.compile(caps)?;
        check_target(&given.target, queues, caps)?;
        if given.count && !FlowCounters::exist(caps) {
            return Err(Error::Unsupported("this card has no flow counters".into()));
        }
        let mask = pattern.frames.mask;
        let bits = mask.iter().map(|byte| byte.count_ones()).sum();
        let rank =
            Rank::Rule { priority: given.priority, detail: Reverse((pattern.layer, bits)), mask };
        let fault = if let Some(mark) = given.mark.filter(|&mark| mark > FlowRule::MAX_MARK) {
            format!("mark {mark} is above the highest, {}", FlowRule::MAX_MARK)
        } else if given.mark.is_some() && given.target == FlowTarget::Drop {
            "a rule that drops frames cannot mark them".into()
        } else if let Some(twin) = self.by_frames.get(&(rank, pattern.frames)) {
            let why = format!("flow rule {twin} has the same pattern and priority");
            return Err(Error::config(ErrorKind::AlreadyExists, why));
        } else {
            let (frames, variants) = (pattern.frames, pattern.variants);
            return Ok(Rule { given: given.clone(), rank, frames, variants, counter: None });
        };
        Err(Error::Config(fault))
    }

    /// An error if some rule names a queue that a port with only `queues` would lack.
    pub fn check_queues(&self, queues: usize, caps: &Capabilities) -> Result<()> {
        self.iter().try_for_each(|(id, rule)| {
            let checked = check_target(&rule.target, queues, caps);
            checked.map_err(|error| {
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
        self.by_frames.insert((rule.rank, rule.frames), id);
        self.by_id.insert(id, rule);
    }

    pub fn remove(&mut self, id: FlowId) -> Result<Rule> {
        let rule = self.by_id.remove(&id).ok_or_else(|| no_such_rule(id))?;
        self.by_frames.remove(&(rule.rank, rule.frames));
        Ok(rule)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (FlowId, &FlowRule)> {
        self.by_id.iter().map(|(&id, rule)| (id, &rule.given))
    }

    pub fn requests(&self, tirs: &mut Tirs) -> Result<BTreeMap<Client, Request>> {
        let request = |(id, rule): (&FlowId, &Rule)| Ok((Client::Rule(id.0), rule.request(tirs)?));
        self.by_id.iter().map(request).collect()
    }

    pub fn query(&self, id: FlowId) -> Result<FlowCount> {
        let rule = self.by_id.get(&id).ok_or_else(|| no_such_rule(id))?;
        let counter = rule.counter.as_ref().filter(|_| rule.given.count);
        let (counter, before) =
            counter.ok_or_else(|| Error::Config(format!("flow rule {id} does not count")))?;
        Ok(counter.read()?.since(*before))
    }
}

impl Rule {
    fn drops(&self) -> bool {
        self.given.target == FlowTarget::Drop
    }

    /// A drop rule always gets a counter, for the port's count of lost frames.
    pub fn take_counter(&mut self, id: FlowId, counters: &mut FlowCounters) -> Result<()> {
        if self.given.count || self.drops() {
            self.counter = counters.take(self.drops())?;
        }
        if let Some(counter) = self.counter.as_ref().filter(|_| self.given.count) {
            counters.counted_rules.insert(id.0, counter.clone());
        }
        Ok(())
    }

    pub fn return_counter(self, id: FlowId, counters: &mut FlowCounters) {
        counters.counted_rules.remove(&id.0);
        let drops = self.drops();
        self.counter.into_iter().for_each(|(counter, _)| counters.give_back(counter, drops));
    }

    pub fn request(&self, tirs: &mut Tirs) -> Result<Request> {
        let route = match &self.given.target {
            FlowTarget::Queue(queue) => Route::Queue(*queue),
            FlowTarget::Rss(rss) => Route::Spread(rss),
            FlowTarget::Drop => Route::Nowhere,
        };
        let action = Action {
            // A tag of zero means none.
            flow_tag: self.given.mark.map_or(0, |mark| mark + 1),
            counter: self.counter.as_ref().map(|(counter, _)| counter.clone()),
            ..Action::default()
        };
        let entries = tirs.entries(self.rank, &self.variants, route, &action)?;
        Ok(Request { entries, ..Request::default() })
    }

    /// The most flow table entries that it needs, without those for the side channel.
    pub fn most_entries(&self) -> usize {
        self.variants.len()
            * if let FlowTarget::Rss(_) = self.given.target { tirs::MAX_RSS_ENTRIES } else { 1 }
    }
}

fn check_target(target: &FlowTarget, queues: usize, caps: &Capabilities) -> Result<()> {
    match target {
        _ if queues == 0 => Err(Error::Config("the port has no receive queue".into())),
        FlowTarget::Queue(queue) if *queue >= queues => Err(Error::Config(format!(
            "the rule names queue {queue}, and the port has {queues} receive queues"
        ))),
        FlowTarget::Rss(rss) => rss.check(queues, &caps.limits()),
        _ => Ok(()),
    }
}

fn no_such_rule(id: FlowId) -> Error {
    Error::config(ErrorKind::NotFound, format!("there is no flow rule {id}"))
}
