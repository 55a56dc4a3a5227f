//! Registering the application's own memory, and using it in place.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use cxpmd::error::ErrorKind;
use cxpmd::rdma::{self, Access, OutOfRange, Request};
use cxpmd_prm::{Opcode, Status};
use memmap2::MmapMut;

use crate::rig::{Net, Node, Settings, Transport, assert_fails, contents, on_both, pattern};

const PAGE: usize = 4096;
const CANARY: u8 = 0xc5;

/// A part of a vector, so that a test can choose the alignment and look at the bytes around it.
struct Inset(Vec<u8>, std::ops::Range<usize>);

impl Inset {
    /// `len` bytes that start `offset` into a page.
    fn new(offset: usize, len: usize) -> Self {
        let bytes = vec![CANARY; len + 4 * PAGE];
        let start = bytes.as_ptr().align_offset(PAGE) + PAGE + offset;
        Self(bytes, start..start + len)
    }

    #[track_caller]
    fn assert_holds(&self, expected: &[u8]) {
        assert!(self.0[self.1.clone()] == *expected);
        let around = self.0[..self.1.start].iter().chain(&self.0[self.1.end..]);
        assert!(around.into_iter().all(|&byte| byte == CANARY));
    }
}

impl AsMut<[u8]> for Inset {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut self.0[self.1.clone()]
    }
}

fn file_on_disk(bytes: &[u8]) -> File {
    let mut file = tempfile::tempfile_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    file.write_all(bytes).unwrap();
    file
}

fn shared_memory(len: u64) -> File {
    let file =
        File::from(rustix::fs::memfd_create("test", rustix::fs::MemfdFlags::CLOEXEC).unwrap());
    file.set_len(len).unwrap();
    file
}

#[test]
fn a_file_is_read_into_a_part_which_is_sent_into_a_part_of_the_peers() {
    on_both("timing=irregular", &Settings::default(), |net, link| {
        let (data, heap) = (pattern(1, 9001), vec![0; 20_000]);
        let address = heap.as_ptr();
        let mut near = net.a.rdma.register(heap).unwrap();
        let mut far = net.b.rdma.register(Box::<[u8]>::from([0; 10_000])).unwrap();
        link.inbox.post(far.buffer(999, 9001).unwrap()).unwrap();

        let mut part = near.buffer(4093, 9001).unwrap();
        assert_eq!(part.as_ptr(), address.wrapping_add(4093));
        file_on_disk(&data).read_exact_at(&mut part, 0).unwrap();
        let part = link.succeed(net, Request::send(part)).buffer.unwrap();
        let arrived = link.arrival(net).buffer;
        assert_eq!((far.offset_of(&arrived), far.offset_of(&part)), (Some(999), None));
        drop((part, arrived));

        assert_eq!(*far.deregister().unwrap(), [&[0; 999], &data[..]].concat());
        let heap = near.deregister().unwrap();
        assert_eq!((heap.as_ptr(), &heap[4093..][..9001]), (address, &data[..]));
    });
}

#[test]
fn peers_reach_every_byte_at_any_alignment_and_not_one_beside_them() {
    let net = Net::new("");
    for (offset, len) in [(0, 1), (1, 7), (3, 3 * PAGE), (PAGE - 1, 2), (77, (2 << 20) + 5)] {
        let mut memory = net.b.rdma.register(Inset::new(offset, len)).unwrap();
        let region = memory.region(0, len, Access::ALL).unwrap();
        let (remote, data) = (region.remote(), pattern(offset as u64, len));
        let mut link = net.link(Transport::Dc);
        link.succeed(&net, Request::write(net.a.buffer(&data), remote));
        assert!(contents(&region) == data);
        let read = link.succeed(&net, Request::read(net.a.buffer(&vec![0; len]), remote));
        assert!(read.buffer.unwrap()[..] == data);
        for address in [remote.address() - 1, remote.address() + len as u64] {
            let stray = Request::write(&[0], rdma::Remote::new(address, 1, remote.key()));
            let result = net.link(Transport::Rc).run(&net, stray).result;
            assert_eq!(result.unwrap_err().kind(), rdma::ErrorKind::RemoteAccess);
        }
        drop(region);
        memory.deregister().unwrap().assert_holds(&data);
    }
    net.close();
}

