//! The protocol, through a small client. The server takes its turns on the test's own thread.

use std::fs::{self, File};
use std::io::{IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;

use cxpmd_prm::{COMMAND_TRANSPORT_PCIE, Opcode, cmd_queue_entry as entry, command, init_seg};
use proptest::prelude::*;
use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use tempfile::TempDir;
use vfio_bindings::bindings::vfio::{
    VFIO_DMA_UNMAP_FLAG_ALL, VFIO_PCI_BAR0_REGION_INDEX as BAR,
    VFIO_PCI_CONFIG_REGION_INDEX as CONFIG, VFIO_PCI_MSIX_IRQ_INDEX as MSIX,
};

use super::message::{FLAG_ERROR, FLAG_NO_REPLY, HEADER_LEN, Header, MAX_FDS, words};
use super::request::*;
use super::{PrivateListener, Server, config};
use crate::nic::Nic;
use crate::options::Options;

const PAGE: u64 = 4096;
const QUEUE_IOVA: u64 = 0x10_0000;
const MOST_TURNS: usize = 100;
const MOST_START_UP_READS: usize = 10_000;

type Reply = Result<Vec<u8>, Errno>;

struct Client {
    server: Server,
    stream: UnixStream,
    path: PathBuf,
    next_id: u16,
    _folder: TempDir,
}

fn nic() -> Nic {
    Nic::new(&Options::default()).unwrap()
}

fn doubles(fields: &[u64]) -> Vec<u8> {
    fields.iter().flat_map(|field| field.to_ne_bytes()).collect()
}

fn access(region: u32, offset: u64, len: usize) -> Vec<u8> {
    [doubles(&[offset]), words(&[region, len as u32])].concat()
}

fn signals(eventfd: &OwnedFd) -> u64 {
    let mut count = [0; 8];
    rustix::io::read(eventfd, &mut count).map_or(0, |_| u64::from_ne_bytes(count))
}

impl Client {
    fn connect() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("nic");
        let server = Server::new(PrivateListener::bind(&path).unwrap(), nic());
        let stream = UnixStream::connect(&path).unwrap();
        stream.set_nonblocking(true).unwrap();
        Self { server, stream, path, next_id: 0, _folder: folder }
    }

    fn negotiated() -> Self {
        let mut client = Self::connect();
        client.call(VERSION, &[0; 4], &[]).unwrap();
        client
    }

    fn turn(&mut self) {
        assert!(self.server.turn().unwrap().is_continue());
    }

    fn message(&mut self, command: u16, flags: u32, payload: &[u8]) -> Vec<u8> {
        self.next_id += 1;
        let len = (HEADER_LEN + payload.len()) as u32;
        Header { id: self.next_id, command, len, flags, errno: 0 }.followed_by(payload)
    }

    fn call(&mut self, command: u16, payload: &[u8], fds: &[BorrowedFd]) -> Reply {
        let bytes = self.message(command, 0, payload);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        assert!(ancillary.push(SendAncillaryMessage::ScmRights(fds)));
        sendmsg(&self.stream, &[IoSlice::new(&bytes)], &mut ancillary, SendFlags::empty()).unwrap();
        self.reply()
    }

    fn reply(&mut self) -> Reply {
        let mut bytes = vec![0; 2 * PAGE as usize];
        for _ in 0..MOST_TURNS {
            let Ok(len) = self.stream.read(&mut bytes) else {
                self.turn();
                continue;
            };
            let header = Header::parse(&bytes).unwrap();
            assert_eq!((header.id, header.len as usize), (self.next_id, len));
            return match header.flags & FLAG_ERROR {
                0 => Ok(bytes[HEADER_LEN..len].to_vec()),
                _ => Err(Errno::from_raw_os_error(header.errno as i32)),
            };
        }
        panic!("no reply");
    }

    fn read(&mut self, region: u32, offset: usize) -> [u8; 4] {
        let reply = self.call(REGION_READ, &access(region, offset as u64, 4), &[]).unwrap();
        *reply.last_chunk().unwrap()
    }

    fn write(&mut self, region: u32, offset: usize, bytes: &[u8]) {
        let payload = [&access(region, offset as u64, bytes.len()), bytes].concat();
        self.call(REGION_WRITE, &payload, &[]).unwrap();
    }

    fn config(&mut self, offset: usize) -> u32 {
        u32::from_le_bytes(self.read(CONFIG, offset))
    }

    fn set_config(&mut self, offset: usize, value: u32) {
        self.write(CONFIG, offset, &value.to_le_bytes());
    }

    fn map(&mut self, file: &File, offset: u64, iova: u64, len: u64) -> Reply {
        self.map_as(READ_WRITE, file, offset, iova, len)
    }

    fn map_as(&mut self, access: u32, file: &File, offset: u64, iova: u64, len: u64) -> Reply {
        let payload = [words(&[32, access]), doubles(&[offset, iova, len])].concat();
        self.call(DMA_MAP, &payload, &[file.as_fd()])
    }

    fn unmap(&mut self, flags: u32, iova: u64, len: u64) -> Reply {
        self.call(DMA_UNMAP, &[words(&[24, flags]), doubles(&[iova, len])].concat(), &[])
    }

    fn set_irqs(&mut self, flags: u32, start: u32, count: u32, fds: &[BorrowedFd]) -> Reply {
        self.call(DEVICE_SET_IRQS, &words(&[20, flags, MSIX, start, count]), fds)
    }

    /// Posts `ENABLE_HCA` in the queue at the start of `memory`, and says whether it completes.
    fn command_completes(&mut self, memory: &File) -> bool {
        let started = (0..MOST_START_UP_READS).any(|_| {
            let word = u32::from_be_bytes(self.read(BAR, init_seg::INITIALIZING.word()));
            self.turn();
            init_seg::INITIALIZING.from_word(word) == 0
        });
        assert!(started);
        let mut slot = [0; entry::BYTES];
        entry::TYPE.set(&mut slot, COMMAND_TRANSPORT_PCIE);
        entry::INPUT_INLINE.set(&mut slot, &command(Opcode::ENABLE_HCA, entry::INPUT_INLINE.len));
        entry::INPUT_LENGTH.set(&mut slot, entry::INPUT_INLINE.len as u64);
        entry::OUTPUT_LENGTH.set(&mut slot, entry::OUTPUT_INLINE.len as u64);
        entry::OWNERSHIP.set(&mut slot, true);
        let signature = slot.iter().fold(0xff, |sum, byte| sum ^ byte);
        entry::SIGNATURE.set(&mut slot, signature);
        memory.write_all_at(&slot, 0).unwrap();
        self.write(BAR, init_seg::CMDQ_ADDR_H.word(), &[0; 4]);
        self.write(BAR, init_seg::CMDQ_ADDR_L.word(), &(QUEUE_IOVA as u32).to_be_bytes());
        self.write(BAR, init_seg::CMD_DBELL.word(), &1u32.to_be_bytes());
        let mut is_answered = || {
            memory.read_exact_at(&mut slot, 0).unwrap();
            !entry::OWNERSHIP.is_set(&slot)
        };
        let at_once = is_answered();
        (0..MOST_TURNS).for_each(|_| self.turn());
        assert_eq!(is_answered(), at_once, "the work of an awaited write comes before its reply");
        at_once
    }
}

