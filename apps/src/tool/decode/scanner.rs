//! Puts findings together from lines that may be wrapped, repeated or mixed with others.

use std::mem;

use cxpmd_prm::explain::{FailedCommand, FailedCompletion, Outcome, Side, Transport, Wqe};
use cxpmd_prm::{CqeSyndrome, Opcode, SEND_WQE_BB, Status, cmd_queue_entry, cqe64, mbox_out};

use super::finding::{Event, Finding, Health};
use super::lines::unquoted;
use super::rows::{ROW, Row, RowReader};
use super::statement::{self, Reader};

/// How many other lines may come between the parts of one report.
const GAP: usize = 12;
/// Over how many further lines a statement may be wrapped.
const WRAPS: usize = 3;
/// A send ring of 65,536 blocks.
const MAX_DUMP: usize = 4 << 20;
/// The offset of a CQE's last row, which has the syndromes, the QPN and the opcode.
const LAST_ROW: usize = cqe64::BYTES - ROW;

const CQE_HEADINGS: [&str; 6] = [
    "got completion with error",
    "dump error cqe",
    "wc error:",
    "error cqe on",
    "mlx5 error cqe:",
    "mlx5 error cq:",
];

/// Words that are recognised only together, so that a line break among them must be undone.
const PHRASES: [&str; 17] = [
    "got completion with error",
    "error cqe on",
    "dump error cqe",
    "unexpected cqe error",
    "mlx5 error ",
    "wqe dump:",
    "dump wqe at",
    "delivery status",
    "devx ",
    "pci slot is unavailable",
    "reached miss count",
    "(synd 0x",
    "ext_synd 0x",
    "synd 0x",
    "assert_exit_ptr 0x",
    "assert_callra 0x",
    "fw_ver ",
];

/// What the rows that follow a heading are.
enum Dump {
    /// `rows` have come since the heading. A `ring` has no known end.
    Completions {
        rows: usize,
        ring: bool,
    },
    Wqe {
        transport: Transport,
        len: Option<usize>,
        bytes: Vec<u8>,
    },
    SendRing(Vec<u8>),
    /// A command's output, with its status at `offset`.
    Reply {
        opcode: Opcode,
        offset: usize,
    },
    Other,
}

/// A statement whose end may be on the next line.
struct Unfinished {
    line: u64,
    text: String,
    reader: Reader,
    wraps: usize,
}

/// The form in which a log reported a failure. Drivers often report one twice: in words, and as a
/// dump.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Words,
    Rows,
    Unbroken,
}

#[derive(Default)]
pub struct Scanner {
    line: u64,
    previous: String,
    rows: RowReader,
    unfinished: Option<Unfinished>,
    /// With the line of its heading.
    dump: Option<(u64, Dump)>,
    /// An error CQE that was reported in words. It is held back, since its dump may follow with
    /// more fields.
    announced: Option<(u64, FailedCompletion)>,
    health: Option<(u64, Health)>,
    /// Lines since any of the fields above changed. After [`GAP`] of them, pending findings are
    /// flushed.
    quiet: usize,
    /// The failure that a WQE dump would belong to.
    last_failure: Option<FailedCompletion>,
    last: Option<(Event, Form)>,
    found: Vec<Finding>,
}

impl Scanner {
    /// Reads one line of the log, and returns the findings that it completes.
    pub fn read(&mut self, number: u64, text: &str) -> Vec<Finding> {
        self.line = number;
        for line in text.split('\n').map(unquoted).filter(|line| !line.is_empty()) {
            self.quiet += 1;
            let line = with_whole_phrase(&self.previous, line);
            self.read_line(&line);
            self.previous = line;
            if self.quiet == GAP {
                self.flush();
            }
        }
        mem::take(&mut self.found)
    }

    /// Ends the log, and returns the findings that were still pending.
    pub fn finish(mut self) -> Vec<Finding> {
        self.flush();
        self.found
    }

