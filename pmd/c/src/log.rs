//! The log

use std::ffi::{CString, c_char, c_int, c_void};
use std::fmt::{self, Write as _};
use std::io::{self, Write as _};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, Once, PoisonError};

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata, Subscriber};

use crate::error::{invalid, status};

/// Levels of the log. They have syslog's numbers.
pub const CXPMD_LOG_OFF: c_int = 0;
pub const CXPMD_LOG_ERROR: c_int = 3;
pub const CXPMD_LOG_WARNING: c_int = 4;
pub const CXPMD_LOG_INFO: c_int = 6;
pub const CXPMD_LOG_DEBUG: c_int = 7;

/// Takes one message, with no newline. It is called on any thread, the driver's own included, but
/// on one at a time. It must not call cxpmd, throw or longjmp.
pub type cxpmd_log_fn =
    Option<unsafe extern "C" fn(context: *mut c_void, level: c_int, message: *const c_char)>;

struct Sink(cxpmd_log_fn, *mut c_void);

// SAFETY: the header says that the function is called on any thread.
unsafe impl Send for Sink {}

static LEVEL: AtomicI32 = AtomicI32::new(CXPMD_LOG_WARNING);
static SINK: Mutex<Sink> = Mutex::new(Sink(None, std::ptr::null_mut()));

/// The driver logs only events, so this ignores spans.
struct Forwarder;

fn level_of(metadata: &Metadata<'_>) -> c_int {
    match *metadata.level() {
        Level::ERROR => CXPMD_LOG_ERROR,
        Level::WARN => CXPMD_LOG_WARNING,
        Level::INFO => CXPMD_LOG_INFO,
        Level::DEBUG => CXPMD_LOG_DEBUG,
        Level::TRACE => c_int::MAX,
    }
}

impl Subscriber for Forwarder {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        // The level can change.
        Interest::sometimes()
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        level_of(metadata) <= LEVEL.load(Relaxed)
    }

    fn event(&self, event: &Event<'_>) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            _ = match field.name() {
                "message" => write!(text, "{value:?}"),
                name => write!(text, " {name}={value:?}"),
            }
        });
        match *SINK.lock().unwrap_or_else(PoisonError::into_inner) {
            Sink(Some(function), context) => {
                let message = CString::new(text.replace('\0', " ")).unwrap_or_default();
                // SAFETY: it is the function that the application gave with this context.
                unsafe { function(context, level_of(event.metadata()), message.as_ptr()) }
            }
            Sink(None, _) => _ = io::stderr().write_all(format!("cxpmd: {text}\n").as_bytes()),
        }
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}

/// Called before anything that can log.
pub(crate) fn start() {
    static STARTED: Once = Once::new();
    // It fails only in a program that shares this copy of `tracing`, and has its own subscriber.
    STARTED.call_once(|| _ = tracing::subscriber::set_global_default(Forwarder));
}

/// Sends the messages of `level` and those that are more severe to `function`, or to standard
/// error if that is NULL. At first, warnings and errors go to standard error. Once this returns,
/// the former function is no longer running.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_set_log(
    level: c_int,
    function: cxpmd_log_fn,
    context: *mut c_void,
) -> c_int {
    status(|| {
        if !(CXPMD_LOG_OFF..=CXPMD_LOG_DEBUG).contains(&level) {
            return invalid(format_args!("{level} is no level of the log"));
        }
        *SINK.lock().unwrap_or_else(PoisonError::into_inner) = Sink(function, context);
        LEVEL.store(level, Relaxed);
        Ok(())
    })
}
