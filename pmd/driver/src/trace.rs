//! A record of firmware commands in the format of Linux's `dump_command`, so that the two diff.

use std::fmt;
use std::io::{self, BufWriter, Write};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use cxpmd_prm::explain::{command_name, delivery_words};
use cxpmd_prm::{Delivery, Opcode};

use crate::error::{Error, Result};
use crate::sync::lock;

const THREAD_NAME: &str = "cx-trace";
/// How many dumps may wait for a slow writer.
const BACKLOG: usize = 16_384;

/// Writes each firmware command and its reply, as Linux does with its `debug_mask` at 1:
///
/// ```text
/// 0000:3b:00.0: cmd[0]: dump command data ALLOC_PD(0x800) INPUT
/// cmd[0]: 000: 08000000 00000000 00000000 00000000
/// ```
///
/// Give it to [`Nic::trace_commands`](crate::Nic::trace_commands), or to
/// [`NicOptions::trace`](crate::NicOptions::trace) to see bring-up too. It runs until it is stopped
/// or its last clone is dropped. A thread of its own does the writing, so the device never waits
/// for it; if that falls 16,384 dumps behind, the trace says how many it left out.
#[derive(Clone)]
pub struct CommandTrace(Arc<Writer>);

struct Writer {
    sender: TraceSender,
    thread: Mutex<Option<JoinHandle<io::Result<()>>>>,
}

#[derive(Clone)]
struct TraceSender {
    messages: SyncSender<Message>,
    missed: Arc<AtomicU64>,
    has_failed_command: Arc<AtomicBool>,
}

enum Message {
    Record(Record),
    Flush(SyncSender<()>),
    Stop,
}

struct Record {
    device: Arc<str>,
    slot: usize,
    opcode: Opcode,
    step: Step,
}

/// One event in the life of a command.
pub(crate) enum Step {
    Input(Vec<u8>),
    Output(Vec<u8>),
    Undelivered(Delivery),
    TimedOut,
}

impl Step {
    fn is_failure(&self) -> bool {
        match self {
            Self::Input(_) => false,
            // A reply starts with its status.
            Self::Output(bytes) => bytes.first().is_some_and(|&status| status != 0),
            Self::Undelivered(_) | Self::TimedOut => true,
        }
    }
}

impl CommandTrace {
    /// Starts a trace that goes to `out`.
    pub fn new(out: impl Write + Send + 'static) -> Result<Self> {
        let (messages, inbox) = mpsc::sync_channel(BACKLOG);
        let sender =
            TraceSender { messages, missed: Arc::default(), has_failed_command: Arc::default() };
        let missed = Arc::clone(&sender.missed);
        let body = move || write_records(&inbox, &missed, BufWriter::new(out));
        let thread = thread::Builder::new().name(THREAD_NAME.into()).spawn(body);
        Ok(Self(Arc::new(Writer { sender, thread: Some(thread.map_err(Error::Spawn)?).into() })))
    }

    /// Waits until every command so far is written. A write that failed has ended the trace, and
    /// is reported once, here or by [`CommandTrace::stop`].
    pub fn flush(&self) -> Result<()> {
        let (done, flushed) = mpsc::sync_channel(1);
        drop(self.0.sender.messages.send(Message::Flush(done)));
        flushed.recv().or_else(|_| self.0.stop())
    }

    /// Whether the firmware has refused a traced command, or left one unanswered.
    #[doc(hidden)]
    pub fn has_failed_command(&self) -> bool {
        self.0.sender.has_failed_command.load(Relaxed)
    }

    /// Writes what is left and ends the trace, for all its clones and devices.
    pub fn stop(&self) -> Result<()> {
        self.0.stop()
    }
}

impl Writer {
    fn stop(&self) -> Result<()> {
        let Some(thread) = lock(&self.thread).take() else { return Ok(()) };
        // If the thread has ended already, joining it says why.
        drop(self.sender.messages.send(Message::Stop));
        let written = thread.join().map_err(|panic| Error::panicked(THREAD_NAME, &*panic))?;
        written.map_err(|cause| Error::Io { action: "write the command trace".into(), cause })
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            tracing::warn!("{error}");
        }
    }
}

/// Only clones are equal.
impl PartialEq for CommandTrace {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for CommandTrace {}

impl fmt::Debug for CommandTrace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CommandTrace").finish_non_exhaustive()
    }
}

fn write_records(
    inbox: &Receiver<Message>,
    missed: &AtomicU64,
    mut out: impl Write,
) -> io::Result<()> {
    loop {
        let message = match inbox.try_recv() {
            Ok(message) => message,
            Err(_) => {
                out.flush()?;
                inbox.recv().unwrap_or(Message::Stop)
            }
        };
        if let count @ 1.. = missed.swap(0, Relaxed) {
            writeln!(out, "the trace was written too slowly, and leaves out {count} dumps\n")?;
        }
        match message {
            // In one piece, so that other output cannot land inside a dump.
            Message::Record(record) => out.write_all(record.to_string().as_bytes())?,
            Message::Flush(done) => {
                out.flush()?;
                let _ = done.send(());
            }
            Message::Stop => return out.flush(),
        }
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { device, slot, opcode, step } = self;
        let name = command_name(*opcode).unwrap_or_else(|| "unknown command opcode".into());
        let command = format!("{name}({:#x})", opcode.0);
        write!(f, "{device}: cmd[{slot}]: ")?;
        let (direction, bytes) = match step {
            Step::Input(bytes) => ("INPUT", bytes),
            Step::Output(bytes) => ("OUTPUT", bytes),
            Step::TimedOut => {
                return writeln!(f, "{command} timeout. Will cause a leak of a command resource\n");
            }
            Step::Undelivered(delivery) => {
                let words = delivery_words(*delivery);
                return writeln!(f, "{command} delivery status {words}({:#x})\n", delivery.0);
            }
        };
        writeln!(f, "dump command data {command} {direction}")?;
        for (row, part) in bytes.chunks(16).enumerate() {
            let mut padded = [0; 16];
            padded[..part.len()].copy_from_slice(part);
            write!(f, "cmd[{slot}]: {:03x}:", row * 16)?;
            for word in padded.as_chunks::<4>().0 {
                write!(f, " {:08x}", u32::from_be_bytes(*word))?;
            }
            writeln!(f)?;
        }
        writeln!(f)
    }
}

/// Sends one device's commands to each trace that is attached. It does not keep a trace alive.
#[derive(Clone)]
pub(crate) struct Tracer {
    device: Arc<str>,
    senders: Arc<Mutex<Vec<TraceSender>>>,
}

impl Tracer {
    pub fn new(device: &str) -> Self {
        Self { device: device.into(), senders: Arc::default() }
    }

    pub fn add(&self, trace: &CommandTrace) {
        let (mut senders, new) = (lock(&self.senders), &trace.0.sender);
        if !senders.iter().any(|sender| Arc::ptr_eq(&sender.missed, &new.missed)) {
            senders.push(new.clone());
        }
    }

    /// Calls `step` only if somebody is tracing.
    pub fn record(&self, slot: usize, opcode: Opcode, step: impl Fn() -> Step) {
        lock(&self.senders).retain(|sender| {
            let record = Record { device: Arc::clone(&self.device), slot, opcode, step: step() };
            sender.has_failed_command.fetch_or(record.step.is_failure(), Relaxed);
            let sent = sender.messages.try_send(Message::Record(record));
            sender.missed.fetch_add(sent.is_err().into(), Relaxed);
            !matches!(sent, Err(TrySendError::Disconnected(_)))
        });
    }
}
