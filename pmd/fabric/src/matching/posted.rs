//! Receives that wait for a message.
//!
//! They are in a chained hash table whose chains keep the order of posting, so the first in a chain
//! that has a pattern is its oldest. A general-purpose map of lists costs three times as much.

use super::{ANY_SOURCE, Class, Pattern};

const NONE: u32 = u32::MAX;
/// So few chains are in use that a lookup seldom meets another pattern.
const CHAINS_PER_NODE: usize = 4;
/// The odd number nearest to 2⁶⁴ over the golden ratio, which spreads counted tags evenly.
const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// A place in the order of posting.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn(u64);

const FREE: Turn = Turn(0);

#[derive(Clone, Copy)]
struct Node<R> {
    pattern: Pattern,
    turn: Turn,
    /// The next of its chain, or of the free list.
    next: u32,
    receive: R,
}

#[derive(Clone, Copy)]
struct Chain {
    head: u32,
    /// Valid unless `head` is [`NONE`].
    tail: u32,
}

/// Where a node is: its chain, the node before it, and its own index.
#[derive(Clone, Copy)]
struct Place(usize, u32, u32);

pub struct Posted<R> {
    chains: Vec<Chain>,
    /// How far to shift a hash for its chain.
    shift: u32,
    nodes: Vec<Node<R>>,
    free: u32,
    len: usize,
    turns: u64,
    /// The class that was posted last. While there is no other, nothing need be counted.
    class: Class,
    /// The other classes that have receives, and how many each has.
    other_classes: Vec<(Class, usize)>,
}

impl<R> Default for Posted<R> {
    fn default() -> Self {
        Self {
            chains: Vec::new(),
            shift: 0,
            nodes: Vec::new(),
            free: NONE,
            len: 0,
            turns: 0,
            class: Pattern::new(0, 0, ANY_SOURCE).class(),
            other_classes: Vec::new(),
        }
    }
}

impl<R: Copy> Posted<R> {
    #[inline(always)]
    fn chain_of(&self, pattern: Pattern) -> usize {
        let source = u64::from(pattern.source).wrapping_mul(MULTIPLIER);
        (pattern.tag.wrapping_add(source).wrapping_mul(MULTIPLIER) >> self.shift) as usize
    }

    /// The fast path of [`Posted::push`]. It returns false if it has done nothing.
    #[inline(always)]
    pub fn try_push(&mut self, pattern: Pattern, receive: R) -> bool {
        let (index, chain) = (self.free, self.chain_of(pattern));
        let (Some(node), Some(chain)) =
            (self.nodes.get_mut(index as usize), self.chains.get_mut(chain))
        else {
            return false;
        };
        if pattern.class() != self.class {
            return false;
        }
        (self.free, self.len, self.turns) = (node.next, self.len + 1, self.turns + 1);
        *node = Node { pattern, turn: Turn(self.turns), next: NONE, receive };
        Self::append(&mut self.nodes, chain, index);
        true
    }

    #[inline(always)]
    fn append(nodes: &mut [Node<R>], chain: &mut Chain, index: u32) {
        if chain.head == NONE {
            chain.head = index;
        } else if let Some(last) = nodes.get_mut(chain.tail as usize) {
            last.next = index;
        }
        chain.tail = index;
    }

    pub fn push(&mut self, pattern: Pattern, receive: R) {
        self.prepare(pattern, receive);
        assert!(self.try_push(pattern, receive));
    }

    /// Undoes the last [`Posted::take`], for a buffer that has room for more messages.
    pub fn put_back(&mut self, (pattern, turn): (Pattern, Turn), receive: R) {
        self.prepare(pattern, receive);
        let (index, chain) = (self.free, self.chain_of(pattern));
        let (node, chain) = (&mut self.nodes[index as usize], &mut self.chains[chain]);
        (self.free, self.len) = (node.next, self.len + 1);
        *node = Node { pattern, turn, next: chain.head, receive };
        *chain = Chain { head: index, tail: if chain.head == NONE { index } else { chain.tail } };
    }

    /// Makes the pattern's class the current one, and sees that a node is free.
    fn prepare(&mut self, pattern: Pattern, receive: R) {
        if pattern.class() != self.class {
            let count = self.current_count();
            self.other_classes.retain(|(class, _)| *class != pattern.class());
            self.other_classes.extend((count > 0).then_some((self.class, count)));
            self.class = pattern.class();
        }
        if self.free == NONE {
            self.grow(Node { pattern, turn: FREE, next: NONE, receive });
        }
    }

    fn current_count(&self) -> usize {
        self.len - self.other_classes.iter().map(|(_, count)| count).sum::<usize>()
    }

    /// Doubles the nodes, and moves each chain's receives in their order.
    #[cold]
    fn grow(&mut self, blank: Node<R>) {
        let len = (2 * self.nodes.len()).max(256);
        for index in self.nodes.len()..len {
            self.nodes
                .push(Node { next: std::mem::replace(&mut self.free, index as u32), ..blank });
        }
        let chains = vec![Chain { head: NONE, tail: NONE }; len * CHAINS_PER_NODE];
        self.shift = u64::BITS - chains.len().ilog2();
        for Chain { head: mut index, .. } in std::mem::replace(&mut self.chains, chains) {
            while let Some(node) = self.nodes.get_mut(index as usize) {
                let (pattern, next) = (node.pattern, std::mem::replace(&mut node.next, NONE));
                let chain = self.chain_of(pattern);
                Self::append(&mut self.nodes, &mut self.chains[chain], index);
                index = next;
            }
        }
    }