#[test]
fn words_of_unaligned_memory_are_where_their_addresses_are_aligned() {
    on_both("", &Settings::default(), |net, link| {
        let mut memory = net.b.rdma.register(Inset::new(3, 20)).unwrap();
        let region = memory.region(0, 20, Access::ATOMIC).unwrap();
        assert_eq!(region.store(8, 1), Err(OutOfRange::Misaligned(8)));
        assert!(region.load(13).is_err());
        region.store(5, 41).unwrap();
        let done = link.succeed(net, Request::fetch_and_add(region.remote().at(5), 1));
        assert_eq!((done.previous, region.load(5)), (Some(41), Ok(42)));
    });
}

#[test]
fn no_byte_is_in_two_parts_and_memory_comes_back_only_after_all() {
    let node = Node::alone("");
    let mut memory = node.rdma.register(vec![0; 100]).unwrap();
    let (buffer, region) = (memory.buffer(10, 10).unwrap(), memory.region(20, 10, Access::WRITE));
    for (offset, len) in [(0, 11), (19, 1), (12, 2), (29, 5), (0, 100)] {
        assert_eq!(memory.buffer(offset, len).unwrap_err().kind(), ErrorKind::Busy);
        assert_eq!(memory.region(offset, len, Access::READ).unwrap_err().kind(), ErrorKind::Busy);
        assert!(memory.get(offset, len).is_err() && memory.get_mut(offset, len).is_err());
    }
    memory.get_mut(0, 10).unwrap().fill(1);
    assert_eq!(memory.get(30, 70).unwrap(), [0; 70]);
    assert_fails(memory.buffer(99, 2), "do not fit in 100");
    assert_fails(memory.buffer(usize::MAX, 2), "do not fit in 100");
    assert_fails(memory.buffer(50, 0), "at least one byte");
    assert_fails(memory.buffers(30), "bytes 20 to 30 of the memory are in use");

    drop(buffer);
    let failed = memory.deregister().unwrap_err();
    assert_eq!(failed.error.kind(), ErrorKind::Busy);
    let mut memory = failed.memory;
    drop(region);
    let buffers = memory.buffers(30).unwrap();
    assert!(buffers.iter().map(|it| memory.offset_of(it)).eq([0, 30, 60].map(Some)));
    drop(buffers);
    assert_eq!(memory.deregister().unwrap()[9..11], [1, 0]);
    node.close();
}

#[test]
fn a_part_on_a_dropped_queue_stays_in_use_until_the_card_has_let_go() {
    let net = Net::new("");
    let mut memory = net.b.rdma.register(vec![0; 100]).unwrap();
    let mut link = net.link(Transport::Dc);
    link.inbox.post(memory.buffer(0, 100).unwrap()).unwrap();
    // The target keeps the first SRQ, and its buffer posted.
    link.inbox = net.b.receive_queue();
    assert_fails(memory.get(0, 1), "the queue that it was posted on");

    let mut again = net.b.rdma.register(memory.deregister().unwrap()).unwrap();
    let late = link.run(&net, Request::send(net.a.buffer(&[7; 100])));
    assert!(late.result.is_err());
    assert_eq!(again.get_mut(0, 100).unwrap(), [0; 100]);
    drop((link, again, late));
    net.close();
}

