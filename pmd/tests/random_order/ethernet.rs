//! The moves with pools, packets, ports and their queues.

use cxpmd::{
    Burst, Device, Framing, Packet, Pool, PoolConfig, Port, PortConfig, RxQueue, SharedPacket,
    TxQueue,
};

use crate::Tally;
use crate::shelf::{Dice, Habits, Shelf, is_all};

pub const EXPECTED: [&str; 8] = [
    "a frame sent",
    "a frame received",
    "a clone sent",
    "a buffer sent",
    "a clone held",
    "a queue replaced",
    "a queue stopped",
    "a queue started",
];
/// Every byte of every frame.
const SENT: u8 = 0x02;
/// The most packets that the application holds: more than a receive ring frees at once.
const HELD: usize = 96;
const IPV6: [u8; 2] = [0x86, 0xdd];

/// Packets and pools are shared between the cards, as when forwarding.
pub struct World {
    devices: [Device; 2],
    habits: Habits<Move>,
    pools: Shelf<Pool, 2>,
    packets: Shelf<(Packet, u8), HELD>,
    /// All their bytes are [`SENT`].
    shared: Shelf<SharedPacket, 4>,
    ports: [Shelf<Port, 1>; 2],
    rx: [Shelf<RxQueue, 2>; 2],
    tx: [Shelf<TxQueue, 2>; 2],
}

/// Takes the card to use. What is refused, as for a port that is open already, is passed over.
type Move = fn(&mut World, usize, &mut Dice, &mut Tally);

const MOVES: [(Move, usize); 15] = [
    (|world, at, dice, _| world.make_pool(at, dice), 1),
    (|world, at, dice, _| _ = world.open_port(at, dice), 20),
    (|world, at, dice, tally| _ = world.renew_queues(at, dice, tally), 20),
    (|world, _, dice, _| _ = world.pools.pick(dice).cloned().map(|it| world.drain(&it, dice)), 2),
    (|world, at, dice, tally| _ = world.send(at, dice, tally), 40),
    (|world, at, dice, tally| _ = world.send_buffer(at, dice, tally), 10),
    (|world, at, dice, tally| _ = world.receive(at, dice, tally), 30),
    (|world, _, dice, _| (0..dice.below(HELD)).for_each(|_| world.packets.discard(dice)), 2),
    (|world, at, dice, tally| _ = world.start_queue(at, dice, tally), 10),
    (|world, _, dice, _| _ = world.share(dice), 6),
    (|world, at, dice, tally| _ = world.send_clones(at, dice, tally), 15),
    (|world, _, dice, tally| _ = world.hold_clone(dice, tally), 4),
    (|world, _, dice, _| world.shared.discard(dice), 4),
    (World::stop_queue, 1),
    (World::destroy, 2),
];

impl World {
    pub fn new(devices: &[Device; 2], dice: &mut Dice) -> Self {
        let (pools, packets, shared, ports, rx, tx) = Default::default();
        let habits = Habits::new(dice, &MOVES);
        let mut world =
            Self { devices: devices.clone(), habits, pools, packets, shared, ports, rx, tx };
        world.make_pool(0, dice);
        world
    }

    pub fn act(&mut self, at: usize, dice: &mut Dice, tally: &mut Tally) {
        self.habits.next(dice)(self, at, dice, tally);
    }

    /// Drops something, perhaps with frames still to send, and takes the buffers that this frees.
    pub fn destroy(&mut self, at: usize, dice: &mut Dice, tally: &mut Tally) {
        let pools = self.pools.to_vec();
        match dice.below(10) {
            0 => self.pools.discard(dice),
            1 => self.ports[at].discard(dice),
            2 => _ = self.ports[at].pick(dice).map(Port::stop),
            3 | 4 => {
                self.send(at, dice, tally);
                self.send_clones(at, dice, tally);
                self.send_buffer(at, dice, tally);
                self.shared = Shelf::default();
                self.tx[at].discard(dice);
            }
            5 | 6 => self.stop_queue(at, dice, tally),
            _ => self.rx[at].discard(dice),
        }
        if !pools.is_empty() {
            self.drain(&pools[dice.below(pools.len())], dice);
        }
    }

