//! Where a new group goes among the indices of a flow table, and which groups make way for it.
//!
//! This is list labelling, as in a packed-memory array: widen a window around the place until the
//! groups in it are sparse enough, and spread those out. A wider window must be sparser, so a
//! costly move is followed by many insertions that need none.

use std::ops::Range;

/// While fewer indices than this are in use, all groups are spread at once. That is cheap, and fits
/// the layout to the priorities in use before there are many rules to move.
pub(super) const FEW: usize = 128;
/// When a new rule has the highest or lowest priority so far, room is left beyond it for this
/// fraction of the range of priorities.
const MARGIN: f64 = 0.25;

/// A group, as seen from the place of a new one.
#[derive(Clone, Debug)]
pub(super) struct Neighbour<T> {
    pub id: T,
    pub indices: Range<usize>,
    /// How much later it ranks than the new one, if both hold rules.
    pub distance: Option<f64>,
}

/// The free indices between two groups.
pub(super) fn gap<T>(
    below: Option<&Neighbour<T>>,
    above: Option<&Neighbour<T>>,
    size: usize,
) -> Range<usize> {
    below.map_or(0, |it| it.indices.end)..above.map_or(size, |it| it.indices.start)
}

/// How far into its gap a new group goes, from 0 to 1. A rule leaves room on each side in
/// proportion to the priorities that could still come there. One that is the first or the last so
/// far stands close to its neighbour, since rules often come in order.
pub(super) fn position<T>(below: Option<&Neighbour<T>>, above: Option<&Neighbour<T>>) -> f64 {
    match [below, above].map(|side| side?.distance) {
        [Some(low), Some(high)] if low < high => low / (low - high),
        [Some(_), None] => 0.0,
        [None, Some(_)] => 1.0,
        _ => 0.5,
    }
}

/// The groups to move, each with its new first index, to free `len` indices between `below` and
/// `above`. Those iterate outwards from the gap. In the order returned, no move passes or overlaps
/// another group. `used` of the table's `size` indices are in groups. `None` if no moves make room.
pub(super) fn make_way<T: Copy>(
    below: impl Iterator<Item = Neighbour<T>>,
    above: impl Iterator<Item = Neighbour<T>>,
    len: usize,
    used: usize,
    size: usize,
) -> Option<Vec<(T, usize)>> {
    let (mut below, mut above) = (below.peekable(), above.peekable());
    let (mut lower, mut upper, mut taken) = (Vec::new(), Vec::new(), [0, 0]);
    let first_level = if used < FEW { size.ilog2() } else { 0 };
    // `reach` counts indices and not groups, so a large group moves only along with as many others.
    for reach in (first_level..=size.ilog2()).map(|level| 1 << level) {
        while let Some(group) = below.next_if(|it| taken[0] + it.indices.len() <= reach) {
            taken[0] += group.indices.len();
            lower.push(group);
        }
        while let Some(group) = above.next_if(|it| taken[1] + it.indices.len() <= reach) {
            taken[1] += group.indices.len();
            upper.push(group);
        }
        let (walls, filled) = ([below.peek(), above.peek()], taken[0] + taken[1] + len);
        let window = gap(walls[0], walls[1], size);
        let is_sparse = filled as f64 <= densest(filled, used + len, size) * window.len() as f64;
        if filled > window.len() || !(is_sparse || window.len() == size) {
            continue;
        }
        let mut groups: Vec<_> = lower.iter().rev().chain(&upper).cloned().collect();
        let walls = walls.map(|wall| wall?.distance);
        let targets = spread(&groups, (lower.len(), len), &window, walls);
        let moves = approach(&mut groups, &targets, &window);
        let (lower, upper) = groups.split_at(lower.len());
        let free = gap(lower.last(), upper.first(), size);
        if free.end.min(window.end) - free.start.max(window.start) >= len {
            return Some(moves);
        }
    }
    None
}

/// The highest density that is accepted for a window with `filled` indices in use. It falls from 1,
/// for a single index, to the density of the whole table, for all `used`.
fn densest(filled: usize, used: usize, size: usize) -> f64 {
    (used as f64 / size as f64).powf((filled as f64).log(used as f64).powi(2))
}

