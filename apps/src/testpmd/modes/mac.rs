use cxpmd::QueueError;

use super::forward::{ADDRESSES_LEN, Egress, Forward, write_headers};
use crate::testpmd::{Progress, Settings, Stream};

/// Forwards frames from the sending port's address to its peer's.
#[derive(Debug)]
pub struct Mac {
    addresses: [u8; ADDRESSES_LEN],
}

impl Forward for Mac {
    fn new(_: &Settings, egress: &Egress) -> Self {
        Self { addresses: egress.addresses() }
    }

    #[inline(always)]
    fn step(&mut self, stream: &mut Stream) -> Result<Progress, QueueError> {
        stream.forward(|burst| write_headers(burst, self.addresses))
    }
}
