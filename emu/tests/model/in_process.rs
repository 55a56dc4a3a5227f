//! Options, and the model as a device.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cxpmd_emu::{Options, Pace, open, open_with, wire};
use cxpmd_mem::{Region, Window};
use cxpmd_prm::{cmd_queue_entry as entry, *};

use crate::host::options;

fn wait_until(mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !done() {
        assert!(Instant::now() < deadline);
        std::thread::yield_now();
    }
}

#[test]
fn a_bad_option_is_named_with_what_would_do() {
    for (key, value, hint) in [
        ("profil", "cx5", "profile, mac, timing, bad_crc, roce, fail, gen"),
        ("profile", "cx7", "cx6dx, cx5"),
        ("mac", "02:00:00:00:00", "six"),
        ("mac", "03:00:00:00:00:01", "unicast"),
        ("timing", "late", "irregular"),
    ] {
        let error = Options::default().set(key, value).unwrap_err();
        let text = error.to_string();
        assert!(error.is_config() && text.starts_with(key) && text.contains(hint), "{text}");
    }
    assert!(options("profile=vf").set("profile", "cx5").is_err());
}

#[test]
fn each_card_has_its_own_address() {
    let [first, second] = [(); 2].map(|()| open(&Options::default()).unwrap().1.mac());
    assert_ne!(first, second);
}

#[test]
fn a_device_answers_a_command_at_either_pace_and_reports_a_map_left_behind() {
    for pace in [Pace::Threaded, Pace::Stepped] {
        let (device, model) =
            open_with(&options("timing=irregular"), wire::memory().0, pace).unwrap();
        let region = Arc::new(Region::sparse(4096).unwrap());
        let (iova, queue) = (device.map_dma(&region).unwrap(), Window::from(region));
        device.set_bus_master(true).unwrap();
        let starting = init_seg::INITIALIZING;
        wait_until(|| starting.from_word(device.read_register(starting.word())) == 0);
        device.write_register(init_seg::CMDQ_ADDR_L.word(), iova as u32);

        let mut posted = [0; entry::BYTES];
        entry::TYPE.set(&mut posted, COMMAND_TRANSPORT_PCIE);
        entry::INPUT_LENGTH.set(&mut posted, 16u8);
        entry::OUTPUT_LENGTH.set(&mut posted, 16u8);
        entry::INPUT_INLINE.set(&mut posted, &command(Opcode::ENABLE_HCA, 16));
        entry::OWNERSHIP.set(&mut posted, true);
        queue.write(0, &posted);
        device.write_register(init_seg::CMD_DBELL.word(), 1);
        wait_until(|| queue.load_u8(entry::BYTES - 1) == 0);

        assert!(device.unmap_dma(iova + 1).is_err() && device.map_bar(32 << 20, 4096).is_err());
        drop(device);
        let stats = model.stats();
        assert_eq!((stats.commands, stats.commands_refused, model.leaks().dma_maps), (1, 0, 1));
    }
}
