//! The depot and the groups, under every interleaving that loom finds with up to two preemptions.
//!
//! Each buffer has a cell that stands for its bytes, so loom also fails a hand-over that does not
//! order one owner's writes before the next one's.
//!
//! Run with `RUSTFLAGS='--cfg loom' cargo test -p cxpmd-mem --lib --target-dir target/loom`.

use std::rc::Rc;

use loom::cell::UnsafeCell;
use loom::thread::{self, JoinHandle};

use super::depot::Depot;
use super::geometry::Geometry;
use super::groups::Groups;

struct Shared<T> {
    free: T,
    geometry: Geometry,
    bytes: Vec<UnsafeCell<()>>,
}

impl<T: 'static> Shared<T> {
    fn new(buffers: usize, free: impl FnOnce(&Geometry) -> T) -> Rc<Self> {
        let geometry = Geometry::new(1 << 48, 64, buffers, 8, 32).unwrap();
        let bytes = (0..buffers).map(|_| UnsafeCell::new(())).collect();
        Rc::new(Self { free: free(&geometry), geometry, bytes })
    }

    fn write_to(&self, buffers: &[u64]) {
        for &buffer in buffers {
            self.bytes[self.geometry.index_of(buffer)].with_mut(|_| ());
        }
    }

    fn all(&self) -> Vec<u64> {
        (0..self.geometry.buffers).map(|index| self.geometry.buffer(index)).collect()
    }

    fn spawn<R: 'static>(
        self: &Rc<Self>,
        work: impl FnOnce(&Self) -> R + 'static,
    ) -> JoinHandle<R> {
        let shared = Rc::clone(self);
        thread::spawn(move || work(&shared))
    }
}

impl Shared<Depot> {
    fn take(&self, count: usize) -> Vec<u64> {
        let mut buffers = vec![0; count];
        let taken = self.free.take(&self.geometry, &mut buffers);
        buffers.truncate(taken);
        self.write_to(&buffers);
        buffers
    }

    fn put(&self, buffers: &[u64]) {
        self.write_to(buffers);
        self.free.put(&self.geometry, buffers).count();
    }

    /// What is still in the depot and what is `held` must be each buffer, once.
    fn assert_each_buffer_once(&self, mut held: Vec<u64>) {
        assert_eq!(self.free.len() + held.len(), self.geometry.buffers);
        held.extend(self.take(self.geometry.buffers + 1));
        held.sort_unstable();
        assert_eq!(held, self.all());
    }
}

pub(crate) fn check(test: impl Fn() + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(2);
    model.check(test);
}

#[test]
fn threads_that_take_and_put_neither_share_nor_lose_a_buffer() {
    // Whole magazines, singles from an opened one, and one of each.
    for (one, other) in [(2, 2), (1, 1), (1, 2), (3, 2)] {
        check(move || {
            let depot = Shared::new(4, Depot::filled);
            let cycle = move |depot: &Shared<Depot>, count| {
                depot.put(&depot.take(count));
                depot.take(1)
            };
            let thread = depot.spawn(move |depot| cycle(depot, other));
            let held = [cycle(&depot, one), thread.join().unwrap()].concat();
            depot.assert_each_buffer_once(held);
        });
    }
}

#[test]
fn a_slow_pop_is_safe_from_aba() {
    check(|| {
        let depot = Shared::new(3, |geometry| Depot::new(geometry.buffers));
        depot.all().chunks(1).for_each(|single| depot.put(single));
        let slow = depot.spawn(|depot| depot.take(1));
        let (first, second) = (depot.take(1), depot.take(1));
        depot.put(&first);
        depot.assert_each_buffer_once([second, slow.join().unwrap()].concat());
    });
}

#[test]
fn a_full_count_means_that_no_thread_still_uses_the_memory() {
    check(|| {
        let depot = Shared::new(3, Depot::filled);
        let threads =
            [depot.take(2), depot.take(1)].map(|held| depot.spawn(move |depot| depot.put(&held)));
        if depot.free.len() == 3 {
            depot.write_to(&depot.all());
        }
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        depot.assert_each_buffer_once(Vec::new());
    });
}

#[test]
fn a_group_is_taken_again_only_after_all_its_members_are_back() {
    check(|| {
        let groups = Shared::new(2 + Groups::GUARDS, |geometry| Groups::new(geometry, 2));
        let mut members = [0; 2];
        assert_eq!(groups.free.take(&mut members), 2);
        let threads = members.map(|member| {
            groups.spawn(move |groups| {
                groups.write_to(&[member]);
                if let Some(group) = groups.free.first_run(&[member]).release() {
                    groups.free.put(group).count();
                }
            })
        });
        let mut again = [0; 2];
        while groups.free.take(&mut again) == 0 {
            thread::yield_now();
        }
        groups.write_to(&again);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(again, members);
        assert_eq!(groups.free.available(), 0);
    });
}
