//! An L2 forwarder: sends each frame out again, from the port's own address to a next hop.
//!
//! ```text
//! cargo run --example l2fwd -- emu,rx_pcap=in.pcap,tx_pcap=out.pcap 02:00:00:00:00:02
//! ```

use std::env;
use std::error::Error;
use std::time::Duration;

use cxpmd::{Burst, MacAddress, Monitor, MonitorOptions, PoolConfig, PortConfig};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = env::args().skip(1);
    let name = arguments.next().ok_or("usage: l2fwd DEVICE [NEXT-HOP]")?;
    let next_hop: MacAddress =
        arguments.next().as_deref().unwrap_or("02:00:00:00:00:02").parse()?;
    let device = cxpmd::open(&name)?;
    device.wait_for_link(cxpmd::Link::TRAINING_TIME)?;
    // With CXPMD_METRICS or CXPMD_CONTROL set, Prometheus or `cx-tool attach` can connect.
    let _monitor = Monitor::start(&MonitorOptions::from_env(), [&device])?;

    let pool = device.create_pool(&PoolConfig::default())?;
    let mut config = PortConfig::default();
    config.promiscuous = true;
    let mut ethernet = device.open_port(&config, &pool)?;
    let (rx, tx) = (&mut ethernet.rx[0], &mut ethernet.tx[0]);

    let addresses = [next_hop.0, device.mac().0].concat();
    let (mut burst, mut drained) = (Burst::new(32), false);
    // Whoever unbinds or removes the card waits until it is closed.
    while !device.is_release_requested() {
        // Packets that did not fit in the send ring are still at the front of the burst.
        let waiting = burst.len();
        rx.rx_burst(&mut burst)?;
        for packet in &mut burst[waiting..] {
            packet.data_mut()[..12].copy_from_slice(&addresses);
        }
        if !burst.is_empty() {
            tx.tx_burst(&mut burst)?;
        } else if drained {
            break;
        } else {
            // True once the model's input has ended, and never on a card. One more poll then
            // collects the last frames.
            drained = device.is_drained()?;
        }
    }

    tx.flush(Duration::from_secs(10))?;
    println!("received {}, sent {}", rx.stats().packets, tx.stats().packets);
    drop(ethernet);
    Ok(device.close()?)
}
