//! The sentences in which Linux, libmlx5, DPDK and UCX report a failure. All text is lower case.

use cxpmd_prm::explain::{
    FailedCommand, FailedCompletion, Outcome, Side, command_name, delivery_words, status_words,
};
use cxpmd_prm::{CqeOpcode, CqeSyndrome, Delivery, Opcode, Status};

use super::finding::{Event, Health};

/// A failure, with the fields that have been read so far.
pub struct Statement {
    pub event: Event,
    /// If not, a mailer may have put the rest on the next line.
    pub is_whole: bool,
}

/// No statement is longer, and reading one takes worse than linear time.
const MAX_LEN: usize = 1024;

pub type Reader = fn(&str) -> Option<Statement>;

/// The words that start each kind of statement, and what reads on from there.
const OPENINGS: [(&str, Reader); 6] = [
    ("error cqe on", linux_completion),
    ("unexpected cqe error", dpdk_completion),
    ("(synd 0x", ucx_completion),
    ("devx ", devx_command),
    ("devx_", devx_command),
    ("delivery status", undelivered_command),
];

/// Where statements start in `line`, in order, and what reads each.
pub fn openings(line: &str) -> Vec<(usize, Reader)> {
    let mut found: Vec<(usize, Reader)> = Vec::new();
    for (words, reader) in OPENINGS {
        found.extend(line.match_indices(words).map(|(at, _)| (at, reader)));
    }
    for (bracket, _) in line.match_indices("(0x") {
        let start = line[..bracket].trim_end_matches(is_name_letter).len();
        if named_opcode(&line[start..]).is_some_and(|(name, opcode, _)| is_command(name, opcode)) {
            found.push((start, linux_command));
        }
    }
    found.sort_by_key(|&(at, _)| at);
    found
}

/// As much of `text` as can belong to one statement.
pub fn clipped(text: &str) -> &str {
    &text[..text.len().min(MAX_LEN)]
}

fn is_name_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// Reads `create_qp(0x500)`, and gives the text after it too.
pub fn named_opcode(text: &str) -> Option<(&str, Opcode, &str)> {
    let (name, rest) = text.split_once("(0x")?;
    let len = rest.bytes().take_while(u8::is_ascii_hexdigit).count();
    let opcode = u16::from_str_radix(&rest[..len], 16).ok()?;
    Some((name, Opcode(opcode), rest[len..].strip_prefix(')')?))
}

/// Linux calls a command that it has no name for `unknown command opcode`.
fn is_command(name: &str, opcode: Opcode) -> bool {
    let is_other_field = ["", "op_mod", "syndrome"].contains(&name);
    opcode >= Opcode::QUERY_HCA_CAP && !is_other_field
}

/// The text after the word `key` and any punctuation, at each place where it stands.
fn values<'a>(text: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    let whole_word = move |&(at, _): &(usize, &str)| {
        !text[..at].ends_with(is_name_letter) && !text[at + key.len()..].starts_with(is_name_letter)
    };
    let places = text.match_indices(key).filter(whole_word);
    places.map(|(at, _)| text[at + key.len()..].trim_start_matches([' ', '=', ':', '(', '[', '"']))
}

/// The number that starts `text`: hex with `0x`, and otherwise in `radix`.
fn leading<T: TryFrom<u64>>(text: &str, radix: u32) -> Option<T> {
    let (digits, radix) = text.strip_prefix("0x").map_or((text, radix), |digits| (digits, 16));
    let len = digits.find(|letter| !is_name_letter(letter)).unwrap_or(digits.len());
    u64::from_str_radix(&digits[..len], radix).ok()?.try_into().ok()
}

fn hex<T: TryFrom<u64>>(text: &str, key: &str) -> Option<T> {
    values(text, key).find_map(|value| leading(value, 16))
}

pub fn decimal<T: TryFrom<u64>>(text: &str, key: &str) -> Option<T> {
    values(text, key).find_map(|value| leading(value, 10))
}

fn completion(failed: FailedCompletion, is_whole: bool) -> Option<Statement> {
    Some(Statement { event: Event::Completion(failed), is_whole })
}

