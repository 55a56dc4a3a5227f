//! Lines of text, however an editor or a shell saved them.

use std::io::{self, BufRead, Read};
use std::path::Path;

use super::values::Parsed;
use crate::files::{InputFile, InputLock};

/// The longest line, in bytes or UTF-16 units.
pub const MAX_LINE: usize = 64 << 10;
/// The largest configuration or script.
const MAX_FILE: u64 = 16 << 20;
pub const MAX_LINES: usize = 250_000;
const CR: u16 = b'\r' as u16;
const LF: u16 = b'\n' as u16;

#[derive(Clone, Copy)]
enum Encoding {
    Utf8,
    Utf16(fn([u8; 2]) -> u16),
}

/// Reads UTF-8, or UTF-16 after its byte-order mark, with lines that end in LF, CRLF or CR. It
/// never reads past the end of a line, so it suits a pipe.
pub struct Lines<R> {
    reader: R,
    encoding: Option<Encoding>,
    after_cr: bool,
}

impl<R: BufRead> Lines<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, encoding: None, after_cr: false }
    }

    fn detect(&mut self) -> io::Result<Encoding> {
        let (encoding, mark_len) = match self.reader.fill_buf()? {
            [0xff, 0xfe, ..] => (Encoding::Utf16(u16::from_le_bytes), 2),
            [0xfe, 0xff, ..] => (Encoding::Utf16(u16::from_be_bytes), 2),
            _ => (Encoding::Utf8, 0),
        };
        self.reader.consume(mark_len);
        Ok(*self.encoding.insert(encoding))
    }

    fn unit(&mut self, encoding: Encoding) -> io::Result<Option<u16>> {
        let mut bytes = [0; 2];
        let read = match encoding {
            Encoding::Utf8 => self.reader.read_exact(&mut bytes[..1]).map(|()| bytes[0].into()),
            Encoding::Utf16(unit) => self.reader.read_exact(&mut bytes).map(|()| unit(bytes)),
        };
        match read {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
            read => read.map(Some),
        }
    }

    fn line(&mut self) -> io::Result<Option<String>> {
        let encoding = self.encoding.map_or_else(|| self.detect(), Ok)?;
        let mut units = Vec::new();
        loop {
            let unit = self.unit(encoding)?;
            let after_cr = std::mem::replace(&mut self.after_cr, unit == Some(CR));
            match unit {
                None if units.is_empty() => return Ok(None),
                Some(LF) if after_cr => {}
                None | Some(CR | LF) => break,
                Some(0) => {
                    return Err(io::Error::other(
                        "it has a NUL, so it is not text in UTF-8 or UTF-16",
                    ));
                }
                Some(_) if units.len() == MAX_LINE => {
                    return Err(io::Error::other(format!("a line is over {MAX_LINE} bytes long")));
                }
                Some(unit) => units.push(unit),
            }
        }
        // A comment in a legacy code page does no harm.
        let line = match encoding {
            Encoding::Utf16(_) => String::from_utf16_lossy(&units),
            Encoding::Utf8 => {
                let bytes: Vec<_> = units.iter().map(|&unit| unit as u8).collect();
                String::from_utf8_lossy(&bytes).into_owned()
            }
        };
        // Files that were joined have a mark in the middle. Ctrl-Z ended a file in DOS.
        Ok(Some(uncoloured(line.trim_start_matches('\u{feff}').trim_end_matches('\x1a'))))
    }
}

/// A transcript keeps the terminal's colour codes, which no message about them could show.
fn uncoloured(line: &str) -> String {
    let mut parts = line.split("\x1b[");
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let after_numbers = part.trim_start_matches(|it: char| it.is_ascii_digit() || it == ';');
        match after_numbers.strip_prefix('m') {
            Some(text) => plain += text,
            None => plain.extend(["\x1b[", part]),
        }
    }
    plain
}

impl<R: BufRead> Iterator for Lines<R> {
    type Item = io::Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        self.line().transpose()
    }
}

/// All the lines of a file. No output can replace it while its lock stays in `locks`.
pub fn read_lines(path: &Path, locks: &mut Vec<InputLock>) -> Parsed<Vec<String>> {
    let mut read = || {
        let (file, mut bytes) = (InputFile::open(path)?, Vec::new());
        locks.push(file.lock());
        file.take(MAX_FILE + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_FILE {
            return Err(io::Error::other(format!("it is over {} MiB long", MAX_FILE >> 20)));
        }
        let lines: Vec<_> = Lines::new(&bytes[..]).take(MAX_LINES + 1).collect::<Result<_, _>>()?;
        if lines.len() > MAX_LINES {
            return Err(io::Error::other(format!("it has over {MAX_LINES} lines")));
        }
        if bytes.is_empty() {
            tracing::warn!("{} is empty", path.display());
        }
        Ok(lines)
    };
    read().map_err(|error: io::Error| format!("cannot read {}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(bytes: &[u8]) -> io::Result<Vec<String>> {
        Lines::new(bytes).collect()
    }

    #[test]
    fn every_encoding_and_line_end_reads_the_same() {
        for text in ["é\n\nb", "é\r\n\r\nb\r\n", "é\r\rb\r"] {
            let marked = format!("\u{feff}{text}");
            let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect();
            for file in [
                text.into(),
                marked.clone().into_bytes(),
                utf16(u16::to_le_bytes),
                utf16(u16::to_be_bytes),
            ] {
                assert_eq!(lines(&file).unwrap(), ["é", "", "b"], "{file:x?}");
            }
        }
    }

    #[test]
    fn colours_are_dropped_and_other_escapes_are_not() {
        assert_eq!(lines(b"\x1b[1;32mset\x1b[m fwd\x1b[2Jmac").unwrap(), ["set fwd\x1b[2Jmac"]);
    }

    #[test]
    fn what_is_no_text_is_refused() {
        assert!(lines(b"s\0t\0").is_err() && lines(&[b'x'; MAX_LINE + 1]).is_err());
        assert_eq!(lines(&[b'x'; MAX_LINE]).unwrap().len(), 1);
    }
}
