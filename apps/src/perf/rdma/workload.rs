//! What one end does in a stage, from which its queues and memory are sized.

use crate::perf::plan::{Plan, Role, Stage, Verb};

#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub role: Role,
    pub plan: &'a Plan,
    pub stage: &'a Stage,
}

impl Part<'_> {
    pub fn verb(self) -> Verb {
        self.plan.test.verb()
    }

    /// Whether it posts requests.
    pub fn initiates(self) -> bool {
        self.role == Role::Requester || self.plan.test.is_ping_pong()
    }

    /// Whether requests come to it.
    pub fn is_target(self) -> bool {
        self.role == Role::Responder || self.plan.test.is_ping_pong()
    }
}
