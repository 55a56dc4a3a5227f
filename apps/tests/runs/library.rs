//! The same rules for a program that opens models itself.

use std::os::unix::net::UnixListener;
use std::sync::Barrier;
use std::thread;

use cxpmd::emu::wire::PendingOutputs;
use cxpmd::{Device, DeviceSpec, Error};
use cxpmd_vfio::PrivateListener;

use crate::support::*;

fn spec(folder: &Folder, key: &str, name: &str) -> DeviceSpec {
    format!("emu,max_qp=1,{key}={}", folder.path(name).display()).parse().unwrap()
}

#[test]
fn a_file_is_held_for_just_as_long_as_a_driver_has_the_card() {
    let folder = Folder::new();
    let (writing, reading) = (spec(&folder, "tx_pcap", "a"), spec(&folder, "rx_pcap", "a"));
    let mut models = Vec::new();
    for first in [&writing, &reading] {
        let device = Device::open(first).unwrap();
        let refusal = Device::open(&writing).unwrap_err();
        assert!(matches!(&refusal, Error::Config(why) if why.contains("this run")), "{refusal}");
        // A model outlives its device, and keeps the file open.
        models.push(device.model().unwrap().clone());
    }
    let device = Device::open(&writing).unwrap();
    assert!(models[0].reopen().is_err());
    drop(device);
    let _function = models[0].reopen().unwrap().unwrap();
    assert!(Device::open(&writing).is_err());
}

#[test]
fn pending_outputs_change_their_files_only_when_they_begin() {
    for starts in [false, true] {
        let folder = Folder::new();
        folder.write("old", PRECIOUS);
        let (before, outputs) = (folder.contents(), PendingOutputs::new());
        let _devices = ["old", "new"].map(|name| {
            let mut spec = spec(&folder, "tx_pcap", name);
            spec.defer_outputs(&outputs);
            Device::open(&spec).unwrap()
        });
        assert_eq!(folder.text("old"), PRECIOUS);
        if starts {
            outputs.begin().unwrap();
        }
        drop(outputs);
        if starts {
            assert_eq!([folder.frames("old"), folder.frames("new")], [0, 0]);
        } else {
            assert_eq!(folder.contents(), before);
        }
    }
}

#[test]
fn a_link_s_socket_is_gone_as_soon_as_its_device_is() {
    let folder = Folder::new();
    for _ in 0..20 {
        drop(cxpmd::emu::open(spec(&folder, "link", "switch").model_options().unwrap()).unwrap());
        assert!(!folder.path("switch").exists());
    }
}

#[test]
fn of_runs_that_start_together_just_one_gets_a_socket() {
    const RUNS: usize = 4;
    let folder = Folder::new();
    let (path, barrier) = (folder.path("control"), Barrier::new(RUNS));
    for _ in 0..500 {
        // As a run that was killed leaves it.
        drop(UnixListener::bind(&path).unwrap());
        let bind = || {
            barrier.wait();
            PrivateListener::bind(&path)
        };
        let bound = thread::scope(|scope| {
            [(); RUNS].map(|()| scope.spawn(bind)).map(|run| run.join().unwrap())
        });
        // None gets it while a child that another test is starting holds the old one open.
        assert!(bound.iter().flatten().count() <= 1, "{bound:?}");
        drop(bound);
        let _ = std::fs::remove_file(&path);
    }
}
