//! The moves with RDMA's memory and queues.
//!
//! A region is all one colour, and every request that names it writes that colour. So any other
//! byte in it was meant for other memory, or was read from memory that had been freed.

mod own_memory;

use std::iter;

use cxpmd::rdma::{
    Access, AddressHandle, Buffer, Completion, ConnectOptions, DcEndpoint, Dci, DciConfig, DciPool,
    Dct, PacketAdapter, Path, PeerId, RcQueue, Rdma, ReadOnly, ReceiveConfig, ReceiveQueue, Region,
    Remote, Request, Retries, Span,
};
use cxpmd::{Device, Pool, PoolConfig};

use self::own_memory::OwnMemory;
use crate::Tally;
use crate::shelf::{Dice, Habits, Shelf, is_all};

pub const EXPECTED: [&str; 9] = [
    "a write through a window",
    "a buffer taken back from a window",
    "memory deregistered",
    "a message received",
    "an RC request done",
    "a DCI's request done",
    "a pool's request done",
    "a request failed",
    "a peer removed",
];
/// Few sizes, so that new memory often lies just where old memory did.
const LEN: usize = 256;
const LARGE: usize = 1 << 20;
/// One name in so many may be stale. Each stops a queue, so more would leave little traffic.
const STALE: usize = 10;
const COLOURS: usize = 16;
/// Every byte of every message.
const SENT: u8 = 0x7f;
/// The tag of a write through a window.
const TO_WINDOW: u64 = 1;

/// What the application knows of a region or a window, which it goes on using after that is gone.
#[derive(Clone, Copy)]
struct Name {
    remote: Remote,
    span: Option<Span>,
    colour: u8,
}

enum Requester {
    Rc(RcQueue, usize),
    Dci(Dci),
    Pool(DciPool, Vec<(PeerId, usize)>),
}

impl Requester {
    /// With the tally's name for a success.
    fn poll(&mut self) -> Option<(Completion, &'static str)> {
        Some(match self {
            Self::Rc(queue, _) => (queue.poll()?, "an RC request done"),
            Self::Dci(initiator) => (initiator.poll()?, "a DCI's request done"),
            Self::Pool(pool, _) => (pool.poll()?.completion, "a pool's request done"),
        })
    }

    fn is_working(&self) -> bool {
        match self {
            Self::Rc(queue, _) => queue.check().is_ok(),
            Self::Dci(initiator) => initiator.check().is_ok(),
            Self::Pool(pool, _) => pool.check().is_ok(),
        }
    }
}

struct Side {
    rdma: Rdma,
    /// A stripe of each colour, to read from.
    palette: ReadOnly<Vec<u8>>,
    own: OwnMemory,
    /// Some buffers are packets of this pool.
    pool: Pool,
    adapter: PacketAdapter,
    buffers: Shelf<(Buffer, u8), 24>,
    regions: Shelf<(Region, Name), 3>,
    old_names: Shelf<Name, 2>,
    inboxes: Shelf<ReceiveQueue, 2>,
    targets: Shelf<Dct, 2>,
    old_endpoints: Shelf<DcEndpoint, 4>,
    requesters: Shelf<Requester, 4>,
}

pub struct World {
    sides: [Side; 2],
    habits: Habits<Move>,
}

/// Takes the side that acts. What is refused, as for a full queue, is passed over.
type Move = fn(&mut World, usize, &mut Dice, &mut Tally);

const MOVES: [(Move, usize); 19] = [
    (|world, at, dice, _| world.sides[at].register(dice), 2),
    (|world, at, dice, _| _ = world.sides[at].make_part(dice), 16),
    (|world, at, dice, _| _ = world.sides[at].make_windows(dice), 1),
    (|world, at, dice, _| _ = world.sides[at].bind(dice), 10),
    (|world, at, dice, _| _ = world.sides[at].invalidate(dice), 10),
    (|world, at, dice, tally| _ = world.sides[at].poll_windows(dice, tally), 16),
    (|world, at, dice, _| world.sides[at].make_buffers(dice), 8),
    (|world, at, dice, _| world.sides[at].make_region(dice), 4),
    (|world, at, dice, _| world.sides[at].make_inbox(dice), 2),
    (|world, at, dice, _| _ = world.sides[at].make_target(dice), 2),
    (|world, at, dice, _| _ = world.connect(at, dice), 3),
    (|world, at, dice, _| _ = world.sides[at].make_initiator(dice), 2),
    (|world, at, dice, _| (0..3).for_each(|_| _ = world.sides[at].post_receive(dice)), 24),
    (
        |world, at, dice, _| {
            _ = world.post(at, dice).map(|it| world.sides[at].requesters.add(dice, it))
        },
        60,
    ),
    (|world, at, dice, tally| world.sides[at].poll(dice, tally), 60),
    (|world, at, dice, tally| _ = world.sides[at].receive(dice, tally), 12),
    (|world, at, dice, tally| _ = world.sides[at].interrupt(dice, tally), 2),
    (|world, at, dice, _| world.sides[at].buffers.discard(dice), 4),
    (|world, at, dice, _| world.destroy(at, dice), 5),
];