#[test]
fn dropped_memory_is_freed_with_its_last_part() {
    struct Counted(#[expect(dead_code)] Arc<()>, [u8; 64]);
    impl AsMut<[u8]> for Counted {
        fn as_mut(&mut self) -> &mut [u8] {
            &mut self.1
        }
    }
    let (node, count) = (Node::alone(""), Arc::new(()));
    let mut buffer =
        node.rdma.register(Counted(count.clone(), [9; 64])).unwrap().buffer(1, 3).unwrap();
    buffer[0] += 1;
    assert_eq!((&buffer[..], Arc::strong_count(&count)), (&[10, 9, 9][..], 2));
    drop(buffer);
    assert_eq!(Arc::strong_count(&count), 1);
    node.close();
}

#[test]
fn memory_comes_back_from_every_failure_and_a_key_that_survives_reaches_nothing() {
    let net = Net::new("");
    let rdma = &net.b.rdma;
    assert_fails(rdma.register(Vec::new()).map_err(Into::into), "0 bytes");
    net.b.model.fail_command(Opcode::CREATE_MKEY, Status::INT_ERR);
    assert_eq!(rdma.register(vec![1; 9]).unwrap_err().memory, [1; 9]);

    let mut memory = rdma.register(vec![2; PAGE]).unwrap();
    let region = memory.region(0, PAGE, Access::WRITE).unwrap();
    let stale = region.remote();
    net.b.model.fail_command(Opcode::DESTROY_MKEY, Status::INT_ERR);
    drop(region);
    assert_fails(memory.get(0, 1), "in use");
    let memory = rdma.register(memory.deregister().unwrap()).unwrap();
    assert!(net.link(Transport::Rc).run(&net, Request::write(&[0; 8], stale)).result.is_err());

    net.b.device.abort();
    assert_eq!(memory.deregister().unwrap(), [2; PAGE]);
}

#[test]
fn read_only_memory_is_a_slice_while_it_is_sent_and_read_and_nothing_writes_it() {
    on_both("timing=irregular", &Settings::default(), |net, link| {
        let data: Arc<[u8]> = pattern(2, 5000).into();
        // Two registrations of the same bytes.
        let near = net.a.rdma.register_read_only(data.clone(), Access::NONE).unwrap();
        let twin = net.a.rdma.register_read_only(data.clone(), Access::READ).unwrap();
        let far = net.b.rdma.register_read_only(data.clone(), Access::READ).unwrap();
        assert_eq!((near.as_ptr(), &near[..]), (data.as_ptr(), &data[..]));
        assert!(Arc::ptr_eq(&twin.deregister().unwrap(), &data));

        link.inbox.post(net.b.buffer(&[0; 3000])).unwrap();
        link.succeed(net, Request::send(near.span(1000, 3000).unwrap()));
        assert_eq!(link.arrival(net).buffer[..], near[1000..4000]);
        let read = link.succeed(net, Request::read(net.a.buffer(&[0; 4999]), far.remote().at(1)));
        assert_eq!(read.buffer.unwrap()[..], far[1..]);

        let into = link.run(net, Request::read(near.span(0, 100).unwrap(), far.remote().at(7)));
        assert_eq!(into.result.unwrap_err().kind(), rdma::ErrorKind::LocalProtection);
        assert!(
            net.link(Transport::Dc).run(net, Request::write(&[0], far.remote())).result.is_err()
        );
        assert_eq!(data[..], pattern(2, 5000));
        let refused = net.a.rdma.register_read_only(data, Access::WRITE);
        assert_fails(refused.map_err(Into::into), "only Access::READ");
    });
}

#[test]
fn a_file_is_served_from_the_page_cache_and_only_one_in_memory_takes_writes() {
    on_both("", &Settings::default(), |net, link| {
        let file = file_on_disk(&pattern(3, 10_001));
        let served = net.b.rdma.register_file(&file, Access::READ).unwrap();
        file.write_all_at(b"newer", 9996).unwrap();
        let read =
            link.succeed(net, Request::read(net.a.buffer(&[0; 5]), served.remote().at(9996)));
        assert_eq!((served.len(), &read.buffer.unwrap()[..]), (10_001, &b"newer"[..]));
        assert_eq!(served.write(0, &[1]), Err(OutOfRange::ReadOnly));
        assert_eq!(served.store(0, 1), Err(OutOfRange::ReadOnly));
        assert_eq!(served.load(0).unwrap().to_ne_bytes(), pattern(3, 10_001)[..8]);

        let (shared, mut back) = (shared_memory(10_000), [0; 5]);
        let writable = net.b.rdma.register_file(&shared, Access::WRITE).unwrap();
        link.succeed(net, Request::write(b"hello", writable.remote().at(4094)));
        shared.read_exact_at(&mut back, 4094).unwrap();
        assert_eq!(&back, b"hello");
        assert_fails(net.b.rdma.register_file(&shared_memory(0), Access::READ), "it is empty");
    });
}

#[test]
#[allow(unsafe_code)]
fn memory_that_linux_cannot_pin_is_refused_with_the_cure() {
    let node = Node::alone("");
    let file = file_on_disk(&[1; PAGE]);
    if rustix::fs::fstatfs(&file).unwrap().f_type == libc::TMPFS_MAGIC {
        println!("skipped for a file on disk: the build folder is in tmpfs");
    } else {
        let error = node.rdma.register_file(&file, Access::WRITE).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert_fails::<()>(Err(error), "keep the file in tmpfs");
    }
    let read_only = MmapMut::map_anon(PAGE).unwrap().make_read_only().unwrap();
    for (start, words) in [
        (read_only.as_ptr().addr(), "mapped writable"),
        (PAGE, "mapped writable"),
        (0, "no memory"),
        (usize::MAX - 5, "no memory"),
    ] {
        // SAFETY: none of these is memory that can be written, so none is registered.
        assert_fails(unsafe { node.rdma.register_raw(start as *mut u8, 100) }, words);
    }
    node.close();
}

#[test]
#[allow(unsafe_code)]
fn registrations_by_pointer_may_overlap() {
    on_both("", &Settings::default(), |net, link| {
        let mut mapping = MmapMut::map_anon(3 * PAGE).unwrap();
        let start = mapping.as_mut_ptr();
        // SAFETY: the mapping outlives both, and is not borrowed until they are deregistered.
        let [mut first, mut second] = [100, 4000]
            .map(|offset| unsafe { net.b.rdma.register_raw(start.add(offset), 5000) }.unwrap());
        let written = first.region(0, 5000, Access::WRITE).unwrap();
        let read = second.region(0, 5000, Access::READ).unwrap();
        link.succeed(net, Request::write(b"both", written.remote().at(3994)));
        drop(written);
        first.deregister().unwrap();
        let done = link.succeed(net, Request::read(net.a.buffer(&[0; 4]), read.remote().at(94)));
        assert_eq!(&done.buffer.unwrap()[..], b"both");
        drop(read);
        second.deregister().unwrap();
        assert_eq!(&mapping[4094..4098], b"both");
    });
}

#[test]
fn memory_may_pass_4_gib() {
    const LEN: usize = (4 << 30) + 3 * PAGE + 1;
    let net = Net::new("");
    let mut link = net.link(Transport::Dc);
    // Pages that are only read cost no memory.
    let mut mapping = memmap2::MmapOptions::new().len(LEN).no_reserve_swap().map_anon().unwrap();
    let places = [1, (4 << 30) - 2, LEN - 4];
    places.iter().for_each(|&at| mapping[at..][..4].copy_from_slice(&(at as u32).to_le_bytes()));
    let memory = net.b.rdma.register_read_only(mapping, Access::READ).unwrap();
    for at in places {
        let read = Request::read(net.a.buffer(&[0; 4]), memory.remote().at(at as u64));
        assert_eq!(link.succeed(&net, read).buffer.unwrap()[..], (at as u32).to_le_bytes());
    }
    assert!(matches!(memory.span(0, LEN), Err(OutOfRange::TooLong(_))));
    drop((link, memory));
    net.close();
}

#[test]
fn a_buffers_start_moves_for_sends_and_receives() {
    on_both("", &Settings::default(), |net, link| {
        let mut receive = net.b.buffer(&[0; 300]);
        receive.trim_front(4).unwrap();
        assert_eq!((receive.headroom(), receive.capacity()), (4, 296));
        link.inbox.post(receive).unwrap();
        let mut message = net.a.buffer(&[&b"header"[..], &[7; 200]].concat());
        assert!(message.trim_front(207).is_err());
        message.trim_front(6).unwrap();
        let mut message = link.succeed(net, Request::send(message)).buffer.unwrap();
        let mut arrived = link.arrival(net).buffer;
        assert!(arrived.prepend(5).is_err());
        arrived.prepend(3).unwrap().copy_from_slice(b"new");
        assert_eq!(arrived[..], [&b"new"[..], &[7; 200]].concat());
        message.reset();
        assert_eq!((&message[..6], message.len(), message.headroom()), (&b"header"[..], 206, 0));

        // With nothing left it takes no byte, although a length of 0 means 2 GiB to the card.
        arrived.reset();
        arrived.trim_front(300).unwrap();
        link.inbox.post(arrived).unwrap();
        assert!(link.run(net, Request::send(message)).result.is_err());
        assert_eq!(link.arrival(net).result.unwrap_err().kind(), rdma::ErrorKind::LocalLength);
    });
}

#[test]
fn a_receive_passes_over_a_buffer_that_was_trimmed_away() {
    let mut settings = Settings::default();
    settings.receive.max_segments = 2;
    on_both("", &settings, |net, link| {
        let mut chain = net.b.buffer(&[0; 16]);
        chain.trim_front(16).unwrap();
        chain.chain(net.b.buffer(&[0; 200]));
        link.inbox.post(chain).unwrap();
        link.succeed(net, Request::send(net.a.buffer(&[7; 200])));
        assert_eq!(crate::rig::joined(&link.arrival(net).buffer), [7; 200]);
    });
}

#[test]
fn a_value_that_holds_the_device_is_dropped_although_its_key_cannot_be_destroyed() {
    struct Slab(#[expect(dead_code)] rdma::Rdma, Vec<u8>);
    impl AsMut<[u8]> for Slab {
        fn as_mut(&mut self) -> &mut [u8] {
            &mut self.1
        }
    }
    let Node { rdma, device, model } = Node::alone("");
    let memory = rdma.register(Slab(rdma.clone(), vec![0; 8])).unwrap();
    device.abort();
    drop((memory, rdma));
    assert!(!matches!(device.close(), Err(cxpmd::Error::InUse)));
    assert_eq!(model.leaks().dma_maps, 0);
}

#[test]
#[allow(unsafe_code)]
fn a_redirected_buffer_receives_into_a_region_and_keeps_its_tag() {
    on_both("", &Settings::default(), |net, link| {
        let region = net.b.rdma.create_region(PAGE, Access::NONE).unwrap();
        let foreign = net.a.rdma.create_region(PAGE, Access::NONE).unwrap();
        let file = net.b.rdma.register_file(&file_on_disk(&[0; 99]), Access::NONE).unwrap();
        let mut buffer = net.b.buffer(b"own");
        for (region, offset, words) in
            [(&region, PAGE - 8, "4096"), (&foreign, 0, "another device"), (&file, 0, "read")]
        {
            // SAFETY: it is refused.
            assert_fails(unsafe { buffer.redirect(region, offset, 9) }, words);
        }
        assert_eq!((&*buffer, buffer.tag()), (&b"own"[..], 0));

        // The shorter message comes in its CQE.
        for (offset, len) in [(101, 1000), (2000, 20)] {
            // SAFETY: the region outlives the buffer, and is read only between messages.
            unsafe { buffer.redirect(&region, offset, 1000) }.unwrap();
            buffer.set_tag(offset as u64);
            link.inbox.post(buffer).unwrap();
            link.succeed(net, Request::send(net.a.buffer(&pattern(5, len))));
            buffer = link.arrival(net).buffer;
            assert_eq!((buffer.tag(), buffer.len()), (offset as u64, len));
            assert_eq!(contents(&region)[offset..][..len], pattern(5, len));
        }
    });
}
