//! Whether the port has a link, and if not, why.

use std::time::Duration;

/// Why there is no link. Where several hold, it is the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LinkDown {
    /// `PAOS` has the port administratively down.
    Disabled,
    /// No cable is in.
    Unplugged,
    /// Nothing is wrong, and it comes up when the delay has passed.
    Training,
}

#[derive(Clone, Debug)]
pub(crate) struct Link {
    /// Whether a cable is in.
    pub plugged: bool,
    /// The administrative state.
    pub enabled: bool,
    /// How long training takes.
    delay: Duration,
    /// When the training that is under way ends.
    trained_at: Option<Duration>,
    down: Option<LinkDown>,
}

impl Link {
    /// With a `delay`, a PF's port starts as Linux leaves it, which is down. A VF cannot ask for
    /// its link, which trains from the start.
    pub fn new(delay: Duration, is_vf: bool) -> Self {
        let (enabled, down) = (delay.is_zero() || is_vf, Some(LinkDown::Disabled));
        let mut link = Self { plugged: true, enabled, delay, trained_at: None, down };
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

    /// When [`Link::update`] will next change something by itself.
    #[inline]
    pub fn next_due(&self) -> Option<Duration> {
        self.trained_at
    }

    /// Works out the state, after a change or when one is due.
    pub fn update(&mut self, now: Duration) {
        if let Some(obstacle) = self.obstacle() {
            (self.down, self.trained_at) = (Some(obstacle), None);
        } else if !self.is_up() {
            self.trained_at = self.trained_at.or(Some(now + self.delay)).filter(|&end| now < end);
            self.down = self.trained_at.map(|_| LinkDown::Training);
        }
    }

    fn obstacle(&self) -> Option<LinkDown> {
        if !self.enabled {
            Some(LinkDown::Disabled)
        } else if !self.plugged {
            Some(LinkDown::Unplugged)
        } else {
            None
        }
    }
}
