//! Which cards the model thread visits.
//!
//! A doorbell is a plain store and wakes nobody, so every card has to be polled. Those that had
//! work lately, or have some due soon, are visited in each round. The idle ones take turns, so that
//! their number changes neither what a round costs nor what an idle second does.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::idle::Activity;

/// A card is idle if it has had no work for this long, and has none due as soon.
const IDLE_AFTER: Duration = Duration::from_millis(64);
/// The next idle card gets its turn after this time.
const TURN: Duration = Duration::from_micros(125);
/// What stands for a card that another thread had, so that it is tried again soon.
const MISSED: Activity = Activity { due_in: TURN, ..Activity::NONE };

pub(super) type CardId = usize;

pub(super) struct Schedule<Handle> {
    cards: BTreeMap<CardId, Handle>,
    /// The cards that are not idle, and when each last had work, done or due.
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

    /// Visits the cards that are due, and sums up what they did. `visit` gives `None` if another
    /// thread has the card.
    pub fn round(
        &mut self,
        now: Duration,
        mut visit: impl FnMut(&Handle) -> Option<Activity>,
    ) -> Activity {
        self.give_turns(now);
        let mut all = Activity::NONE;
        let mut is_active = |id: &CardId| {
            let activity = visit(&self.cards[id]);
            all = all.and(activity.unwrap_or(MISSED));
            activity.map(|it| it.worked || it.due_in < IDLE_AFTER)
        };
        self.active.retain(|id, last_active| {
            if is_active(id) != Some(false) {
                *last_active = now;
            }
            now - *last_active < IDLE_AFTER
        });
        self.due.retain(|id| {
            let is_active = is_active(id);
            if is_active == Some(true) {
                self.active.insert(*id, now);
            }
            is_active.is_none()
        });
        all
    }

    /// Wakes the next idle cards in turn: a number in proportion to the time since the last round,
    /// and at least one.
    fn give_turns(&mut self, now: Duration) {
        let (mut id, then) = self.last_turn;
        if self.active.len() < self.cards.len() {
            let turns = 1 + (now - then).as_nanos() / TURN.as_nanos();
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

    const NO_WORK: Option<Activity> = Some(Activity::NONE);
    const WORKED: Option<Activity> = Some(Activity::WORKED);
    const SLEEP: Duration = Duration::from_millis(2);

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
            schedule.round(Duration::ZERO, |_| NO_WORK);
            Self { schedule, now: Duration::ZERO, visits: vec![0; cards] }
        }

        /// One round, in which every card but `card` has no work.
        fn round(&mut self, card: CardId, outcome: Option<Activity>) -> Activity {
            self.now += Duration::from_micros(10);
            self.schedule.round(self.now, |&id| {
                self.visits[id] += 1;
                if id == card { outcome } else { NO_WORK }
            })
        }

        fn idle_for(&mut self, time: Duration) {
            let start = self.now;
            for sleeps in 0..time.div_duration_f64(SLEEP) as u32 {
                self.now = start + SLEEP * (sleeps + 1);
                self.round(0, NO_WORK);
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
                    rig.round(card, NO_WORK);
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
        for outcome in [None, WORKED, NO_WORK, None, NO_WORK] {
            rig.round(card, outcome);
        }
        assert_eq!(rig.visits[card], 5);
        rig.idle_for(2 * IDLE_AFTER);
        assert!(rig.schedule.active.is_empty());
    }

    #[test]
    fn a_card_with_work_due_soon_is_visited_in_each_round_and_its_time_is_passed_on() {
        let (mut rig, card) = (Rig::new(1000), 900);
        let waiting = Activity { due_in: IDLE_AFTER / 2, ..Activity::NONE };
        rig.schedule.wake(card);
        for _ in 0..100 {
            rig.now += SLEEP;
            assert_eq!(rig.round(card, Some(waiting)), waiting);
        }
    }

    #[test]
    fn a_removed_card_is_left_alone() {
        let mut rig = Rig::new(3);
        rig.schedule.wake(1);
        rig.round(1, WORKED);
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