/// `Error cqe on cqn 0x817, ci 0x8, qn 0x1dbb, opcode 0xd, syndrome 0x1, vendor syndrome 0x68`
fn linux_completion(text: &str) -> Option<Statement> {
    let failed = FailedCompletion {
        side: hex(text, "opcode").and_then(|opcode| Side::of_error(CqeOpcode(opcode))),
        syndrome: CqeSyndrome(hex(text, "syndrome")?),
        vendor_syndrome: hex(text, "vendor syndrome"),
        qpn: hex(text, "qn").or_else(|| hex(text, "sqn")),
        ..Default::default()
    };
    completion(failed, failed.vendor_syndrome.is_some())
}

/// `Unexpected CQE error syndrome 0x04 CQN = 128 SQN = 4679 wqe_counter = 0 wq_ci = 1 cq_ci = 0`
fn dpdk_completion(text: &str) -> Option<Statement> {
    let queue = |key, side| Some((decimal(text, key)?, side));
    let (qpn, side) = queue("sqn", Side::Requester).or(queue("rqn", Side::Responder)).unzip();
    let failed = FailedCompletion {
        side,
        syndrome: CqeSyndrome(hex(text, "syndrome")?),
        qpn,
        wqe_counter: decimal(text, "wqe_counter"),
        ..Default::default()
    };
    completion(failed, failed.wqe_counter.is_some())
}

/// `(synd 0x15 vend 0x81 hw_synd 0/0)`, and on the next line `DCI QP 0xa9f wqe[0]`.
fn ucx_completion(text: &str) -> Option<Statement> {
    let wqe_counter = decimal(text, "wqe");
    let hardware = values(text, "hw_synd").next().and_then(|pair| pair.split_once('/'));
    let failed = FailedCompletion {
        side: wqe_counter.map(|_| Side::Requester),
        syndrome: CqeSyndrome(hex(text, "synd")?),
        vendor_syndrome: Some(hex(text, "vend")?),
        hardware_syndrome: hardware
            .and_then(|(kind, code)| leading(code, 10).zip(leading(kind, 10))),
        qpn: hex(text, "qp"),
        wqe_counter,
        wqe_opcode: None,
    };
    completion(failed, wqe_counter.is_some())
}

fn command(failed: FailedCommand) -> Option<Statement> {
    let is_whole = !matches!(failed.outcome, Outcome::Refused { syndrome: None, .. });
    Some(Statement { event: Event::Command(failed), is_whole })
}

/// The status as `status bad parameter(0x3)`, `status=0x3` or `BAD_PARAM`, and the syndrome.
fn refusal(text: &str) -> Option<Outcome> {
    let numbered = values(text, "status").find_map(|value| {
        let after_words = value.split_once("(0x").filter(|(words, _)| !words.contains("syndrome"));
        leading(value, 16).or_else(|| leading(after_words?.1, 16))
    });
    let named = || {
        (1..=u8::MAX).map(Status).find(|&status| {
            let Some(name) = status.name().map(str::to_ascii_lowercase) else { return false };
            let short = name.strip_suffix("_err").filter(|short| short.contains('_'));
            [Some(&*name), short].into_iter().flatten().any(|name| values(text, name).count() > 0)
                || text.contains(&format!("status {}", status_words(status).to_ascii_lowercase()))
        })
    };
    let (status, syndrome) = (numbered.map(Status).or_else(named), hex(text, "syndrome"));
    // DevX prints zeros when the kernel refused before the firmware was asked.
    let is_failure = status.is_some_and(|status| status != Status::OK)
        || syndrome.is_some_and(|syndrome| syndrome != 0);
    is_failure.then_some(Outcome::Refused { status, syndrome })
}

