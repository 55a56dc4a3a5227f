//! Whose objects a command may reach, by the `uid` of the user context that it acts for.

use cxpmd_prm::SHARED_RESOURCE_UID;

/// The user context that a command acts for, and that owns the objects which it creates.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Uid(pub u16);

impl Uid {
    /// The function's own driver, which may do anything.
    pub const DRIVER: Self = Self(0);
    pub const SHARED: Self = Self(SHARED_RESOURCE_UID);

    /// Whether it may change or destroy what `owner` has.
    pub(super) fn may_modify(self, owner: Self) -> bool {
        self == Self::DRIVER || self == owner
    }

    /// Whether it may look at what `owner` has, and build on it. ASSUMED: that this holds for all
    /// of the driver's objects. Linux names some of them in its users' queue pairs.
    pub(super) fn may_use(self, owner: Self) -> bool {
        self.may_modify(owner) || owner == Self::DRIVER || owner == Self::SHARED
    }
}
