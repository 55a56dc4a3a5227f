//! Members of one completion queue are added, posted to, reset and removed in a random order, on a
//! bad wire. Each request must end once, in order, on its own member and with its own buffer.

use std::collections::VecDeque;
use std::iter;

use cxpmd::error::ErrorKind as Kind;
use cxpmd::rdma::{Buffer, Completion, ErrorKind, MemberId, Refusal, Request};

use crate::rig::*;
use crate::shared_cq::Hub;

/// Small, so that the ring is often full and wraps.
const CAPACITY: usize = 32;
const BUFFERS: usize = CAPACITY + 1;
const LEN: usize = 1500;
const STEPS: u64 = 6000;

#[derive(Clone, Copy, PartialEq)]
enum Work {
    Read(*const u8),
    Atomic,
    Unsignalled,
    Denied,
}

struct Mirror {
    id: MemberId,
    depth: usize,
    posted: VecDeque<(u64, Work)>,
    /// Whether a denied request has been posted since the last reset.
    is_doomed: bool,
    has_failed: bool,
    is_reported: bool,
}

impl Mirror {
    fn new(id: MemberId, depth: usize) -> Self {
        let posted = VecDeque::new();
        Self { id, depth, posted, is_doomed: false, has_failed: false, is_reported: false }
    }

    /// Checks a completion against the oldest request, and returns its buffer.
    fn complete(&mut self, done: Completion, is_halted: bool) -> Option<Buffer> {
        while self.posted[0].1 == Work::Unsignalled && self.posted[0].0 != done.tag {
            self.posted.pop_front();
        }
        let (tag, work) = self.posted.pop_front().unwrap();
        assert_eq!(done.tag, tag);
        match (done.result.map_err(|error| error.kind()), work) {
            (Err(ErrorKind::Flushed), _) => assert!(self.is_doomed || is_halted),
            // If the NAK is lost, the peer's stopped queue pair answers no retry.
            (Err(ErrorKind::RemoteAccess | ErrorKind::RetriesExceeded), _) => {
                assert!(self.is_doomed)
            }
            (Ok(()), Work::Read(_)) => assert_eq!(**done.buffer.as_ref().unwrap(), *bytes_at(tag)),
            (Ok(()), Work::Atomic) => {
                assert_eq!(done.previous.unwrap().to_ne_bytes(), bytes_at(tag)[..8]);
            }
            (result, _) => panic!("request {tag} ended with {result:?}"),
        }
        assert!(!self.has_failed || done.result.is_err());
        self.has_failed |= done.result.is_err();
        let address = done.buffer.as_ref().map(|buffer| buffer.as_ptr());
        assert_eq!(address, if let Work::Read(address) = work { Some(address) } else { None });
        done.buffer
    }

    /// Checks what a reset or a removal returned.
    fn end(&mut self, left: Vec<Completion>, spare: &mut Vec<Buffer>) {
        spare.extend(left.into_iter().filter_map(|done| self.complete(done, true)));
        assert!(self.posted.iter().all(|it| it.1 == Work::Unsignalled));
        *self = Self::new(self.id, self.depth);
    }
}

fn offset_of(tag: u64) -> usize {
    tag as usize % 251 * 8
}

/// What the region holds where request `tag` reads.
fn bytes_at(tag: u64) -> Vec<u8> {
    pattern(1, 4096)[offset_of(tag)..][..LEN].to_vec()
}

/// Returns how many completions were polled, and how many a reset or a removal returned.
fn churn(seed: u64) -> (usize, usize) {
    let net = Net::new(&format!("loss=0.01,reorder=0.01,dup=0.01,timing=irregular,seed={seed}"));
    let (mut hub, mut random) = (Hub::new(&net, CAPACITY), fastrand::Rng::with_seed(seed));
    hub.retries.timeout = 8;
    hub.region.write(0, &pattern(1, 4096)).unwrap();
    let mut spare = net.a.rdma.create_buffers(BUFFERS, LEN).unwrap();
    let (mut members, mut polled, mut returned) = (Vec::<Mirror>::new(), 0, 0);
    for tag in 0..STEPS {
        let chosen = random.choice(0..members.len());
        match (random.u8(..100), chosen) {
            (0..4, _) | (_, None) => {
                let depth = 1 << random.u8(..4);
                let room = CAPACITY - members.iter().map(|it| it.depth).sum::<usize>();
                match hub.try_add(TRANSPORTS[random.usize(..2)], depth) {
                    Ok(id) if depth <= room => members.push(Mirror::new(id, depth)),
                    added => assert!(depth > room && added.unwrap_err().kind() == Kind::NoSpace),
                }
            }
            (4..6, Some(at)) => {
                let left = hub.cq.remove(members[at].id).unwrap();
                returned += left.len();
                members.swap_remove(at).end(left, &mut spare);
            }
            (6..9, Some(at)) => {
                let left = hub.cq.reset(members[at].id).unwrap();
                returned += left.len();
                members[at].end(left, &mut spare);
                hub.connect(members[at].id);
            }
            (9..15, _) => {
                for done in iter::from_fn(|| hub.cq.poll()).take(random.usize(..CAPACITY)) {
                    let member = members.iter_mut().find(|it| it.id == done.member).unwrap();
                    spare.extend(member.complete(done.completion, false));
                    polled += 1;
                }
                while let Some((id, _)) = hub.cq.take_failure() {
                    let member = members.iter_mut().find(|it| it.id == id).unwrap();
                    assert!(member.is_doomed && !std::mem::replace(&mut member.is_reported, true));
                }
                assert!(members.iter().all(|it| it.is_reported || !it.has_failed));
            }
            (15..40, _) => (0..random.u8(..30)).for_each(|_| net.step(TICK)),
            (kind, Some(at)) => {
                let remote = hub.region.remote().at(offset_of(tag) as u64);
                let (work, request) = match kind {
                    40 => (Work::Denied, hub.denied_write()),
                    41..55 => (Work::Atomic, Request::fetch_and_add(remote, 0)),
                    55..70 => {
                        (Work::Unsignalled, Request::write(b"x", remote.at(8192)).unsignalled())
                    }
                    _ => {
                        let mut buffer = spare.pop().unwrap();
                        buffer.fill(0);
                        let (work, read) =
                            (Work::Read(buffer.as_ptr()), Request::read(buffer, remote));
                        (work, if random.bool() { read.unsignalled() } else { read })
                    }
                };
                let member = &mut members[at];
                match hub.try_post(member.id, request.tag(tag)) {
                    Ok(()) => {
                        member.posted.push_back((tag, work));
                        member.is_doomed |= work == Work::Denied;
                    }
                    Err(refused) => {
                        match refused.reason {
                            Refusal::Failed => assert!(member.is_reported),
                            reason => {
                                assert!(
                                    reason == Refusal::Full && member.posted.len() >= member.depth
                                )
                            }
                        }
                        spare.extend(refused.rejected.into_buffer());
                    }
                }
            }
        }
    }
    for mut member in members {
        member.end(hub.cq.remove(member.id).unwrap(), &mut spare);
    }
    net.settle();
    assert!(hub.cq.poll().is_none() && hub.cq.take_failure().is_none());
    assert_eq!((spare.len(), hub.cq.room()), (BUFFERS, CAPACITY));
    drop((hub, spare));
    net.close();
    (polled, returned)
}

#[test]
fn each_request_ends_once_whatever_happens_to_the_members() {
    let seeds = std::env::var("CXPMD_TEST_SEEDS").map_or(4, |count| count.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        let (polled, returned) = churn(seed);
        assert!(polled > 500 && returned > 100, "{polled} and {returned}");
    }
}
