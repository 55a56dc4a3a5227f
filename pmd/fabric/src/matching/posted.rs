//! Receives that wait for a message.

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use slab::Slab;

use super::{Class, Pattern};

/// A place in the order of posting.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn(u64);

struct Node<R> {
    receive: R,
    turn: Turn,
    /// The next receive with the same pattern. The last one's is never read.
    next: u32,
}

/// The receives of one pattern, oldest first.
struct Fifo {
    head: u32,
    tail: u32,
}

pub struct Posted<R> {
    by_pattern: HashMap<Pattern, Fifo>,
    nodes: Slab<Node<R>>,
    /// The classes that have receives, and how many each has.
    classes: Vec<(Class, usize)>,
    turns: u64,
}

impl<R> Default for Posted<R> {
    fn default() -> Self {
        Self { by_pattern: HashMap::new(), nodes: Slab::new(), classes: Vec::new(), turns: 0 }
    }
}

impl<R> Posted<R> {
    #[inline(always)]
    pub fn push(&mut self, pattern: Pattern, receive: R) {
        self.turns += 1;
        let index = self.add_node(pattern, Turn(self.turns), receive);
        match self.by_pattern.entry(pattern) {
            Entry::Vacant(vacant) => _ = vacant.insert(Fifo { head: index, tail: index }),
            Entry::Occupied(mut fifo) => {
                let last = std::mem::replace(&mut fifo.get_mut().tail, index);
                self.nodes[last as usize].next = index;
            }
        }
    }

    /// Undoes the last [`Posted::take`], for a buffer that has room for more messages.
    pub fn put_back(&mut self, (pattern, turn): (Pattern, Turn), receive: R) {
        let index = self.add_node(pattern, turn, receive);
        let fifo = self.by_pattern.entry(pattern).or_insert(Fifo { head: index, tail: index });
        self.nodes[index as usize].next = std::mem::replace(&mut fifo.head, index);
    }

    #[inline(always)]
    fn add_node(&mut self, pattern: Pattern, turn: Turn, receive: R) -> u32 {
        match self.classes.iter_mut().find(|(class, _)| *class == pattern.class()) {
            Some((_, count)) => *count += 1,
            None => self.classes.push((pattern.class(), 1)),
        }
        self.nodes.insert(Node { receive, turn, next: 0 }) as u32
    }

    /// Removes the oldest receive that matches a message, and also returns where it was.
    #[inline(always)]
    pub fn take(&mut self, tag: u64, source: u32) -> Option<(R, (Pattern, Turn))> {
        let class = if self.classes.len() == 1 { 0 } else { self.oldest_class(tag, source)? };
        let pattern = self.classes[class].0.pattern(tag, source);
        let Entry::Occupied(mut fifo) = self.by_pattern.entry(pattern) else { return None };
        let Fifo { head, tail } = *fifo.get();
        let node = self.nodes.remove(head as usize);
        if head == tail {
            fifo.remove();
        } else {
            fifo.get_mut().head = node.next;
        }
        self.uncount(class);
        Some((node.receive, (pattern, node.turn)))
    }

    fn oldest_class(&self, tag: u64, source: u32) -> Option<usize> {
        let heads = self.classes.iter().enumerate().filter_map(|(index, (class, _))| {
            let fifo = self.by_pattern.get(&class.pattern(tag, source))?;
            Some((self.nodes[fifo.head as usize].turn, index))
        });
        heads.min().map(|(_, index)| index)
    }

    #[inline(always)]
    fn uncount(&mut self, class: usize) {
        self.classes[class].1 -= 1;
        if self.classes[class].1 == 0 {
            self.classes.swap_remove(class);
        }
    }

    /// Removes up to `limit` receives that `is_chosen` picks, and returns them oldest first. It may
    /// visit all receives.
    pub fn extract(&mut self, limit: usize, is_chosen: impl Fn(Pattern, &R) -> bool) -> Vec<R> {
        let (mut found, mut emptied) = (Vec::new(), Vec::new());
        for (&pattern, fifo) in &mut self.by_pattern {
            let (mut previous, mut current) = (None, Some(fifo.head));
            while let Some(index) = current.filter(|_| found.len() < limit) {
                let Node { ref receive, next, .. } = self.nodes[index as usize];
                current = (index != fifo.tail).then_some(next);
                if !is_chosen(pattern, receive) {
                    previous = Some(index);
                    continue;
                }
                found.push((pattern, self.nodes.remove(index as usize)));
                match (previous, current) {
                    (None, None) => emptied.push(pattern),
                    (None, Some(next)) => fifo.head = next,
                    (Some(previous), None) => fifo.tail = previous,
                    (Some(previous), Some(next)) => self.nodes[previous as usize].next = next,
                }
            }
            if found.len() == limit {
                break;
            }
        }
        emptied.iter().for_each(|pattern| _ = self.by_pattern.remove(pattern));
        for (pattern, _) in &found {
            let class = self.classes.iter().position(|(class, _)| *class == pattern.class());
            self.uncount(class.expect("a receive's class is counted"));
        }
        found.sort_by_key(|(_, node)| node.turn);
        found.into_iter().map(|(_, node)| node.receive).collect()
    }

    /// Whether any receive names its source.
    pub fn has_directed(&self) -> bool {
        self.classes.iter().any(|(class, _)| class.source_mask == 0)
    }

    /// The sources that receives name, with repeats.
    pub fn sources(&self) -> impl Iterator<Item = u32> {
        let patterns = self.has_directed().then(|| self.by_pattern.keys()).into_iter().flatten();
        patterns.map(|pattern| pattern.source).filter(|&source| source != super::ANY_SOURCE)
    }
}
