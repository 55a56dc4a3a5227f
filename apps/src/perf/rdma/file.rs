//! `--mmap`: a file as an end's memory.
//!
//! An end that only sends its memory, or has it read, maps the file read-only. So no flag of the
//! peer's can make it change the file.

use std::fmt::Display;
use std::fs::{File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use cxpmd::rdma::{Access, Rdma, Region, Registered};
use memmap2::MmapMut;

use crate::Failure;
use crate::perf::arguments::Test;
use crate::perf::plan::{Role, Verb};
use crate::perf::protocol::printable;

/// The file, checked and open.
pub struct TestFile {
    pub name: String,
    pub len: usize,
    test: Test,
    /// The end whose memory it is.
    pub role: Role,
    file: File,
}

/// The file, mapped and registered whole for all stages.
pub struct MappedFile {
    pub file: TestFile,
    pub(super) mapping: Mapping,
}

pub(super) enum Mapping {
    ReadOnly(Region),
    /// Receive buffers must be slices, which a `Region` cannot give.
    Writable(Registered<MmapMut>),
}

fn refusal(name: &str, why: impl Display) -> Failure {
    Failure::Usage(format!("--mmap {}: {why}", printable(name)))
}

impl TestFile {
    /// Never creates the file or changes its length. It gives `None` if the end has no use for it.
    pub fn open(path: &Path, test: Test, role: Role) -> Result<Option<Self>, Failure> {
        let name = path.display().to_string();
        match (test.verb(), role) {
            (Verb::Frame, _) => {
                return Err(Failure::Usage(format!("--mmap does not apply to {test}")));
            }
            (Verb::Atomic, Role::Requester) => {
                tracing::warn!("--mmap is ignored: the client of {test} has no memory to map");
                return Ok(None);
            }
            _ => {}
        }
        let is_written = test.changes_memory_of(role);
        let purpose = if is_written { "writing" } else { "reading" };
        // Without O_NONBLOCK, opening a FIFO would wait for its other end.
        let opened =
            File::options().read(true).write(is_written).custom_flags(libc::O_NONBLOCK).open(path);
        let (metadata, file) =
            opened.and_then(|file| Ok((file.metadata()?, file))).map_err(|error| {
                refusal(&name, format_args!("cannot open it for {purpose}: {error}"))
            })?;
        let why = if !metadata.is_file() {
            "it is not a regular file".into()
        } else if metadata.len() == 0 {
            "it is empty; give it a length first, as with `truncate -s 64M`".into()
        } else if is_written && !is_in_memory(&file) {
            format!(
                "this end of {test} overwrites its memory, and Linux cannot pin a file on a disk \
                 for writing; use one in tmpfs, such as /dev/shm, or in hugetlbfs"
            )
        } else if matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)) {
            // The lock also keeps an output, such as --plot, from emptying it later.
            "it is an output of another run".into()
        } else {
            return Ok(Some(Self { name, len: metadata.len() as usize, test, role, file }));
        };
        Err(refusal(&name, why))
    }

    pub fn map(self, rdma: &Rdma) -> Result<MappedFile, Failure> {
        let failed =
            |error| Failure::from(error).about(format_args!("--mmap {}", printable(&self.name)));
        let mapping = if self.test.changes_memory_of(self.role) {
            // SAFETY: the user has given the file to the test. Slices of it are only compared with
            // what was sent, so another process that writes it can only make a payload corrupt.
            let bytes = unsafe { MmapMut::map_mut(&self.file) }
                .map_err(|error| self.refusal(format_args!("cannot map it: {error}")))?;
            let registered = rdma.register(bytes).map_err(|refused| failed(refused.error))?;
            tracing::warn!("this end of {} overwrites {}", self.test, printable(&self.name));
            Mapping::Writable(registered)
        } else {
            let access = if self.role == Role::Responder { Access::READ } else { Access::NONE };
            Mapping::ReadOnly(rdma.register_file(&self.file, access).map_err(failed)?)
        };
        Ok(MappedFile { file: self, mapping })
    }

    pub(super) fn refusal(&self, why: impl Display) -> Failure {
        refusal(&self.name, why)
    }
}

/// Linux before 6.5 pins other files too, and may then corrupt them.
fn is_in_memory(file: &File) -> bool {
    let in_memory = [libc::TMPFS_MAGIC, libc::HUGETLBFS_MAGIC];
    rustix::fs::fstatfs(file).is_ok_and(|system| in_memory.contains(&system.f_type))
}
