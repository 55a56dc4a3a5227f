//! Messages that wait for a receive.

use std::collections::{BTreeMap, BTreeSet};

use super::{Class, Pattern};

/// The most classes that are indexed at once, which bounds the memory for each message. MPI has
/// four: with or without a tag, and with or without a source.
const MAX_INDEXES: usize = 4;

/// The messages in the order of the patterns of one class, and then of their arrival.
struct Index {
    class: Class,
    entries: BTreeSet<(u64, u32, u64)>,
}

fn entry(pattern: Pattern, number: u64) -> (u64, u32, u64) {
    (pattern.tag, pattern.source, number)
}

pub struct Unexpected<M> {
    /// Each message with its tag and source, by the number of its arrival.
    messages: BTreeMap<u64, (u64, u32, M)>,
    /// A class is indexed once one of its receives has not matched the oldest message. The one that
    /// was used last is at the end.
    indexes: Vec<Index>,
    arrivals: u64,
}

impl<M> Default for Unexpected<M> {
    fn default() -> Self {
        Self { messages: BTreeMap::new(), indexes: Vec::new(), arrivals: 0 }
    }
}

impl<M> Unexpected<M> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub fn push(&mut self, tag: u64, source: u32, message: M) {
        self.arrivals += 1;
        for Index { class, entries } in &mut self.indexes {
            entries.insert(entry(class.pattern(tag, source), self.arrivals));
        }
        self.messages.insert(self.arrivals, (tag, source, message));
    }

    /// The oldest message that matches.
    pub fn peek(&mut self, pattern: Pattern) -> Option<&M> {
        let number = self.find(pattern)?;
        Some(&self.messages[&number].2)
    }

    /// Removes the oldest message that matches.
    pub fn take(&mut self, pattern: Pattern) -> Option<M> {
        let number = self.find(pattern)?;
        let (tag, source, message) = self.messages.remove(&number)?;
        if self.messages.is_empty() {
            self.indexes.clear();
        }
        for Index { class, entries } in &mut self.indexes {
            entries.remove(&entry(class.pattern(tag, source), number));
        }
        Some(message)
    }

    fn find(&mut self, pattern: Pattern) -> Option<u64> {
        let (&oldest, &(tag, source, _)) = self.messages.first_key_value()?;
        if pattern.class().pattern(tag, source) == pattern {
            return Some(oldest);
        }
        let matches = entry(pattern, 0)..=entry(pattern, u64::MAX);
        self.index(pattern.class()).entries.range(matches).next().map(|&(_, _, number)| number)
    }

    fn index(&mut self, class: Class) -> &Index {
        let index = match self.indexes.iter().position(|index| index.class == class) {
            Some(at) => self.indexes.remove(at),
            None => {
                if self.indexes.len() == MAX_INDEXES {
                    self.indexes.remove(0);
                }
                let entries = self
                    .messages
                    .iter()
                    .map(|(&number, &(tag, source, _))| entry(class.pattern(tag, source), number));
                Index { class, entries: entries.collect() }
            }
        };
        self.indexes.push_mut(index)
    }
}
