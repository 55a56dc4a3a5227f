//! Text from a file or a pipe. `encoding_rs` turns the bytes into characters.

use std::io::{self, BufRead, ErrorKind};
use std::{iter, mem};

use encoding_rs::Decoder;

/// The characters of `input`, each as soon as its bytes have been read. An invalid sequence
/// becomes U+FFFD, and an incomplete one at the end of the input is dropped.
///
/// This does not use `encoding_rs_io`, whose reader blocks until it has three bytes: the shell
/// would not answer a first line of `?`.
pub fn chars(
    mut input: impl BufRead,
    mut decoder: Decoder,
) -> impl Iterator<Item = io::Result<char>> {
    const CHUNK_LEN: usize = 8 << 10;
    let (mut chunk, mut at) = (String::with_capacity(CHUNK_LEN), 0);
    iter::from_fn(move || {
        while at == chunk.len() {
            let bytes = match input.fill_buf() {
                Ok([]) => return None,
                Ok(bytes) => bytes,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return Some(Err(error)),
            };
            chunk.clear();
            at = 0;
            let (_, consumed, _) = decoder.decode_to_string(bytes, &mut chunk, false);
            input.consume(consumed);
        }
        let next = chunk[at..].chars().next()?;
        at += next.len_utf8();
        Some(Ok(next))
    })
}

/// A line without its terminator, or one piece of a long line.
pub struct Line {
    /// Counted from 1. All pieces of a line have the same number.
    pub number: u64,
    pub text: String,
    /// Whether this piece reached the length limit, so that the line goes on in the next.
    pub is_cut: bool,
}

/// Splits `chars` at LF, CRLF or CR, and after every `max_chars` of a long line. A line is given
/// without waiting for the character after it, so a pipe can be answered line by line.
pub fn lines(
    mut chars: impl Iterator<Item = io::Result<char>>,
    max_chars: usize,
) -> impl Iterator<Item = io::Result<Line>> {
    let (mut number, mut last_was_cr) = (1, false);
    iter::from_fn(move || {
        let (mut line, mut len) = (Line { number, text: String::new(), is_cut: false }, 0);
        while len < max_chars {
            let next = match chars.next() {
                Some(Ok(next)) => next,
                Some(Err(error)) => return Some(Err(error)),
                None => return (len > 0).then_some(Ok(line)),
            };
            let follows_cr = mem::replace(&mut last_was_cr, next == '\r');
            match next {
                '\n' if follows_cr => {}
                '\n' | '\r' => {
                    number += 1;
                    return Some(Ok(line));
                }
                _ => {
                    line.text.push(next);
                    len += 1;
                }
            }
        }
        Some(Ok(Line { is_cut: true, ..line }))
    })
}

#[cfg(test)]
mod tests {
    use std::io::{BufReader, Read};

    use encoding_rs::UTF_8;

    use super::*;

    fn read(input: impl BufRead, max_chars: usize) -> impl Iterator<Item = (u64, String)> {
        let lines = lines(chars(input, UTF_8.new_decoder()), max_chars);
        lines.map(Result::unwrap).map(|line| (line.number, line.text))
    }

    #[test]
    fn a_character_or_a_crlf_may_be_split_between_reads() {
        let text = "\u{feff}é𝄞\r\nb";
        for bytes in [text.into(), Vec::from_iter(text.encode_utf16().flat_map(u16::to_be_bytes))] {
            let found: Vec<_> = read(BufReader::with_capacity(1, &bytes[..]), 9).collect();
            assert_eq!(found, [(1, "é𝄞".into()), (2, "b".into())]);
        }
    }

    #[test]
    fn the_pieces_of_a_long_line_share_its_number() {
        let found: Vec<_> = read(&b"abcde\nf"[..], 3).collect();
        assert_eq!(found, [(1, "abc".into()), (1, "de".into()), (2, "f".into())]);
    }

    #[test]
    fn a_short_first_line_is_given_without_another_read() {
        struct Silent;

        impl Read for Silent {
            fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
                panic!("a pipe would block here")
            }
        }

        for (sent, line) in [("?\n", "?"), ("?\r", "?"), ("\n", "")] {
            let pipe = BufReader::new(sent.as_bytes().chain(Silent));
            assert_eq!(read(pipe, 9).next(), Some((1, line.into())));
        }
    }
}
