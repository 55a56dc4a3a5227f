//! Regions that peers name by the application's pointers.

#![allow(unsafe_code)]

use cxpmd::error::ErrorKind;
use cxpmd::rdma::ErrorKind::{LocalProtection, RemoteAccess};
use cxpmd::rdma::{self, Access, AtomicOp, OutOfRange, Region, Remote, Request};
use cxpmd_prm::{Opcode, Status};
use memmap2::{Mmap, MmapMut};

use crate::rig::*;

const PAGE: usize = 4096;
const LEN: usize = 4 * PAGE;

/// Pages that are never unmapped or borrowed, so any range of them may be registered.
#[derive(Clone, Copy)]
struct Pages(*mut u8);

impl Pages {
    fn new() -> Self {
        Self(Box::leak(Box::new(MmapMut::map_anon(LEN).unwrap())).as_mut_ptr())
    }

    fn register(self, node: &Node, offset: usize, len: usize) -> cxpmd::Result<Region> {
        assert!(offset + len <= LEN);
        // SAFETY: see the type.
        unsafe { node.rdma.register_raw_region(self.0.add(offset), len, Access::ALL) }
    }

    fn address(self, offset: usize) -> u64 {
        (self.0.addr() + offset) as u64
    }

    fn bytes(self) -> Vec<u8> {
        // SAFETY: see the type, and a stepped model writes only during a step.
        unsafe { std::slice::from_raw_parts(self.0, LEN) }.to_vec()
    }
}

fn read_only(bytes: &[u8]) -> Mmap {
    let mut mapping = MmapMut::map_anon(bytes.len()).unwrap();
    mapping.copy_from_slice(bytes);
    mapping.make_read_only().unwrap()
}

/// How a request fails, on a link of its own since that stops it.
fn failure(net: &Net, request: Request<'_>) -> rdma::ErrorKind {
    net.link(Transport::Dc).run(net, request).result.unwrap_err().kind()
}

#[test]
fn peers_reach_the_bytes_by_their_pointers_at_any_alignment_and_none_beside_them() {
    on_both("", &Settings::default(), |net, link| {
        for (offset, len) in [(PAGE, 1), (1, 7), (PAGE - 1, 2), (77, 3 * PAGE + 5)] {
            let (pages, data) = (Pages::new(), pattern(offset as u64, len));
            let region = pages.register(&net.b, offset, len).unwrap();
            let at = |offset, len| Remote::new(pages.address(offset), len, region.remote().key());
            assert_eq!(region.remote(), at(offset, len as u64));

            link.succeed(net, Request::write(net.a.buffer(&data), region.remote()));
            let last = at(offset + len - 1, 2);
            let read = link.succeed(net, Request::read(net.a.buffer(&[0]), last));
            assert_eq!(read.buffer.unwrap()[..], data[len - 1..]);
            for stray in [at(offset - 1, 2), last] {
                assert_eq!(failure(net, Request::write(&[1, 1], stray)), RemoteAccess);
            }
            assert!(region.span(1, len).is_err() && contents(&region) == data);
            let mut expected = vec![0; LEN];
            expected[offset..][..len].copy_from_slice(&data);
            assert!(pages.bytes() == expected);
        }
    });
}

#[test]
fn a_word_is_aligned_by_its_pointer_and_overlapping_regions_share_it() {
    on_both("", &Settings::default(), |net, link| {
        let pages = Pages::new();
        let [odd, word] =
            [(3, 20), (8, 8)].map(|(at, len)| pages.register(&net.b, at, len).unwrap());
        link.succeed(net, Request::fetch_and_add(odd.remote().at(5), 7));
        link.succeed(net, Request::fetch_and_op32(odd.remote().at(9), AtomicOp::Swap, 1));
        assert_eq!(odd.load(8), Err(OutOfRange::Misaligned(8)));
        drop(odd);
        let previous = link.succeed(net, Request::fetch_and_add(word.remote(), 0)).previous;
        assert_eq!(previous, Some(1 << 32 | 7));
    });
}

