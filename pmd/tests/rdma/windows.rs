//! Memory windows: one range for one request.

use cxpmd::rdma::{
    Access, Buffer, ErrorKind, Exposed, Refusal, Remote, Request, WindowId, WindowPool,
};
use cxpmd_prm::{Opcode, Status};

use crate::rig::{
    Net, Node, Settings, TICK, TRANSPORTS, Transport, assert_fails, joined, on_both, pattern,
};

#[track_caller]
fn bind<'a>(
    net: &Net,
    pool: &mut WindowPool,
    memory: impl Into<Exposed<'a>>,
    access: Access,
) -> (WindowId, Remote) {
    let window = pool.bind(memory, access).unwrap();
    let done = net.until(|| pool.poll());
    assert_eq!((done.window, done.result, done.buffer.is_none()), (window, Ok(()), true));
    (window, done.remote.unwrap())
}

#[track_caller]
fn take_back(net: &Net, pool: &mut WindowPool, window: WindowId) -> Option<Buffer> {
    pool.invalidate(window).unwrap();
    let done = net.until(|| pool.poll());
    assert_eq!((done.window, done.result, done.remote), (window, Ok(()), None));
    done.buffer
}

/// On a connection of its own, since the error stops it.
#[track_caller]
fn assert_denied(net: &Net, transport: Transport, request: Request<'_>) {
    let result = net.link(transport).run(net, request).result;
    assert_eq!(result.unwrap_err().kind(), ErrorKind::RemoteAccess);
}

#[test]
fn a_write_one_byte_outside_a_window_or_after_it_was_taken_back_changes_nothing() {
    for transport in TRANSPORTS {
        let net = Net::new("timing=irregular");
        let (mut pool, mut link) = (net.b.rdma.create_window_pool(1).unwrap(), net.link(transport));
        let mut memory = net.b.rdma.register(vec![0; 9000]).unwrap();
        let (window, remote) =
            bind(&net, &mut pool, memory.buffer(1001, 5000).unwrap(), Access::WRITE);
        let data = pattern(1, 5000);
        link.succeed(&net, Request::write(net.a.buffer(&data), remote));

        for (address, len) in [(-1, 1), (-1, 5000), (5000, 1), (0, 5001), (4999, 2)] {
            let forged =
                Remote::new(remote.address().wrapping_add_signed(address), 9000, remote.key());
            assert_denied(&net, transport, Request::write(net.a.buffer(&vec![0xee; len]), forged));
        }
        assert_denied(&net, transport, Request::read(net.a.buffer(&[0]), remote));
        let buffer = take_back(&net, &mut pool, window).unwrap();
        assert_denied(&net, transport, Request::write(&[0xee], remote));

        // The same window on the same bytes, until its rkey comes round again.
        let (mut window, mut again) = bind(&net, &mut pool, buffer, Access::WRITE);
        while again.key() != remote.key() {
            let buffer = take_back(&net, &mut pool, window).unwrap();
            (window, again) = bind(&net, &mut pool, buffer, Access::WRITE);
        }
        assert_denied(&net, transport, Request::write(&[0xee], remote));
        drop((pool, link));
        assert!(memory.deregister().unwrap() == [&[0; 1001], &data[..], &[0; 2999]].concat());
        net.close();
    }
}

#[test]
fn binding_and_invalidating_send_no_firmware_command() {
    let net = Net::new("");
    let (mut pool, mut buffer) = (net.b.rdma.create_window_pool(3).unwrap(), net.b.buffer(&[0; 8]));
    net.b.model.record_commands(true);
    for _ in 0..1000 {
        let window = bind(&net, &mut pool, buffer, Access::ALL).0;
        buffer = take_back(&net, &mut pool, window).unwrap();
    }
    // The control thread samples counters meanwhile.
    let commands = net.b.model.take_commands();
    assert!(
        commands.iter().all(|command| command.opcode() == Opcode::QUERY_Q_COUNTER.0),
        "{commands:?}"
    );
    assert_eq!(net.b.model.stats().wqes_umr, 2000);
}

#[test]
fn a_long_write_that_is_under_way_stops_where_the_window_was_taken_back() {
    on_both("", &Settings::default(), |net, link| {
        const LEN: usize = 4 << 20;
        let mut pool = net.b.rdma.create_window_pool(1).unwrap();
        let region = net.b.rdma.create_region(LEN, Access::NONE).unwrap();
        let (window, remote) = bind(net, &mut pool, region.span(0, LEN).unwrap(), Access::WRITE);
        link.enqueue(Request::write(net.a.buffer(&vec![1; LEN]), remote)).unwrap();
        link.ring_doorbell();
        net.until(|| (region.load(0) != Ok(0)).then_some(()));
        assert!(take_back(net, &mut pool, window).is_none());
        let at_that_time = crate::rig::contents(&region);
        assert_eq!(at_that_time[LEN - 1], 0, "the write ended too soon to test anything");
        assert_eq!(net.until(|| link.poll()).result.unwrap_err().kind(), ErrorKind::RemoteAccess);
        assert!(crate::rig::contents(&region) == at_that_time);
    });
}

