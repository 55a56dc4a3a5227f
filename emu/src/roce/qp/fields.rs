//! What the fields mean that queue pairs and DC targets share, and which values firmware takes.

use cxpmd_prm::{
    AtomicMode, Bits, Layout, Member, Nested, PathMtu, RequesterScatter, ResponderScatter,
    cmd_hca_cap,
};

use crate::card::Card;
use crate::eth::port::PORT_NUMBER;
use crate::firmware::command::{Command, Outcome, Refusal, require};
use crate::firmware::cq::Cq;
use crate::roce::completion::{LONG_DATA, SHORT_DATA};

/// Reads a whole context. Its fields may hold anything, but the bits between them stay unread.
pub(in crate::roce) fn read_context(command: &mut Command, place: Nested) -> Vec<u8> {
    fn pass_over(command: &mut Command, start: usize, layout: &Layout) {
        for &(_, member) in layout.members {
            match member {
                Member::Bits(field) => {
                    command.ignore([Bits::new(start + field.offset, field.width)])
                }
                Member::Array(array) => {
                    command
                        .bytes(cxpmd_prm::Array { offset: start + array.offset, ..array }.bytes());
                }
                Member::Nested(inner) => pass_over(command, start + inner.offset, inner.layout),
                Member::Bytes(_) | Member::List(_) => {}
            }
        }
    }
    pass_over(command, place.offset, place.layout);
    let mut context = place.bytes().of(command.input()).to_vec();
    context.resize(place.bytes().len, 0);
    context
}

pub(in crate::roce) fn check_port(port: u32, partition_index: u32) -> Outcome {
    require(port == u32::from(PORT_NUMBER), "no such port")?;
    require(partition_index == 0, "RoCE has only the default partition")
}

/// The most payload in a packet.
pub(in crate::roce) fn mtu_of(code: u32) -> Outcome<usize> {
    require(PathMtu(code as u8).name().is_some(), "no such path MTU").map(|()| 128 << code)
}

pub(in crate::roce) fn allows_atomics(enabled: u32, mode: u32) -> Outcome<bool> {
    let is_known = AtomicMode(mode as u8).name().is_some();
    require(is_known || mode == 0, "the model's atomic operations have at most 8 bytes")?;
    Ok(enabled != 0 && is_known)
}

/// The most data that a `cs_req` or a `cs_res` lets into the completions of a queue.
pub(in crate::roce) fn inline_limit(
    card: &Card,
    code: u32,
    of_requester: bool,
    cq: u32,
) -> Outcome<usize> {
    let limit = match (of_requester, RequesterScatter(code as u8), ResponderScatter(code as u8)) {
        _ if code == 0 => return Ok(0),
        (true, RequesterScatter::UP_TO_32B, _) | (false, _, ResponderScatter::UP_TO_32B) => {
            SHORT_DATA
        }
        (true, RequesterScatter::UP_TO_64B, _) | (false, _, ResponderScatter::UP_TO_64B) => {
            LONG_DATA
        }
        _ => return Err(Refusal::bad_parameter("no such mode of scatter to CQE")),
    };
    let offered = card.capabilities.has(cmd_hca_cap::SCTR_DATA_CQE);
    require(offered, "the function has no scatter to CQE")?;
    let fits = limit == SHORT_DATA || card.objects.get::<Cq>(cq)?.has_long_entries();
    require(fits, "64 bytes of data need 128-byte CQEs").map(|()| limit)
}
