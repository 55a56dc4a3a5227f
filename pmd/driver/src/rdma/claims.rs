//! Which parts of the application's memory have been handed out. No byte has two claims.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::OutOfRange;
use crate::error::{Error, ErrorKind, Result};
use crate::sync::lock;

/// The end of each claimed range, by its start.
type Ranges = Mutex<BTreeMap<usize, usize>>;

pub(super) struct Claims {
    size: usize,
    ranges: Arc<Ranges>,
}

/// The sole right to some bytes, until it is dropped.
pub(super) struct Claim {
    offset: usize,
    len: usize,
    ranges: Arc<Ranges>,
}

impl Claims {
    pub fn new(size: usize) -> Self {
        Self { size, ranges: Arc::default() }
    }

    /// An error unless the bytes lie inside the memory, and none is claimed.
    pub fn check_free(&self, offset: usize, len: usize) -> Result<()> {
        OutOfRange::check(offset, len, self.size)?;
        match lock(&self.ranges).range(..offset + len).next_back() {
            Some((start, &end)) if end > offset && len > 0 => Err(Error::state(
                ErrorKind::Busy,
                format!(
                    "bytes {start} to {end} of the memory are in use; drop their buffer or region, \
                     or the queue that it was posted on"
                ),
            )),
            _ => Ok(()),
        }
    }

    /// It borrows exclusively, so that bytes which are free stay so during a shared borrow.
    pub fn claim(&mut self, offset: usize, len: usize) -> Result<Claim> {
        if len == 0 {
            return Err(Error::Config("a buffer or region needs at least one byte".into()));
        }
        self.check_free(offset, len)?;
        lock(&self.ranges).insert(offset, offset + len);
        Ok(Claim { offset, len, ranges: Arc::clone(&self.ranges) })
    }
}

impl Claim {
    /// Its offset and length.
    pub fn extent(&self) -> (usize, usize) {
        (self.offset, self.len)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        lock(&self.ranges).remove(&self.offset);
    }
}