    fn flush(&mut self) {
        self.end_statement();
        self.end_dump();
        self.end_announcement();
        self.end_health();
    }

    fn read_line(&mut self, line: &str) {
        let openings = statement::openings(line);
        let mut ends = openings.iter().map(|&(at, _)| at).chain([line.len()]);
        let lead = &line[..ends.next().unwrap_or_default()];
        self.read_heading(line);
        if !self.continue_statement(lead)
            && openings.is_empty()
            && let Some(event) = statement::lone_syndrome(line)
        {
            self.report(self.line, event, Form::Words);
        }
        for (&(start, reader), end) in openings.iter().zip(ends) {
            self.end_statement();
            let text = String::new();
            self.unfinished = Some(Unfinished { line: self.line, text, reader, wraps: 0 });
            self.continue_statement(&line[start..end]);
        }
        self.read_health(line);
        let unbroken = line.split(' ').any(|word| word.len() >= 2 * cqe64::BYTES);
        for row in self.rows.read(line) {
            self.read_row(row, if unbroken { Form::Unbroken } else { Form::Rows });
        }
    }

    /// Returns whether `more` was the end of a statement.
    fn continue_statement(&mut self, more: &str) -> bool {
        let Some(unfinished) = &mut self.unfinished else { return false };
        unfinished.text += statement::clipped(more);
        unfinished.text.push(' ');
        unfinished.wraps += 1;
        let is_whole = (unfinished.reader)(&unfinished.text).is_some_and(|read| read.is_whole);
        if is_whole || unfinished.wraps > WRAPS {
            self.end_statement();
        }
        self.quiet = 0;
        is_whole
    }

    fn end_statement(&mut self) {
        let Some(Unfinished { line, text, reader, .. }) = self.unfinished.take() else { return };
        match reader(&text).map(|statement| statement.event) {
            Some(Event::Completion(failed)) => {
                self.end_announcement();
                self.announced = Some((line, failed));
                self.last_failure = Some(failed);
            }
            Some(event) => self.report(line, event, Form::Words),
            None => {}
        }
    }

    fn end_announcement(&mut self) {
        if let Some((line, failed)) = self.announced.take() {
            self.report(line, Event::Completion(failed), Form::Words);
        }
    }

    fn read_health(&mut self, line: &str) {
        let mut fields = Health::default();
        if !statement::health_fields(line, &mut fields) {
            return;
        }
        let known = self.health.as_ref().is_some_and(|(_, health)| health.syndrome.is_some());
        if known && (fields.syndrome.is_some() || fields.assert_exit_ptr.is_some()) {
            self.end_health();
        }
        let (_, health) = self.health.get_or_insert((self.line, Health::default()));
        statement::health_fields(line, health);
        self.quiet = 0;
        if health.syndrome.is_some() && health.extended_syndrome.is_some() {
            self.end_health();
        }
    }

    fn end_health(&mut self) {
        if let Some((line, health)) = self.health.take().filter(|(_, health)| health.is_failure()) {
            self.report(line, Event::Health(health), Form::Words);
        }
    }

    fn read_heading(&mut self, line: &str) {
        let wqe = |transport, len| Dump::Wqe { transport, len, bytes: Vec::new() };
        let dump = if CQE_HEADINGS.iter().any(|heading| line.contains(heading)) {
            if matches!(self.dump, Some((_, Dump::Completions { rows: 0, .. }))) {
                self.dump = None;
            }
            Dump::Completions { rows: 0, ring: line.contains("mlx5 error cq:") }
        } else if line.contains("wqe dump:") {
            wqe(Transport::Ethernet, statement::decimal(line, "len"))
        } else if line.contains("dump wqe at") {
            wqe(Transport::Rdma, None)
        } else if line.contains("mlx5 error sq:") || line.contains("mlx5 error wq:") {
            Dump::SendRing(Vec::new())
        } else if line.contains("mlx5 error rq:") {
            Dump::Other
        } else if let Some((_, command)) = line.split_once("dump command ") {
            let is_data = command.starts_with("data ");
            let offset = if is_data { 0 } else { cmd_queue_entry::OUTPUT_INLINE.byte() };
            match statement::named_opcode(command) {
                Some((_, opcode, rest)) if rest.contains("output") => {
                    Dump::Reply { opcode, offset }
                }
                _ => Dump::Other,
            }
        } else {
            return;
        };
        self.end_dump();
        self.dump = Some((self.line, dump));
        self.quiet = 0;
    }

