//! Random choices, and the objects that they are made among.

use std::any::Any;
use std::ops::{Deref, DerefMut};

pub struct Dice {
    random: fastrand::Rng,
    /// The driver cannot tell these from values given to `mem::forget`, until the life is over.
    forgotten: Vec<Box<dyn Any>>,
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), forgotten: Vec::new() }
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.random.usize(..limit)
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn one_of<T: Copy, const LEN: usize>(&mut self, choices: [T; LEN]) -> T {
        choices[self.below(LEN)]
    }

    /// A byte that no peer sends and no fresh memory has.
    pub fn canary(&mut self) -> u8 {
        self.random.u8(0x80..)
    }
}

/// Moves, and how likely each is in one life.
pub struct Habits<T>(Vec<T>);

impl<T: Copy> Habits<T> {
    /// Each life has its own mix. Faults that need one move many times, or another hardly ever,
    /// would stay hidden under a fixed one.
    pub fn new(dice: &mut Dice, weights: &[(T, usize)]) -> Self {
        let repeat = |&(choice, weight)| vec![choice; weight * dice.one_of([1, 4, 4, 16])];
        Self(weights.iter().flat_map(repeat).collect())
    }

    pub fn next(&self, dice: &mut Dice) -> T {
        self.0[dice.below(self.0.len())]
    }
}

/// Up to `MOST` objects of one kind. Few, so that each is used often and its memory soon reused.
pub struct Shelf<T, const MOST: usize>(Vec<T>);

impl<T, const MOST: usize> Default for Shelf<T, MOST> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: 'static, const MOST: usize> Shelf<T, MOST> {
    pub fn add(&mut self, dice: &mut Dice, object: T) {
        if self.len() == MOST {
            self.discard(dice);
        }
        self.0.push(object);
    }

    pub fn pick(&mut self, dice: &mut Dice) -> Option<&mut T> {
        let index = dice.below(self.len().max(1));
        self.get_mut(index)
    }

    pub fn take(&mut self, dice: &mut Dice) -> Option<T> {
        (!self.is_empty()).then(|| self.0.swap_remove(dice.below(self.0.len())))
    }

    pub fn retain(&mut self, keep: impl FnMut(&T) -> bool) {
        self.0.retain(keep);
    }

    /// Drops one, or now and then forgets it.
    pub fn discard(&mut self, dice: &mut Dice) {
        if let Some(object) = self.take(dice).filter(|_| dice.one_in(20)) {
            dice.forgotten.push(Box::new(object));
        }
    }
}

impl<T, const MOST: usize> Deref for Shelf<T, MOST> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T, const MOST: usize> DerefMut for Shelf<T, MOST> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

/// Whether all of `bytes` are `canary`. A comparison of slices is fast in any build.
pub fn is_all(bytes: &[u8], canary: u8) -> bool {
    bytes.chunks(256).all(|chunk| *chunk == [canary; 256][..chunk.len()])
}
