//! A pipeline over two cores. One receives and keeps the IPv4 frames; the other decrements their
//! TTL and sends them. Packets change cores without being copied.
//!
//! ```text
//! cargo run --release --example pipeline -- emu,gen=64,count=1000000 0 1
//! ```

use std::env;
use std::error::Error;
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::time::Duration;

use cxpmd::{Burst, Checksum, Device, PoolConfig, PortConfig, RxQueue, TxQueue, Worker};

/// How many bursts circulate: full ones go to the second stage, and empty ones come back.
const BURSTS: usize = 64;
/// The offset of the IPv4 TTL in an untagged frame.
const TIME_TO_LIVE: usize = 22;

/// A stage's input and output. Each channel has room for every burst and is only polled, so neither
/// stage ever blocks.
type Ends = (Receiver<Burst>, SyncSender<Burst>);

fn receive(device: &Device, mut rx: RxQueue, (empty, full): Ends) -> cxpmd::Result<u64> {
    let (mut held, mut drained) = (None, false);
    loop {
        let mut burst = match held.take().map_or_else(|| empty.try_recv(), Ok) {
            Ok(burst) => burst,
            Err(TryRecvError::Empty) => continue,
            Err(TryRecvError::Disconnected) => break,
        };
        if rx.rx_burst(&mut burst)? > 0 {
            burst.retain(|packet| {
                packet.data()[12..14] == [8, 0] && packet.ip_checksum() == Checksum::Good
            });
            // If the other stage has ended, the next `try_recv` says so.
            drop(full.try_send(burst));
        } else if drained {
            break;
        } else {
            (held, drained) = (Some(burst), device.is_drained()?);
        }
    }
    Ok(rx.stats().packets)
}

fn send(mut tx: TxQueue, (full, empty): Ends) -> cxpmd::Result<u64> {
    loop {
        let mut burst = match full.try_recv() {
            Ok(burst) => burst,
            Err(TryRecvError::Empty) => continue,
            Err(TryRecvError::Disconnected) => break,
        };
        burst.retain(|packet| {
            packet.request_ip_checksum();
            let time_to_live = &mut packet.data_mut()[TIME_TO_LIVE];
            *time_to_live = time_to_live.saturating_sub(1);
            *time_to_live > 0
        });
        while !burst.is_empty() {
            tx.tx_burst(&mut burst)?;
        }
        drop(empty.try_send(burst));
    }
    tx.flush(Duration::from_secs(10))?;
    Ok(tx.stats().packets)
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [name, first_core, second_core] = &arguments[..] else {
        return Err("usage: pipeline DEVICE CORE CORE".into());
    };
    let cores: [usize; 2] = [first_core.parse()?, second_core.parse()?];
    let device = cxpmd::open(name)?;
    let pool = device.create_pool(&PoolConfig::default())?;
    let mut config = PortConfig::default();
    config.promiscuous = true;
    let mut ethernet = device.open_port(&config, &pool)?;

    let (to_first, empty) = mpsc::sync_channel(BURSTS);
    let (to_second, full) = mpsc::sync_channel(BURSTS);
    (0..BURSTS).try_for_each(|_| to_first.send(Burst::new(32)))?;
    let (rx, tx, theirs) = (ethernet.rx.remove(0), ethernet.tx.remove(0), device.clone());
    let first = move |_: &_| receive(&theirs, rx, (empty, to_second));
    let second = Worker::spawn(cores[1], move |_| send(tx, (full, to_first)));
    let (second, first) = (second?, Worker::spawn(cores[0], first)?);

    println!("received {}, sent {}", first.join()??, second.join()??);
    drop(ethernet);
    Ok(device.close()?)
}
