//! The firmware: the command queue, the table of commands, and the objects that all protocols use.
//!
//! To add a command, write its handler beside its object and list it in that file's `COMMANDS`.
//! A handler reads the fields that it implements, calls [`Command::finish`], which refuses any
//! other bit that is set, and only then changes the card.

pub mod boot;
pub mod capabilities;
pub mod command;
pub mod counters;
pub mod cq;
pub mod domains;
pub mod eq;
pub mod eswitch;
mod inert;
pub mod mkey;
pub mod objects;
pub mod pages;
pub mod queue;
mod registers;
pub mod ring;
pub mod umem;
mod users;

use cxpmd_prm::{Opcode, Status};

use self::boot::Stage;
use self::command::{Command, Outcome, Refusal, ensure};
pub(crate) use self::mkey::umr;
use self::users::Uid;
use crate::card::Card;
use crate::{eth, roce};

/// A command, how far the function must have booted for it, and what carries it out.
pub(crate) type Handler = (Opcode, Needs, fn(&mut Card, &mut Command) -> Outcome);

/// How far the function must have booted. Each includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Needs {
    Nothing,
    EnableHca,
    BootPages,
    InitHca,
    /// `SET_ISSI` chose the interface step that has the Ethernet objects.
    Ethernet,
}

const HANDLERS: &[&[Handler]] = &[
    boot::COMMANDS,
    capabilities::COMMANDS,
    counters::COMMANDS,
    cq::COMMANDS,
    domains::COMMANDS,
    eq::COMMANDS,
    eswitch::COMMANDS,
    mkey::COMMANDS,
    pages::COMMANDS,
    registers::COMMANDS,
    umem::COMMANDS,
    users::COMMANDS,
    eth::flow_counter::COMMANDS,
    eth::flow_entry::COMMANDS,
    eth::flow_table::COMMANDS,
    eth::rq::COMMANDS,
    eth::rqt::COMMANDS,
    eth::sq::COMMANDS,
    eth::tir::COMMANDS,
    eth::tis::COMMANDS,
    eth::vport::COMMANDS,
    roce::dct::COMMANDS,
    roce::gid::COMMANDS,
    roce::qp::COMMANDS,
    roce::srq::COMMANDS,
];

fn execute(card: &mut Card, command: &mut Command) -> Outcome {
    if inert::accepts(card, command) {
        return check_stage(card, Needs::BootPages);
    }
    let opcode = command.opcode();
    let Some(&(_, needs, run)) = HANDLERS.iter().copied().flatten().find(|known| known.0 == opcode)
    else {
        card.diagnostics.invalid_commands += 1;
        return Err(Refusal::new(Status::BAD_OP_ERR, "the model does not implement the command"));
    };
    check_stage(card, needs)?;
    card.objects.acting = Uid::of(card, command)?;
    let outcome = run(card, command);
    card.objects.acting = Uid::DRIVER;
    outcome?;
    debug_assert!(command.is_finished(), "{opcode} did not check its reserved bits");
    Ok(())
}

fn check_stage(card: &Card, needs: Needs) -> Outcome {
    let early = Status::BAD_SYS_STATE_ERR;
    [
        (Needs::EnableHca, card.stage != Stage::Disabled, early, "ENABLE_HCA must come first"),
        (Needs::BootPages, pages::has_boot_pages(card), early, "the boot pages must come first"),
        (Needs::InitHca, card.stage == Stage::Running, early, "INIT_HCA must come first"),
        (Needs::Ethernet, card.capabilities.issi > 0, Status::BAD_OP_ERR, "it needs ISSI 1"),
    ]
    .into_iter()
    .try_for_each(|(step, done, status, reason)| ensure(needs < step || done, status, reason))
}