    fn read_row(&mut self, row: Row, form: Form) {
        self.end_statement();
        self.quiet = 0;
        let Some((line, dump)) = &mut self.dump else { return self.read_stray_row(row, form) };
        let line = *line;
        match dump {
            Dump::Completions { rows, ring } => {
                let is_last = row.offset.unwrap_or(*rows * ROW) % cqe64::BYTES == LAST_ROW;
                *rows += 1;
                let ring = *ring;
                // Syslog folds the equal rows before the last into one.
                let failed = failure_in(row).filter(|failed| {
                    is_last && !ring || is_plausible(failed, row) && (is_last || !ring)
                });
                if let Some(failed) = failed {
                    self.report_completion(if ring { self.line } else { line }, failed, form);
                }
                if !ring && (failed.is_some() || is_last) {
                    self.dump = None;
                }
            }
            Dump::Wqe { bytes, .. } | Dump::SendRing(bytes)
                if bytes.len() < MAX_DUMP && row.offset.is_none_or(|at| at == bytes.len()) =>
            {
                bytes.extend(row.bytes);
                if let Dump::Wqe { transport, len, bytes } = dump
                    && bytes.len() >= len.unwrap_or(Wqe::read(bytes, *transport, None).ds * ROW)
                {
                    self.end_dump();
                }
            }
            Dump::Wqe { .. } | Dump::SendRing(_) => {
                self.end_dump();
                self.read_stray_row(row, form);
            }
            &mut Dump::Reply { opcode, offset } if row.offset == Some(offset) => {
                *dump = Dump::Other;
                if let Some(failed) = refusal_in(row) {
                    let failed = FailedCommand { opcode: Some(opcode), ..failed };
                    self.report(line, Event::Command(failed), form);
                }
            }
            // The rows of these dumps all have offsets.
            Dump::Reply { .. } | Dump::Other if row.offset.is_none() => {
                self.read_stray_row(row, form);
            }
            Dump::Reply { .. } | Dump::Other => {}
        }
    }

    /// A row without a heading counts only if it looks like the end of an error CQE, or like a
    /// reply with a known syndrome.
    fn read_stray_row(&mut self, row: Row, form: Form) {
        if let Some(failed) = failure_in(row).filter(|failed| is_plausible(failed, row)) {
            self.report_completion(self.line, failed, form);
        } else if let Some(failed) = refusal_in(row).filter(FailedCommand::has_known_syndrome) {
            self.report(self.line, Event::Command(failed), form);
        }
    }

    fn end_dump(&mut self) {
        let Some((line, dump)) = self.dump.take() else { return };
        let last_failure = self.last_failure.filter(|failed| failed.side != Some(Side::Responder));
        let read = |bytes: &[u8], transport| {
            let qpn = Wqe::read(bytes, transport, None).qpn;
            let own = last_failure.filter(|failed| failed.qpn == Some(qpn));
            Wqe::read(bytes, transport, own.map(|failed| failed.syndrome))
        };
        let wqe = match dump {
            Dump::Wqe { transport, bytes, .. } if !bytes.is_empty() => read(&bytes, transport),
            Dump::SendRing(mut ring) => {
                let counter = last_failure.and_then(|failed| failed.wqe_counter).map(usize::from);
                let blocks = ring.len() / SEND_WQE_BB;
                // A ring's size is a power of two, so any other was cut short.
                let start = counter.map(|counter| counter % blocks.next_power_of_two());
                let Some(start) = start.filter(|&start| start < blocks) else {
                    return tracing::warn!("line {line}: cannot tell which WQE of the ring failed");
                };
                ring.rotate_left(start * SEND_WQE_BB);
                read(&ring, Transport::Ethernet)
            }
            Dump::Completions { rows: 1.., ring: false } if self.announced.is_none() => {
                return tracing::warn!("line {line}: the CQE's dump lacks its last row");
            }
            _ => return,
        };
        self.end_announcement();
        self.report(line, Event::Wqe(wqe), Form::Rows);
    }

