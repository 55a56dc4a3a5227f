//! Whether the port has a link, and if not, why.

use std::time::Duration;

use super::cage::Cage;
use super::phy::{Agreement, Phy};

/// Why there is no link. Where several hold, it is the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LinkDown {
    /// The port, or the uplink vport, is administratively down.
    Disabled,
    /// The module is missing or bad, or a fault was injected, with this status in `PDDR`.
    Cage(u16),
    /// The cable's far end is out.
    Unplugged,
    /// The far end takes none of the speeds that the port advertises or is fixed to.
    NoCommonSpeed,
    /// The two ends insist on different FEC.
    FecMismatch,
    /// Nothing is wrong, and it comes up when the delay has passed.
    Training,
}

#[derive(Clone, Debug)]
pub(crate) struct Link {
    pub cage: Cage,
    /// Whether the cable's far end is in.
    pub plugged: bool,
    /// The administrative state.
    pub enabled: bool,
    /// Whether the uplink vport is up or on auto, on firmware with `uplink_follow`.
    pub uplink_enabled: Option<bool>,
    /// Whether another owner has the port, so that its state and the vport's MTU cannot be set.
    pub is_locked: bool,
    pub phy: Phy,
    /// ASSUMED: a new speed or FEC applies only once the port has been down, as Linux sees to.
    agreement: Result<Agreement, LinkDown>,
    /// How long training takes.
    delay: Duration,
    /// When the training that is under way ends.
    trained_at: Option<Duration>,
    down: Option<LinkDown>,
}

impl Link {
    /// A PF's port starts down if there is a `delay`, and so does an uplink vport that follows it:
    /// that is how Linux leaves them. A VF cannot ask for its link, which trains from the start.
    pub fn new(phy: Phy, cage: Cage, delay: Duration, is_vf: bool, uplink_follows: bool) -> Self {
        let mut link = Self {
            cage,
            plugged: true,
            enabled: delay.is_zero() || is_vf,
            uplink_enabled: uplink_follows.then_some(is_vf),
            is_locked: false,
            agreement: phy.negotiate(),
            phy,
            delay,
            trained_at: None,
            down: Some(LinkDown::Disabled),
        };
        link.update(Duration::ZERO);
        link
    }

    #[inline]
    pub fn is_up(&self) -> bool {
        self.down_reason().is_none()
    }

    #[inline]
    pub fn down_reason(&self) -> Option<LinkDown> {
        self.down
    }

    /// The speed and FEC, while it is up.
    pub fn agreement(&self) -> Option<Agreement> {
        self.agreement.ok().filter(|_| self.is_up())
    }

    /// When [`Link::update`] will next change something by itself.
    #[inline]
    pub fn next_due(&self) -> Option<Duration> {
        self.trained_at
    }

    /// Works out the state, after a change or when one is due.
    pub fn update(&mut self, now: Duration) {
        if matches!(self.down, Some(LinkDown::Disabled | LinkDown::Cage(_) | LinkDown::Unplugged)) {
            self.agreement = self.phy.negotiate();
        }
        if let Some(obstacle) = self.obstacle() {
            (self.down, self.trained_at) = (Some(obstacle), None);
        } else if !self.is_up() {
            self.trained_at = self.trained_at.or(Some(now + self.delay)).filter(|&end| now < end);
            self.down = self.trained_at.map(|_| LinkDown::Training);
        }
    }

    fn obstacle(&self) -> Option<LinkDown> {
        if !self.enabled || self.uplink_enabled == Some(false) {
            Some(LinkDown::Disabled)
        } else if let Some(status) = self.cage.obstacle() {
            Some(LinkDown::Cage(status))
        } else if !self.plugged {
            Some(LinkDown::Unplugged)
        } else {
            self.agreement.err()
        }
    }
}