#[test]
fn read_only_memory_is_sent_and_read_and_nothing_writes_it() {
    on_both("", &Settings::default(), |net, link| {
        let (data, pages) = (pattern(1, 2 * PAGE), Pages::new());
        let mapping = read_only(&data);
        let part = &mapping[3..PAGE + 9];
        let [near, far] = [(&net.a, Access::NONE), (&net.b, Access::READ)].map(|(node, access)| {
            // SAFETY: the mapping outlives both regions.
            unsafe { node.rdma.register_raw_read_only(part.as_ptr(), part.len(), access) }.unwrap()
        });
        assert_eq!(far.remote().address(), part.as_ptr().addr() as u64);
        let read =
            link.succeed(net, Request::read(net.a.buffer(&vec![0; part.len()]), far.remote()));
        assert!(read.buffer.unwrap()[..] == *part);
        let to = pages.register(&net.b, 0, part.len()).unwrap();
        link.succeed(net, Request::write(near.span(0, part.len()).unwrap(), to.remote()));
        assert!(contents(&to) == part);

        assert_eq!([far.write(0, &[1]), far.store(5, 1)], [Err(OutOfRange::ReadOnly); 2]);
        assert_eq!(failure(net, Request::write(&[1], far.remote())), RemoteAccess);
        assert_eq!(failure(net, Request::fetch_and_add(far.remote().at(5), 1)), RemoteAccess);
        let into = near.span(0, 8).unwrap();
        assert_eq!(failure(net, Request::read(into, far.remote().at(1))), LocalProtection);
        assert!(mapping[..] == data);
    });
}

#[test]
fn the_key_goes_with_the_last_clone_and_does_not_reach_the_same_bytes_registered_again() {
    on_both("", &Settings::default(), |net, link| {
        let pages = Pages::new();
        let first = pages.register(&net.b, 0, 8).unwrap();
        let (stale, clone) = (first.remote(), first.clone());
        drop(first);
        link.succeed(net, Request::write(&[1], stale));
        drop(clone);
        assert_eq!(failure(net, Request::write(&[2], stale)), RemoteAccess);

        let again = pages.register(&net.b, 0, 8).unwrap();
        assert_eq!(again.remote().address(), stale.address());
        assert_eq!(failure(net, Request::write(&[3], stale)), RemoteAccess);
        assert_eq!(again.load(0), Ok(1));

        let gone = pages.register(&net.a, 8, 8).unwrap().span(0, 8).unwrap();
        assert_eq!(failure(net, Request::write(gone, again.remote())), LocalProtection);
    });
}

#[test]
fn a_key_that_the_firmware_keeps_reaches_nothing_after_the_drop() {
    let (net, pages) = (Net::new(""), Pages::new());
    let region = pages.register(&net.b, 0, 8).unwrap();
    let stale = region.remote();
    // The driver tries twice.
    (0..2).for_each(|_| net.b.model.fail_command(Opcode::DESTROY_MKEY, Status::INT_ERR));
    drop(region);
    assert_eq!(failure(&net, Request::write(&[1], stale)), rdma::ErrorKind::RemoteOperation);
    assert_eq!(pages.bytes()[0], 0);
}

#[test]
fn what_is_no_memory_or_lacks_the_right_is_refused_and_leaves_nothing_behind() {
    let (node, mapping) = (Node::alone(""), read_only(&[1; PAGE]));
    let (rdma, constant) = (&node.rdma, mapping.as_ptr());
    let refused = |outcome: cxpmd::Result<Region>, words| {
        assert_eq!(outcome.as_ref().unwrap_err().kind(), ErrorKind::InvalidInput, "{words}");
        assert_fails(outcome, words);
    };
    for (start, len, words) in [
        (constant.addr(), 0, "0 bytes"),
        (0, 8, "no memory"),
        (usize::MAX - 5, 8, "no memory"),
        (constant.addr(), usize::MAX, "no memory"),
        (PAGE, 8, "pin"),
    ] {
        // SAFETY: none of these is memory, so none is registered.
        unsafe {
            refused(rdma.register_raw_region(start as *mut u8, len, Access::NONE), words);
            refused(rdma.register_raw_read_only(start as *const u8, len, Access::NONE), words);
        }
    }
    // SAFETY: the mapping cannot be written, so none of these is registered.
    unsafe {
        refused(rdma.register_raw_region(constant.cast_mut(), 8, Access::READ), "mapped writable");
        for access in [Access::WRITE, Access::ATOMIC] {
            refused(rdma.register_raw_read_only(constant, 8, access), "only Access::READ");
        }
    }
    node.close();
}
