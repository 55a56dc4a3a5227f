//! A capture's settings.

use crate::error::{Error, Result};

/// What to capture.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CaptureOptions {
    /// Whether to capture what the application receives, which is the default.
    pub rx: bool,
    /// Whether to capture what it sends, which is the default.
    pub tx: bool,
    /// End after this many frames.
    pub count: Option<u64>,
    /// The most bytes to keep of a frame. The default is [`CaptureOptions::MAX_SNAP_LEN`].
    pub snap_len: usize,
}

impl CaptureOptions {
    /// The largest `snap_len`, which is the largest that libpcap reads.
    pub const MAX_SNAP_LEN: usize = 262_144;

    pub(super) fn check(&self) -> Result<()> {
        let Self { rx, tx, count, snap_len } = *self;
        let fault = if !rx && !tx {
            "a capture needs a direction: rx, tx or both".into()
        } else if count == Some(0) {
            "a capture's count must be above 0".into()
        } else if !(1..=Self::MAX_SNAP_LEN).contains(&snap_len) {
            format!("a capture keeps 1 to {} bytes of a frame, not {snap_len}", Self::MAX_SNAP_LEN)
        } else {
            return Ok(());
        };
        Err(Error::Config(fault))
    }
}

impl Default for CaptureOptions {
    fn default() -> Self {
        Self { rx: true, tx: true, count: None, snap_len: Self::MAX_SNAP_LEN }
    }
}
