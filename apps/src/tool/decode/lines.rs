//! Lines of plain lower-case ASCII, out of whatever a terminal, mailer or logger made of a log.

use std::io::{self, BufRead, Read};

/// A longer line is read as several, so that memory stays bounded.
const MAX_LINE: usize = 1 << 20;
/// How JSON and syslog write the end of a line.
const LINE_BREAKS: [&str; 2] = ["\\n", "#012"];
/// What stands for a space in JSON, syslog and HTML.
const SPACES: [&str; 5] = ["\\r", "\\t", "#011", "#015", "&nbsp;"];
const ESCAPE: u8 = 0x1b;

pub struct Lines<R> {
    input: R,
    number: u64,
    /// The last byte of the last piece.
    ended_with: u8,
}

impl<R: BufRead> Lines<R> {
    pub fn new(input: R) -> Self {
        Self { input, number: 0, ended_with: b'\n' }
    }

    /// The next line's number and text. The text has a line feed wherever one was escaped.
    pub fn next(&mut self) -> io::Result<Option<(u64, String)>> {
        let mut bytes = Vec::new();
        // Without its zero bytes, UTF-16 reads as ASCII.
        for byte in self.input.by_ref().bytes().filter(|byte| !matches!(byte, Ok(0))) {
            bytes.push(byte?);
            if bytes.len() == MAX_LINE || matches!(bytes[..], [.., b'\r' | b'\n']) {
                break;
            }
        }
        let Some(&last) = bytes.last() else { return Ok(None) };
        let is_new = self.ended_with == b'\n' || self.ended_with == b'\r' && bytes != b"\n";
        self.number += u64::from(is_new);
        self.ended_with = last;
        Ok(Some((self.number, plain(&bytes))))
    }
}

fn plain(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    let mut bytes = bytes.iter().copied();
    while let Some(byte) = bytes.next() {
        match byte {
            ESCAPE => drop(bytes.find(u8::is_ascii_alphabetic)),
            b'!'..=b'~' => text.push(byte.to_ascii_lowercase().into()),
            _ => text.push(' '),
        }
    }
    let escapes = LINE_BREAKS.iter().map(|from| (from, "\n"));
    for (from, to) in escapes.chain(SPACES.iter().map(|from| (from, " "))) {
        if text.contains(from) {
            text = text.replace(from, to);
        }
    }
    text
}

/// The line without the marks that quote it in a mail or a comment, and with single spaces.
pub fn unquoted(line: &str) -> String {
    let line = line.replace("&gt;", ">");
    let words = line.trim_start_matches(['>', '|', '#', '*', ' ']).split_ascii_whitespace();
    words.collect::<Vec<_>>().join(" ")
}
