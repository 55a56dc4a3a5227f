//! Options, and the model as a device.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use cxpmd_emu::wire::{Arrival, Wire, WireError};
use cxpmd_emu::{Options, Pace, open, open_with, wire};
use cxpmd_mem::{Region, Window};
use cxpmd_prm::{cmd_queue_entry as entry, *};
use cxpmd_testkit::model::host::options;
use cxpmd_testkit::wait::eventually;

#[test]
fn a_bad_option_is_named_with_what_would_do() {
    for (key, value, hint) in [
        ("profil", "cx5", "profile, mac, timing, bad_crc, roce, fail, "),
        ("profile", "cx3", "cx6dx, cx5"),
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
        eventually("the card to start", || {
            starting.from_word(device.read_register(starting.word())) == 0
        });
        device.write_register(init_seg::CMDQ_ADDR_H.word(), (iova >> 32) as u32);
        device.write_register(init_seg::CMDQ_ADDR_L.word(), iova as u32);

        let mut posted = [0; entry::BYTES];
        entry::TYPE.set(&mut posted, COMMAND_TRANSPORT_PCIE);
        entry::INPUT_LENGTH.set(&mut posted, 16u8);
        entry::OUTPUT_LENGTH.set(&mut posted, 16u8);
        entry::INPUT_INLINE.set(&mut posted, &command(Opcode::ENABLE_HCA, 16));
        entry::OWNERSHIP.set(&mut posted, true);
        queue.write(0, &posted);
        device.write_register(init_seg::CMD_DBELL.word(), 1);
        eventually("the reply", || queue.load_u8(entry::BYTES - 1) == 0);

        assert!(device.unmap_dma(iova + 1).is_err() && device.map_bar(32 << 20, 4096).is_err());
        drop(device);
        let stats = model.stats();
        assert_eq!((stats.commands, stats.commands_refused, model.leaks().dma_maps), (1, 0, 1));
    }
}

/// Counts the model thread's visits to its card. A busy one has a frame for each.
struct Visited {
    visits: Arc<AtomicU64>,
    is_busy: bool,
    has_frame: bool,
}

impl Wire for Visited {
    fn peek(&mut self, _now: Duration) -> Result<Option<Arrival<'_>>, WireError> {
        if self.has_frame {
            return Ok(Some(Arrival { frame: &[0; 60], patient: false }));
        }
        self.visits.fetch_add(1, Ordering::Relaxed);
        self.has_frame = self.is_busy;
        Ok(None)
    }

    fn consume(&mut self) {
        self.has_frame = false;
    }

    fn send(&mut self, _frame: &[u8], _now: Duration) -> Result<(), WireError> {
        Ok(())
    }
}

#[test]
fn work_for_one_card_does_not_visit_all_the_others() {
    const IDLE_CARDS: u64 = 200;
    /// What the thread spends on idle cards besides one a round, however many there are.
    const IDLE_VISITS_A_SECOND: f64 = 8000.0;
    let open = |visits: &Arc<AtomicU64>, is_busy| {
        let wire = Visited { visits: Arc::clone(visits), is_busy, has_frame: is_busy };
        open_with(&Options::default(), Box::new(wire), Pace::Threaded).unwrap().0
    };
    let [rounds, idle] = [(); 2].map(|()| Arc::new(AtomicU64::new(0)));
    let _busy = open(&rounds, true);
    eventually("the first round", || rounds.load(Ordering::Relaxed) > 0);
    let start = Instant::now();
    let _idle: Vec<_> = (0..IDLE_CARDS).map(|_| open(&idle, false)).collect();
    eventually("visits to the idle cards", || idle.load(Ordering::Relaxed) >= 500 * IDLE_CARDS);

    let [idle, rounds] = [idle, rounds].map(|count| count.load(Ordering::Relaxed));
    let by_time = (start.elapsed().as_secs_f64() * IDLE_VISITS_A_SECOND) as u64;
    let allowed = 2 * (rounds + IDLE_CARDS + by_time);
    assert!(
        idle <= allowed,
        "{idle} visits to idle cards in {rounds} rounds, of {allowed} allowed"
    );
}
