//! cx-emu: serves a model of a ConnectX NIC to QEMU, over vfio-user.

mod control;
mod device;
mod failure;
mod trace;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::Parser;
use cxpmd_emu::vfio_user::{PrivateListener, Server};
use cxpmd_emu::{Nic, Options};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tracing::Level;

use crate::control::Control;
use crate::failure::Failure;
use crate::trace::Trace;

/// Serves a model of a ConnectX NIC to one QEMU (10.1 or later), until that exits.
///
/// Whatever the model refuses is told on standard error, with the reason.
#[derive(Parser)]
#[command(name = "cx-emu", version)]
struct Arguments {
    /// Listen here for QEMU's vfio-user-pci device
    #[arg(long, value_name = "SOCKET")]
    vfio_user: PathBuf,
    /// `emu`, then options such as `,profile=cx5` or `,link=PATH`
    #[arg(default_value = "emu", value_parser = device::parse)]
    device: Options,
    /// Record each firmware command here, as a line of JSON
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Listen here for lines: stats, hold, release, drained, flush, link up|down, mark LABEL
    #[arg(long, value_name = "SOCKET")]
    control: Option<PathBuf>,
    /// Take no frame from the wire until `release` comes on the control socket
    #[arg(long, requires = "control")]
    hold: bool,
}

fn run(arguments: Arguments) -> Result<(), Failure> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        // A second signal ends a start or a flush that is stuck on a pipe.
        signal_hook::flag::register_conditional_default(signal, Arc::clone(&stop))
            .and_then(|_| signal_hook::flag::register(signal, Arc::clone(&stop)))
            .map_err(Failure::Signals)?;
    }
    // The sockets come first: if another cx-emu has them, its files must not be emptied.
    let listener = PrivateListener::bind(&arguments.vfio_user)?;
    let mut control = arguments.control.as_deref().map(Control::bind).transpose()?;
    let mut nic = Nic::new(&arguments.device)?;
    let mut trace = arguments.trace.as_deref().map(Trace::create).transpose()?;
    nic.hold_input(arguments.hold);
    nic.record_commands(trace.is_some());
    let mut server = Server::new(listener, nic);

    let mut serve = || {
        while !stop.load(Ordering::Relaxed) && server.turn()?.is_continue() {
            if let Some(trace) = &mut trace {
                trace.commands(&server.nic().take_commands())?;
            }
            if let Some(control) = &mut control {
                control.serve(server.nic(), trace.as_mut());
            }
            if let Some(error) = server.nic().wire_error() {
                return Err(Failure::Wire(error));
            }
        }
        trace.as_mut().map_or(Ok(()), |trace| trace.commands(&server.nic().take_commands()))
    };
    let served = serve();
    let flushed = server.nic().flush();
    served.and(flushed.map_err(Failure::Model))
}

fn main() -> ExitCode {
    // The model gives its reasons for refusing things at the debug level.
    let notices = tracing_subscriber::fmt().with_writer(io::stderr).log_internal_errors(false);
    notices.with_max_level(Level::DEBUG).without_time().with_target(false).with_level(false).init();
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            let _ = writeln!(io::stderr(), "cx-emu: {failure}");
            failure.exit_code()
        }
    }
}