    /// The first node in the pattern's chain that `is_wanted`.
    #[inline(always)]
    fn find(
        &self,
        pattern: Pattern,
        is_wanted: impl Fn(&Node<R>) -> bool,
    ) -> Option<(Place, &Node<R>)> {
        let chain = self.chain_of(pattern);
        let (mut previous, mut index) = (NONE, self.chains.get(chain)?.head);
        loop {
            let node = self.nodes.get(index as usize)?;
            if is_wanted(node) {
                return Some((Place(chain, previous, index), node));
            }
            (previous, index) = (index, node.next);
        }
    }

    #[inline(always)]
    fn oldest(&self, pattern: Pattern) -> Option<(Place, &Node<R>)> {
        self.find(pattern, |node| node.pattern == pattern)
    }

    #[inline(always)]
    fn unlink(&mut self, Place(chain, previous, index): Place) {
        let (node, chain) = (&mut self.nodes[index as usize], &mut self.chains[chain]);
        let next = std::mem::replace(&mut node.next, self.free);
        (node.turn, self.free, self.len) = (FREE, index, self.len - 1);
        if previous == NONE {
            chain.head = next;
        } else {
            self.nodes[previous as usize].next = next;
            chain.tail = if next == NONE { previous } else { chain.tail };
        }
    }

    /// The fast path of [`Posted::take`], for a receive that `suits`. `None` says nothing.
    #[inline(always)]
    pub fn try_take(&mut self, tag: u64, source: u32, suits: impl Fn(&R) -> bool) -> Option<R> {
        if !self.other_classes.is_empty() {
            return None;
        }
        let pattern = self.class.pattern(tag, source);
        let chain = self.chain_of(pattern);
        let chain = self.chains.get_mut(chain)?;
        let node = self.nodes.get_mut(chain.head as usize)?;
        // All receives are of one class, and so have one mask.
        if (node.pattern.tag, node.pattern.source) != (pattern.tag, pattern.source) {
            std::hint::cold_path();
            let (place, node) = self.oldest(pattern).filter(|(_, node)| suits(&node.receive))?;
            let receive = node.receive;
            self.unlink(place);
            return Some(receive);
        } else if !suits(&node.receive) {
            return None;
        }
        (chain.head, node.next, self.free) = (node.next, self.free, chain.head);
        (node.turn, self.len) = (FREE, self.len - 1);
        Some(node.receive)
    }

    /// Removes the oldest receive that matches a message, and also returns where it was.
    #[inline(always)]
    pub fn take(&mut self, tag: u64, source: u32) -> Option<(R, (Pattern, Turn))> {
        let mut best = self.oldest(self.class.pattern(tag, source));
        for (class, _) in &self.other_classes {
            let found = self.oldest(class.pattern(tag, source));
            best = best.into_iter().chain(found).min_by_key(|(_, node)| node.turn);
        }
        let (place, &Node { pattern, turn, receive, .. }) = best?;
        self.remove(place, pattern);
        Some((receive, (pattern, turn)))
    }

    #[inline(always)]
    fn remove(&mut self, place: Place, pattern: Pattern) {
        self.unlink(place);
        if let Some(at) = self.other_classes.iter().position(|(class, _)| *class == pattern.class())
        {
            self.other_classes[at].1 -= 1;
            if self.other_classes[at].1 == 0 {
                self.other_classes.swap_remove(at);
            }
        }
    }

    fn in_use(&self) -> impl Iterator<Item = &Node<R>> {
        self.nodes.iter().filter(|node| node.turn != FREE)
    }

    /// Removes up to `limit` receives that `is_chosen` picks, and returns them oldest first. It may
    /// visit all receives.
    pub fn extract(&mut self, limit: usize, is_chosen: impl Fn(Pattern, &R) -> bool) -> Vec<R> {
        let chosen = self.in_use().filter(|node| is_chosen(node.pattern, &node.receive));
        let mut chosen: Vec<_> = chosen.take(limit).copied().collect();
        chosen.sort_by_key(|node| node.turn);
        for &Node { pattern, turn, .. } in &chosen {
            let (place, _) =
                self.find(pattern, |node| node.turn == turn).expect("it is in its chain");
            self.remove(place, pattern);
        }
        chosen.into_iter().map(|node| node.receive).collect()
    }

    /// Whether any receive names its source.
    pub fn has_directed(&self) -> bool {
        let mut classes =
            self.other_classes.iter().copied().chain([(self.class, self.current_count())]);
        classes.any(|(class, count)| class.source_mask == 0 && count > 0)
    }

    /// The sources that receives name, with repeats.
    pub fn sources(&self) -> impl Iterator<Item = u32> {
        let nodes = self.has_directed().then(|| self.in_use()).into_iter().flatten();
        nodes.map(|node| node.pattern.source).filter(|&source| source != ANY_SOURCE)
    }
}
