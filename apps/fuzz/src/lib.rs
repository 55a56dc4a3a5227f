//! What libFuzzer needs around the bodies in `cxpmd-fuzz-targets` and `cxpmd-testkit`.

use std::fs;

use cxpmd_apps::testpmd;
use cxpmd_fuzz_targets::requests::Application;
use cxpmd_fuzz_targets::shell;
pub use cxpmd_testkit::tape::Tape;
use rustix::process::{Resource, Rlimit, setrlimit};

/// Makes a fuzz target of a function that takes a [`Tape`].
#[macro_export]
macro_rules! target {
    ($body:path) => {
        libfuzzer_sys::fuzz_target!(init: $crate::cap_memory(), |tape: &[u8]| {
            $body(&mut $crate::Tape(tape));
        });
    };
}

/// Limits the process's data to 2 GiB, so that a huge allocation fails even if it is never touched.
pub fn cap_memory() {
    let most = Some(2 << 30);
    setrlimit(Resource::Data, Rlimit { current: most, maximum: most }).unwrap();
}

thread_local! {
    static APPLICATION: Application = Application::start();
}

/// Scrapes an application that is started once for all inputs.
pub fn metrics(tape: &mut Tape) {
    APPLICATION.with(|application| application.scrape(tape));
}

/// Sends a control request to the same application.
pub fn control_socket(tape: &mut Tape) {
    APPLICATION.with(|application| application.control_request(tape));
}

/// Runs a script in this process, where libFuzzer sees its coverage. The test runs the program.
pub fn shell(tape: &mut Tape) {
    let script = tempfile::NamedTempFile::new().unwrap();
    fs::write(&script, shell::script(tape)).unwrap();
    let line = format!("cx-testpmd {} --duration=1 --cmdline-file", shell::COMMAND_LINE);
    let words = line.split(' ').map(Into::into).chain([script.path().into()]);
    // Most scripts have a command that fails.
    let _ = testpmd::run(testpmd::parse(words).unwrap());
}
