//! Bring-up, the control thread and teardown.

use std::sync::mpsc::Receiver;
use std::thread;
use std::time::Duration;

use cxpmd::emu::{self, Model, Pace, wire};
use cxpmd::{Error, Event, Failure, Nic, NicOptions, Result};
use cxpmd_prm::{HealthSyndrome, Opcode, Status};
use cxpmd_testkit::driver::rig::{self, PROFILES};
use cxpmd_testkit::wait::eventually;

/// Starts the driver on a model that `prepare` has had its way with first.
fn start(
    options: &str,
    change: impl FnOnce(&mut NicOptions),
    prepare: impl FnOnce(&Model),
) -> (Result<Nic>, Model) {
    let mut spec = rig::spec(options);
    change(&mut spec.options);
    let opened = emu::open_with(spec.model_options().unwrap(), wire::memory().0, Pace::Threaded);
    let (function, model) = opened.unwrap();
    prepare(&model);
    (Nic::start(function, &spec.options), model)
}

fn started(change: impl FnOnce(&mut NicOptions)) -> (Nic, Model) {
    let (nic, model) = start("", change, |_| {});
    (nic.unwrap(), model)
}

fn next(events: &Receiver<Event>) -> Event {
    events.recv_timeout(Duration::from_secs(60)).unwrap()
}

#[test]
fn every_profile_starts_and_gives_everything_back() {
    for profile in PROFILES {
        for timing in ["prompt", "irregular"] {
            let (nic, model) = start(&format!("profile={profile},timing={timing}"), |_| {}, |_| {});
            let nic = nic.unwrap();
            assert_eq!((nic.mac(), nic.is_virtual_function()), (rig::MAC, profile == "vf"));
            assert!(nic.link().unwrap().up && model.leaks().pages > 0);
            nic.close().unwrap();
            assert_eq!((model.leaks(), model.stats().commands_refused), Default::default());
        }
    }
}

#[test]
fn a_card_reports_its_own_firmware_speed_and_limits() {
    let nic = start("profile=cx4lx", |_| {}, |_| {}).0.unwrap();
    assert_eq!(nic.firmware_version().to_string(), "14.12.1220");
    assert_eq!(nic.link().unwrap().speed_mbps, Some(25_000));
    assert!(!nic.limits().dc && !nic.limits().multi_packet_send);
    assert_eq!(started(|_| {}).0.link().unwrap().speed_mbps, Some(100_000));
}

#[test]
fn commands_come_in_the_order_of_real_drivers() {
    let (nic, model) = start("", |_| {}, |model| model.record_commands(true));
    nic.unwrap().close().unwrap();
    let name = |record: &emu::CommandRecord| Opcode(record.opcode()).name().unwrap();
    let mut names: Vec<_> = model.take_commands().iter().map(name).collect();
    names.dedup();
    let bring_up = "ENABLE_HCA QUERY_ISSI SET_ISSI QUERY_PAGES MANAGE_PAGES ACCESS_REG \
                    QUERY_HCA_CAP SET_HCA_CAP QUERY_HCA_CAP SET_HCA_CAP QUERY_HCA_CAP \
                    QUERY_PAGES MANAGE_PAGES INIT_HCA";
    let teardown = "DESTROY_EQ DEALLOC_UAR TEARDOWN_HCA MANAGE_PAGES DISABLE_HCA";
    let names = names.join(" ");
    assert!(names.starts_with(bring_up) && names.ends_with(teardown), "{names}");
}

#[test]
fn the_queue_pair_limit_is_what_was_asked_as_far_as_the_firmware_goes() {
    let limit = |profile: &str, asked| {
        let (nic, _) =
            start(&format!("profile={profile}"), |options| options.max_qp = asked, |_| {});
        nic.unwrap().limits().max_qp
    };
    assert_eq!(limit("cx4lx", None), 1 << 17);
    assert_eq!(limit("cx4lx", Some(20_000)), 1 << 15);
    assert_eq!(limit("cx4lx", Some(1)), 1 << 14);
    assert!(limit("vf", Some(usize::MAX)) < 1 << 17);
}

