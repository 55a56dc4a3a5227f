//! A conversation such as QEMU has with the vfio-user server.

use std::io::{IoSlice, Read};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use cxpmd_emu::vfio_user::{PrivateListener, Server};
use cxpmd_emu::{Nic, Options};
use cxpmd_testkit::tape::Tape;
use rustix::event::{EventfdFlags, eventfd};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

const HEADER_LEN: usize = 16;
const FLAG_ERROR: u8 = 0x20;
const MAX_TURNS: usize = 1000;
const VERSION: u16 = 1;
const DMA_MAP: u16 = 2;
const SET_IRQS: u16 = 8;
/// Each request's command and payload. Region 0 is the BAR, and 7 the configuration space.
const REQUESTS: [(u16, &[u32]); 16] = [
    (4, &[16, 0, 0, 0]),
    (5, &[32, 0, 0, 0, 0, 0, 0, 0]),
    (7, &[16, 0, 2, 0]),
    (DMA_MAP, &[32, 3, 0, 0, 0x10_0000, 0, 0x2000, 0]),
    (DMA_MAP, &[32, 1, 0x2000, 0, 0x10_2000, 0, 0x2000, 0]),
    (SET_IRQS, &[20, 0x24, 2, 0, 1]),
    (SET_IRQS, &[20, 0x21, 2, 0, 4]),
    // Bus mastering, the command queue's address, its doorbell, and a send queue's.
    (10, &[4, 0, 7, 4, 6]),
    (10, &[0x10, 0, 0, 8, 0, 0x10_0000_u32.to_be()]),
    (10, &[0x18, 0, 0, 4, 1_u32.to_be()]),
    (10, &[0x1_0800, 0, 0, 8, 0, 0]),
    (9, &[0x1fc, 0, 0, 64]),
    (9, &[0, 0, 7, 256]),
    (3, &[24, 0, 0x10_1000, 0, 0x2000, 0]),
    (3, &[24, 2, 0, 0, 0, 0]),
    (13, &[]),
];

fn message(command: u16, payload: &[u32]) -> Vec<u8> {
    let header = [u32::from(command) << 16, (HEADER_LEN + size_of_val(payload)) as u32, 0, 0];
    header.iter().chain(payload).flat_map(|word| word.to_ne_bytes()).collect()
}

fn send(stream: &UnixStream, bytes: &[u8], fds: &[BorrowedFd]) {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    assert!(ancillary.push(SendAncillaryMessage::ScmRights(fds)));
    sendmsg(stream, &[IoSlice::new(bytes)], &mut ancillary, SendFlags::DONTWAIT).unwrap();
}

/// Sends damaged requests. If their framing is intact, each must get a reply.
pub fn conversation(tape: &mut Tape) -> bool {
    let (folder, memory) = (tempfile::tempdir().unwrap(), tempfile::tempfile().unwrap());
    memory.set_len(0x4000).unwrap();
    let (path, interrupt) =
        (folder.path().join("nic"), eventfd(0, EventfdFlags::NONBLOCK).unwrap());
    let nic = Nic::new(&Options::default()).unwrap();
    let mut server = Server::new(PrivateListener::bind(&path).unwrap(), nic);
    let mut stream = UnixStream::connect(&path).unwrap();

    send(&stream, &message(VERSION, &[0]), &[]);
    let mut is_framed = true;
    for (command, payload) in REQUESTS {
        let mut payload = payload.to_vec();
        while !payload.is_empty() && tape.one_in(6) {
            let at = tape.below(payload.len());
            payload[at] = tape.number() as u32;
        }
        let mut bytes =
            message(if tape.one_in(32) { tape.below(16) as u16 } else { command }, &payload);
        if tape.one_in(32) {
            tape.damage(&mut bytes);
            is_framed = false;
        }
        match command {
            DMA_MAP => send(&stream, &bytes, &[memory.as_fd()]),
            SET_IRQS => send(&stream, &bytes, &[interrupt.as_fd()]),
            _ => send(&stream, &bytes, &[]),
        }
    }
    stream.shutdown(Shutdown::Write).unwrap();
    let has_ended = (0..MAX_TURNS).any(|_| !server.turn().is_ok_and(|flow| flow.is_continue()));
    assert!(has_ended);
    drop(server);
    if !is_framed {
        return false;
    }

    let (mut header, mut is_refused) = ([0; HEADER_LEN], false);
    for _ in 0..=REQUESTS.len() {
        stream.read_exact(&mut header).unwrap();
        let len = u32::from_ne_bytes(*header[4..].first_chunk().unwrap()) as usize;
        stream.read_exact(&mut vec![0; len - HEADER_LEN]).unwrap();
        is_refused |= header[8] & FLAG_ERROR != 0;
    }
    !is_refused
}
