//! A log as lines of lower-case ASCII, without what terminals, mailers and loggers add to it.

use std::io::{self, BufRead};

use encoding_rs::UTF_8;

use crate::text;

/// A longer line is read as several, so that memory stays bounded.
const MAX_LINE: usize = 1 << 20;
/// How JSON and syslog write the end of a line.
const LINE_BREAKS: [&str; 2] = ["\\n", "#012"];
/// What stands for a space in JSON, syslog and HTML.
const SPACES: [&str; 5] = ["\\r", "\\t", "#011", "#015", "&nbsp;"];
const ESCAPE: char = '\x1b';

/// Each line's number and text. The text has a line feed wherever the log had an escaped one.
///
/// A log is often several files concatenated, so a byte-order mark at its start says nothing about
/// the rest, and is ignored. So is NUL. All that the scanner looks for is ASCII, and is therefore
/// found in any mix of UTF-8, UTF-16 and 8-bit code pages.
pub fn read(input: impl BufRead) -> impl Iterator<Item = io::Result<(u64, String)>> {
    let chars = text::chars(input, UTF_8.new_decoder_without_bom_handling());
    let lines = text::lines(chars.filter(|next| !matches!(next, Ok('\0'))), MAX_LINE);
    lines.map(|line| line.map(|line| (line.number, plain(&line.text))))
}

fn plain(line: &str) -> String {
    let mut text = String::with_capacity(line.len());
    let mut chars = line.chars();
    while let Some(next) = chars.next() {
        match next {
            ESCAPE => drop(chars.find(char::is_ascii_alphabetic)),
            '!'..='~' => text.push(next.to_ascii_lowercase()),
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
