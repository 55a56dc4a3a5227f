//! The moves with the application's own memory, and with windows.
//!
//! Registered memory is cut into slots, which become buffers and regions like any other. A slot that
//! the driver says is free gets a canary, and so does memory that it has given back.

use std::iter;

use cxpmd::rdma::{Access, Registered, WindowId, WindowPool};

use super::{COLOURS, LEN, Name, Side};
use crate::Tally;
use crate::shelf::{Dice, Shelf, is_all};

const SLOTS: usize = 4;
const WINDOWS: usize = 3;

struct Heap {
    memory: Registered<Vec<u8>>,
    /// Where the first slot starts, so that slots have any alignment.
    skew: usize,
    /// That of each slot that has been seen to be free.
    canaries: [Option<u8>; SLOTS],
}

struct Windows {
    pool: WindowPool,
    /// The latest binding of each window, and its colour.
    bindings: [Option<(WindowId, u8)>; WINDOWS],
}

#[derive(Default)]
pub struct OwnMemory {
    heaps: Shelf<Heap, 3>,
    given_back: Shelf<(Vec<u8>, u8), 3>,
    windows: Shelf<Windows, 2>,
    /// Peers go on using these after they are invalidated.
    pub window_names: Shelf<Name, 3>,
    pub has_deregistered: bool,
}

impl OwnMemory {
    /// Gives a canary to each slot that has become free.
    pub fn mark_free_slots(&mut self, dice: &mut Dice) {
        for Heap { memory, skew, canaries } in self.heaps.iter_mut() {
            for (slot, canary) in canaries.iter_mut().enumerate().filter(|it| it.1.is_none()) {
                if let Ok(bytes) = memory.get_mut(*skew + slot * LEN, LEN) {
                    bytes.fill(*canary.insert(dice.canary()));
                }
            }
        }
    }

    pub fn harmed(&self) -> Option<&'static str> {
        let is_whole = |Heap { memory, skew, canaries }: &Heap| {
            let bytes = |slot| memory.get(skew + slot * LEN, LEN).unwrap();
            (0..SLOTS).all(|slot| canaries[slot].is_none_or(|it| is_all(bytes(slot), it)))
        };
        let slot = !self.heaps.iter().all(is_whole);
        let given_back = self.given_back.iter().any(|(bytes, canary)| !is_all(bytes, *canary));
        slot.then_some("a free slot").or(given_back.then_some("deregistered memory"))
    }
}

impl Side {
    /// Often the very bytes that were registered before.
    pub(super) fn register(&mut self, dice: &mut Dice) {
        let earlier = self.own.given_back.take(dice).filter(|_| dice.one_in(2));
        let bytes = earlier.map_or_else(|| vec![0; (SLOTS + 1) * LEN], |(bytes, _)| bytes);
        let (memory, skew) = (self.rdma.register(bytes).unwrap(), dice.one_of([0, 8, 3]));
        self.own.heaps.add(dice, Heap { memory, skew, canaries: [None; SLOTS] });
    }

    pub(super) fn make_part(&mut self, dice: &mut Dice) -> Option<()> {
        let (heap, slot) = (self.own.heaps.pick(dice)?, dice.below(SLOTS));
        heap.canaries[slot].take()?;
        let offset = heap.skew + slot * LEN;
        if dice.one_in(4) {
            let region = heap.memory.region(offset, LEN, Access::ALL).unwrap();
            self.add_region(dice, region);
        } else {
            let buffer = heap.memory.buffer(offset, LEN).unwrap();
            self.hold(dice, Some(buffer));
        }
        Some(())
    }

    /// Drops the parts that the application holds. Posted ones may still prevent it.
    pub(super) fn deregister(&mut self, dice: &mut Dice) -> Option<()> {
        let heap = self.own.heaps.take(dice)?;
        self.buffers.retain(|(buffer, _)| heap.memory.offset_of(buffer).is_none());
        (0..dice.below(4)).for_each(|_| _ = self.drop_region(dice));
        match heap.memory.deregister() {
            Ok(mut bytes) => {
                let canary = dice.canary();
                bytes.fill(canary);
                self.own.given_back.add(dice, (bytes, canary));
                self.own.has_deregistered = true;
            }
            Err(failed) => self.own.heaps.add(dice, Heap { memory: failed.memory, ..heap }),
        }
        Some(())
    }

    pub(super) fn make_windows(&mut self, dice: &mut Dice) -> Option<()> {
        let pool = self.rdma.create_window_pool(WINDOWS).ok()?;
        self.own.windows.add(dice, Windows { pool, bindings: [None; WINDOWS] });
        Some(())
    }

    /// Binds a buffer or a chain, or a region that may be gone.
    pub(super) fn bind(&mut self, dice: &mut Dice) -> Option<()> {
        let (bound, colour) = if dice.one_in(4) {
            let Name { span, colour, .. } = self.name(dice)?;
            (
                self.own
                    .windows
                    .pick(dice)
                    .zip(span)
                    .map(|(to, it)| (to.pool.bind(it, Access::ALL), to)),
                colour,
            )
        } else {
            let colour = dice.below(COLOURS) as u8;
            let buffer = self.filled(dice, colour)?;
            (self.own.windows.pick(dice).map(|to| (to.pool.bind(buffer, Access::ALL), to)), colour)
        };
        match bound? {
            (Ok(window), windows) => windows.bindings[window.index()] = Some((window, colour)),
            (Err(refused), _) => self.hold(dice, refused.rejected),
        }
        Some(())
    }

    pub(super) fn invalidate(&mut self, dice: &mut Dice) -> Option<()> {
        let Windows { pool, bindings } = self.own.windows.pick(dice)?;
        pool.invalidate(bindings[dice.below(WINDOWS)]?.0).ok()
    }

    pub(super) fn poll_windows(&mut self, dice: &mut Dice, tally: &mut Tally) -> Option<()> {
        let Windows { pool, bindings } = self.own.windows.pick(dice)?;
        let bindings = *bindings;
        for done in iter::from_fn(|| pool.poll()).collect::<Vec<_>>() {
            let (window, colour) = bindings[done.window.index()].unwrap();
            assert_eq!((done.window, done.result), (window, Ok(())));
            if let Some(remote) = done.remote {
                self.own.window_names.add(dice, Name { remote, span: None, colour });
            } else if let Some(chain) = &done.buffer {
                assert!(chain.segments().all(|part| is_all(part, colour)), "a spoilt window");
                tally.note("a buffer taken back from a window");
            }
            self.hold(dice, done.buffer);
        }
        Some(())
    }

    /// Drops or ends something of this file's.
    pub(super) fn destroy_own(&mut self, dice: &mut Dice) -> Option<()> {
        match dice.below(5) {
            0 => self.own.heaps.discard(dice),
            1 => self.own.windows.discard(dice),
            2 => {
                let buffers = self.own.windows.take(dice)?.pool.close().ok()?;
                buffers.into_iter().for_each(|chain| self.hold(dice, Some(chain)));
            }
            _ => self.deregister(dice)?,
        }
        Some(())
    }
}
