use cxpmd::QueueError;

use super::forward::{Egress, Forward};
use crate::testpmd::{Progress, Settings, Stream};

/// Receives frames and drops them.
#[derive(Debug)]
pub struct RxOnly;

impl Forward for RxOnly {
    fn new(_: &Settings, _: &Egress) -> Self {
        Self
    }

    #[inline(always)]
    fn step(&mut self, stream: &mut Stream) -> Result<Progress, QueueError> {
        if !stream.receive()? {
            return Ok(Progress::Quiet);
        }
        stream.burst.clear();
        Ok(Progress::Moved)
    }
}
