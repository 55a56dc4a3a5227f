//! An application that makes, posts, drops and forgets objects of every kind in random order, on
//! two cards that talk to each other, are late, and refuse to destroy things. All memory that it
//! holds has a canary, which nothing may change.
//!
//! `CXPMD_TEST_SEEDS` makes it longer, and `CXPMD_TEST_FIRST_SEED` starts it elsewhere.

#![cfg(feature = "emu")]

mod ethernet;
mod rdma;
mod shelf;

use std::collections::BTreeMap;
use std::time::Duration;

use cxpmd::emu::{Model, Pace, wire};
use cxpmd::{Device, DeviceSpec};
use cxpmd_prm::{Opcode, Status};

use self::shelf::{Dice, Habits};

const MOVES: usize = 3000;
/// What a life is mostly about, and which of the commands that take memory from the card may fail.
const LIVES: [(Focus, &[Opcode]); 11] = [
    (Focus::Rdma, &[]),
    (Focus::Ethernet, &[]),
    (Focus::Rdma, &[Opcode::DESTROY_QP]),
    (Focus::Rdma, &[Opcode::TO_ERR_QP, Opcode::TO_RST_QP, Opcode::DESTROY_QP]),
    (Focus::Rdma, &[Opcode::DRAIN_DCT, Opcode::DESTROY_DCT]),
    (Focus::Rdma, &[Opcode::DESTROY_RMP, Opcode::DESTROY_CQ]),
    (Focus::Rdma, &[Opcode::DESTROY_MKEY]),
    (Focus::Ethernet, &[Opcode::DESTROY_RQ, Opcode::DESTROY_CQ, Opcode::DESTROY_MKEY]),
    (Focus::Ethernet, &[Opcode::MODIFY_RQ]),
    (Focus::Ethernet, &[Opcode::DESTROY_SQ]),
    (Focus::Ethernet, &[Opcode::MODIFY_SQ]),
];

#[derive(Clone, Copy, PartialEq)]
enum Focus {
    Rdma,
    Ethernet,
}

#[derive(Clone, Copy)]
enum Move {
    Rdma,
    Ethernet,
    /// One card may fall far behind, so that its work is still to do when objects go.
    StepOne,
    StepBoth,
    /// Something is dropped just when the firmware fails.
    Fault,
}

/// How often each thing happened, so that a run in which little did cannot pass.
#[derive(Debug, Default)]
struct Tally(BTreeMap<&'static str, u64>);

impl Tally {
    fn note(&mut self, what: &'static str) {
        *self.0.entry(what).or_default() += 1;
    }
}

fn open(seed: u64, wire: Box<dyn wire::Wire>) -> Device {
    let name = format!("emu,timing=irregular,seed={seed},neighbours=off");
    let mut spec: DeviceSpec = name.parse().unwrap();
    // The least, which spares each life the firmware's 50 MiB.
    spec.options.max_qp = Some(1);
    Device::open_on_wire(&spec, wire, Pace::Stepped).unwrap()
}

fn live(seed: u64, tally: &mut Tally) {
    let (mut dice, wires) = (Dice::new(seed), wire::pair());
    let devices = [open(seed, wires.0), open(!seed, wires.1)];
    let models: [Model; 2] = devices.each_ref().map(|device| device.model().unwrap().clone());
    let mut rdma = rdma::World::new(&devices, &mut dice);
    let mut ethernet = ethernet::World::new(&devices, &mut dice);
    let (focus, faults) = LIVES[seed as usize % LIVES.len()];
    let weight = |of| if of == focus { 60 } else { 5 };
    let weights = [
        (Move::Rdma, weight(Focus::Rdma)),
        (Move::Ethernet, weight(Focus::Ethernet)),
        (Move::StepOne, 3),
        (Move::StepBoth, 10),
        (Move::Fault, 1),
    ];
    let habits = Habits::new(&mut dice, &weights);
    for turn in 0..MOVES {
        let at = dice.below(2);
        let model = &models[at];
        match habits.next(&mut dice) {
            Move::Rdma => rdma.act(at, &mut dice, tally),
            Move::Ethernet => ethernet.act(at, &mut dice, tally),
            Move::StepOne => _ = model.step(Duration::from_micros(dice.below(100) as u64)),
            Move::StepBoth => {
                for model in models.iter().cycle().take(dice.below(40)) {
                    model.step(Duration::from_micros(50));
                }
            }
            Move::Fault => {
                faults.iter().for_each(|&opcode| model.fail_command(opcode, Status::INT_ERR));
                match focus {
                    Focus::Rdma => rdma.destroy(at, &mut dice),
                    Focus::Ethernet => ethernet.destroy(at, &mut dice, tally),
                }
            }
        }
        let harmed = rdma.harmed().or_else(|| ethernet.harmed());
        assert_eq!(harmed, None, "seed {seed}, move {turn}");
    }
    rdma.has_deregistered().then(|| tally.note("memory deregistered"));
    // The application's memory is unmapped even if its key survives, and the IOMMU then guards it.
    let may_fault = faults.contains(&Opcode::DESTROY_MKEY);
    drop((rdma, ethernet, dice));
    for (device, model) in devices.into_iter().zip(models) {
        let closed = device.close();
        assert!(!matches!(closed, Err(cxpmd::Error::InUse)), "seed {seed}");
        assert_eq!(model.leaks().dma_maps, 0, "seed {seed}");
        assert!(may_fault || model.stats().dma_faults == 0, "seed {seed}");
        if faults.is_empty() {
            assert_eq!((closed.ok(), model.leaks()), (Some(()), Default::default()), "seed {seed}");
        }
    }
}

#[test]
fn the_card_never_touches_memory_that_the_application_holds() {
    let setting = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let (first, count) = (setting("CXPMD_TEST_FIRST_SEED", 0), setting("CXPMD_TEST_SEEDS", 100));
    let mut tally = Tally::default();
    (first..first + count).for_each(|seed| live(seed, &mut tally));
    println!("{tally:#?}");
    for what in rdma::EXPECTED.into_iter().chain(ethernet::EXPECTED) {
        assert!(tally.0.contains_key(what) || count < 10, "there was never {what}");
    }
}
