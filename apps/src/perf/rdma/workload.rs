//! What one end does in a stage, from which its queues and memory are sized.

use crate::perf::plan::{Plan, Role, Stage, Verb};

#[derive(Clone, Copy)]
pub struct Workload<'a> {
    pub role: Role,
    pub plan: &'a Plan,
    pub stage: &'a Stage,
}

impl Workload<'_> {
    pub fn verb(self) -> Verb {
        self.plan.test.verb()
    }

    /// Whether this end posts work requests.
    pub fn initiates(self) -> bool {
        self.role == Role::Requester || self.plan.test.is_ping_pong()
    }

    /// Whether the peer's requests are addressed to this end.
    pub fn is_target(self) -> bool {
        self.role == Role::Responder || self.plan.test.is_ping_pong()
    }
}
