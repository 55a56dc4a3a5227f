//! Benchmarks of cxpmd.

pub mod callgrind;
#[expect(unsafe_code, reason = "the provider has only C's calls")]
pub mod fabric;
pub mod recorded;
pub mod replay;

/// Any error will do, since a benchmark only prints it.
pub type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// Prints the error, if `program` ended in one.
pub fn exit_code(program: &str, outcome: Result<()>) -> std::process::ExitCode {
    let Err(error) = outcome else { return std::process::ExitCode::SUCCESS };
    eprintln!("{program}: {error}");
    std::process::ExitCode::FAILURE
}
