//! What BlueFlame and inlining spare the card, and completions that are taken in a batch.

use cxpmd::rdma::{Access, Dci, DciConfig, DctConfig, ErrorKind, Path, Remote, Request};

use crate::rig::{Net, Settings, contents, on_both, pattern};

#[test]
fn only_a_lone_request_goes_with_its_doorbell() {
    for (options, lone_reads) in [("", 1), ("blueflame=on", 0)] {
        on_both(options, &Settings::default(), |net, link| {
            let region = net.b.rdma.create_region(64, Access::WRITE).unwrap();
            // Requests of one block and of two, so that some run over the ring's end.
            for serial in 0..700 {
                let (bytes, batch) =
                    (pattern(serial, [8, 64, 64][serial as usize % 3]), 1 + serial / 690);
                let before = net.a.model.stats();
                for _ in 0..batch {
                    link.enqueue(Request::write(&bytes[..], region.remote())).unwrap();
                }
                link.ring_doorbell();
                (0..batch).for_each(|_| net.until(|| link.poll()).result.unwrap());
                let after = net.a.model.stats();
                let expected = if batch == 1 { lone_reads } else { batch };
                assert_eq!(after.rdma_wqe_reads - before.rdma_wqe_reads, expected);
                assert_eq!(after.rdma_payload_reads, 0);
                assert_eq!(contents(&region)[..bytes.len()], bytes);
            }
        });
    }
}

#[test]
fn queues_beyond_the_registers_share_one_and_copy_nothing_to_it() {
    let net = Net::new("blueflame=on,max_qp=1024");
    let (region, inbox) =
        (net.b.rdma.create_region(8, Access::WRITE).unwrap(), net.b.receive_queue());
    let target = net.b.rdma.create_dct(&DctConfig::default(), &inbox).unwrap();
    let address = net.a.rdma.address_handle(&target.endpoint(), &Path::default()).unwrap();
    let mut initiators: Vec<Dci> =
        (0..140).map(|_| net.a.rdma.create_dci(&DciConfig::default()).unwrap()).collect();
    for initiator in &mut initiators {
        initiator.post(&address, Request::write(&[1; 8], region.remote())).unwrap();
        net.until(|| initiator.poll()).result.unwrap();
    }
    assert_eq!(net.a.model.stats().rdma_wqe_reads, 140 - 126);
}

#[test]
fn an_error_amid_waiting_completions_is_reported_at_its_place() {
    for bad in [0, 1, 4, 5, 9] {
        on_both("", &Settings::default(), |net, link| {
            let region = net.b.rdma.create_region(8, Access::WRITE).unwrap();
            let good = region.remote();
            let wrong_key = Remote::new(good.address(), 8, good.key() ^ 1);
            for tag in 0..10 {
                let to = if tag == bad { wrong_key } else { good };
                link.enqueue(Request::write(&[1; 8], to).tag(tag)).unwrap();
            }
            link.ring_doorbell();
            net.settle();
            for tag in 0..10 {
                let completion = link.poll().unwrap();
                let expected = [None, Some(ErrorKind::RemoteAccess), Some(ErrorKind::Flushed)];
                let outcome = completion.result.err().map(|error| error.kind());
                assert_eq!(
                    (completion.tag, outcome),
                    (tag, expected[(1 + tag.cmp(&bad) as i8) as usize])
                );
            }
            assert!(link.poll().is_none());
        });
    }
}

#[test]
fn a_short_message_comes_inside_its_completion_unless_that_is_turned_off() {
    for (inline, len, cqe_bytes) in [(true, 64, 128), (true, 65, 64), (false, 64, 64)] {
        let mut settings = Settings::default();
        settings.receive.inline = inline;
        on_both("", &settings, |net, link| {
            link.inbox.post(net.b.buffer(&[0; 100])).unwrap();
            let (bytes, before) = (pattern(1, len), net.b.model.stats().bus_cqe_bytes);
            link.succeed(net, Request::send(net.a.buffer(&bytes)));
            assert_eq!(*link.arrival(net).buffer, *bytes);
            assert_eq!(net.b.model.stats().bus_cqe_bytes - before, cqe_bytes);
        });
    }
}

/// One span takes the short path, and a list of one does not.
#[test]
fn the_short_path_writes_the_wqe_that_the_general_one_does() {
    const INDEX: std::ops::Range<usize> = 1..3;
    let mut settings = Settings::default();
    settings.send.depth = 4;
    on_both("", &settings, |net, link| {
        let near = net.a.rdma.create_region(64, Access::NONE).unwrap();
        let far = net.b.rdma.create_region(64, Access::ALL).unwrap();
        let (span, to) = (near.span(8, 40).unwrap(), far.remote().at(16));
        net.a.model.record_wqes(true);
        for round in 0..20 {
            let list = &[span][..];
            for requests in [
                [Request::send(span), Request::send(list)],
                [Request::read(span, to).fence(), Request::read(list, to).fence()],
                [Request::write(span, to), Request::write(list, to)],
                [
                    Request::write_with_immediate(span, to, 7),
                    Request::write_with_immediate(list, to, 7),
                ],
            ] {
                let [short, general] = requests.map(|request| {
                    link.inbox.post(net.b.buffer(&[0; 64])).unwrap();
                    let completion = link.succeed(net, request.tag(round));
                    let mut wqe = net.a.model.take_wqes().remove(0).bytes;
                    wqe[INDEX].fill(0);
                    (wqe, completion.tag, completion.operation)
                });
                assert_eq!(short, general);
            }
            // It takes an odd number of blocks, so that the others come to lie over the ring's end.
            link.succeed(net, Request::send(&[]));
            net.a.model.take_wqes();
        }
    });
}
