use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use cxpmd::emu::Model;
use cxpmd::{Burst, Pool, Waitable};
use cxpmd_testkit::driver::frames::udp;
use rustix::event::{PollFd, PollFlags, poll};

use crate::rig::TICK;

/// A wait that takes this long has lost its wake-up.
pub const LONG: Duration = Duration::from_secs(30);

/// Whether the queue's descriptor is readable, or becomes so within `limit`.
pub fn wakes_within(queue: &dyn Waitable, limit: Duration) -> bool {
    let (fd, limit) = (queue.fd().unwrap(), limit.try_into().unwrap());
    poll(&mut [PollFd::new(&fd, PollFlags::IN)], Some(&limit)).unwrap() == 1
}

pub fn is_woken(queue: &dyn Waitable) -> bool {
    wakes_within(queue, Duration::ZERO)
}

/// Arms a queue that has no work, and checks that it could sleep.
#[track_caller]
pub fn fall_asleep(queue: &mut dyn Waitable) {
    assert!(queue.arm().unwrap(), "it has work");
    assert!(!is_woken(queue), "it is woken for nothing");
}

pub fn burst_of(pool: &Pool, count: u32) -> Burst {
    let mut burst = Burst::new(count as usize);
    (0..count).for_each(|serial| burst.push(pool.packet_from(&udp(64, serial)).unwrap()).unwrap());
    burst
}

/// Runs `work` while another thread steps the models as fast as it can.
pub fn while_stepping<T>(models: &[Model], work: impl FnOnce() -> T) -> T {
    struct Done<'a>(&'a AtomicBool);
    impl Drop for Done<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let _done = Done(&is_done);
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                models.iter().for_each(|model| _ = model.step(TICK));
            }
        });
        work()
    })
}