#[test]
fn an_unanswered_command_times_out_and_the_function_is_reset() {
    let impatient =
        |options: &mut NicOptions| options.command_timeout = Some(Duration::from_secs(2));
    let (nic, model) = start("", impatient, |model| model.ignore_command(Opcode::INIT_HCA));
    let message = nic.unwrap_err().to_string();
    assert!(
        message.starts_with("INIT_HCA(0x102) op_mod(0x0) failed, no answer in 2s"),
        "{message}"
    );
    let leaks = model.leaks();
    assert_eq!((leaks.pages, leaks.dma_maps, model.stats().dma_faults), (0, 0, 0));
    assert!(leaks.abandoned_pages > 0);
}

#[test]
fn pages_are_given_and_taken_back_on_request() {
    let (nic, model) = started(|_| {});
    let before = model.leaks().pages;
    model.request_pages(3000);
    eventually("3,000 more pages", || model.leaks().pages == before + 3000);
    model.request_pages(-2000);
    eventually("2,000 pages taken back", || model.leaks().pages == before + 1000);
    nic.close().unwrap();
    assert_eq!(model.leaks(), Default::default());
}

#[test]
fn a_stuck_command_holds_up_neither_other_commands_nor_pages() {
    let (nic, model) = started(|_| {});
    let pool = rig::pool(&nic, 256, 2048);
    let port = nic.open_port(&rig::config(|_| {}), &pool).unwrap().port;
    model.ignore_command(Opcode::QUERY_VNIC_ENV);
    thread::scope(|scope| {
        let stuck = scope.spawn(|| port.stats());
        let links: Vec<_> = (0..40).map(|_| scope.spawn(|| nic.link().unwrap().up)).collect();
        assert!(links.into_iter().all(|link| link.join().unwrap()));
        let before = model.leaks().pages;
        model.request_pages(10);
        eventually("10 more pages", || model.leaks().pages == before + 10);
        assert!(!stuck.is_finished());

        model.raise_health_syndrome(HealthSyndrome::DEAD_IRISC);
        let message = stuck.join().unwrap().unwrap_err().to_string();
        assert!(message.contains("QUERY_VNIC_ENV") && message.contains("irisc not"), "{message}");
    });
}

#[test]
fn link_changes_arrive_as_events() {
    let (nic, model) = started(|_| {});
    let events = nic.events();
    model.set_link(false);
    while next(&events) != Event::LinkDown {}
    let link = nic.link().unwrap();
    assert_eq!((link.up, link.speed_mbps), (false, None));
    model.set_link(true);
    assert_eq!(next(&events), Event::LinkUp);
}

#[test]
fn a_stopped_health_counter_is_reported_and_the_device_still_closes() {
    let (nic, model) = started(|options| options.health_timeout = Duration::from_millis(500));
    let events = nic.events();
    nic.health().unwrap();
    model.stop_health_counter();
    while next(&events) != Event::Failed(Failure::Stalled) {}
    assert!(matches!(nic.health(), Err(Error::Failed(Failure::Stalled))));
    assert!(nic.close().unwrap_err().to_string().contains("health counter has stopped"));
    assert_eq!((model.leaks().pages, model.leaks().dma_maps), (0, 0));
}

#[test]
fn a_queue_that_cannot_be_stopped_keeps_its_buffers_until_the_device_has() {
    let (nic, model) = started(|_| {});
    let pool = rig::pool(&nic, 256, 2048);
    let ethernet = nic.open_port(&rig::config(|_| {}), &pool).unwrap();
    model.fail_command(Opcode::MODIFY_RQ, Status::INT_ERR);
    model.fail_command(Opcode::DESTROY_RQ, Status::INT_ERR);
    drop(ethernet);
    assert_eq!(pool.available(), 128);
    assert!(nic.close().unwrap_err().to_string().starts_with("MODIFY_RQ"));
    assert_eq!((pool.available(), model.leaks().dma_maps), (256, 0));
}
