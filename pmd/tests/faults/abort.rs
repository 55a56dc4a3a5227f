//! The application gives its device up.

use std::thread;

use cxpmd::rdma::Request;
use cxpmd::{Device, Error, Failure};
use cxpmd_prm::Opcode;
use cxpmd_testkit::wait::eventually;

#[test]
fn after_an_abort_nothing_moves_no_command_is_awaited_and_the_card_is_left_clean() {
    let device = Device::open(&"emu".parse().unwrap()).unwrap();
    let (model, rdma) = (device.model().unwrap().clone(), device.rdma().unwrap());
    let receives = rdma.create_receive_queue(&Default::default()).unwrap();
    let target = rdma.create_dct(&Default::default(), &receives).unwrap();
    let create = |_| rdma.create_rc(&Default::default(), Some(&receives)).unwrap();
    let mut pairs: Vec<_> = (0..100).map(create).collect();
    let mut pair = pairs.pop().unwrap();
    pair.connect(&pair.endpoint(), &Default::default()).unwrap();

    // Without the abort, this would be waited for through the command timeout of a minute.
    model.ignore_command(Opcode::DESTROY_QP);
    let doomed = pairs.pop();
    let waiter = thread::spawn(move || drop(doomed));
    device.abort();
    eventually("the end of the wait", || waiter.is_finished());
    assert!(matches!(device.health(), Err(Error::Failed(Failure::Aborted))));
    assert!(device.link().unwrap_err().to_string().contains("aborted"));

    let before = model.stats();
    pair.post(Request::send(b"never sent")).unwrap();
    model.step(Default::default());
    drop((pair, pairs, target, receives, rdma));
    device.close().unwrap();
    let (after, leaks) = (model.stats(), model.leaks());
    assert_eq!((after.commands, after.rdma_wqes), (before.commands, before.rdma_wqes));
    assert_eq!((leaks.objects.len(), leaks.dma_maps, after.dma_faults), (0, 0, 0));
}
