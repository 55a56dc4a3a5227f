//! Both queues against plain lists that are searched from the front.

use super::{ANY_SOURCE, Pattern, Posted, Unexpected};

/// More classes than are indexed at once.
const MASKS: [u64; 5] = [0, 1, 6, 1 << 63, u64::MAX];

#[derive(Clone, Copy)]
struct Wanted {
    tag: u64,
    ignore: u64,
    source: Option<u32>,
}

impl Wanted {
    fn draw(rng: &mut fastrand::Rng, masks: usize) -> Self {
        let (tag, source) = draw_message(rng);
        Self { tag, ignore: MASKS[rng.usize(..masks)], source: rng.bool().then_some(source) }
    }

    fn pattern(self) -> Pattern {
        Pattern::new(self.tag, self.ignore, self.source.unwrap_or(ANY_SOURCE))
    }

    fn accepts(self, (tag, source): (u64, u32)) -> bool {
        self.tag | self.ignore == tag | self.ignore && self.source.is_none_or(|it| it == source)
    }
}

fn draw_message(rng: &mut fastrand::Rng) -> (u64, u32) {
    // The rare high tags put different patterns in one chain.
    let high = if rng.u8(..4) == 0 { rng.u64(..64) << 8 } else { 0 };
    (rng.u64(..8) | rng.u64(..2) << 63 | high, rng.u32(..3))
}

#[test]
fn a_message_takes_the_oldest_receive_that_matches() {
    let mut matches = 0;
    for seed in 0..200 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let masks = rng.usize(1..=MASKS.len());
        let (mut posted, mut list) = (Posted::default(), Vec::new());
        // Some runs begin with enough receives that the table grows.
        let head_start = rng.u32(..1000).saturating_sub(400);
        for number in 0..head_start + 500 {
            match if number < head_start { 0 } else { rng.u8(..20) } {
                0..10 => {
                    let wanted = Wanted::draw(rng, masks);
                    posted.push(wanted.pattern(), number);
                    list.push((wanted, number));
                }
                10 => {
                    let (divisor, limit) = (rng.u32(2..30), [1, usize::MAX][rng.usize(..2)]);
                    let taken = posted.extract(limit, |_, it| it % divisor == 0);
                    let due: Vec<_> =
                        list.iter().map(|it| it.1).filter(|it| it % divisor == 0).collect();
                    assert_eq!(taken.len(), due.len().min(limit), "seed {seed}");
                    assert!(taken.is_sorted() && taken.iter().all(|it| due.contains(it)));
                    list.retain(|it| !taken.contains(&it.1));
                }
                _ => {
                    let message = draw_message(rng);
                    let due = list.iter().position(|it| it.0.accepts(message));
                    if let Some(number) = posted.try_take(message.0, message.1, |it| it % 2 == 0) {
                        assert_eq!(number, list.remove(due.unwrap()).1, "seed {seed}");
                        continue;
                    }
                    let taken = posted.take(message.0, message.1);
                    assert_eq!(taken.map(|it| it.0), due.map(|at| list[at].1), "seed {seed}");
                    matches += usize::from(due.is_some());
                    match taken.zip(due) {
                        Some(((number, place), _)) if rng.u8(..4) == 0 => {
                            posted.put_back(place, number)
                        }
                        Some((_, at)) => _ = list.remove(at),
                        None => {}
                    }
                }
            }
            assert_eq!(posted.has_directed(), list.iter().any(|it| it.0.source.is_some()));
        }
    }
    assert!(matches > 10_000);
}

#[test]
fn a_receive_takes_the_oldest_message_that_matches() {
    let mut matches = 0;
    for seed in 0..200 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let masks = rng.usize(1..=MASKS.len());
        let (mut unexpected, mut list) = (Unexpected::default(), Vec::new());
        for number in 0..500 {
            if rng.u8(..5) < 2 {
                let message = draw_message(rng);
                unexpected.push(message.0, message.1, number);
                list.push((message, number));
                continue;
            }
            let wanted = Wanted::draw(rng, masks);
            let due = list.iter().position(|it| wanted.accepts(it.0));
            assert_eq!(unexpected.peek(wanted.pattern()), due.map(|at| &list[at].1), "seed {seed}");
            assert_eq!(unexpected.take(wanted.pattern()), due.map(|at| list.remove(at).1));
            assert_eq!(unexpected.is_empty(), list.is_empty());
            matches += usize::from(due.is_some());
        }
    }
    assert!(matches > 10_000);
}
