//! An async block server over DC. It writes the blocks of a mapped file straight from the page cache
//! into its clients' memory, sleeps when idle, and outlives clients that die. It prints its
//! endpoint and the file's length, which `block_client` takes.
//!
//! ```text
//! cargo run --example block_server --features tokio -- emu,link=/tmp/blocks FILE
//! ```

use std::collections::hash_map::{Entry, HashMap};
use std::error::Error;
use std::fs::File;

use cxpmd::AsyncQueue;
use cxpmd::rdma::{Access, DcEndpoint, DciConfig, Path, Refusal, Remote, Request};

/// A request is the client's endpoint, where to put the block, and the block's offset.
fn parse(request: &[u8]) -> Option<(DcEndpoint, Remote, usize)> {
    let (client, rest) = request.split_at_checked(DcEndpoint::BYTES)?;
    let (to, offset) = rest.split_at_checked(Remote::BYTES)?;
    let offset = u64::from_be_bytes(offset.try_into().ok()?) as usize;
    Some((DcEndpoint::from_bytes(client).ok()?, Remote::from_bytes(to).ok()?, offset))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let [_, device, file] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: block_server DEVICE FILE".into());
    };
    let rdma = cxpmd::open(device)?.rdma()?;
    rdma.nic().wait_for_link(cxpmd::Link::TRAINING_TIME)?;
    let file = rdma.register_file(&File::open(file)?, Access::NONE)?;
    let mut inbox = AsyncQueue::new(rdma.create_receive_queue(&Default::default())?);
    rdma.create_buffers(inbox.room(), 128)?.into_iter().try_for_each(|it| inbox.post(it))?;
    let target = rdma.create_dct(&Default::default(), &inbox)?;
    let mut config = DciConfig::default();
    // A client that is silent for two seconds is dead.
    config.retries.timeout = 16;
    let mut pool = AsyncQueue::new(rdma.create_dci_pool(8, &config)?);
    println!("{} {}", target.endpoint(), file.len());

    // While the pool has no room for a reply, requests wait in the inbox.
    let (mut clients, mut unsent) = (HashMap::new(), None);
    loop {
        tokio::select! {
            arrival = inbox.recv(), if unsent.is_none() => {
                let arrival = arrival?;
                let (request, id) = (parse(&arrival.buffer), arrival.immediate.unwrap_or(0));
                inbox.post(arrival.buffer)?;
                let Some((client, to, offset)) = request else { continue };
                let peer = match clients.entry(client) {
                    Entry::Occupied(known) => *known.get(),
                    Entry::Vacant(new) => match rdma.address_handle(&client, &Path::default()) {
                        Ok(address) => *new.insert(pool.add_peer(&address)),
                        Err(_) => continue,
                    },
                };
                // The reply is the block, or an empty message if the file has no such block.
                let reply = match file.span(offset, to.len() as usize) {
                    Ok(block) => Request::write_with_immediate(block, to, id),
                    Err(_) => Request::send_with_immediate(&[], id),
                };
                unsent = Some((peer, reply));
            }
            done = pool.completion() => {
                let done = done?;
                // The client's other replies fail too, by when it has been removed.
                if let Err(error) = done.completion.result && pool.remove_peer(done.peer).is_ok() {
                    clients.retain(|_, peer| *peer != done.peer);
                    println!("dropped a client: {error}");
                }
            }
        }
        if let Some((peer, reply)) = unsent.take()
            && let Err(refused) = pool.post(peer, reply)
            && refused.reason == Refusal::Full
        {
            unsent = Some((peer, refused.rejected));
        }
    }
}
