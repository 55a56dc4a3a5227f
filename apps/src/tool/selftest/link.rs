//! The link, without which frames may not even loop back.

use std::time::Duration;

use cxpmd::Device;

use super::check::{Check, Outcome, Stop, Verdict};
use crate::link_info::{self, Waited};

pub const NEEDS_CABLE: &str = "it needs a cable, with the link up";

/// Runs checks, and skips those that need the link once it is known to be down.
pub struct LinkWatch<'a> {
    device: &'a Device,
    timeout: Duration,
    is_up: bool,
}

impl<'a> LinkWatch<'a> {
    /// Waits for the link, and says whether it came.
    pub fn start(device: &'a Device, timeout: Duration) -> (Self, Verdict) {
        let trained = wait(device, timeout);
        (Self { device, timeout, is_up: trained.is_ok() }, Verdict::of(trained))
    }

    pub fn run(&mut self, check: &Check, mut report: impl FnMut(&'static str, Verdict)) {
        if check.needs_link && !self.is_up {
            return report(check.name, Verdict::Skipped(NEEDS_CABLE.into()));
        }
        let verdict = check.run(self.device);
        let has_failed = matches!(verdict, Verdict::Failed(_) | Verdict::Differs(_));
        report(check.name, verdict);
        // A link that was lost would make each later check time out too.
        if has_failed
            && self.is_up
            && let Err(lost @ Stop::Unexpected(_)) = wait(self.device, self.timeout)
        {
            self.is_up = false;
            report("link: stays up", Verdict::of(Err(lost)));
        }
    }
}

/// Fails with the card's reason if the link does not come.
fn wait(device: &Device, limit: Duration) -> Outcome {
    match link_info::wait(device, limit, "")? {
        Waited::Up => Ok(()),
        Waited::Down(why) => Err(Stop::Unexpected(why)),
        Waited::Interrupted => Err(Stop::Broken("interrupted".into())),
    }
}

#[cfg(test)]
mod tests {
    use super::super::check::ensure;
    use super::*;

    #[test]
    fn after_the_link_is_lost_what_needs_it_is_skipped() {
        let device = cxpmd::open("emu,max_qp=1").unwrap();
        let (mut watch, _) = LinkWatch::start(&device, Duration::ZERO);
        let mut verdicts = Vec::new();
        for check in [
            Check::feature("fails", |_| ensure(false, || "on purpose".into())),
            Check::feature("loses the link", |device| {
                device.model().unwrap().set_link(false);
                ensure(false, || "no frame came".into())
            }),
            Check::feature("needs it", |_| Ok(())),
            Check::feature("does not", |_| Ok(())).without_link(),
        ] {
            watch.run(&check, |name, verdict| verdicts.push(format!("{} {name}", verdict.word())));
        }
        let expected = [
            "FAILED fails",
            "FAILED loses the link",
            "FAILED link: stays up",
            "skipped needs it",
            "passed does not",
        ];
        assert_eq!(verdicts, expected);
    }
}
