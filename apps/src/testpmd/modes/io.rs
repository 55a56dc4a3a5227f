use cxpmd::QueueError;

use super::forward::{Egress, Forward};
use crate::testpmd::{Progress, Settings, Stream};

/// Forwards frames without touching their memory.
#[derive(Debug)]
pub struct Io;

impl Forward for Io {
    fn new(_: &Settings, _: &Egress) -> Self {
        Self
    }

    #[inline(always)]
    fn step(&mut self, stream: &mut Stream) -> Result<Progress, QueueError> {
        stream.forward(|_| {})
    }
}
