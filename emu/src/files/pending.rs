//! The outputs of a run that may yet be refused.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::OutputFile;
use crate::error::WireError;

/// `None` once they have begun.
type Files = Mutex<Option<Vec<OutputFile>>>;

/// Keeps `tx_pcap=` files as they are until a program is sure to start.
///
/// A model whose options were given to [`Options::defer_outputs`](crate::Options::defer_outputs)
/// locks its file when it is opened, but empties it only at [`PendingOutputs::begin`]. Frames wait
/// in memory until then. Dropping this value instead leaves each existing file whole, and removes
/// each new one.
pub struct PendingOutputs(Arc<Files>);

impl PendingOutputs {
    /// With no files yet.
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Some(Vec::new()))))
    }

    /// Waits until each FIFO has a reader. [`PendingOutputs::begin`] does so too; call this first
    /// if traffic starts before that.
    pub fn wait_for_readers(&self) -> Result<(), WireError> {
        let files = lock(&self.0).clone();
        files.iter().flatten().try_for_each(OutputFile::wait_for_reader)
    }

    /// Empties the files and starts to write them. Models that are opened later do so at once.
    pub fn begin(&self) -> Result<(), WireError> {
        // A FIFO can still refuse the run, so none is left to wait for when a file is emptied.
        self.wait_for_readers()?;
        let mut files = lock(&self.0);
        files.iter().flatten().try_for_each(OutputFile::begin)?;
        *files = None;
        Ok(())
    }

    /// Has one of a program's own outputs begin with the others.
    #[doc(hidden)]
    pub fn add(&self, file: &OutputFile) -> Result<(), WireError> {
        self.deferral().add(file)
    }

    pub(crate) fn deferral(&self) -> Deferral {
        Deferral(Arc::downgrade(&self.0))
    }
}

impl Default for PendingOutputs {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for PendingOutputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingOutputs").finish_non_exhaustive()
    }
}

/// The model's thread may drop a wire only after the process has ended, so this cannot be left to
/// the files themselves.
impl Drop for PendingOutputs {
    fn drop(&mut self) {
        lock(&self.0).take().iter().flatten().for_each(OutputFile::discard);
    }
}

/// Options' link to a [`PendingOutputs`]. The default links to none.
#[derive(Clone, Debug, Default)]
pub(crate) struct Deferral(Weak<Files>);

impl Deferral {
    pub(crate) fn is_pending(&self) -> bool {
        self.0.upgrade().is_some_and(|files| lock(&files).is_some())
    }

    /// Has `file` begin with the others, or at once if none are pending.
    pub(crate) fn add(&self, file: &OutputFile) -> Result<(), WireError> {
        let push = |files: Arc<Files>| lock(&files).as_mut().map(|files| files.push(file.clone()));
        self.0.upgrade().and_then(push).map_or_else(|| file.begin(), Ok)
    }
}

fn lock(files: &Files) -> MutexGuard<'_, Option<Vec<OutputFile>>> {
    files.lock().unwrap_or_else(PoisonError::into_inner)
}
