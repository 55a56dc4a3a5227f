//! Keeps the transports' timers from expiring only because the model is slow.
//!
//! A card serves thousands of QPs well within one timeout, and never stops. The model is a hundred
//! times slower, and runs only when the host schedules it.

use std::collections::VecDeque;
use std::time::Duration;

/// The most that counts of the time between two steps, besides a sleep that the model chose.
const LONGEST_GAP: Duration = Duration::from_millis(3);
/// Answers this close together are remembered as one.
const GRAIN: Duration = Duration::from_micros(100);
const MAX_ANSWERS: usize = 1024;

/// The time that the transports' timers run on.
#[derive(Default)]
pub(super) struct Clock {
    now: Duration,
    last_step: Duration,
    /// How long the model has meant to sleep since then.
    slept: Duration,
}

impl Clock {
    /// Follows the card's time. In real time, a long gap means that the host did not run the model,
    /// so it counts as [`LONGEST_GAP`] only.
    #[inline]
    pub fn advance(&mut self, to: Duration, is_real_time: bool) {
        let gap = to.saturating_sub(std::mem::replace(&mut self.last_step, to));
        let longest = LONGEST_GAP + std::mem::take(&mut self.slept);
        self.now += if is_real_time { gap.min(longest) } else { gap };
    }

    pub fn note_sleep(&mut self, time: Duration) {
        self.slept += time;
    }

    #[inline]
    pub fn now(&self) -> Duration {
        self.now
    }
}

/// Tells a packet that is still queued from one that is lost.
///
/// Wires and turns are first come, first served, on both cards. So an answer is not late while
/// waits that began earlier are still being answered, and its timeout counts from the last of
/// those. Only a limited number began earlier, so a loss still times out under any amount of
/// traffic.
#[derive(Default)]
pub(super) struct QueueingDelay {
    /// When a wait began, and when it was answered. Both rise from front to back.
    answers: VecDeque<(Duration, Duration)>,
}

impl QueueingDelay {
    /// Notes an answer to a wait that began at `since`.
    #[inline]
    pub fn note_answer(&mut self, since: Duration, now: Duration) {
        while self.answers.pop_back_if(|&mut (began, _)| began >= since).is_some() {}
        if self.answers.back().is_some_and(|&(_, answered)| now - answered < GRAIN) {
            return;
        }
        if self.answers.len() == MAX_ANSWERS {
            self.answers.pop_front();
        }
        self.answers.push_back((since, now));
    }

    /// When the last known wait from `since` or before was answered, or else `since`.
    pub fn cleared(&self, since: Duration) -> Duration {
        let ahead = self.answers.partition_point(|&(began, _)| began <= since);
        ahead.checked_sub(1).map_or(since, |last| self.answers[last].1.max(since))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sleep_counts_in_full_and_a_stall_of_the_host_does_not() {
        let (ms, mut clock) = (Duration::from_millis, Clock::default());
        let times = [(16, 16), (0, 116), (10, 216)].map(|(slept, now)| {
            clock.note_sleep(ms(slept));
            clock.advance(ms(now), true);
            clock.now().as_millis()
        });
        assert_eq!(times, [16, 19, 32]);
    }

    #[test]
    fn only_the_answers_to_older_waits_put_a_timer_off() {
        let ms = Duration::from_millis;
        let mut queueing = QueueingDelay::default();
        for (since, now) in [(1, 10), (5, 20), (19, 21), (3, 30), (29, 31)] {
            queueing.note_answer(ms(since), ms(now));
        }
        let cleared = [0, 1, 2, 3, 20, 29, 40].map(|since| queueing.cleared(ms(since)).as_millis());
        assert_eq!(cleared, [0, 10, 10, 30, 30, 31, 40]);
    }
}