#[test]
fn a_window_joins_a_chain_or_spans_and_serves_atomics() {
    on_both("timing=irregular", &Settings::default(), |net, link| {
        let mut pool = net.b.rdma.create_window_pool(4).unwrap();
        let mut chain = net.b.buffer(&[0; 16]);
        [0, 3000, 1].into_iter().for_each(|len| chain.chain(net.b.buffer(&vec![0; len])));
        let (window, remote) = bind(net, &mut pool, chain, Access::ALL);
        let data = pattern(2, 3017);
        link.succeed(net, Request::write(net.a.buffer(&data), remote));
        let word = link.succeed(net, Request::fetch_and_add(remote.at(8), 0)).previous;
        assert_eq!((remote.len(), &word.unwrap().to_ne_bytes()[..]), (3017, &data[8..16]));
        assert_eq!(joined(&take_back(net, &mut pool, window).unwrap()), data);

        let file = net.b.rdma.register_read_only(data, Access::NONE).unwrap();
        let spans = [(3000, 17), (5, 2)].map(|(offset, len)| file.span(offset, len).unwrap());
        let (_, remote) = bind(net, &mut pool, &spans[..], Access::READ | Access::WRITE);
        let read = link.succeed(net, Request::read(net.a.buffer(&[0; 19]), remote));
        assert_eq!(read.buffer.unwrap()[..], [&file[3000..], &file[5..7]].concat());
        assert_denied(net, Transport::Dc, Request::write(&[0], remote));
        file.deregister().unwrap();
        assert_denied(net, Transport::Dc, Request::read(net.a.buffer(&[0]), remote));
    });
}

#[test]
fn what_cannot_be_bound_is_handed_back() {
    let net = Net::new("");
    let mut pool = net.b.rdma.create_window_pool(2).unwrap();
    let refusal = |pool: &mut WindowPool, buffer: Buffer| {
        let refused = pool.bind(buffer, Access::READ).unwrap_err();
        assert!(refused.rejected.is_some());
        refused.reason
    };
    let mut chain = net.b.buffer(&[0]);
    (0..4).for_each(|_| chain.chain(net.b.buffer(&[0])));
    assert_eq!(refusal(&mut pool, chain), Refusal::WindowTooFragmented);
    assert_eq!(refusal(&mut pool, net.b.buffer(&[])), Refusal::EmptyWindow);
    assert_eq!(refusal(&mut pool, net.a.buffer(&[0])), Refusal::ForeignMemory);

    let windows = [1, 2].map(|byte| pool.bind(net.b.buffer(&[byte]), Access::READ).unwrap());
    // Before their binds have completed.
    windows.into_iter().try_for_each(|window| pool.invalidate(window)).unwrap();
    assert_eq!(pool.invalidate(windows[0]), Err(Refusal::NoSuchWindow));
    assert_eq!((pool.room(), pool.outstanding()), (0, 4));
    assert_eq!(refusal(&mut pool, net.b.buffer(&[0])), Refusal::NoFreeWindow);
    let bytes = [(); 4].map(|()| net.until(|| pool.poll()).buffer.map(|buffer| buffer[0]));
    assert_eq!(bytes, [None, None, Some(1), Some(2)]);

    let later = bind(&net, &mut pool, net.b.buffer(&[3]), Access::READ).0;
    assert_eq!(later.index(), windows[0].index());
    assert_eq!(pool.invalidate(windows[0]), Err(Refusal::NoSuchWindow));
    let mut other = net.b.rdma.create_window_pool(1).unwrap();
    bind(&net, &mut other, net.b.buffer(&[4]), Access::READ);
    assert_eq!(other.invalidate(later), Err(Refusal::NoSuchWindow));
    assert_eq!(pool.close().unwrap().iter().map(|buffer| buffer[0]).collect::<Vec<_>>(), [3]);
    drop(other);
    net.close();
}

#[test]
fn the_stated_number_of_windows_can_all_be_in_flight() {
    let node = Node::alone("");
    let (most, region) =
        (node.rdma.limits().max_windows, node.rdma.create_region(1, Access::NONE).unwrap());
    assert_fails(node.rdma.create_window_pool(most + 1), &format!("from 1 to {most}"));
    let mut pool = node.rdma.create_window_pool(most).unwrap();
    for _ in 0..most {
        let window = pool.bind(region.span(0, 1).unwrap(), Access::READ).unwrap();
        pool.invalidate(window).unwrap();
    }
    while pool.outstanding() > 0 {
        match pool.poll() {
            Some(done) => done.result.unwrap(),
            None => drop(node.model.step(TICK)),
        }
    }
    assert_eq!(pool.room(), most);
    assert_fails(Node::alone("profile=cx4lx").rdma.create_window_pool(1), "no memory windows");
}

#[test]
fn a_window_that_cannot_be_destroyed_keeps_its_bytes_from_the_application() {
    let net = Net::new("");
    let mut pool = net.b.rdma.create_window_pool(1).unwrap();
    let mut memory = net.b.rdma.register(vec![0; 8]).unwrap();
    let remote = bind(&net, &mut pool, memory.buffer(0, 8).unwrap(), Access::WRITE).1;
    // The pool has two keys: the window, and one of its queue pair.
    (0..2).for_each(|_| net.b.model.fail_command(Opcode::DESTROY_MKEY, Status::INT_ERR));
    drop(pool);
    assert_fails(memory.get(0, 8), "in use");
    let memory = net.b.rdma.register(memory.deregister().unwrap()).unwrap();
    assert_denied(&net, Transport::Rc, Request::write(&[1], remote));
    assert_eq!(memory.get(0, 8).unwrap(), [0; 8]);
}