    pub fn harmed(&self) -> Option<&'static str> {
        let is_whole = |(packet, canary): &(Packet, u8)| {
            is_all(packet.data(), *canary) && packet.segments().skip(1).all(|it| is_all(it, SENT))
        };
        if !self.shared.iter().flat_map(SharedPacket::segments).all(|it| is_all(it, SENT)) {
            return Some("a shared packet");
        }
        (!self.packets.iter().all(is_whole)).then_some("a packet")
    }

    fn make_pool(&mut self, at: usize, dice: &mut Dice) {
        let mut config = PoolConfig::default();
        (config.buffers, config.cache) = (8 * HELD, dice.one_of([0, 32]));
        self.pools.add(dice, self.devices[at].create_pool(&config).unwrap());
    }

    fn open_port(&mut self, at: usize, dice: &mut Dice) -> Option<()> {
        let mut config = PortConfig::default();
        (config.rx_descriptors, config.tx_descriptors, config.promiscuous) = (64, 64, true);
        config.tuning.multi_packet_receive = Some(dice.one_in(4));
        config.tuning.inline_len = dice.one_of([None, None, Some(900)]);
        (config.mtu, config.scatter) = dice.one_of([(1500, false), (1500, false), (4000, true)]);
        config.rx_queue(0).pool = self.pools.pick(dice).filter(|_| dice.one_in(4)).cloned();
        let opened = self.devices[at].open_port(&config, self.pools.pick(dice)?).ok()?;
        self.ports[at].add(dice, opened.port);
        self.adopt(at, dice, opened.rx, opened.tx);
        Some(())
    }

    fn renew_queues(&mut self, at: usize, dice: &mut Dice, tally: &mut Tally) -> Option<()> {
        let port = self.ports[at].pick(dice)?;
        // Seldom, so that frames go on coming for a queue that is gone.
        let (rx, tx) = match dice.below(10) {
            0 => (vec![port.replace_rx_queue(0).ok()?], vec![]),
            1..5 => port.start(self.pools.pick(dice)?).map(|new| (new.rx, new.tx)).ok()?,
            _ => (vec![], vec![port.replace_tx_queue(0).ok()?]),
        };
        tally.note("a queue replaced");
        self.adopt(at, dice, rx, tx);
        Some(())
    }

    /// Stops a queue, perhaps with frames still to send, and takes the buffers that this frees.
    fn stop_queue(&mut self, at: usize, dice: &mut Dice, tally: &mut Tally) {
        let stopped = if dice.one_in(3) {
            self.send(at, dice, tally);
            self.tx[at].pick(dice).map(TxQueue::stop)
        } else {
            self.rx[at].pick(dice).map(RxQueue::stop)
        };
        if let Some(Ok(())) = stopped {
            tally.note("a queue stopped");
        }
        if let Some(pool) = self.pools.pick(dice).cloned() {
            self.drain(&pool, dice);
        }
    }

    fn start_queue(&mut self, at: usize, dice: &mut Dice, tally: &mut Tally) -> Option<()> {
        match dice.one_in(2) {
            true => self.tx[at].pick(dice).filter(|it| !it.is_running())?.start().ok()?,
            false => self.rx[at].pick(dice).filter(|it| !it.is_running())?.start().ok()?,
        }
        tally.note("a queue started");
        Some(())
    }

    fn adopt(&mut self, at: usize, dice: &mut Dice, rx: Vec<RxQueue>, tx: Vec<TxQueue>) {
        rx.into_iter().for_each(|queue| self.rx[at].add(dice, queue));
        tx.into_iter().for_each(|queue| self.tx[at].add(dice, queue));
    }

    /// Holds the buffers that the pool got back last, in place of all others.
    fn drain(&mut self, pool: &Pool, dice: &mut Dice) {
        let packets: Vec<_> = (0..HELD).map_while(|_| pool.alloc()).collect();
        self.packets = Shelf::default();
        packets.into_iter().for_each(|packet| self.hold(dice, packet));
    }

    /// The canary covers the whole buffer, or a clone's headroom.
    fn hold(&mut self, dice: &mut Dice, mut packet: Packet) {
        if let Some(tail) = packet.unchain() {
            self.hold(dice, tail);
        }
        packet.prepend(packet.headroom()).unwrap();
        packet.append(packet.tailroom()).unwrap();
        let canary = dice.canary();
        packet.data_mut().fill(canary);
        self.packets.add(dice, (packet, canary));
    }

    fn send(&mut self, at: usize, dice: &mut Dice, tally: &mut Tally) -> Option<()> {
        let (queue, pool) = (self.tx[at].pick(dice)?, self.pools.pick(dice)?);
        if dice.one_in(2) {
            queue.add_pool(pool).ok()?;
        }
        let mut burst = Burst::new(1 + dice.below(8));
        pool.alloc_burst(&mut burst, 60 + dice.below(1400));
        burst.iter_mut().for_each(|packet| packet.data_mut().fill(SENT));
        (0..queue.tx_burst(&mut burst).ok()?).for_each(|_| tally.note("a frame sent"));
        queue.reclaim().ok().map(drop)
    }

    /// Sends an RDMA buffer, and spoils those that the queue gives back.
    fn send_buffer(&mut self, at: usize, dice: &mut Dice, tally: &mut Tally) -> Option<()> {
        let queue = self.tx[at].pick(dice)?;
        let mut buffer = self.devices[at].rdma().ok()?.create_buffers(1, 256).ok()?.pop()?;
        buffer.fill(SENT);
        let header = &[SENT; 60][..dice.one_of([0, 14, 60])];
        queue.post_buffer(buffer, Framing::with_header(header)).ok()?;
        while let Some(mut sent) = queue.poll_buffer().ok()? {
            sent.fill(dice.canary());
            tally.note("a buffer sent");
        }
        Some(())
    }

    /// Shares a new chain, or a clone of what is shared already.
    fn share(&mut self, dice: &mut Dice) -> Option<()> {
        let mut packet = match dice.one_in(3) {
            true => self.make_clone(dice)?,
            false => self.pools.pick(dice)?.packet_from(&vec![SENT; 1 + dice.below(3000)])?,
        };
        packet.chain(self.pools.pick(dice)?.packet_from(&[SENT; 60])?);
        self.shared.add(dice, packet.share());
        Some(())
    }

    /// A clone of at least 60 shared bytes, with a private header.
    fn make_clone(&mut self, dice: &mut Dice) -> Option<Packet> {
        let shared = self.shared.pick(dice)?;
        let start = dice.below(shared.len() - 59);
        let part = shared.slice(start..shared.len().min(start + 60 + dice.below(3000)))?;
        let mut clone = self.pools.pick(dice)?.attach(part).ok()?;
        clone.prepend(dice.below(32)).unwrap().fill(SENT);
        Some(clone)
    }

    fn hold_clone(&mut self, dice: &mut Dice, tally: &mut Tally) -> Option<()> {
        let clone = self.make_clone(dice)?;
        self.hold(dice, clone);
        tally.note("a clone held");
        Some(())
    }

    fn send_clones(&mut self, at: usize, dice: &mut Dice, tally: &mut Tally) -> Option<()> {
        let mut burst = Burst::new(1 + dice.below(4));
        while burst.room() > 0 {
            burst.push(self.make_clone(dice)?).unwrap();
        }
        let queue = self.tx[at].pick(dice)?;
        (0..queue.tx_burst(&mut burst).ok()?).for_each(|_| tally.note("a clone sent"));
        queue.reclaim().ok().map(drop)
    }

    fn receive(&mut self, at: usize, dice: &mut Dice, tally: &mut Tally) -> Option<()> {
        let mut burst = Burst::new(1 + dice.below(32));
        let queue = self.rx[at].pick(dice)?;
        let waiting = queue.backlog();
        let taken = queue.rx_burst(&mut burst).ok()?;
        assert_eq!(queue.backlog(), waiting - taken);
        while let Some(packet) = burst.pop() {
            // RoCE frames that are for no address of the port come too.
            if packet.data()[12..14] != IPV6 {
                assert!(is_all(&packet.to_vec(), SENT), "a frame was sent from reused memory");
                tally.note("a frame received");
            }
            self.hold(dice, packet);
        }
        Some(())
    }
}
