//! Prints when each frame reached the card, in the host's time of day, and how long it then waited
//! to be polled. It stops after COUNT frames.
//!
//! ```text
//! cargo run --example arrivals -- emu,gen=64,rate=10 20
//! ```

use std::env;
use std::error::Error;
use std::time::{Duration, Instant, UNIX_EPOCH};

use cxpmd::{Burst, PoolConfig, PortConfig};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [name, count] = &arguments[..] else { return Err("usage: arrivals DEVICE COUNT".into()) };
    let mut left: usize = count.parse()?;
    let device = cxpmd::open(name)?;
    let pool = device.create_pool(&PoolConfig::default())?;
    let mut config = PortConfig::default();
    (config.promiscuous, config.timestamps) = (true, true);
    let mut ethernet = device.open_port(&config, &pool)?;

    let (mut clock, mut synced) = (device.sync_clock()?, Instant::now());
    eprintln!("the card's clock is known to within {:?}", clock.uncertainty());
    let mut burst = Burst::new(32);
    while left > 0 {
        ethernet.rx[0].rx_burst(&mut burst)?;
        let polled = Instant::now();
        for packet in burst.iter().take(left) {
            let stamp = packet.timestamp().ok_or("a frame has no timestamp")?;
            let time = clock.system_time(stamp).duration_since(UNIX_EPOCH)?;
            let waited = polled.saturating_duration_since(clock.instant(stamp));
            let (seconds, nanos) = (time.as_secs(), time.subsec_nanos());
            println!("{seconds}.{nanos:09} {} bytes, waited {waited:?}", packet.len());
            left -= 1;
        }
        burst.clear();
        if polled - synced > Duration::from_secs(1) {
            device.resync_clock(&mut clock)?;
            synced = polled;
        }
    }
    drop(ethernet);
    Ok(device.close()?)
}
