//! Where a program's results go.

use std::fmt;
use std::io::{self, ErrorKind, Write};

use crate::Failure;

const STDOUT: &str = "standard output";

/// A stream of results that cannot interrupt the work: `write!` to it returns nothing. A reader
/// that goes away, as `head` does, is no failure; any other is kept for [`Output::finish`].
pub struct Output {
    name: &'static str,
    stream: Box<dyn Write + Send>,
    error: Option<io::Error>,
}

impl Output {
    /// Standard output.
    pub fn stdout() -> Self {
        Self { name: STDOUT, stream: Box::new(io::stdout()), error: None }
    }

    /// Standard error, for when standard output carries data.
    pub fn stderr() -> Self {
        Self { name: "standard error", stream: Box::new(io::stderr()), error: None }
    }

    /// What `write!` and `writeln!` call. The text goes out whole, so no notice can split it.
    pub fn write_fmt(&mut self, text: fmt::Arguments<'_>) {
        if self.error.is_none() {
            let written = self.stream.write_all(text.to_string().as_bytes());
            self.error = written.and_then(|()| self.stream.flush()).err();
        }
    }

    /// Whether it is standard output.
    pub fn is_stdout(&self) -> bool {
        self.name == STDOUT
    }

    /// Whether nothing more will be seen.
    pub fn is_closed(&self) -> bool {
        self.error.is_some()
    }

    /// Fails if results were lost that somebody was waiting for.
    pub fn finish(self) -> Result<(), Failure> {
        match self.error.filter(|error| error.kind() != ErrorKind::BrokenPipe) {
            Some(error) => Err(Failure::Run(format!("cannot write to {}: {error}", self.name))),
            None => Ok(()),
        }
    }
}
