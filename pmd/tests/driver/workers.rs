//! Pinned threads.

use cxpmd::{Error, Worker};

fn own_status(field: &str) -> String {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    status.lines().find_map(|line| line.strip_prefix(field)).unwrap().trim().to_owned()
}

fn last_usable_core() -> usize {
    own_status("Cpus_allowed_list:").rsplit([',', '-']).next().unwrap().parse().unwrap()
}

#[test]
fn a_worker_is_named_pinned_and_runs_until_stopped() {
    let core = last_usable_core();
    let worker = Worker::spawn(core, |stop| {
        while !stop.requested() {
            std::thread::yield_now();
        }
        (own_status("Name:"), own_status("Cpus_allowed_list:"))
    });
    let worker = worker.unwrap();
    assert!(!worker.is_finished());
    assert_eq!(worker.stop().unwrap(), (format!("cx-worker-{core}"), core.to_string()));
}

#[test]
fn a_core_that_does_not_exist_is_an_error_and_no_work_is_done() {
    for core in [1023, 1024, usize::MAX] {
        let refusal =
            Worker::spawn(core, |_| std::process::abort()).map(|_: Worker<()>| ()).unwrap_err();
        assert!(refusal.to_string().contains(&format!("core {core} does not exist")), "{refusal}");
    }
}

#[test]
fn a_panic_comes_back_as_an_error() {
    let worker = Worker::spawn(last_usable_core(), |_| -> u8 { panic!("on purpose") }).unwrap();
    assert!(
        matches!(worker.join(), Err(Error::Panicked { message, .. }) if message == "on purpose")
    );
}