fn memory() -> File {
    let file = tempfile::tempfile().unwrap();
    file.set_len(4 * PAGE).unwrap();
    file
}

#[test]
fn the_version_comes_first_and_its_reply_is_no_longer_than_the_request() {
    let mut client = Client::connect();
    assert_eq!(client.call(DEVICE_RESET, &[], &[]), Err(Errno::INVAL));
    assert_eq!(client.call(VERSION, &[1, 1, 0, 0], &[]), Err(Errno::NOTSUP));
    assert_eq!(client.call(VERSION, &[0; 4], &[]), Ok(vec![0; 4]));
    let request = [&[0; 4], format!("{:200}\0", "{}").as_bytes()].concat();
    let reply = client.call(VERSION, &request, &[]).unwrap();
    let json: serde_json::Value = serde_json::from_slice(&reply[4..reply.len() - 1]).unwrap();
    assert_eq!(json["capabilities"]["max_msg_fds"], MAX_FDS);
}

#[test]
fn it_enumerates_as_a_connectx_6_dx() {
    let mut client = Client::negotiated();
    assert_eq!(client.call(DEVICE_GET_INFO, &words(&[16; 4]), &[]), Ok(words(&[16, 3, 9, 5])));
    let bar = client.call(DEVICE_GET_REGION_INFO, &words(&[32, 0, BAR]), &[]);
    assert_eq!(bar, Ok([words(&[32, 3, BAR, 0]), doubles(&[32 << 20, 0])].concat()));
    let vectors = client.call(DEVICE_GET_IRQ_INFO, &words(&[16, 0, MSIX, 0]), &[]);
    assert_eq!(vectors, Ok(words(&[16, 1, MSIX, 64])));

    client.set_config(0, 0);
    assert_eq!(client.config(0), 0x101d_15b3);
    client.set_config(config::BAR0, !0);
    assert_eq!(client.config(config::BAR0), 0xfe00_000c);
    assert_eq!([0x34, 0x60].map(|at| client.config(at)), [0x60, 0x0002_9c10]);
    assert_eq!([0x9c, 0xa0, 0xa4].map(|at| client.config(at)), [0x003f_c011, 0x2000, 0x3000]);
    assert_eq!(init_seg::CMD_INTERFACE_REV.from_word(u32::from_be_bytes(client.read(BAR, 4))), 5);
}

