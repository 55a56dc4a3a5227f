//! Errors that the card reports with an event alone.

use std::time::Duration;

use cxpmd::rdma::{Access, ErrorKind, Path, Request};
use cxpmd_prm::{Opcode, create_qp_in, qpc};
use cxpmd_testkit::wait::{DEADLINE, eventually};

use crate::spy::Spied;

#[test]
fn a_pool_recovers_an_initiator_that_the_card_stopped_with_no_completion() {
    let card = Spied::new();
    let Spied { nic, model, .. } = &card;
    let rdma = nic.rdma().unwrap();
    let inbox = rdma.create_receive_queue(&Default::default()).unwrap();
    let target = rdma.create_dct(&Default::default(), &inbox).unwrap();
    let region = rdma.create_region(1, Access::WRITE).unwrap();
    let mut pool = rdma.create_dci_pool(1, &Default::default()).unwrap();
    let peer = pool.add_peer(&rdma.address_handle(&target.endpoint(), &Path::default()).unwrap());
    let record = card.memory_named_by(Opcode::CREATE_QP, create_qp_in::QPC.field(qpc::DBR_ADDR), 8);
    let record = record.as_ptr().cast_const();

    // Without the doorbell record, the card knows of no WQE to flush.
    model.deny_dma(Some(record..record.wrapping_add(8)));
    pool.post(peer, Request::write(&[1], region.remote())).unwrap();
    eventually("the event", || {
        model.step(Duration::from_micros(10));
        pool.check().is_err()
    });
    assert!(pool.poll().is_none());
    model.deny_dma(None);
    assert!(pool.wait(DEADLINE).unwrap());
    assert_eq!(pool.poll().unwrap().completion.result.unwrap_err().kind(), ErrorKind::Flushed);
    assert!(pool.poll().is_none() && pool.working() == 1 && pool.check().is_ok());
}
