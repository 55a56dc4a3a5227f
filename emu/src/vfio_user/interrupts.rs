//! MSI-X vectors, which reach the client through eventfds.

use std::ops::Range;
use std::os::fd::OwnedFd;

use super::message::Refusal;
use crate::host::signal;

#[derive(Default)]
struct Vector {
    eventfd: Option<OwnedFd>,
    /// Raised while it had no eventfd: a client gives one only once the guest unmasks the vector.
    pending: bool,
}

pub struct Interrupts(Vec<Vector>);

impl Interrupts {
    pub fn new(vectors: u16) -> Self {
        Self((0..vectors).map(|_| Vector::default()).collect())
    }

    /// The `count` vectors from `start`, if they all exist.
    pub fn range(&self, start: u32, count: u32) -> Result<Range<usize>, Refusal> {
        let range = start as usize..start as usize + count as usize;
        match self.0.get(range.clone()) {
            Some(_) => Ok(range),
            None => Err(Refusal::invalid(format!("there are no vectors {range:?}"))),
        }
    }

    /// Gives each vector the next eventfd, or takes its own away once they run out.
    pub fn connect(&mut self, vectors: Range<usize>, eventfds: Vec<OwnedFd>) {
        let mut eventfds = eventfds.into_iter();
        for vector in vectors {
            self.0[vector].eventfd = eventfds.next();
            if self.0[vector].pending {
                self.raise(vector);
            }
        }
    }

    pub fn disconnect_all(&mut self) {
        self.0.fill_with(Vector::default);
    }

    pub fn clear_pending(&mut self) {
        self.0.iter_mut().for_each(|vector| vector.pending = false);
    }

    pub fn raise(&mut self, index: usize) {
        let Some(vector) = self.0.get_mut(index) else { return };
        vector.pending = vector.eventfd.is_none();
        if let Some(eventfd) = &vector.eventfd {
            signal(eventfd, index);
        }
    }
}
