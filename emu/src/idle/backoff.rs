//! How long to pause between two polls for what cannot wake a thread, such as a doorbell.
//!
//! After work the thread spins, and then sleeps for longer and longer. Spinning pays only if more
//! work follows soon, so it adapts as KVM's halt polling does: work that follows closely on other
//! work makes the thread more eager, and each lull halves its eagerness.

use std::time::Duration;

use super::Activity;

const FULL_EAGERNESS: u32 = 1024;
/// How long the thread spins at full eagerness.
const LONGEST_SPIN: Duration = Duration::from_millis(2);
/// Finding no work for this long is a lull.
const LULL: Duration = Duration::from_micros(500);
/// With no eagerness, a sleep lasts this many times the time since there was last work.
const SLEEP_PER_QUIET: u32 = 3;
/// Each so much eagerness adds one to what that is divided by, down to about 1/32.
const EAGERNESS_PER_DIVISOR: u32 = 11;
/// Linux's default timer slack. A shorter sleep would last as long.
const TIMER_SLACK: Duration = Duration::from_micros(50);
const SHORTEST_SLEEP: Duration = Duration::from_micros(100);
const LONGEST_SLEEP: Duration = Duration::from_millis(16);
/// The longest sleep just after [`Backoff::expect_work`]. Later it is the time since then, divided
/// by [`WAIT_PER_SLEEP`].
const EXPECTANT_SLEEP: Duration = Duration::from_millis(2);
const WAIT_PER_SLEEP: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pause {
    None,
    Yield,
    Sleep(Duration),
}

pub(crate) struct Backoff {
    eagerness: u32,
    last_work: Duration,
    /// Whether a poll has found a lull since then. Time in which the host did not run the thread
    /// is none.
    is_in_lull: bool,
    expected_at: Duration,
}

impl Backoff {
    /// Every `now` counts from the moment of this call.
    pub fn new() -> Self {
        let (last_work, expected_at) = Default::default();
        Self { eagerness: FULL_EAGERNESS, last_work, is_in_lull: false, expected_at }
    }

    /// Notes a sign that work may follow, such as a firmware command.
    pub fn expect_work(&mut self, now: Duration) {
        self.expected_at = now;
    }

    /// The pause after a poll.
    pub fn after(&mut self, activity: Activity, now: Duration) -> Pause {
        if activity.worked {
            self.eagerness = match std::mem::take(&mut self.is_in_lull) {
                true => self.eagerness / 2,
                false => FULL_EAGERNESS.min(self.eagerness + 1),
            };
            self.last_work = now;
            return Pause::None;
        }
        let quiet = now - self.last_work;
        self.is_in_lull |= quiet >= LULL && !activity.is_stalled;
        let eagerness = if activity.is_stalled { FULL_EAGERNESS } else { self.eagerness };
        if quiet < LONGEST_SPIN * eagerness / FULL_EAGERNESS || activity.due_in < TIMER_SLACK {
            return Pause::Yield;
        }
        let sleep = quiet * SLEEP_PER_QUIET / (1 + eagerness / EAGERNESS_PER_DIVISOR);
        let longest = (now - self.expected_at) / WAIT_PER_SLEEP;
        let longest = longest.clamp(EXPECTANT_SLEEP, LONGEST_SLEEP);
        Pause::Sleep(sleep.clamp(SHORTEST_SLEEP, longest).min(activity.due_in))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const POLL: Duration = Duration::from_micros(2);

    /// A thread on a clock of its own, and what its pauses have cost.
    struct Rig {
        backoff: Backoff,
        now: Duration,
        spun: Duration,
        sleeps: u32,
    }

    impl Rig {
        fn new() -> Self {
            Self { backoff: Backoff::new(), now: Duration::ZERO, spun: Duration::ZERO, sleeps: 0 }
        }

        /// Polls until work that comes after `gap` is found, and says how late that was.
        fn work_after(&mut self, gap: Duration, meanwhile: Activity) -> Duration {
            let due = self.now + gap;
            while self.now < due {
                match self.backoff.after(meanwhile, self.now) {
                    Pause::Sleep(time) => {
                        self.sleeps += 1;
                        self.now += time + TIMER_SLACK;
                    }
                    Pause::None | Pause::Yield => {
                        self.spun += POLL;
                        self.now += POLL;
                    }
                }
            }
            assert_eq!(self.backoff.after(Activity::WORKED, self.now), Pause::None);
            self.now - due
        }

        /// Frames 10 ms apart, each of which is answered by a doorbell.
        fn trickle(&mut self, frames: u32) {
            for _ in 0..frames {
                self.work_after(SECOND / 100, Activity::NONE);
                self.work_after(Duration::from_micros(80), Activity::NONE);
            }
        }

        fn after_trickle() -> Self {
            let mut rig = Self::new();
            rig.trickle(20);
            Self { spun: Duration::ZERO, sleeps: 0, ..rig }
        }
    }

    #[test]
    fn an_idle_second_takes_some_sixty_polls() {
        let mut rig = Rig::after_trickle();
        assert!(rig.work_after(10 * SECOND, Activity::NONE) <= LONGEST_SLEEP + TIMER_SLACK);
        assert!((600..660).contains(&rig.sleeps), "{}", rig.sleeps);
    }

    #[test]
    fn a_trickle_of_frames_takes_a_few_polls_each_and_next_to_no_spinning() {
        let mut rig = Rig::after_trickle();
        rig.trickle(100);
        assert!(rig.sleeps <= 500, "{}", rig.sleeps);
        assert!(rig.spun <= SECOND / 500, "{:?}", rig.spun);
    }

    #[test]
    fn load_brings_spinning_back_and_one_lull_does_not_end_it() {
        for gap in [5, 50, 400].map(Duration::from_micros) {
            let mut rig = Rig::after_trickle();
            (0..FULL_EAGERNESS).for_each(|_| _ = rig.work_after(gap, Activity::NONE));
            let lull = Duration::from_millis(20);
            assert!(rig.work_after(lull, Activity::NONE) <= lull / 25);
            assert!(rig.work_after(gap, Activity::NONE) <= POLL, "{gap:?}");
        }
    }

    #[test]
    fn stalled_work_is_polled_eagerly_and_a_timer_ends_a_sleep() {
        let mut rig = Rig::after_trickle();
        let stalled = Activity { is_stalled: true, ..Activity::NONE };
        assert!(rig.work_after(Duration::from_millis(1), stalled) <= POLL);
        let due_in = Duration::from_millis(3);
        let pause = rig.backoff.after(Activity { due_in, ..Activity::NONE }, rig.now + SECOND);
        assert_eq!(pause, Pause::Sleep(due_in));
    }

    #[test]
    fn a_doorbell_that_follows_a_command_waits_two_milliseconds_at_most() {
        let mut rig = Rig::after_trickle();
        rig.now += SECOND;
        rig.backoff.expect_work(rig.now);
        assert!(rig.work_after(POLL, Activity::NONE) <= EXPECTANT_SLEEP + TIMER_SLACK);
    }
}
