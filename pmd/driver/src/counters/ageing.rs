//! When flow counters last moved, by which rules age.
//!
//! The control thread reads each block of counters that has an ageing rule once a second. A frame
//! is taken to have come when it is first seen, so a rule ages late by up to that, and never early.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::flow::{self, FlowCount};
use crate::control::{Control, Sampled};
use crate::error::Result;
use crate::firmware::Command;
use crate::sync::lock;

/// For each counter of a block, its frames and when they were first seen to be so many.
pub(super) struct Activity {
    first: u32,
    len: u32,
    counters: Mutex<Vec<(u64, Instant)>>,
}

impl Activity {
    /// It is sampled until it is dropped.
    pub fn watch(control: &Control, first: u32, len: u32) -> Arc<Self> {
        let counters = Mutex::new(vec![(0, Instant::now()); len as usize]);
        let activity = Arc::new(Self { first, len, counters });
        control.sample(Arc::<Self>::downgrade(&activity));
        activity
    }
}

impl Sampled for Activity {
    fn query(&self) -> Command {
        flow::query(self.first, self.len)
    }

    fn record(&self, reply: &[u8]) {
        let now = Instant::now();
        for (seen, count) in lock(&self.counters).iter_mut().zip(flow::counts_in(reply, self.len)) {
            // A reply may be older than one that another thread has recorded.
            if count.packets > seen.0 {
                *seen = (count.packets, now);
            }
        }
    }
}

/// One rule's part of that.
pub(crate) struct Ageing {
    activity: Arc<Activity>,
    place: usize,
}

impl Ageing {
    /// For a counter that has this value now.
    pub(super) fn new(activity: Arc<Activity>, place: usize, count: FlowCount) -> Self {
        lock(&activity.counters)[place] = (count.packets, Instant::now());
        Self { activity, place }
    }

    pub fn idle_time(&self) -> Duration {
        lock(&self.activity.counters)[self.place].1.elapsed()
    }

    /// Reads their counters now, with one command for each block.
    pub fn refresh<'a>(all: impl IntoIterator<Item = &'a Self>, control: &Control) -> Result<()> {
        let blocks =
            BTreeMap::from_iter(all.into_iter().map(|it| (it.activity.first, &it.activity)));
        let mut outcome = Ok(());
        control.execute_each(blocks.values().map(|it| (it.query(), it)), |activity, reply| {
            match reply {
                Ok(reply) => activity.record(&reply),
                Err(error) => outcome = Err(error),
            }
            outcome.is_ok()
        });
        outcome
    }
}