/// The target first index of each of `groups`, with a new group of `len` indices at `place` in the
/// list. Half of the free indices are shared out by the groups' sizes, which works for rules in any
/// order. The other half go by the gaps in priority, where new rules are most likely.
fn spread<T>(
    groups: &[Neighbour<T>],
    (place, len): (usize, usize),
    window: &Range<usize>,
    walls: [Option<f64>; 2],
) -> Vec<usize> {
    let distances = || groups.iter().filter_map(|group| group.distance);
    let (least, most) = (distances().fold(0.0, f64::min), distances().fold(0.0, f64::max));
    let margin = (most - least) * MARGIN;
    let (low, high) =
        (walls[0].unwrap_or(least.min(-margin)), walls[1].unwrap_or(most.max(margin)));
    let filled = groups.iter().map(|group| group.indices.len()).sum::<usize>() + len;
    let mut before = 0;
    let target = |(at, group): (usize, &Neighbour<T>)| {
        let start = before + if at >= place { len } else { 0 };
        before += group.indices.len();
        let by_size = (start as f64 + group.indices.len() as f64 / 2.0) / filled as f64;
        let by_priority = match group.distance {
            _ if low >= high => by_size,
            Some(distance) => (distance - low) / (high - low),
            None => 1.0,
        };
        let share = (by_size + by_priority) / 2.0;
        window.start + start + ((window.len() - filled) as f64 * share) as usize
    };
    groups.iter().enumerate().map(target).collect()
}

/// Brings each group as near to its target as the others allow. One whose new indices would
/// overlap its old ones stays, since for a moment it exists in both places.
fn approach<T: Copy>(
    groups: &mut [Neighbour<T>],
    targets: &[usize],
    window: &Range<usize>,
) -> Vec<(T, usize)> {
    let (mut moves, mut floor, mut ceiling) = (Vec::new(), window.start, window.end);
    for (Neighbour { id, indices, .. }, &target) in groups.iter_mut().zip(targets) {
        let start = floor.max(target);
        if start + indices.len() <= indices.start {
            *indices = start..start + indices.len();
            moves.push((*id, start));
        }
        floor = indices.end;
    }
    for (Neighbour { id, indices, .. }, &target) in groups.iter_mut().zip(targets).rev() {
        let start = (ceiling - indices.len()).min(target);
        if start >= indices.end {
            *indices = start..start + indices.len();
            moves.push((*id, start));
        }
        ceiling = indices.start;
    }
    moves
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn moves_keep_the_order_overlap_nothing_and_open_the_gap(
            shapes in prop::collection::vec((0..3usize, 1..9usize, 0..50u8), 1..80),
            place in any::<prop::sample::Index>(),
            len in 1..12usize,
        ) {
            let (size, place) = (4096, place.index(shapes.len() + 1));
            let rank = |at: usize| shapes[..at].iter().map(|it| f64::from(it.2)).sum::<f64>();
            let mut groups: Vec<Neighbour<usize>> = Vec::new();
            for (id, &(free, len, _)) in shapes.iter().enumerate() {
                let start = groups.last().map_or(0, |last| last.indices.end) + free;
                let distance = Some(rank(id) - rank(place));
                groups.push(Neighbour { id, indices: start..start + len, distance });
            }
            let used = groups.iter().map(|group| group.indices.len()).sum();
            let (below, above) = groups.split_at(place);
            let moves = make_way(below.iter().rev().cloned(), above.iter().cloned(), len, used, size);
            // Without them, the table is built anew.
            prop_assume!(moves.is_some());
            for (id, start) in moves.unwrap() {
                let (old, room) = (&groups[id].indices, gap(groups[..id].last(), groups.get(id + 1), size));
                let new = start..start + old.len();
                prop_assert!(room.start <= new.start && new.end <= room.end);
                prop_assert!(new.end <= old.start || old.end <= new.start);
                groups[id].indices = new;
            }
            prop_assert!(gap(groups[..place].last(), groups.get(place), size).len() >= len);
        }
    }
}
