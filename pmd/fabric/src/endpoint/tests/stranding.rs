//! Only progress starts a request that waits for a DCI. So nothing may wait for one once the
//! application has been told that it is done.

use super::*;

#[test]
fn an_injected_message_arrives_with_no_more_progress_of_its_sender() {
    let mut rig = Rig::new();
    rig.settings.dcis = 2;
    let mut sender = rig.node();
    for mut receiver in (0..4).map(|_| rig.node()).collect::<Vec<_>>() {
        let (envelope, context) = (Envelope::new(Some(1), None), std::ptr::null_mut());
        let (memory, to) = (Bytes::random(8).0, receiver.address);
        let send = Send { memory, desc: 0, to, envelope, context, flags: FI_INJECT };
        retry("a DCI", || sender.endpoint.send(send).ok());
        receiver.receive(Bytes::random(8).0, FI_ADDR_UNSPEC, 1, 1);
        assert_eq!(receiver.outcomes(1), [(1, 0)]);
    }
}

#[test]
fn a_send_completes_with_no_more_progress_of_its_receiver() {
    let mut rig = Rig::new();
    rig.settings.dcis = 1;
    let (mut sender, mut receiver, other) = (rig.node(), rig.node(), rig.node());
    sender.send(Bytes::random(100_000), receiver.address, 1, 1);
    retry("the RTS", || {
        assert!(sender.poll().or(receiver.poll()).is_none());
        (receiver.endpoint.held > 0).then_some(())
    });
    // This takes the only DCI, and a receive of no bytes needs nothing but the FIN.
    receiver.send(Bytes::random(8), other.address, 1, 2);
    receiver.receive(UserMemory::EMPTY, sender.address, 1, 3);
    let mut next = || {
        let ready = receiver.cq.entries.borrow_mut().pop();
        ready.unwrap_or_else(|| receiver.next())
    };
    while outcome(&next()).0 != 3 {}
    assert_eq!(sender.outcomes(1), [(1, 0)]);
}