#[test]
fn a_command_needs_bus_mastering_and_a_map() {
    let completes = |bus_master, unmap: Option<(u32, u64, u64)>| {
        let (mut client, memory) = (Client::negotiated(), memory());
        client.map(&memory, 0, QUEUE_IOVA, PAGE).unwrap();
        client.set_config(config::COMMAND, bus_master);
        if let Some((flags, iova, len)) = unmap {
            client.unmap(flags, iova, len).unwrap();
        }
        client.command_completes(&memory)
    };
    assert!(completes(config::COMMAND_BUS_MASTER, None));
    assert!(completes(config::COMMAND_BUS_MASTER, Some((0, 0, QUEUE_IOVA))));
    assert!(!completes(0, None));
    assert!(!completes(config::COMMAND_BUS_MASTER, Some((0, 0, 2 * QUEUE_IOVA))));
    assert!(!completes(config::COMMAND_BUS_MASTER, Some((VFIO_DMA_UNMAP_FLAG_ALL, 0, 0))));
}

#[test]
fn a_read_only_map_is_not_written() {
    let (mut client, memory) = (Client::negotiated(), memory());
    client.map_as(READ_ONLY, &memory, 0, QUEUE_IOVA, PAGE).unwrap();
    client.set_config(config::COMMAND, config::COMMAND_BUS_MASTER);
    assert!(!client.command_completes(&memory));
    assert_eq!(client.server.nic().stats().dma_faults, 1);
}

#[test]
fn either_reset_stops_bus_mastering_and_keeps_the_maps() {
    let resets: [fn(&mut Client); 2] = [
        |client| client.set_config(config::DEVICE_CONTROL, config::DEVICE_CONTROL_RESET),
        |client| assert_eq!(client.call(DEVICE_RESET, &[], &[]), Ok(vec![])),
    ];
    for reset in resets {
        let (mut client, memory) = (Client::negotiated(), memory());
        client.map(&memory, 0, QUEUE_IOVA, PAGE).unwrap();
        client.set_config(config::COMMAND, config::COMMAND_BUS_MASTER);
        reset(&mut client);
        assert_eq!(client.config(config::COMMAND) & config::COMMAND_BUS_MASTER, 0);
        assert_eq!(client.config(config::DEVICE_CONTROL) & config::DEVICE_CONTROL_RESET, 0);
        client.set_config(config::COMMAND, config::COMMAND_BUS_MASTER);
        assert!(client.command_completes(&memory));
    }
}

#[test]
fn an_interrupt_waits_for_its_eventfd() {
    let mut client = Client::negotiated();
    let fds = [(); 2].map(|()| eventfd(0, EventfdFlags::NONBLOCK).unwrap());
    client.set_irqs(TRIGGER, 4, 1, &[]).unwrap();
    client.set_irqs(SET_EVENTFDS, 3, 2, &[fds[0].as_fd(), fds[1].as_fd()]).unwrap();
    assert_eq!(fds.each_ref().map(signals), [0, 1]);

    client.set_irqs(SET_EVENTFDS, 4, 1, &[]).unwrap();
    client.set_irqs(TRIGGER, 3, 2, &[]).unwrap();
    assert_eq!(fds.each_ref().map(signals), [1, 0]);

    client.set_irqs(TRIGGER, 0, 0, &[]).unwrap();
    client.set_irqs(TRIGGER, 3, 2, &[]).unwrap();
    assert_eq!(fds.each_ref().map(signals), [0, 0]);
}

