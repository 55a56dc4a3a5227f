//! Copies the first bytes of `block_server`'s file to standard output. They land in a `Vec`, and
//! the server can write each block of that only from its request until its reply.
//!
//! ```text
//! cargo run --example block_client --features tokio -- emu,link=/tmp/blocks ENDPOINT LENGTH >COPY
//! ```

use std::collections::VecDeque;
use std::error::Error;
use std::io::Write;
use std::time::Duration;

use cxpmd::AsyncQueue;
use cxpmd::rdma::{Access, DciConfig, Operation, Path, Request};

const BLOCK: usize = 16 << 10;
/// How many blocks are on their way at once.
const DEPTH: usize = 16;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let [_, device, server, length] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: block_client DEVICE ENDPOINT LENGTH".into());
    };
    let (rdma, length) = (cxpmd::open(device)?.rdma()?, length.parse::<usize>()?);
    rdma.nic().wait_for_link(cxpmd::Link::TRAINING_TIME)?;
    let mut free = rdma.register(vec![0; DEPTH * BLOCK])?.buffers(BLOCK)?;
    let mut windows = AsyncQueue::new(rdma.create_window_pool(DEPTH)?);
    let mut inbox = AsyncQueue::new(rdma.create_receive_queue(&Default::default())?);
    rdma.create_buffers(DEPTH, 1)?.into_iter().try_for_each(|buffer| inbox.post(buffer))?;
    let target = rdma.create_dct(&Default::default(), &inbox)?;
    let mut config = DciConfig::default();
    (config.send.max_inline, config.retries.timeout) = (128, 16);
    let mut initiator = AsyncQueue::new(rdma.create_dci(&config)?);
    let server = rdma.address_handle(&server.parse()?, &Path::default())?;

    // Each block is bound, requested, answered, invalidated and printed, all in order.
    let blocks = length.div_ceil(BLOCK);
    let (mut bound, mut requested, mut printed, mut unanswered) = (0, 0, 0, VecDeque::new());
    while printed < blocks {
        while bound < blocks
            && let Some(mut buffer) = free.pop()
        {
            buffer.set_len(BLOCK.min(length - bound * BLOCK))?;
            windows.bind(buffer, Access::WRITE)?;
            bound += 1;
        }
        tokio::select! {
            done = windows.completion(), if initiator.room() > 0 => {
                let done = done?;
                done.result?;
                if let Some(remote) = done.remote {
                    let (id, offset) = (requested as u32, (requested * BLOCK) as u64);
                    let own = target.endpoint().to_bytes();
                    let request = [&own[..], &remote.to_bytes(), &offset.to_be_bytes()].concat();
                    let send = Request::send_with_immediate(&request[..], id);
                    initiator.post(&server, send).map_err(cxpmd::Error::from)?;
                    unanswered.push_back((id, done.window));
                    requested += 1;
                } else if let Some(block) = done.buffer {
                    std::io::stdout().write_all(&block)?;
                    free.push(block);
                    printed += 1;
                }
            }
            reply = inbox.recv() => {
                let (reply, (id, window)) = reply.map(|it| (it, unanswered.pop_front().unzip()))?;
                reply.result?;
                if (reply.operation, reply.immediate) != (Operation::Write, id) {
                    return Err("the server did not send the block; is the file that long?".into());
                }
                windows.invalidate(window.ok_or("a reply came unasked")?)?;
                inbox.post(reply.buffer)?;
            }
            sent = initiator.completion() => sent?.result?,
            () = tokio::time::sleep(Duration::from_secs(30)) => Err("the server is silent")?,
        }
    }
    Ok(std::io::stdout().flush()?)
}
