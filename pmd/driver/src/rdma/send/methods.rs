//! The public methods that `RcQueue` and `Dci` have in common. They are macros and not a trait, so
//! that an application has nothing to import.

/// Declares `post` for a type that has `enqueue` and `ring_doorbell`. The argument, if any, is
/// `enqueue`'s destination parameter.
macro_rules! post_method {
    ($($to:ident: $destination:ty)?) => {
        /// Posts one request: [`enqueue`](Self::enqueue), then
        /// [`ring_doorbell`](Self::ring_doorbell).
        #[doc(alias = "ibv_post_send")]
        #[inline(always)]
        pub fn post<'a>(
            &mut self,
            $($to: $destination,)?
            request: $crate::rdma::Request<'a>,
        ) -> ::std::result::Result<(), $crate::rdma::Refused<$crate::rdma::Request<'a>>> {
            self.enqueue($($to,)? request)?;
            self.ring_doorbell();
            Ok(())
        }
    };
}

/// Declares the methods and the `Debug` of a type that wraps one QP. The type has the fields
/// `sq: SendQueue` and `qp: QueuePair`, and a method `on_error(stream, error)`, which `poll` calls
/// for each failed WR.
macro_rules! send_queue_methods {
    ($name:ident) => {
        impl $name {
            /// Hands all enqueued requests to the card.
            #[doc(alias = "ibv_wr_complete")]
            #[inline(always)]
            pub fn ring_doorbell(&mut self) {
                self.sq.ring_doorbell();
            }

            /// The next completion from the queue's own CQ, if there is one. It never waits.
            #[doc(alias = "ibv_poll_cq")]
            #[inline(always)]
            pub fn poll(&mut self) -> Option<$crate::rdma::Completion> {
                let completion = self.sq.poll()?;
                if let Err(error) = completion.result {
                    self.on_error(completion.stream, error);
                }
                Some(completion)
            }

            /// How many requests have been enqueued and not yet completed by [`poll`](Self::poll).
            #[inline]
            pub fn outstanding(&self) -> usize {
                self.sq.outstanding()
            }

            /// How many more requests the queue accepts now.
            #[inline]
            pub fn room(&self) -> usize {
                self.sq.room()
            }

            /// About how many bytes of host memory the queue takes, its rings included. The pages
            /// that the firmware uses for it are left out, since the firmware does not report them.
            pub fn memory_len(&self) -> usize {
                size_of::<Self>() + self.qp.dma_len + self.sq.memory_len()
            }

            /// Returns the error that stopped the whole queue or the device, if there is one. It
            /// sends no command; call it when nothing has completed for a while.
            pub fn check(&self) -> $crate::error::Result<()> {
                self.qp.check(&self.sq)
            }

            /// Queries the firmware for the QP's state.
            #[doc(alias = "ibv_query_qp")]
            pub fn state(&self) -> $crate::error::Result<$crate::rdma::QueueState> {
                self.qp.state()
            }

            pub(super) fn wakeup(&self) -> &$crate::wait::Wakeup {
                self.qp.interrupt.wakeup()
            }

            fn prepare_to_sleep(&mut self) -> $crate::error::Result<bool> {
                self.qp.prepare_to_sleep(&mut self.sq)
            }
        }

        $crate::wait::waitable!(
            /// Rings the doorbell, and sleeps until [`poll`](Self::poll) has work. That is a
            /// completion, or room that unsignalled requests have left, for which it returns
            /// `None`. A queue that has stopped gives its flushed requests, and then an error.
            $name
        );

        impl ::std::fmt::Debug for $name {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                f.debug_struct(stringify!($name))
                    .field("number", &self.qp.number())
                    .field("outstanding", &self.outstanding())
                    .finish_non_exhaustive()
            }
        }
    };
}

pub(in crate::rdma) use {post_method, send_queue_methods};
