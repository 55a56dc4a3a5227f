//! What a device costs does not grow with the number of devices. This counts the wake-ups of a
//! whole process, so it has one to itself.

use std::time::{Duration, Instant};
use std::{fs, thread};

use cxpmd::{PoolConfig, PortConfig};

const DEVICES: usize = 128;
/// Those of 8 devices, each of which looks for events every 5 ms.
const WAKE_UPS_A_SECOND: f64 = 1600.0;

/// How often the control threads have gone to sleep.
fn control_sleeps() -> u64 {
    let status = |task: fs::DirEntry| fs::read_to_string(task.path().join("status")).ok();
    let sleeps = |status: String| {
        let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        count.unwrap().trim().parse::<u64>().unwrap()
    };
    let tasks = fs::read_dir("/proc/self/task").unwrap().flatten().filter_map(status);
    tasks.filter(|status| status.contains("cx-control")).map(sleeps).sum()
}

#[test]
fn the_last_of_many_ports_takes_no_more_commands_and_idle_ones_share_their_wake_ups() {
    let mut config = PortConfig::default();
    (config.rx_descriptors, config.tx_descriptors) = (64, 64);
    let mut pool = PoolConfig::default();
    pool.buffers = 512;
    let (mut open, mut commands) = (Vec::new(), Vec::new());
    for _ in 0..DEVICES {
        let device = cxpmd::open("emu").unwrap();
        let ethernet = device.open_port(&config, &device.create_pool(&pool).unwrap()).unwrap();
        commands.push(device.model().unwrap().stats().commands);
        open.push((ethernet, device));
    }
    assert!(2 * commands[DEVICES - 1] <= 3 * commands[0], "{commands:?}");

    let (start, before) = (Instant::now(), control_sleeps());
    thread::sleep(Duration::from_secs(1));
    let sleeps = control_sleeps() - before;
    // The rest is for each port's counters, which are read every second.
    let allowed = 2.0 * WAKE_UPS_A_SECOND * start.elapsed().as_secs_f64();
    assert!((1..=allowed as u64).contains(&sleeps), "{sleeps} wake-ups, of {allowed:.0} allowed");
}
