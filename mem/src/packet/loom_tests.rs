//! Real clones of a real pool, under every interleaving that loom finds with up to two preemptions.
//! A cell stands for the shared bytes, so loom fails a free that is not ordered after every read.
//!
//! The pool has no caches, since loom's threads would share the one of the thread that runs them.

use std::rc::Rc;

use loom::cell::UnsafeCell;
use loom::thread;

use crate::pool::loom_tests::check;
use crate::{Packet, Placement, Pool, PoolConfig, SharedPacket};

/// Two threads each make a packet of one shared payload with `make`, read it and drop it, while
/// the third takes the payload's buffer as soon as it is free.
fn race(make: fn(&Pool, SharedPacket) -> Packet) {
    check(move || {
        let config = |buffers| PoolConfig { buffers, buffer_len: 64, headroom: 0, cache: 0 };
        let [payloads, headers] =
            [1, 4].map(|n| Pool::new(&config(n), Placement::ORDINARY).unwrap());
        let (shared, bytes) =
            (payloads.packet_from(&[7]).unwrap().share(), Rc::new(UnsafeCell::new(())));
        let threads = [make(&headers, shared.clone()), make(&headers, shared)].map(|clone| {
            let bytes = Rc::clone(&bytes);
            thread::spawn(move || {
                bytes.with(|_| assert_eq!(clone.to_vec(), [7]));
                drop(clone);
            })
        });
        if let Some(mut reused) = payloads.alloc() {
            bytes.with_mut(|_| reused.append(1).unwrap().fill(0));
        }
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        // Taking them all also shows a buffer that was freed twice.
        let all = |pool: &Pool| (0..8).map_while(|_| pool.alloc()).collect::<Vec<_>>().len();
        assert_eq!((all(&payloads), all(&headers)), (1, 4));
    });
}

/// One test, because pools are in a table that the whole process shares, and so would two runs of loom.
#[test]
fn shared_bytes_are_freed_once_and_only_after_every_clone_has_read_them() {
    race(|pool, shared| pool.attach(shared).unwrap());
    race(|pool, shared| pool.attach(pool.attach(shared).unwrap().share()).unwrap());
}