/// Gives up on a missing peer within the time that a life has.
fn retries() -> Retries {
    let mut retries = Retries::default();
    (retries.timeout, retries.count) = (7, 2);
    retries
}

impl World {
    pub fn new(devices: &[Device; 2], dice: &mut Dice) -> Self {
        let mut sides = devices.each_ref().map(Side::new);
        for side in &mut sides {
            side.register(dice);
            side.make_windows(dice);
            side.make_region(dice);
            side.make_inbox(dice);
            side.make_target(dice);
        }
        Self { sides, habits: Habits::new(dice, &MOVES) }
    }

    pub fn act(&mut self, at: usize, dice: &mut Dice, tally: &mut Tally) {
        self.habits.next(dice)(self, at, dice, tally);
        while self.sides[at].buffers.len() < 6 {
            self.sides[at].make_buffers(dice);
        }
        self.sides[at].own.mark_free_slots(dice);
    }

    pub fn has_deregistered(&self) -> bool {
        self.sides.iter().any(|side| side.own.has_deregistered)
    }

    /// Drops something, perhaps with requests that the card has not seen yet, and takes the memory
    /// that this frees.
    pub fn destroy(&mut self, at: usize, dice: &mut Dice) {
        let side = &mut self.sides[at];
        match dice.below(12) {
            0 | 1 => _ = side.drop_region(dice),
            2 => side.inboxes.discard(dice),
            3 => side.targets.discard(dice),
            4 => side.requesters.discard(dice),
            5..9 => _ = side.destroy_own(dice),
            _ => drop(self.post(at, dice)),
        }
        self.sides[at].own.mark_free_slots(dice);
        (0..dice.below(8)).for_each(|_| self.sides[at].make_buffers(dice));
    }

    pub fn harmed(&self) -> Option<&'static str> {
        self.sides.iter().find_map(Side::harmed)
    }

    /// The two ends may be on one card.
    fn connect(&mut self, near: usize, dice: &mut Dice) -> Option<()> {
        let far = dice.below(2);
        let [one, other] = [near, far].map(|at| {
            let Side { rdma, inboxes, .. } = &mut self.sides[at];
            rdma.create_rc(&Default::default(), inboxes.pick(dice).as_deref()).ok()
        });
        let (mut one, mut other, mut options) = (one?, other?, ConnectOptions::default());
        options.retries = retries();
        one.connect(&other.endpoint(), &options).ok()?;
        other.connect(&one.endpoint(), &options).ok()?;
        self.sides[near].requesters.add(dice, Requester::Rc(one, far));
        self.sides[far].requesters.add(dice, Requester::Rc(other, near));
        Some(())
    }

    /// Takes a requester from its shelf, and posts a few requests on it.
    fn post(&mut self, near: usize, dice: &mut Dice) -> Option<Requester> {
        let mut requester = self.sides[near].requesters.take(dice)?;
        for _ in 0..=dice.below(3) {
            let rejected = self.post_on(&mut requester, near, dice);
            self.sides[near].hold(dice, rejected);
        }
        Some(requester)
    }

    /// Returns the buffer of a request that was refused.
    fn post_on(&mut self, on: &mut Requester, near: usize, dice: &mut Dice) -> Option<Buffer> {
        let posted = match on {
            Requester::Rc(queue, far) => queue.post(self.request(near, *far, dice)?),
            Requester::Dci(initiator) => {
                let (address, far) = self.address(near, dice)?;
                initiator.post(&address, self.request(near, far, dice)?)
            }
            Requester::Pool(pool, peers) => {
                if peers.is_empty() || dice.one_in(3) {
                    let (address, far) = self.address(near, dice)?;
                    peers.push((pool.add_peer(&address), far));
                }
                let (peer, far) = *peers.iter().rev().take(4).cycle().nth(dice.below(4))?;
                pool.post(peer, self.request(near, far, dice)?)
            }
        };
        posted.err()?.rejected.into_buffer()
    }

    fn address(&mut self, near: usize, dice: &mut Dice) -> Option<(AddressHandle, usize)> {
        let far = dice.below(2);
        let endpoint = self.sides[far].endpoint(dice)?;
        Some((self.sides[near].rdma.address_handle(&endpoint, &Path::default()).ok()?, far))
    }

    fn request(&mut self, near: usize, far: usize, dice: &mut Dice) -> Option<Request<'static>> {
        let palette = self.sides[far].palette.remote();
        let stripe = |colour: u8| palette.at(u64::from(colour) * LEN as u64);
        let window =
            self.sides[far].own.window_names.pick(dice).copied().filter(|_| dice.one_in(3));
        let theirs = window.or_else(|| self.sides[far].name(dice));
        let side = &mut self.sides[near];
        let request = match dice.below(9) {
            0 => Request::send(&[SENT; 40]),
            1 | 2 => Request::send(side.filled(dice, SENT)?),
            3 => Request::write(side.filled(dice, theirs?.colour)?, theirs?.remote)
                .tag(window.map_or(0, |_| TO_WINDOW)),
            4 => {
                let source = side.palette.span(usize::from(theirs?.colour) * LEN, LEN).unwrap();
                Request::write_with_immediate(source, theirs?.remote, 1)
            }
            5 | 6 => Request::read(side.filled(dice, 0)?, stripe(1)),
            7 => side
                .name(dice)
                .and_then(|own| Some(Request::read(own.span?, stripe(own.colour))))?,
            _ => Request::fetch_and_add(theirs?.remote, 0),
        };
        Some(if dice.one_in(4) { request.unsignalled() } else { request })
    }
}

