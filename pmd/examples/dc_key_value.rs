//! A key-value store that is read with DC. The table is spread over the servers, whose CPUs take no
//! part in a lookup, and the client needs only two DCIs however many servers there are.
//!
//! ```text
//! cargo run --example dc_key_value -- emu,link=/tmp/kv emu,link=/tmp/kv emu,link=/tmp/kv
//! ```

use std::env;
use std::error::Error;
use std::hash::{DefaultHasher, Hash, Hasher};

use cxpmd::rdma::{Access, DciConfig, DctConfig, Path, ReceiveConfig, Request};

const ENTRIES: [(&str, &str); 5] =
    [("H", "hydrogen"), ("He", "helium"), ("C", "carbon"), ("Fe", "iron"), ("Au", "gold")];
const LOOKUPS: [&str; 6] = ["Au", "H", "Xx", "Fe", "C", "He"];
const BUCKETS: usize = 1024;
/// A bucket holds lines of `key=value`, and zeros after them. One read fetches all of it.
const BUCKET_LEN: usize = 256;

/// The server that has `key`, and where in its table the bucket lies.
fn place(key: &str, servers: usize) -> (usize, usize) {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    let hash = hasher.finish() as usize;
    (hash % servers, hash / servers % BUCKETS * BUCKET_LEN)
}

fn main() -> Result<(), Box<dyn Error>> {
    let names: Vec<_> = env::args().skip(1).collect();
    if names.len() < 2 {
        return Err("usage: dc_key_value CLIENT-DEVICE SERVER-DEVICE...".into());
    }

    let mut servers = Vec::new();
    for name in &names[1..] {
        let rdma = cxpmd::open(name)?.rdma()?;
        rdma.nic().wait_for_link(cxpmd::Link::TRAINING_TIME)?;
        let table = rdma.create_region(BUCKETS * BUCKET_LEN, Access::READ)?;
        let messages = rdma.create_receive_queue(&ReceiveConfig::default())?;
        servers.push((rdma.create_dct(&DctConfig::default(), &messages)?, table));
    }
    for (key, value) in ENTRIES {
        let ((server, offset), mut bucket) = (place(key, servers.len()), [0; BUCKET_LEN]);
        let (table, line) = (&servers[server].1, format!("{key}={value}\n"));
        table.read(offset, &mut bucket)?;
        let used = bucket.iter().take_while(|&&byte| byte != 0).count();
        if used + line.len() > BUCKET_LEN {
            return Err("a bucket is full".into());
        }
        table.write(offset + used, line.as_bytes())?;
    }

    // The client needs only each server's `Endpoint` (its DCT) and `Remote` (its table's address
    // and rkey). Both convert to and from a line of text, for when the server is on another host.
    let rdma = cxpmd::open(&names[0])?.rdma()?;
    rdma.nic().wait_for_link(cxpmd::Link::TRAINING_TIME)?;
    let mut initiators = rdma.create_dci_pool(2, &DciConfig::default())?;
    let mut peers = Vec::new();
    for (target, table) in &servers {
        let address = rdma.address_handle(&target.endpoint(), &Path::default())?;
        peers.push((initiators.add_peer(&address), table.remote()));
    }

    let buffers = rdma.create_buffers(LOOKUPS.len(), BUCKET_LEN)?;
    for (tag, (key, buffer)) in (0..).zip(LOOKUPS.into_iter().zip(buffers)) {
        let (server, offset) = place(key, peers.len());
        let (peer, table) = peers[server];
        let read = Request::read(buffer, table.at(offset as u64)).tag(tag);
        initiators.post(peer, read).map_err(cxpmd::Error::from)?;
    }
    while initiators.outstanding() > 0 {
        let Some(done) = initiators.poll() else {
            initiators.check()?;
            continue;
        };
        done.completion.result?;
        let key = LOOKUPS[done.completion.tag as usize];
        let bucket = done.completion.buffer.ok_or("a read gives its buffer back")?;
        let bucket = String::from_utf8_lossy(&bucket);
        let value = bucket.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        println!("{key}: {}", value.unwrap_or("not found"));
    }
    Ok(())
}
