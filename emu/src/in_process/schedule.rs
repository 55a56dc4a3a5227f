//! Which cards the model thread visits, and how long it sleeps.
//!
//! A doorbell is a plain store and wakes nobody, so every card has to be polled. Those that had
//! work lately are visited in each round. The idle ones take turns, so that their number changes
//! neither what a round costs nor what an idle second does.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// With no work for this long, the thread starts to sleep.
const SPIN: Duration = Duration::from_millis(2);
/// A sleep lasts the time since there was last work, divided by this.
const IDLE_PER_SLEEP: u32 = 32;
const LONGEST_SLEEP: Duration = Duration::from_millis(2);
/// A card is idle once the thread would sleep its longest for it.
const IDLE_AFTER: Duration = LONGEST_SLEEP.saturating_mul(IDLE_PER_SLEEP);
/// This many idle cards are visited in the time of the longest sleep.
const TURNS_PER_SLEEP: u128 = 16;

pub(super) type CardId = usize;

/// What came of visiting a card.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Visit {
    Worked,
    NoWork,
    /// Another thread had it.
    Missed,
}

pub(super) enum Pause {
    None,
    Yield,
    Sleep(Duration),
}

pub(super) struct Schedule<Handle> {
    cards: BTreeMap<CardId, Handle>,
    /// The cards that are not idle, and when each last had work.
    active: BTreeMap<CardId, Duration>,
    /// Idle cards that are to be visited in the next round.
    due: BTreeSet<CardId>,
    /// The card whose turn came last, and when.
    last_turn: (CardId, Duration),
}

impl<Handle> Schedule<Handle> {
    pub fn new() -> Self {
        Self {
            cards: BTreeMap::new(),
            active: BTreeMap::new(),
            due: BTreeSet::new(),
            last_turn: (0, Duration::ZERO),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.cards.is_empty()
    }

    pub fn add(&mut self, id: CardId, card: Handle) {
        self.cards.insert(id, card);
        self.wake(id);
    }

    pub fn remove(&mut self, id: CardId) {
        self.cards.remove(&id);
        self.active.remove(&id);
        self.due.remove(&id);
    }

    /// Has the next round visit the card, if it is one of these.
    pub fn wake(&mut self, id: CardId) {
        if self.cards.contains_key(&id) && !self.active.contains_key(&id) {
            self.due.insert(id);
        }
    }

    pub fn round(&mut self, now: Duration, mut visit: impl FnMut(&Handle) -> Visit) -> Pause {
        self.give_turns(now);
        self.active.retain(|id, last_work| match visit(&self.cards[id]) {
            Visit::Worked => {
                *last_work = now;
                true
            }
            Visit::NoWork => now - *last_work < IDLE_AFTER,
            Visit::Missed => true,
        });
        self.due.retain(|&id| {
            let outcome = visit(&self.cards[&id]);
            if outcome == Visit::Worked {
                self.active.insert(id, now);
            }
            outcome == Visit::Missed
        });
        match self.active.values().max().map_or(IDLE_AFTER, |&last_work| now - last_work) {
            Duration::ZERO => Pause::None,
            idle if idle < SPIN => Pause::Yield,
            idle => Pause::Sleep((idle / IDLE_PER_SLEEP).min(LONGEST_SLEEP)),
        }
    }

    /// Wakes the next idle cards in turn: a number in proportion to the time since the last round,
    /// and at least one.
    fn give_turns(&mut self, now: Duration) {
        let (mut id, then) = self.last_turn;
        if self.active.len() < self.cards.len() {
            let turns = 1 + (now - then).as_nanos() * TURNS_PER_SLEEP / LONGEST_SLEEP.as_nanos();
            for _ in 0..turns.min(self.cards.len() as u128) {
                let next = self.cards.range(id + 1..).chain(&self.cards).next();
                id = next.map_or(id, |(&next, _)| next);
                self.wake(id);
            }
        }
        self.last_turn = (id, now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs a schedule whose cards are their own ids, and counts the visits to each.
    struct Rig {
        schedule: Schedule<CardId>,
        now: Duration,
        visits: Vec<u64>,
    }

    impl Rig {
        fn new(cards: usize) -> Self {
            let mut schedule = Schedule::new();
            (0..cards).for_each(|id| schedule.add(id, id));
            schedule.round(Duration::ZERO, |_| Visit::NoWork);
            Self { schedule, now: Duration::ZERO, visits: vec![0; cards] }
        }

        /// One round, in which every card but `card` has no work, and the pause after it.
        fn round(&mut self, card: CardId, outcome: Visit) {
            let pause = self.schedule.round(self.now, |&id| {
                self.visits[id] += 1;
                if id == card { outcome } else { Visit::NoWork }
            });
            self.now += match pause {
                Pause::Sleep(time) => time,
                Pause::None | Pause::Yield => Duration::from_micros(10),
            };
        }

        fn idle_for(&mut self, time: Duration) {
            let end = self.now + time;
            while self.now < end {
                self.round(0, Visit::NoWork);
            }
        }
    }

    #[test]
    fn starting_ten_times_the_cards_takes_at_most_15_times_the_visits() {
        let visits = |cards| {
            let mut rig = Rig::new(cards);
            for card in 0..cards {
                for _command in 0..100 {
                    rig.schedule.wake(card);
                    rig.round(card, Visit::NoWork);
                }
            }
            rig.visits.iter().sum::<u64>()
        };
        assert!(visits(500) <= 15 * visits(50));
    }

    #[test]
    fn idle_cards_take_even_turns_and_a_few_get_one_after_each_sleep() {
        for (cards, turns) in [(1, 500), (16, 500), (170, 50)] {
            let mut rig = Rig::new(cards);
            rig.idle_for(Duration::from_secs(1));
            assert!(rig.visits.iter().all(|visits| visits.abs_diff(turns) <= 1), "{cards}");
        }
    }

    #[test]
    fn a_card_is_visited_in_each_round_from_its_waking_until_it_is_idle_again() {
        let (mut rig, card) = (Rig::new(1000), 900);
        rig.schedule.wake(card);
        for outcome in [Visit::Missed, Visit::Worked, Visit::NoWork, Visit::Missed, Visit::NoWork] {
            rig.round(card, outcome);
        }
        assert_eq!(rig.visits[card], 5);
        rig.idle_for(2 * IDLE_AFTER);
        assert!(rig.schedule.active.is_empty());
    }

    #[test]
    fn a_removed_card_is_left_alone() {
        let mut rig = Rig::new(3);
        rig.schedule.wake(1);
        rig.round(1, Visit::Worked);
        rig.schedule.wake(2);
        rig.visits.fill(0);
        for card in [1, 2] {
            rig.schedule.remove(card);
            rig.schedule.wake(card);
        }
        rig.idle_for(IDLE_AFTER);
        assert!(rig.visits[0] > 0 && rig.visits[1..] == [0, 0]);
    }
}
