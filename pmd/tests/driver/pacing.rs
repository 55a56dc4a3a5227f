//! `gen=` with `rate=` on a port, by the stepped model's clock.

use std::time::Duration;

use cxpmd::emu::{Model, Pace};
use cxpmd::{Device, DeviceSpec, PoolConfig, PortConfig};

/// Each alone, with an end, and inside each wire that wraps another.
const VARIANTS: [&str; 5] =
    ["", "count=100000", "loss=1e-9", "count=100000,loss=1e-9", "tx_pcap=/dev/null"];

fn open(variant: &str) -> Device {
    let spec: DeviceSpec = format!("emu,gen=64,rate=2000,{variant}").parse().unwrap();
    let wire = spec.model_options().unwrap().wire().connect([2; 6]).unwrap();
    Device::open_on_wire(&spec, wire, Pace::Stepped).unwrap()
}

/// The frames that arrive while `milliseconds` pass, in so many steps.
fn arrivals(model: &Model, milliseconds: u64, steps: u32) -> u64 {
    let before = model.stats().frames_in;
    for _ in 0..steps {
        model.step(Duration::from_millis(milliseconds) / steps);
    }
    model.stats().frames_in - before
}

#[test]
fn a_held_generator_saves_nothing_up() {
    for variant in VARIANTS {
        let device = open(variant);
        let (model, pool) = (device.model().unwrap(), device.create_pool(&PoolConfig::default()));
        let _port = device.open_port(&PortConfig::default(), &pool.unwrap()).unwrap();
        let mut frames = Vec::new();
        for steps in [100, 1, 100] {
            model.hold_input(true);
            frames.push(arrivals(model, 2000, steps));
            model.hold_input(false);
            frames.push(arrivals(model, 300, steps));
        }
        // The first frame is due at once.
        assert_eq!(frames, [0, 601, 0, 600, 0, 600], "{variant}");
    }
}

#[test]
fn short_holds_neither_raise_nor_lower_the_rate() {
    let device = open("");
    let model = device.model().unwrap();
    for held in [true, false].repeat(1000) {
        model.hold_input(held);
        model.step(Duration::from_micros(100));
    }
    assert_eq!(model.stats().frames_in, 201);
}

#[test]
fn a_counted_generator_saves_nothing_up_while_the_link_is_down() {
    let device = open("count=100000");
    let (model, pool) = (device.model().unwrap(), device.create_pool(&PoolConfig::default()));
    let _port = device.open_port(&PortConfig::default(), &pool.unwrap()).unwrap();
    assert!(arrivals(model, 100, 10) > 0);
    model.set_link(false);
    assert_eq!(arrivals(model, 2000, 10), 0);
    model.set_link(true);
    assert_eq!(arrivals(model, 300, 10), 600);
}
