//! A stream's rate as time went on, from which come both the plot's curve and the peak.
//!
//! Completions are seen in bursts, so a count of them over a short time can show any rate at all.
//! But the work that was truly done lies between two bounds: what has been seen to complete, and
//! what may have. The curve is the steadiest path between them, that of a string pulled taut. It
//! is fast only where the stream must have been, and flat where the stream stalled.

use std::time::Duration;

use super::statistics::{Rate, nanos};

/// Marks are thinned out so that a run has at least this many, if it gives them.
const RESOLUTION: u32 = 128;
/// Thinning keeps two marks at most for each part of the run.
const MAX_MARKS: usize = 4 * RESOLUTION as usize;

/// The bounds of the operations that were done at one time.
#[derive(Clone, Copy, Default)]
struct Mark {
    time: Duration,
    least: u64,
    most: u64,
}

/// Marks that are spread evenly over a stream of any length, and at both ends of each long pause.
pub struct Timeline {
    marks: Vec<Mark>,
    /// The next look narrows its bounds, and says whether a pause began with it.
    latest: Mark,
    spacing: Duration,
}

impl Timeline {
    pub fn new() -> Self {
        let marks = Vec::with_capacity(MAX_MARKS);
        Self { marks, latest: Mark::default(), spacing: Duration::ZERO }
    }

    /// Notes a look at the stream. So many operations may be done and `unseen` by any look.
    #[inline]
    pub fn note(&mut self, time: Duration, posted: u64, completed: u64, unseen: u64) {
        let next = Mark { time, least: completed, most: posted };
        let mut mark = std::mem::replace(&mut self.latest, next);
        if is_worth_keeping(self.marks.last(), mark, time, self.spacing) {
            mark.most = mark.most.min(completed.saturating_add(unseen));
            self.marks.push(mark);
            if self.marks.len() == MAX_MARKS {
                self.thin_out();
            }
        }
    }

    #[cold]
    fn thin_out(&mut self) {
        self.spacing = self.latest.time / RESOLUTION + Duration::from_nanos(1);
        let mut kept = 0;
        for index in 0..self.marks.len() {
            let (mark, next) = (self.marks[index], self.marks.get(index + 1));
            let next = next.unwrap_or(&self.latest).time;
            if is_worth_keeping(self.marks[..kept].last(), mark, next, self.spacing) {
                self.marks[kept] = mark;
                kept += 1;
            }
        }
        self.marks.truncate(kept);
    }

    /// The whole stream as stretches of one rate each, in order.
    pub fn slices(mut self) -> Vec<Rate> {
        self.marks.push(Mark { most: self.latest.least, ..self.latest });
        let (mut slices, mut rest, mut done) = (Vec::new(), &self.marks[..], 0);
        while rest.len() > 1 {
            let (bend, slice) = next_bend(rest, done);
            slices.push(slice);
            (rest, done) = (&rest[bend..], done + slice.operations);
        }
        slices
    }
}

#[inline]
fn is_worth_keeping(last: Option<&Mark>, mark: Mark, next: Duration, spacing: Duration) -> bool {
    last.is_none_or(|last| mark.time - last.time >= spacing || next - mark.time >= spacing)
}

/// The mark to which a taut string runs straight from `done` at the first, and its rate so far.
fn next_bend(marks: &[Mark], done: u64) -> (usize, Rate) {
    let towards = |index: usize, count: u64| {
        let time = marks[index].time - marks[0].time;
        (index, Rate { operations: count.saturating_sub(done), nanos: nanos(time) })
    };
    let exceeds = |one: (usize, Rate), other: (usize, Rate)| one.1.compare(&other.1).is_gt();
    let (mut slowest, mut fastest) = (towards(1, marks[1].least), towards(1, marks[1].most));
    for (index, mark) in marks.iter().enumerate().skip(2) {
        let (low, high) = (towards(index, mark.least), towards(index, mark.most));
        if exceeds(low, fastest) {
            return fastest;
        } else if exceeds(slowest, high) {
            return slowest;
        }
        if !exceeds(slowest, low) {
            slowest = low;
        }
        if !exceeds(high, fastest) {
            fastest = high;
        }
    }
    slowest
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEPTH: u64 = 128;

    /// Each look is a time in microseconds and what has completed. The slices add up to the whole.
    fn slices(looks: impl IntoIterator<Item = (u64, u64)>, unseen: u64) -> Vec<Rate> {
        let (mut timeline, mut end) = (Timeline::new(), (0, 0));
        for (time, completed) in looks {
            timeline.note(Duration::from_micros(time), end.1 + DEPTH, completed, unseen);
            end = (time, completed);
        }
        assert_eq!(timeline.marks.capacity(), MAX_MARKS);
        let slices = timeline.slices();
        let sum = |part: fn(&Rate) -> u64| slices.iter().map(part).sum::<u64>();
        assert_eq!((sum(|slice| slice.nanos) / 1000, sum(|slice| slice.operations)), end);
        slices
    }

    #[test]
    fn bursts_of_completions_from_a_steady_card_make_no_peak() {
        // One operation a microsecond, seen in pairs of bursts a microsecond apart.
        let looks =
            (1..=50).flat_map(|turn| [(100 * turn - 1, 100 * turn - 60), (100 * turn, 100 * turn)]);
        assert_eq!(slices(looks, 60), [Rate { operations: 5000, nanos: 5_000_000 }]);
    }

    #[test]
    fn a_stall_has_its_place_and_its_length_in_a_run_of_any_length() {
        for count in [200, 100_000] {
            let (before, stall) = (count / 3, count / 2);
            let looks =
                (1..=count).map(|done| (done + if done > before { stall } else { 0 }, done));
            let slices = slices(looks, 1);
            let (stalled, running): (Vec<Rate>, _) =
                slices.iter().partition(|slice| slice.millions_a_second() < 0.05);
            let length = stalled.iter().map(|slice| slice.nanos / 1000).sum::<u64>();
            assert!(length.abs_diff(stall) <= 1 && slices[0].nanos / 1000 == before, "{slices:?}");
            let is_steady = |slice: &Rate| (0.95..=1.0).contains(&slice.millions_a_second());
            assert!(running.iter().all(is_steady), "{slices:?}");
        }
    }

    #[test]
    fn the_path_stays_between_its_bounds() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut look = (0, 0);
            let mut next = |_| {
                let longest = if random.u8(..20) == 0 { 5000 } else { 10 };
                look = (look.0 + random.u64(1..longest), look.1 + random.u64(1..DEPTH));
                look
            };
            let looks: Vec<_> = (0..1 + seed * 10).map(&mut next).collect();
            let mut bend = (0, 0);
            for slice in slices(looks.clone(), 5) {
                bend = (bend.0 + slice.nanos / 1000, bend.1 + slice.operations);
                let at = looks.binary_search_by_key(&bend.0, |look| look.0).unwrap();
                let most = looks.get(at + 1).map_or(looks[at].1, |next| next.1 + 5);
                assert!((looks[at].1..=most).contains(&bend.1), "seed {seed}");
            }
        }
    }
}
