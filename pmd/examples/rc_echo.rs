//! An echo server with an RC connection to each of 200 clients. It polls two queues however many
//! clients there are, sleeps when both are empty, and drops a client whose connection fails.
//!
//! ```text
//! cargo run --example rc_echo -- emu,link=/tmp/echo emu,link=/tmp/echo
//! ```

use std::sync::mpsc::{self, Sender};
use std::time::Duration;
use std::{env, thread};

use cxpmd::rdma::{Access, CompletionQueue, RcConfig, Rdma, ReceiveQueue, Request};
use cxpmd::{Result, Waker, wait_any};

const CLIENTS: usize = 200;
/// The most replies that one client may have on their way.
const DEPTH: usize = 4;

type Queues = (CompletionQueue, ReceiveQueue);

fn queues(rdma: &Rdma) -> Result<Queues> {
    let mut inbox = rdma.create_receive_queue(&Default::default())?;
    rdma.create_buffers(inbox.room(), 256)?.into_iter().try_for_each(|it| inbox.post(it))?;
    Ok((rdma.create_completion_queue(CLIENTS * DEPTH)?, inbox))
}

fn serve((mut cq, mut inbox): Queues, mut stop: Waker, log: Sender<String>) -> Result<()> {
    while wait_any(&mut [&mut cq, &mut inbox, &mut stop], Duration::MAX)? != Some(2) {
        // A message is sent back from the buffer that it came in, which then receives again.
        let mut free = Vec::new();
        while let Some(done) = cq.poll() {
            free.extend(done.completion.buffer);
        }
        while let Some(message) = inbox.poll() {
            match cq.member_of(message.receiver).filter(|_| message.result.is_ok()) {
                Some(client) => {
                    let refused = cq.rc(client)?.enqueue(Request::send(message.buffer)).err();
                    free.extend(refused.and_then(|refused| refused.rejected.into_buffer()));
                }
                None => free.push(message.buffer),
            }
        }
        cq.ring_doorbell();
        while let Some((client, error)) = cq.take_failure() {
            _ = log.send(format!("dropped client {}: {error}", client.index()));
            free.extend(cq.remove(client)?.into_iter().filter_map(|unsent| unsent.buffer));
        }
        free.into_iter().try_for_each(|buffer| inbox.post(buffer))?;
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let names: Vec<_> = env::args().skip(1).collect();
    let [server, client] = &names[..] else { return Err("usage: rc_echo DEVICE DEVICE".into()) };
    let (server, client) = (cxpmd::open(server)?.rdma()?, cxpmd::open(client)?.rdma()?);
    server.nic().wait_for_link(cxpmd::Link::TRAINING_TIME)?;
    client.nic().wait_for_link(cxpmd::Link::TRAINING_TIME)?;
    let ((mut served, requests), (mut clients, mut replies)) = (queues(&server)?, queues(&client)?);

    // Between hosts, the two ends would exchange their endpoints over a socket.
    let (mut config, mut ids) = (RcConfig::default(), Vec::new());
    config.send.depth = DEPTH;
    for _ in 0..CLIENTS {
        let near = clients.add_rc(&config, Some(&replies))?;
        let far = served.add_rc(&config, Some(&requests))?;
        served.rc(far)?.connect(&clients.rc(near)?.endpoint(), &Default::default())?;
        clients.rc(near)?.connect(&served.rc(far)?.endpoint(), &Default::default())?;
        ids.push(near);
    }
    let (stop, (log, logged)) = (Waker::default(), mpsc::channel());
    let stopped = stop.clone();
    let serving = thread::spawn(move || serve((served, requests), stopped, log));

    // The first client writes where it may not, which ends its connection and no other.
    let closed = server.create_region(8, Access::NONE)?;
    clients.rc(ids[0])?.post(Request::write(b"mine", closed.remote())).map_err(|it| it.reason)?;
    println!("{}", logged.recv()?);
    for &id in &ids[1..] {
        let text = format!("I am {}", id.index());
        clients.rc(id)?.post(Request::send(text.as_bytes())).map_err(|it| it.reason)?;
    }
    let mut echoed = 0;
    while echoed < CLIENTS - 1 && replies.wait(Duration::from_secs(60))? {
        let Some(reply) = replies.poll() else { continue };
        let id = clients.member_of(reply.receiver).ok_or("a reply for no client")?;
        echoed += usize::from(*reply.buffer == *format!("I am {}", id.index()).as_bytes());
    }
    println!("{echoed} clients got their echo");
    stop.wake();
    serving.join().map_err(|_| "the server panicked")??;
    Ok(())
}
