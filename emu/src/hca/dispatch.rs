//! How a command finds its handler, and the checks that come before every handler.

use cxpmd_prm::{Opcode, Status, alloc_pd_in, cmd_hca_cap};

use super::Hca;
use super::command::{Command, Outcome, Refusal, ensure, require};
use super::objects::Kind;
use super::uid::Uid;

/// A command, how far the function must have booted for it, and the function that carries it out.
pub(crate) type Handler<F = fn(&mut Hca, &mut Command) -> Outcome> = (Opcode, Needs, F);
/// A handler that also takes the state that its own module keeps.
pub(crate) type HandlerWith<T> = Handler<fn(&mut T, &mut Hca, &mut Command) -> Outcome>;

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

impl Needs {
    /// Refuses a command with these needs if the function has booted only as far as `reached`.
    pub fn check(self, reached: Self) -> Outcome {
        let (status, next_step) = match reached {
            Self::Nothing => (Status::BAD_SYS_STATE_ERR, "ENABLE_HCA must come first"),
            Self::EnableHca => (Status::BAD_SYS_STATE_ERR, "the boot pages must come first"),
            Self::BootPages => (Status::BAD_SYS_STATE_ERR, "INIT_HCA must come first"),
            Self::InitHca => (Status::BAD_OP_ERR, "it needs ISSI 1"),
            Self::Ethernet => return Ok(()),
        };
        ensure(self <= reached, status, next_step)
    }
}

/// One command, which is offered to each table of handlers in turn. The first to list it runs it.
pub(crate) struct Dispatch<'a, 'b> {
    hca: &'a mut Hca,
    command: &'a mut Command<'b>,
    reached: Needs,
    outcome: Option<Outcome>,
}

impl<'a, 'b> Dispatch<'a, 'b> {
    pub fn new(hca: &'a mut Hca, command: &'a mut Command<'b>, reached: Needs) -> Self {
        Self { hca, command, reached, outcome: None }
    }

    pub fn offer(&mut self, handlers: &[Handler]) {
        self.offer_via(handlers, |run, hca, command| run(hca, command));
    }

    pub fn offer_with<T>(&mut self, handlers: &[HandlerWith<T>], state: &mut T) {
        self.offer_via(handlers, |run, hca, command| run(state, hca, command));
    }

    /// For handlers of any other signature: `call` gives the handler its arguments.
    pub fn offer_via<F: Copy>(
        &mut self,
        handlers: &[Handler<F>],
        call: impl FnOnce(F, &mut Hca, &mut Command) -> Outcome,
    ) {
        let opcode = self.command.opcode();
        if self.outcome.is_none()
            && let Some(&(_, needs, run)) = handlers.iter().find(|handler| handler.0 == opcode)
        {
            self.outcome = Some(self.run(needs, |hca, command| call(run, hca, command)));
        }
    }

    fn run(
        &mut self,
        needs: Needs,
        handler: impl FnOnce(&mut Hca, &mut Command) -> Outcome,
    ) -> Outcome {
        needs.check(self.reached)?;
        self.hca.objects.acting = self.read_uid()?;
        let outcome = handler(self.hca, self.command);
        self.hca.objects.acting = Uid::DRIVER;
        outcome?;
        let opcode = self.command.opcode();
        debug_assert!(self.command.is_finished(), "{opcode} did not check its reserved bits");
        Ok(())
    }

    /// Every command has its `uid` where `ALLOC_PD` has it.
    fn read_uid(&mut self) -> Outcome<Uid> {
        let uid = Uid(self.command.get(alloc_pd_in::UID) as u16);
        if uid != Uid::DRIVER {
            let offered = self.hca.capabilities.has(cmd_hca_cap::LOG_MAX_UCTX);
            require(offered, "this firmware has no user contexts")?;
            if uid != Uid::SHARED {
                self.hca.objects.check_exist(&[Kind::UserContext.id(uid.0.into())])?;
            }
        }
        Ok(uid)
    }

    /// The handler's outcome, or `BAD_OP` if no table listed the command.
    pub fn finish(self) -> Outcome {
        self.outcome.unwrap_or_else(|| {
            self.hca.diagnostics.invalid_commands += 1;
            Err(Refusal::new(Status::BAD_OP_ERR, "the model does not implement the command"))
        })
    }
}
