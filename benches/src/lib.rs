//! Benchmarks of cxpmd.

pub mod callgrind;
pub mod replay;

/// A benchmark only prints its errors.
pub type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// Prints the error, if `program` ended in one.
pub fn exit_code(program: &str, outcome: Result<()>) -> std::process::ExitCode {
    let Err(error) = outcome else { return std::process::ExitCode::SUCCESS };
    eprintln!("{program}: {error}");
    std::process::ExitCode::FAILURE
}

/// The bytes of this process that are resident.
pub fn resident() -> Result<usize> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    Ok(kib.ok_or("the kernel does not say what is resident")?.trim().parse::<usize>()? << 10)
}
