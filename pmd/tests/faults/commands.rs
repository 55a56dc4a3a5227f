//! Every firmware command of a whole life fails in turn.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use cxpmd::Nic;
use cxpmd::emu::{self, Model, Which};
use cxpmd_prm::access_register_in::REGISTER_ID;
use cxpmd_prm::modify_nic_vport_context_in::FIELD_SELECT;
use cxpmd_prm::modify_nic_vport_field_select::MTU;
use cxpmd_prm::{Opcode, RegisterId, Status};

use crate::life::{TIMEOUT, live, new_card, spec};

/// Spoils each command in a life of its own. `judge` gets the life's error and what the firmware
/// answered in it.
fn sweep(spoil: impl Fn(&Model, Which), mut judge: impl FnMut(Option<String>, &Model)) -> u64 {
    let (function, model) = new_card();
    live(function).unwrap();
    // Counters are sampled by the clock, so a life may have fewer of those commands.
    let is_certain =
        |record: &&emu::CommandRecord| Opcode(record.opcode()) != Opcode::QUERY_Q_COUNTER;
    let commands = model.take_commands().iter().filter(is_certain).count() as u64;
    assert!(commands > 150, "{commands}");
    for nth in 0..commands {
        let (function, model) = new_card();
        spoil(&model, Which::Nth(nth));
        let is_over = AtomicBool::new(false);
        let outcome = thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    model.step(Duration::from_millis(1));
                    thread::sleep(Duration::from_millis(1));
                }
            });
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| live(function)));
            is_over.store(true, Relaxed);
            outcome.unwrap()
        });
        println!("command {nth}: {outcome:?}");
        let (leaks, stats) = (model.leaks(), model.stats());
        assert_eq!(
            (leaks.objects.len(), leaks.pages, leaks.dma_maps, stats.dma_faults),
            (0, 0, 0, 0)
        );
        judge(outcome.err().map(|error| error.to_string()), &model);
        let nic = Nic::start(model.reopen().unwrap().unwrap(), &spec().options).unwrap();
        assert!(nic.link().unwrap().up && model.reopen().unwrap().is_none());
        nic.close().unwrap();
    }
    commands
}

/// A counter's sample is taken again. Linux, too, goes on without the port's state and the vport's
/// MTU, and lets the firmware refuse pages that an event asked for.
fn may_be_refused(record: &emu::CommandRecord) -> bool {
    let input = &record.input;
    match Opcode(record.opcode()) {
        Opcode::ACCESS_REG => RegisterId::read(REGISTER_ID, input) == RegisterId::PAOS,
        Opcode::MODIFY_NIC_VPORT_CONTEXT => FIELD_SELECT.field(MTU).is_set(input),
        other => [Opcode::QUERY_Q_COUNTER, Opcode::MANAGE_PAGES].contains(&other),
    }
}

#[test]
fn a_bad_status_at_any_command_is_reported_by_its_name_and_leaves_nothing_behind() {
    let spoil = |model: &Model, which| model.fail_command(which, Status::INT_ERR);
    sweep(spoil, |error, model| {
        let commands = model.take_commands();
        let failed = commands.iter().find(|record| record.status() == Status::INT_ERR.0).unwrap();
        let (name, op_mod) = (Opcode(failed.opcode()), failed.op_mod());
        // Linux spells two of the names with a digit in front.
        let expected = format!("{name} op_mod({op_mod:#x}) failed, status internal error(0x1)");
        let expected = expected.replace("TO_", "2");
        match error {
            Some(error) => assert!(error.contains(&expected), "{error}, and not {expected}"),
            None => assert!(may_be_refused(failed), "{name} failed unnoticed"),
        }
    });
}

/// Nearly every life must end with the timeout. A few may escape it: a counter's sample is simply
/// taken again, and a busy host may not look until a late answer is there.
fn sweep_timeouts(spoil: impl Fn(&Model, Which)) {
    let mut reported = 0;
    let commands = sweep(spoil, |error, _| {
        if let Some(error) = error {
            assert!(error.contains(") op_mod(") && error.contains("no answer in 10ms"), "{error}");
            reported += 1;
        }
    });
    assert!(reported > commands * 9 / 10, "{reported} of {commands}");
}

#[test]
fn no_answer_to_any_command_is_a_timeout_and_leaves_nothing_behind() {
    sweep_timeouts(|model, which| model.ignore_command(which));
}

#[test]
fn a_late_answer_to_any_command_is_a_timeout_and_harms_no_later_one() {
    sweep_timeouts(|model, which| model.delay_command(which, TIMEOUT * 2));
}