impl Side {
    fn new(device: &Device) -> Self {
        let rdma = device.rdma().unwrap();
        let stripes = (0..COLOURS as u8).flat_map(|colour| [colour; LEN]).collect();
        let palette = rdma.register_read_only(stripes, Access::READ).unwrap();
        let (buffers, regions, old_names, inboxes, targets, old_endpoints, requesters) =
            Default::default();
        let mut config = PoolConfig::default();
        (config.buffers, config.buffer_len) = (128, LEN);
        let pool = device.create_pool(&config).unwrap();
        Self {
            adapter: rdma.create_packet_adapter(&pool, 0).unwrap(),
            pool,
            rdma,
            palette,
            own: OwnMemory::default(),
            buffers,
            regions,
            old_names,
            inboxes,
            targets,
            old_endpoints,
            requesters,
        }
    }

    fn harmed(&self) -> Option<&'static str> {
        let is_whole = |(region, name): &(Region, Name)| {
            let mut bytes = [0; LEN];
            region.read(0, &mut bytes).is_ok() && is_all(&bytes, name.colour)
        };
        let buffer = self.buffers.iter().any(|(buffer, canary)| !is_all(buffer, *canary));
        let region = !self.regions.iter().all(is_whole);
        buffer.then_some("a buffer").or(region.then_some("a region")).or_else(|| self.own.harmed())
    }

    fn make_buffers(&mut self, dice: &mut Dice) {
        if let Some(packet) = dice.one_in(3).then(|| self.pool.alloc()).flatten() {
            let buffer = self.adapter.buffer_of(packet).unwrap();
            return self.hold(dice, Some(buffer));
        }
        let len = if dice.one_in(40) { LARGE } else { LEN };
        for buffer in self.rdma.create_buffers(dice.one_of([1, 1, 1, 1, 1, 3]), len).unwrap() {
            assert!(is_all(&buffer, 0));
            self.hold(dice, Some(buffer));
        }
    }

    /// Takes a chain apart, and gives each buffer a canary as far as any request reaches.
    fn hold(&mut self, dice: &mut Dice, mut chain: Option<Buffer>) {
        while let Some(mut buffer) = chain {
            let canary = dice.canary();
            chain = buffer.unchain();
            buffer.assign(&[canary; LEN]).unwrap();
            self.buffers.add(dice, (buffer, canary));
        }
    }

    /// A buffer or a chain with `LEN` of these bytes.
    fn filled(&mut self, dice: &mut Dice, byte: u8) -> Option<Buffer> {
        let mut head = self.buffers.take(dice)?.0;
        head.fill(byte);
        if let Some((mut tail, _)) = dice.one_in(4).then(|| self.buffers.take(dice)).flatten() {
            head.set_len(LEN / 2).unwrap();
            tail.assign(&[byte; LEN / 2]).unwrap();
            head.chain(tail);
        }
        Some(head)
    }

    fn make_region(&mut self, dice: &mut Dice) {
        let len = if dice.one_in(20) { LARGE } else { LEN };
        self.add_region(dice, self.rdma.create_region(len, Access::ALL).unwrap());
    }

    fn add_region(&mut self, dice: &mut Dice, region: Region) {
        let colour = dice.below(COLOURS) as u8;
        region.write(0, &[colour; LEN]).unwrap();
        let name = Name { remote: region.remote(), span: region.span(0, LEN).ok(), colour };
        self.regions.add(dice, (region, name));
    }

    fn drop_region(&mut self, dice: &mut Dice) -> Option<()> {
        let (_, name) = self.regions.take(dice)?;
        self.old_names.add(dice, name);
        Some(())
    }

    fn make_inbox(&mut self, dice: &mut Dice) {
        let mut config = ReceiveConfig::default();
        (config.depth, config.max_segments) = (7, dice.one_of([1, 2]));
        config.inline = dice.one_in(2);
        self.inboxes.add(dice, self.rdma.create_receive_queue(&config).unwrap());
    }

    fn make_target(&mut self, dice: &mut Dice) -> Option<()> {
        let target = self.rdma.create_dct(&Default::default(), self.inboxes.pick(dice)?).ok()?;
        self.old_endpoints.add(dice, target.endpoint());
        self.targets.add(dice, target);
        Some(())
    }

    /// Now and then a stale one.
    fn endpoint(&mut self, dice: &mut Dice) -> Option<DcEndpoint> {
        match dice.one_in(STALE) {
            true => self.old_endpoints.pick(dice).copied(),
            false => Some(self.targets.pick(dice)?.endpoint()),
        }
    }

    /// Likewise.
    fn name(&mut self, dice: &mut Dice) -> Option<Name> {
        match dice.one_in(STALE) {
            true => self.old_names.pick(dice).copied(),
            false => Some(self.regions.pick(dice)?.1),
        }
    }

    fn make_initiator(&mut self, dice: &mut Dice) -> Option<()> {
        let mut config = DciConfig::default();
        (config.send.depth, config.retries) = (8, retries());
        let requester = match dice.below(3) {
            0 => Requester::Dci(self.rdma.create_dci(&config).ok()?),
            count => Requester::Pool(self.rdma.create_dci_pool(count, &config).ok()?, Vec::new()),
        };
        self.requesters.add(dice, requester);
        Some(())
    }

    fn post_receive(&mut self, dice: &mut Dice) -> Option<()> {
        let buffer = self.filled(dice, 0)?;
        let refused = self.inboxes.pick(dice)?.post(buffer).err()?;
        self.hold(dice, Some(refused.rejected));
        Some(())
    }

    fn receive(&mut self, dice: &mut Dice, tally: &mut Tally) -> Option<()> {
        let inbox = self.inboxes.pick(dice)?;
        for arrival in iter::from_fn(|| inbox.poll()).collect::<Vec<_>>() {
            assert!(arrival.buffer.segments().all(|part| is_all(part, SENT)), "a spoilt message");
            tally.note("a message received");
            self.hold(dice, Some(arrival.buffer));
        }
        Some(())
    }

    /// Polls one requester dry, and usually gives it up if it has stopped.
    fn poll(&mut self, dice: &mut Dice, tally: &mut Tally) {
        let Some(mut requester) = self.requesters.take(dice) else { return };
        while let Some((completion, success)) = requester.poll() {
            tally.note(if completion.result.is_ok() { success } else { "a request failed" });
            if completion.result.is_ok() && completion.tag == TO_WINDOW {
                tally.note("a write through a window");
            }
            self.hold(dice, completion.buffer);
        }
        if requester.is_working() || dice.one_in(4) {
            self.requesters.add(dice, requester);
        }
    }

    /// Takes requests away from the card, whatever they have come to.
    fn interrupt(&mut self, dice: &mut Dice, tally: &mut Tally) -> Option<()> {
        let left: Vec<Completion> = match self.requesters.pick(dice)? {
            Requester::Rc(queue, _) => queue.reset().ok()?,
            Requester::Dci(initiator) => initiator.reset().ok()?,
            Requester::Pool(pool, peers) => {
                let (peer, _) = peers.pop()?;
                return pool.remove_peer(peer).ok().map(|()| tally.note("a peer removed"));
            }
        };
        left.into_iter().for_each(|completion| self.hold(dice, completion.buffer));
        Some(())
    }
}
