//! A process that forks. It has a test binary of its own, so that no other test's thread holds a
//! lock at the fork.

#![cfg(feature = "emu")]
#![allow(unsafe_code)]

use cxpmd::{Burst, PoolConfig, PortConfig};

/// Runs `child` in a fork, and gives its status from `waitpid`.
fn in_fork(child: impl FnOnce()) -> i32 {
    let mut status = 0;
    // SAFETY: the child ends without returning, and the parent waits for just that child.
    unsafe {
        let id = libc::fork();
        if id == 0 {
            libc::alarm(60);
            libc::prctl(libc::PR_SET_DUMPABLE, 0usize);
            child();
            libc::_exit(0);
        }
        assert_eq!(libc::waitpid(id, &raw mut status, 0), id);
    }
    status
}

#[test]
fn a_child_gets_none_of_the_cards_memory_and_the_parent_forwards_on() {
    const PACKETS: u64 = 20_000;
    let device = cxpmd::open(&format!("emu,gen=64,count={PACKETS}")).unwrap();
    let pool = device.create_pool(&PoolConfig::default()).unwrap();
    let mut ethernet = device.open_port(&PortConfig::default(), &pool).unwrap();
    let mut forward_until = |count| {
        let mut burst = Burst::new(32);
        while ethernet.tx[0].stats().packets < count || !burst.is_empty() {
            ethernet.rx[0].rx_burst(&mut burst).unwrap();
            ethernet.tx[0].tx_burst(&mut burst).unwrap();
            std::thread::yield_now();
        }
    };
    forward_until(PACKETS / 2);

    let mut packet = pool.packet_from(&[1; 64]).unwrap();
    assert_eq!(in_fork(|| {}), 0);
    let touched = in_fork(|| std::hint::black_box(packet.data_mut()).fill(2));
    assert!(libc::WIFSIGNALED(touched) && libc::WTERMSIG(touched) == libc::SIGSEGV);
    assert_eq!(packet.data(), [1; 64]);

    forward_until(PACKETS);
    let model = device.model().unwrap().clone();
    ethernet.tx[0].flush(std::time::Duration::from_secs(60)).unwrap();
    drop(ethernet);
    device.close().unwrap();
    assert_eq!((model.stats().frames_out, model.stats().dma_faults), (PACKETS, 0));
}
