//! The bodies of the property tests, for libFuzzer. They come by path from the tests, with the
//! rig that no crate exports, so only what differs for a fuzzer is written here.

#![allow(dead_code, unused_imports, reason = "the included files have more than a target uses")]

use std::fs;

use cxpmd_apps::testpmd;
pub use cxpmd_testkit::model;
pub use cxpmd_testkit::tape::Tape;
use rustix::process::{Resource, Rlimit, setrlimit};

use self::targets::requests::Application;

#[path = "../../tests/bad_input/targets/mod.rs"]
pub mod targets;

/// Makes a fuzz target of a function that takes a [`Tape`].
#[macro_export]
macro_rules! target {
    ($body:path) => {
        libfuzzer_sys::fuzz_target!(init: $crate::cap_memory(), |tape: &[u8]| {
            $body(&mut $crate::Tape(tape));
        });
    };
}

/// A huge allocation then fails, even if it is never touched.
pub fn cap_memory() {
    let most = Some(2 << 30);
    setrlimit(Resource::Data, Rlimit { current: most, maximum: most }).unwrap();
}

thread_local! {
    static APPLICATION: Application = Application::start();
}

pub fn metrics(tape: &mut Tape) {
    APPLICATION.with(|application| application.scrape(tape));
}

pub fn control_socket(tape: &mut Tape) {
    APPLICATION.with(|application| application.ask(tape));
}

/// The test runs the program. Here the shell runs in this process, where coverage is seen.
pub fn shell(tape: &mut Tape) {
    let script = tempfile::NamedTempFile::new().unwrap();
    fs::write(&script, targets::shell::script(tape)).unwrap();
    let line = format!("cx-testpmd {} --duration=1 --cmdline-file", targets::shell::COMMAND_LINE);
    let words = line.split(' ').map(Into::into).chain([script.path().into()]);
    // Most scripts have a command that fails.
    let _ = testpmd::run(testpmd::parse(words).unwrap());
}