/// `CREATE_QP(0x500) op_mod(0x0) failed, status bad resource(0x5), syndrome (0x65b500)`
fn linux_command(text: &str) -> Option<Statement> {
    let (name, opcode, rest) = named_opcode(text)?;
    let is_known = command_name(opcode).is_some_and(|known| known.eq_ignore_ascii_case(name));
    let op_mod = hex(rest, "op_mod");
    let timed_out = [" timeout.", " async, timeout", " canceled on out of queue"];
    let outcome = if timed_out.iter().any(|words| rest.starts_with(words)) {
        (is_known || rest.contains("command resource")).then_some(Outcome::Unanswered)?
    } else if !is_known && op_mod.is_none() {
        return None;
    } else if rest.contains("failed, no answer") {
        Outcome::Unanswered
    } else if rest.contains("failed") || rest.contains("erred") {
        refusal(rest)?
    } else {
        return None;
    };
    let is_placeholder = ["opcode", "mlx5_vfio_op_code"].contains(&name);
    let logged_name = (!is_placeholder).then(|| name.to_ascii_uppercase());
    command(FailedCommand { opcode: Some(opcode), logged_name, op_mod, outcome })
}

/// DPDK's `DevX create TIR failed errno=121 status=0x3 syndrome=0x1234`, and UCX's
/// `mlx5dv_devx_obj_modify(opcode=0x503) failed, syndrome 0x823f8d`.
fn devx_command(text: &str) -> Option<Statement> {
    let action = text.strip_prefix("devx ").and_then(|rest| rest.split_once(" failed"));
    let words = action.map_or("", |(action, _)| action).split(' ');
    let words: Vec<_> = words.take_while(|word| word.chars().all(is_name_letter)).take(5).collect();
    command(FailedCommand {
        opcode: hex(text, "opcode").map(Opcode),
        logged_name: Some(words.join("_").to_ascii_uppercase()).filter(|name| !name.is_empty()),
        ..FailedCommand::unnamed(refusal(text)?)
    })
}

/// `delivery status bad block number(0x3)`
fn undelivered_command(text: &str) -> Option<Statement> {
    let value = values(text, "delivery status").next()?;
    let mut known = (0..=u8::MAX).map(Delivery).filter(|code| code.name().is_some());
    let delivery = known.find(|&code| value.starts_with(delivery_words(code)));
    let delivery = delivery.or_else(|| leading(value, 16).map(Delivery))?;
    (delivery != Delivery::OK).then_some(())?;
    command(FailedCommand::unnamed(Outcome::Undelivered(delivery)))
}

/// A command's syndrome in words of any other kind. Memory errors have syndromes too, so
/// something must tie it to a ConnectX.
pub fn lone_syndrome(line: &str) -> Option<Event> {
    let line = clipped(&line[line.find("syndrome")?.saturating_sub(MAX_LEN / 2)..]);
    hex::<u32>(line, "syndrome").filter(|&syndrome| syndrome > u8::MAX.into())?;
    let failed = FailedCommand::unnamed(refusal(line)?);
    let has_status_name = line.contains("bad_param") || line.contains("bad_res");
    (failed.has_known_syndrome()
        || has_status_name
        || line.contains("mlx5") && line.contains("fail"))
    .then_some(Event::Command(failed))
}

/// Adds what `line` says of a health buffer to `health`, and returns whether it says anything.
pub fn health_fields(line: &str, health: &mut Health) -> bool {
    let before = health.clone();
    if line.contains("synd") && !line.contains("vend") {
        let prefixed = |key| values(line, key).find(|value| value.starts_with("0x"));
        health.syndrome = prefixed("synd").and_then(|value| leading(value, 16)).or(health.syndrome);
        health.extended_syndrome = hex(line, "ext_synd").or(health.extended_syndrome);
    }
    if line.contains("assert_") {
        health.assert_exit_ptr = hex(line, "assert_exit_ptr").or(health.assert_exit_ptr);
        health.assert_callra = hex(line, "assert_callra").or(health.assert_callra);
    }
    if line.contains("fw_ver") {
        let is_part = |letter: char| letter.is_ascii_digit() || letter == '.';
        let version = values(line, "fw_ver").find_map(|value| value.split(|c| !is_part(c)).next());
        let version = version.filter(|version| version.matches('.').count() == 2);
        health.firmware = version.map(str::to_owned).or(health.firmware.take());
    }
    if line.contains("pci slot is unavailable") {
        health.syndrome = Some(u8::MAX);
    }
    health.stalled |= line.contains("reached miss count");
    *health != before
}