#[test]
fn bad_requests_get_an_errno() {
    let (mut client, memory) = (Client::negotiated(), memory());
    client.map(&memory, 0, PAGE, 2 * PAGE).unwrap();
    assert_eq!(client.map(&memory, 0, 2 * PAGE, PAGE), Err(Errno::EXIST));
    assert_eq!(client.call(99, &[], &[]), Err(Errno::NOTSUP));
    let invalid = [
        client.map(&memory, 4 * PAGE, QUEUE_IOVA, PAGE),
        client.map(&memory, 0, u64::MAX, PAGE),
        client.map(&memory, 0, QUEUE_IOVA, 0),
        client.unmap(VFIO_DMA_UNMAP_FLAG_ALL, PAGE, PAGE),
        client.set_irqs(TRIGGER, 63, 2, &[]),
        client.set_irqs(SET_EVENTFDS, 0, 2, &[memory.as_fd()]),
        client.call(DEVICE_GET_REGION_INFO, &words(&[32, 0, 9]), &[]),
        client.call(REGION_READ, &[0; 15], &[]),
        client.call(REGION_READ, &access(CONFIG, 4095, 2), &[]),
        client.call(REGION_READ, &access(BAR, u64::MAX, 4), &[]),
        client.call(REGION_READ, &access(BAR, 0, 1 << 20), &[]),
        client.call(REGION_READ, &access(2, 0, 4), &[]),
        client.call(REGION_WRITE, &access(BAR, 0, 4), &[]),
    ];
    assert_eq!(invalid.to_vec(), vec![Err(Errno::INVAL); invalid.len()]);
}

#[test]
fn a_posted_write_is_never_answered_and_a_message_may_come_in_pieces() {
    let mut client = Client::negotiated();
    let posted = client.message(REGION_WRITE, FLAG_NO_REPLY, &access(BAR, u64::MAX, 4));
    let read = client.message(REGION_READ, 0, &access(CONFIG, 0, 2));
    for piece in [posted, read].concat().chunks(5) {
        client.stream.write_all(piece).unwrap();
        client.turn();
    }
    assert_eq!(client.reply().unwrap().last_chunk(), Some(&[0xb3, 0x15]));
}

#[test]
fn an_impossible_length_ends_the_connection_with_an_error() {
    for len in [0, u32::MAX] {
        let mut client = Client::negotiated();
        let header = Header { id: client.next_id, command: REGION_READ, len, flags: 0, errno: 0 };
        client.stream.write_all(&header.followed_by(&[])).unwrap();
        let error = client.server.turn().unwrap_err().to_string();
        assert!(error.contains(&format!("claims {len} bytes")), "{error}");
        assert_eq!(client.reply(), Err(Errno::MSGSIZE));
    }
}

#[test]
fn it_serves_one_client_and_ends_when_that_one_goes() {
    let mut client = Client::negotiated();
    let mut second = UnixStream::connect(&client.path).unwrap();
    second.set_nonblocking(true).unwrap();
    client.turn();
    assert_eq!(second.read(&mut [0]).unwrap(), 0);
    client.stream.shutdown(std::net::Shutdown::Both).unwrap();
    assert!(client.server.turn().unwrap().is_break());
}

#[test]
fn the_socket_is_private_and_replaces_only_a_dead_one() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("nic");
    let refusal = || PrivateListener::bind(&path).unwrap_err().to_string();
    fs::write(&path, "precious").unwrap();
    assert!(refusal().contains("not a socket"));
    fs::remove_file(&path).unwrap();

    drop(UnixListener::bind(&path).unwrap());
    let mut server = Server::new(PrivateListener::bind(&path).unwrap(), nic());
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(refusal().contains("another process"));
    assert!((0..3).all(|_| server.turn().unwrap().is_continue()));
    drop(server);
    assert!(!path.exists());
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]

    #[test]
    fn any_request_gets_a_reply(
        requests in prop::collection::vec(
            (0..16u16, prop::collection::vec(prop_oneof![0..10u32, any::<u32>()], 0..9)),
            64,
        ),
    ) {
        let (mut client, memory) = (Client::negotiated(), memory());
        for (command, fields) in requests {
            let _either = client.call(command, &words(&fields), &[memory.as_fd()]);
        }
        prop_assert_eq!(client.config(0), 0x101d_15b3);
    }
}
