//! What each queue counts as it runs.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A count that one thread raises and any may read. With one writer it needs no atomic exchange.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline(always)]
    pub fn add(&self, amount: usize) {
        self.0.store(self.0.load(Relaxed).wrapping_add(amount as u64), Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Declares the live counters of a queue, and the snapshot of them that users get.
macro_rules! counters {
    ($live:ident, $(#[$doc:meta])* $snapshot:ident { $($(#[$field_doc:meta])* $field:ident,)* }) => {
        #[derive(Default)]
        #[repr(align(128))]
        pub(crate) struct $live {
            $(pub $field: Counter,)*
        }

        impl $live {
            pub fn snapshot(&self) -> $snapshot {
                $snapshot { $($field: self.$field.get(),)* }
            }
        }

        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct $snapshot {
            $($(#[$field_doc])* pub $field: u64,)*
        }

        impl std::iter::Sum for $snapshot {
            fn sum<I: Iterator<Item = Self>>(queues: I) -> Self {
                queues.fold(Self::default(), |sum, queue| Self {
                    $($field: sum.$field.wrapping_add(queue.$field),)*
                })
            }
        }

        /// What was counted between two snapshots.
        impl std::ops::Sub for $snapshot {
            type Output = Self;

            fn sub(self, earlier: Self) -> Self {
                Self { $($field: self.$field.wrapping_sub(earlier.$field),)* }
            }
        }
    };
}

counters! {
    RxCounters,
    /// What a receive queue has counted since its port was opened.
    RxStats {
        /// Packets handed to the application.
        packets,
        /// Their bytes, without the frame check sequence.
        bytes,
        /// Frames dropped because they were longer than the buffers of one descriptor.
        too_long,
        /// Times that the pool had too few buffers to refill the ring.
        pool_empty,
        /// Packets that a multi-packet queue copied: those too long for one stride, and all
        /// while the application's packets kept every other group of strides in use.
        copied,
        /// Frames that had arrived and were never polled when the queue was stopped or dropped.
        unread,
    }
}

counters! {
    TxCounters,
    /// What a send queue has counted since its port was opened.
    TxStats {
        /// Packets handed to the card.
        packets,
        /// Their bytes, without the frame check sequence.
        bytes,
        /// Packets dropped because they were shorter than an Ethernet header.
        too_short,
        /// Packets dropped because they were longer than the MTU allows, or in too many segments.
        too_long,
        /// Packets dropped because they asked for an offload that cannot be done.
        bad_offload,
        /// Packets that had to be copied first, as those of a pool that the queue does not know.
        copied,
        /// Of `packets`, those that the card had not confirmed when the queue was stopped or
        /// dropped, as after an error. They may or may not have been sent.
        unconfirmed,
    }
}

impl TxStats {
    /// Packets that were taken and dropped, for any cause.
    pub fn dropped(&self) -> u64 {
        self.too_short + self.too_long + self.bad_offload
    }
}
