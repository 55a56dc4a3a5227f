//! cx-tool: finds ConnectX cards, moves them to vfio-pci and back, and checks the host.

mod bind;
mod doctor;
mod failure;
mod list;
mod unbind;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use cxpmd_vfio::Host;

use crate::failure::Failure;

/// Sets up and inspects ConnectX cards for cxpmd.
#[derive(Parser)]
#[command(name = "cx-tool", version)]
struct Arguments {
    /// Take the host's sys, proc and dev from under this folder
    #[arg(long, global = true, value_name = "FOLDER", default_value = "/", value_parser = folder)]
    root: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show the host's ConnectX functions
    List,
    /// Move a function to vfio-pci, so that cxpmd can use it
    Bind(bind::Arguments),
    /// Give a function back to mlx5_core
    Unbind(unbind::Arguments),
    /// Check the host, and give the command that mends each fault
    Doctor(doctor::Arguments),
}

fn folder(text: &str) -> Result<PathBuf, &'static str> {
    Some(PathBuf::from(text)).filter(|path| path.is_dir()).ok_or("no such folder")
}

fn run(arguments: Arguments) -> Result<(), Failure> {
    let host = Host::at(arguments.root);
    let out = &mut io::stdout().lock();
    match arguments.command {
        Command::List => list::run(&host, out),
        Command::Bind(arguments) => bind::run(&host, &arguments, out),
        Command::Unbind(arguments) => unbind::run(&host, &arguments, out),
        Command::Doctor(arguments) => doctor::run(&host, &arguments, out),
    }
}

fn main() -> ExitCode {
    let notices = tracing_subscriber::fmt().with_writer(io::stderr).log_internal_errors(false);
    notices.without_time().with_target(false).init();
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            // With standard error closed too, the status is all that is left to say it.
            let _ = writeln!(io::stderr(), "cx-tool: {failure}");
            failure.exit_code()
        }
    }
}
