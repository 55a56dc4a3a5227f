//! The loop of `examples/forward.c` in Rust, in the rounds of `benches/rounds.c`.

use std::thread::sleep;
use std::time::Duration;

use cxpmd::{Burst, PoolConfig, PortConfig, RxQueue, TxQueue};

const BURSTS: usize = 8;
const ROUNDS: usize = 64;

#[inline(never)]
fn measured_round(rx: &mut RxQueue, tx: &mut TxQueue, burst: &mut Burst) -> cxpmd::Result<usize> {
    let mut packets = 0;
    for _ in 0..BURSTS {
        packets += rx.rx_burst(burst)?;
        for packet in burst.iter_mut() {
            if let Some(addresses) = packet.data_mut().get_mut(..12) {
                let (destination, source) = addresses.split_at_mut(6);
                destination.swap_with_slice(source);
            }
        }
        while !burst.is_empty() {
            tx.tx_burst(burst)?;
        }
    }
    Ok(packets)
}

fn main() -> cxpmd::Result<()> {
    let device = cxpmd::open("emu,gen=64")?;
    let pool = device.create_pool(&PoolConfig::default())?;
    let mut ethernet = device.open_port(&PortConfig::default(), &pool)?;
    let (rx, tx) = (&mut ethernet.rx[0], &mut ethernet.tx[0]);
    let (mut burst, mut packets) = (Burst::new(32), 0);
    for _ in 0..ROUNDS {
        while rx.backlog() < 900 || tx.backlog() >= 64 {
            sleep(Duration::from_millis(1));
        }
        packets += measured_round(rx, tx, &mut burst)?;
    }
    println!("{packets}");
    Ok(())
}
