//! Registered memory with one owner: the application, or the card while it is posted.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;
use std::{fmt, iter, slice};

use super::OutOfRange;
use super::registration::Registration;
use crate::control::Object;
use crate::rings::Segment;

/// Registered bytes that no peer can reach, so they can be used as a plain slice. Posting a buffer
/// moves it to the card, and its completion gives it back.
///
/// The slice is the first [`len`](slice::len) bytes of the [capacity](Buffer::capacity): all of it
/// in a new buffer, and the message in one that has received. Buffers that are
/// [chained](Buffer::chain) are posted as the segments of one request.
pub struct Buffer(ManuallyDrop<Box<Piece>>);

/// The id of no domain.
const CHAINED: u32 = 0;

struct Piece {
    /// The data segment for all of its capacity.
    whole: Segment,
    start: NonNull<u8>,
    len: u32,
    capacity: u32,
    key: u32,
    domain: u32,
    /// [`Buffer::lone_in`].
    lone_in: u32,
    next: Option<Buffer>,
    memory: Arc<Registration>,
}

// SAFETY: a piece owns its bytes as a `Box<[u8]>` does.
unsafe impl Send for Piece {}
// SAFETY: as above.
unsafe impl Sync for Piece {}

impl Buffer {
    /// Cuts `count` buffers, `stride` bytes apart, out of memory that nothing else uses.
    pub(super) fn cut(memory: Registration, count: usize, len: u32, stride: usize) -> Vec<Self> {
        assert!(len as usize <= stride && memory.is_private());
        let memory = Arc::new(memory);
        let buffer = |index| {
            let bytes = memory.bytes.slice(index * stride, len as usize);
            let start = bytes.and_then(|bytes| NonNull::new(bytes.as_ptr()));
            let start = start.expect("the memory was allocated for these buffers");
            Self(ManuallyDrop::new(Box::new(Piece {
                whole: Segment::data(len, memory.key.lkey, start.addr().get() as u64),
                start,
                len,
                capacity: len,
                key: memory.key.lkey,
                domain: memory.domain,
                lone_in: memory.domain,
                next: None,
                memory: Arc::clone(&memory),
            })))
        };
        (0..count).map(buffer).collect()
    }

    /// The most bytes that it can hold.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.0.capacity as usize
    }

    /// Sets how many bytes a request sends from it or reads into it. Added bytes hold old data.
    #[inline]
    pub fn set_len(&mut self, len: usize) -> Result<(), OutOfRange> {
        OutOfRange::check(0, len, self.capacity())?;
        self.0.len = len as u32;
        Ok(())
    }

    /// Makes it hold just a copy of `bytes`.
    #[inline]
    pub fn assign(&mut self, bytes: &[u8]) -> Result<(), OutOfRange> {
        self.set_len(bytes.len())?;
        self.copy_from_slice(bytes);
        Ok(())
    }

    /// Adds `tail`, and what is chained to it, after this chain's last buffer.
    pub fn chain(&mut self, tail: Self) {
        let mut last = &mut **self.0;
        while last.next.is_some() {
            last = &mut last.next.as_mut().expect("a next buffer was just seen").0;
        }
        (last.next, last.lone_in) = (Some(tail), CHAINED);
    }

    /// Splits off all buffers after this one.
    #[inline]
    pub fn unchain(&mut self) -> Option<Self> {
        self.0.lone_in = self.0.domain;
        self.0.next.take()
    }

    /// This buffer and each that is chained to it.
    #[inline]
    pub fn segments(&self) -> impl Iterator<Item = &Self> + Clone {
        iter::successors(Some(self), |buffer| buffer.0.next.as_ref())
    }

    /// The buffer that is chained after this one, to change.
    #[inline]
    pub fn next_mut(&mut self) -> Option<&mut Self> {
        self.0.next.as_mut()
    }

    /// For a chain that is given up while WQEs of `queue` may still name it: keeps its memory from
    /// being registered again for as long as the card has that queue.
    pub(super) fn outlive(&self, queue: &Object) {
        self.segments().for_each(|buffer| buffer.0.memory.key.outlive(queue));
    }

    #[inline(always)]
    pub(super) fn is_chained(&self) -> bool {
        self.0.next.is_some()
    }

    /// Its domain if it is not chained, and else none, so that one comparison checks both.
    #[inline(always)]
    pub(super) fn lone_in(&self) -> u32 {
        self.0.lone_in
    }

    /// This one buffer's bytes, for a request that takes the buffer with it.
    #[inline(always)]
    pub(super) fn extent(&self) -> Extent {
        let Piece { start, len, key, domain, .. } = **self.0;
        Extent::new(start.addr().get() as u64, len, key, domain)
    }

    /// All of its capacity, to receive into.
    #[inline(always)]
    pub(super) fn whole(&self) -> Extent {
        Extent { segment: self.0.whole, len: self.0.capacity, domain: self.0.domain }
    }

    /// Spreads a message of `len` bytes over the chain, as the card has. What does not fit is cut.
    #[inline(always)]
    pub(super) fn set_received(&mut self, len: u32) {
        if len <= self.0.capacity && !self.is_chained() {
            self.0.len = len;
        } else {
            std::hint::cold_path();
            self.0.spread(len);
        }
    }
}

impl Piece {
    #[inline(never)]
    fn spread(&mut self, mut len: u32) {
        let mut segment = Some(self);
        while let Some(piece) = segment {
            piece.len = len.min(piece.capacity);
            len -= piece.len;
            segment = piece.next.as_mut().map(|next| &mut **next.0);
        }
    }

    /// A loop, not recursion, so that a long chain cannot overflow the stack.
    #[inline(never)]
    #[expect(clippy::boxed_local, reason = "freeing the box is its job")]
    fn free_chain(mut self: Box<Self>) {
        let mut next = self.next.take();
        while let Some(mut buffer) = next {
            next = buffer.unchain();
        }
    }
}

/// Registered bytes as a WQE names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Extent {
    pub segment: Segment,
    pub len: u32,
    /// Says on which device the key is valid.
    pub domain: u32,
}

impl Extent {
    #[inline(always)]
    pub fn new(address: u64, len: u32, key: u32, domain: u32) -> Self {
        Self { segment: Segment::data(len, key, address), len, domain }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are this buffer's alone, and were zeroed when they were allocated.
        // The card touches them only while a queue holds the buffer, which then lends no slice. A
        // queue that gives one up early keeps its memory from any later buffer, by `outlive`.
        unsafe { slice::from_raw_parts(self.0.start.as_ptr(), self.0.len as usize) }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and `self` is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.0.start.as_ptr(), self.0.len as usize) }
    }
}

/// The piece goes by value. Were its address passed, a completion or a request that may hold a
/// buffer could not stay in registers.
impl Drop for Buffer {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the buffer ends here.
        unsafe { ManuallyDrop::take(&mut self.0) }.free_chain();
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer")
            .field("len", &self.0.len)
            .field("capacity", &self.0.capacity)
            .field("segments", &self.segments().count())
            .finish()
    }
}
