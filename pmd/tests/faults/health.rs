//! What the health buffer holds: warnings, old and new, and requests for a reset.

use std::sync::mpsc::Receiver;
use std::time::Duration;

use cxpmd::emu::HealthSyndrome;
use cxpmd::{Device, Event, Failure, Nic};

use crate::load::{Load, ROUND};

/// The next event that is not about the link.
fn next(events: &Receiver<Event>) -> Event {
    std::iter::repeat_with(|| events.recv_timeout(Duration::from_secs(60)).unwrap())
        .find(|event| !matches!(event, Event::LinkUp | Event::LinkDown))
        .unwrap()
}

fn next_warning(events: &Receiver<Event>) -> HealthSyndrome {
    match next(events) {
        Event::HealthWarning(report) if !report.needs_reset() => HealthSyndrome(report.syndrome()),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_syndrome_that_asks_for_no_reset_is_reported_once_and_stops_nothing() {
    let mut load = Load::new("health=warning");
    let events = load.nic.events();
    assert_eq!(next_warning(&events), HealthSyndrome::HIGH_TEMP_ERR);
    for syndrome in [HealthSyndrome::FW_INTERNAL_ERR, HealthSyndrome::HIGH_TEMP_ERR] {
        // Long enough for the buffer to be read again.
        std::thread::sleep(Duration::from_millis(120));
        load.model.raise_health_warning(syndrome);
        assert_eq!(next_warning(&events), syndrome);
        assert_eq!(load.nic.health_report().unwrap().unwrap().syndrome(), syndrome.0);
        assert_eq!(load.round(), [ROUND; 2]);
        load.nic.health().unwrap();
    }
    let (closed, reopen) = load.close();
    closed.unwrap();
    assert_eq!(next_warning(&reopen().nic.events()), HealthSyndrome::HIGH_TEMP_ERR);
}

#[test]
fn a_stall_is_blamed_on_a_new_syndrome_and_not_on_an_old_one() {
    let load = Load::new("health=warning");
    let events = load.nic.events();
    next_warning(&events);
    load.model.stop_health_counter();
    assert_eq!(next(&events), Event::Failed(Failure::Stalled));

    let mut load = Load::new("");
    let events = load.nic.events();
    assert_eq!((load.round(), load.nic.health_report().unwrap()), ([ROUND; 2], None));
    load.model.raise_health_warning(HealthSyndrome::DEAD_IRISC);
    next_warning(&events);
    load.model.stop_health_counter();
    let Event::Failed(failure) = next(&events) else { panic!("no failure") };
    let message = failure.to_string();
    assert!(message.contains("irisc not") && message.contains("has stopped"), "{message}");
}

#[test]
fn firmware_that_asks_for_a_reset_fails_with_the_cure_until_it_has_had_one() {
    let spec = "emu,health=warning".parse().unwrap();
    let device = Device::open(&spec).unwrap();
    let events = device.events();
    next_warning(&events);
    let model = device.model().unwrap().clone();
    model.crash_firmware(HealthSyndrome::HW_FATAL_ERR);
    assert!(matches!(next(&events), Event::Failed(Failure::Firmware(it)) if it.needs_reset()));
    let message = device.health().unwrap_err().to_string();
    assert!(message.contains("mlxfwreset") && !message.contains("open it again"), "{message}");
    device.close().unwrap_err();

    let reopen = || Nic::start(model.reopen().unwrap().unwrap(), &spec.options);
    assert_eq!(reopen().unwrap_err().to_string(), message);
    model.reset_firmware();
    assert_eq!(reopen().unwrap().health_report().unwrap(), None);
}
