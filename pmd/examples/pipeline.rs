//! A pipeline over two cores. One receives and keeps the IPv4 frames; the other decrements their
//! TTL and sends them. Packets change cores without being copied.
//!
//! ```text
//! cargo run --release --example pipeline -- emu,gen=64,count=1000000 0 1
//! ```

use std::env;
use std::error::Error;
use std::time::Duration;

use cxpmd::{Burst, Checksum, Device, PoolConfig, PortConfig, RxQueue, TxQueue, Worker};
use cxpmd::{RingConsumer, RingProducer};

/// The offset of the IPv4 TTL in an untagged frame.
const TIME_TO_LIVE: usize = 22;

fn receive(device: &Device, mut rx: RxQueue, mut ring: RingProducer) -> cxpmd::Result<u64> {
    let (mut burst, mut drained) = (Burst::new(32), false);
    loop {
        if rx.rx_burst(&mut burst)? == 0 {
            if drained {
                return Ok(rx.stats().packets);
            }
            drained = device.is_drained()?;
        }
        burst.retain(|packet| {
            packet.data()[12..14] == [8, 0] && packet.ip_checksum() == Checksum::Good
        });
        while !burst.is_empty() {
            ring.enqueue_burst(&mut burst)?;
        }
    }
}

fn send(mut ring: RingConsumer, mut tx: TxQueue) -> cxpmd::Result<u64> {
    let mut burst = Burst::new(32);
    // This ends once the first stage has dropped its end, and the ring is empty.
    while ring.dequeue_burst(&mut burst).is_ok() {
        burst.retain(|packet| {
            packet.request_ip_checksum();
            let time_to_live = &mut packet.data_mut()[TIME_TO_LIVE];
            *time_to_live = time_to_live.saturating_sub(1);
            *time_to_live > 0
        });
        while !burst.is_empty() {
            tx.tx_burst(&mut burst)?;
        }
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
    device.wait_for_link(cxpmd::Link::TRAINING_TIME)?;
    let pool = device.create_pool(&PoolConfig::default())?;
    let mut config = PortConfig::default();
    config.promiscuous = true;
    let mut ethernet = device.open_port(&config, &pool)?;

    let (producer, consumer) = cxpmd::packet_ring(2048)?;
    let (rx, tx, theirs) = (ethernet.rx.remove(0), ethernet.tx.remove(0), device.clone());
    let second = Worker::spawn(cores[1], move |_| send(consumer, tx))?;
    let first = Worker::spawn(cores[0], move |_| receive(&theirs, rx, producer))?;

    // If the second stage fails, the first reports only that its ring has closed.
    let sent = second.join()??;
    println!("received {}, sent {sent}", first.join()??);
    drop(ethernet);
    Ok(device.close()?)
}