    fn report_completion(&mut self, mut line: u64, failed: FailedCompletion, form: Form) {
        let announced = self.announced.take_if(|(_, told)| is_same_completion(told, &failed));
        if let Some((first_line, _)) = announced {
            line = first_line;
        } else if !matches!(self.dump, Some((_, Dump::Completions { ring: true, .. }))) {
            self.end_announcement();
        }
        let is_same_qp = self.last_failure.is_some_and(|last| last.qpn == failed.qpn);
        if !is_same_qp || failed.syndrome != CqeSyndrome::WR_FLUSH_ERR {
            self.last_failure = Some(failed);
        }
        self.report(line, Event::Completion(failed), form);
    }

    fn report(&mut self, line: u64, event: Event, form: Form) {
        if !matches!(event, Event::Completion(_)) {
            self.end_announcement();
        }
        let repeats = self.last.as_ref().is_some_and(|(last, last_form)| {
            *last_form != form
                && match (last, &event) {
                    (Event::Completion(last), Event::Completion(this)) => last == this,
                    (Event::Command(last), Event::Command(this)) => last.outcome == this.outcome,
                    _ => false,
                }
        });
        if repeats {
            self.last = None;
            return;
        }
        if !matches!(event, Event::Wqe(_)) {
            self.last = Some((event.clone(), form));
        }
        self.found.push(Finding { line, event });
    }
}

/// If a line break split one of [`PHRASES`], puts its first words back in front of `line`.
fn with_whole_phrase(previous: &str, line: String) -> String {
    let mut halves = PHRASES
        .iter()
        .flat_map(|phrase| phrase.match_indices(' ').map(|(at, _)| phrase.split_at(at + 1)));
    let broken =
        halves.find(|(head, tail)| previous.ends_with(head.trim_end()) && line.starts_with(tail));
    match broken {
        Some((head, _)) => format!("{head}{line}"),
        None => line,
    }
}

fn is_same_completion(told: &FailedCompletion, dumped: &FailedCompletion) -> bool {
    told.syndrome == dumped.syndrome
        && told.wqe_counter.is_none_or(|counter| Some(counter) == dumped.wqe_counter)
}

/// The error that `row` reports if it is the last of a CQE.
fn failure_in(row: Row) -> Option<FailedCompletion> {
    let mut cqe = [0; cqe64::BYTES];
    cqe[LAST_ROW..].copy_from_slice(&row.bytes);
    FailedCompletion::from_cqe(&cqe)
}

/// Whether the row is likely to be an error CQE's, and not other data such as a packet.
fn is_plausible(failed: &FailedCompletion, row: Row) -> bool {
    failed.syndrome.name().is_some()
        && failed.vendor_syndrome != Some(0)
        && row.bytes.starts_with(&[0; 4])
        && row.offset.is_none_or(|offset| offset % cqe64::BYTES == LAST_ROW)
}

/// The refusal that `row` reports if it is the first of a command's output.
fn refusal_in(row: Row) -> Option<FailedCommand> {
    let status = Status::read(mbox_out::STATUS, &row.bytes);
    let syndrome = Some(mbox_out::SYNDROME.get32(&row.bytes));
    let outcome = Outcome::Refused { status: Some(status), syndrome };
    (status != Status::OK).then(|| FailedCommand::unnamed(outcome))
}
