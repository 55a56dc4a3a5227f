//! Awaiting frames and completions under tokio.

use std::io;
use std::ops::{Deref, DerefMut};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::runtime::Handle;
use tokio::task::coop::consume_budget;

use crate::rdma::{
    Arrival, Buffer, Completion, CompletionQueue, Dci, DciPool, MemberCompletion, MemberId,
    PeerCompletion, RcQueue, ReceiveQueue, WindowCompletion, WindowPool,
};
use crate::{Burst, Error, Result, RxQueue, TxQueue, Waitable};

/// A queue whose frames or completions can be awaited. It dereferences to the queue, for posting
/// and everything else that does not wait.
///
/// Every future is `Send`, and may be cancelled, as by `select!` or `timeout`: a frame or buffer
/// leaves the queue only in the poll that returns it. A busy queue lets other tasks run.
///
/// The futures fail as [`Waitable::arm`] does. They need a runtime with `enable_io`, and the queue
/// stays with the one on which it first slept.
#[derive(Debug)]
pub struct AsyncQueue<Q> {
    queue: Q,
    registration: Option<Registration>,
}

#[derive(Debug)]
struct Registration {
    /// The queue's descriptor, of which `watched` may be a duplicate.
    fd: Arc<OwnedFd>,
    watched: AsyncFd<Arc<OwnedFd>>,
}

impl Registration {
    fn new(fd: Arc<OwnedFd>) -> io::Result<Self> {
        Handle::try_current().map_err(io::Error::other)?;
        // Its successor is `unsafe`, for values that may close their descriptor while it is
        // registered. An `Arc<OwnedFd>` that tokio holds cannot.
        #[allow(deprecated)]
        let watch = |fd| AsyncFd::with_interest(fd, Interest::READABLE);
        let watched = match watch(Arc::clone(&fd)) {
            // Clones of a `Stop` share a descriptor, which a runtime can watch only once.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                watch(fd.try_clone()?.into())
            }
            outcome => outcome,
        };
        Ok(Self { fd, watched: watched? })
    }
}

/// How a future prepares its queue for a sleep.
type Arm<Q> = fn(&mut Q) -> Result<bool>;

impl<Q: Waitable> AsyncQueue<Q> {
    /// Wraps `queue`. This needs no runtime yet.
    pub fn new(queue: Q) -> Self {
        Self { queue, registration: None }
    }

    /// Gives the queue back.
    pub fn into_inner(self) -> Q {
        self.queue
    }

    /// Waits until the queue has work, as its `wait` does, and takes none of it.
    pub async fn ready(&mut self) -> Result<()> {
        consume_budget().await;
        self.sleep(Q::arm).await
    }

    /// Calls `attempt` now, and then each time that the queue has work, until it gives a value.
    pub async fn until<T>(
        &mut self,
        attempt: impl FnMut(&mut Q) -> Result<Option<T>>,
    ) -> Result<T> {
        self.until_with(Q::arm, attempt).await
    }

    async fn until_with<T>(
        &mut self,
        arm: Arm<Q>,
        mut attempt: impl FnMut(&mut Q) -> Result<Option<T>>,
    ) -> Result<T> {
        loop {
            // Before the attempt, since a future that yielded after it could be dropped with a value.
            consume_budget().await;
            if let Some(value) = attempt(&mut self.queue)? {
                return Ok(value);
            }
            self.sleep(arm).await?;
        }
    }

    async fn sleep(&mut self, arm: Arm<Q>) -> Result<()> {
        while arm(&mut self.queue)? {
            self.register()?.readable().await.map_err(cannot_await)?.clear_ready();
        }
        Ok(())
    }

    fn register(&mut self) -> Result<&AsyncFd<Arc<OwnedFd>>> {
        // The application may have put another queue in this one's place.
        let fd = self.queue.fd()?;
        let registration = match self.registration.take() {
            Some(current) if Arc::ptr_eq(&current.fd, &fd) => current,
            _ => Registration::new(fd).map_err(cannot_await)?,
        };
        Ok(&self.registration.insert(registration).watched)
    }
}

fn cannot_await(cause: io::Error) -> Error {
    Error::Io { action: "await a queue".into(), cause }
}

impl AsyncQueue<RxQueue> {
    /// Adds at least one packet to `burst`, and returns how many. A full burst gives 0 at once.
    pub async fn recv(&mut self, burst: &mut Burst) -> Result<usize> {
        self.until(|queue| {
            let count = queue.rx_burst(burst)?;
            Ok((count > 0 || burst.room() == 0).then_some(count))
        })
        .await
    }
}

impl AsyncQueue<TxQueue> {
    /// Hands all of `burst` to the card, waiting for room in the ring. If it fails or is
    /// cancelled, the packets that were not taken are still in `burst`.
    pub async fn send(&mut self, burst: &mut Burst) -> Result<()> {
        self.until_with(TxQueue::arm_for_room, |queue| {
            queue.tx_burst(burst)?;
            Ok(burst.is_empty().then_some(()))
        })
        .await
    }

    /// Waits until every packet has left and is freed.
    pub async fn flush(&mut self) -> Result<()> {
        self.until_with(TxQueue::arm_for_room, |queue| Ok((queue.reclaim()? == 0).then_some(())))
            .await
    }

    /// The next RDMA buffer that the card has finished with; see [`TxQueue::poll_buffer`].
    pub async fn sent_buffer(&mut self) -> Result<Buffer> {
        self.until(|queue| Ok(queue.poll_buffer()?)).await
    }
}

impl AsyncQueue<ReceiveQueue> {
    /// The next message, with its buffer.
    pub async fn recv(&mut self) -> Result<Arrival> {
        self.until(|queue| Ok(queue.poll())).await
    }
}

impl AsyncQueue<CompletionQueue> {
    /// The next completion, or else a member that has stopped, as
    /// [`take_failure`](CompletionQueue::take_failure) gives it. The outer error is the CQ's or the
    /// card's.
    pub async fn completion(&mut self) -> Result<Result<MemberCompletion, (MemberId, Error)>> {
        self.until(|queue| Ok(queue.poll().map(Ok).or_else(|| queue.take_failure().map(Err)))).await
    }
}

/// Declares `completion` for queues with a `poll` that gives these.
macro_rules! completions {
    ($($queue:ty => $completion:ty),*) => {$(
        impl AsyncQueue<$queue> {
            /// The next completion. A request that failed has its error in there. With nothing
            /// outstanding, only an error of the queue or the card ends the wait.
            pub async fn completion(&mut self) -> Result<$completion> {
                self.until(|queue| Ok(queue.poll())).await
            }
        }
    )*};
}

completions! {
    RcQueue => Completion,
    Dci => Completion,
    DciPool => PeerCompletion,
    WindowPool => WindowCompletion
}

impl<Q> Deref for AsyncQueue<Q> {
    type Target = Q;

    fn deref(&self) -> &Q {
        &self.queue
    }
}

impl<Q> DerefMut for AsyncQueue<Q> {
    fn deref_mut(&mut self) -> &mut Q {
        &mut self.queue
    }
}
