//! An HTTP server on the smoltcp stack. `/N` is a page of N lines. As root:
//!
//! ```text
//! cargo run --features smoltcp --example http_server -- emu,tap=cx0 198.18.0.2/24 &
//! ip address add 198.18.0.1/24 dev cx0 && ip link set cx0 up && curl http://198.18.0.2/3
//! ```

use std::env;
use std::error::Error;

use cxpmd::smoltcp::iface::{Config, Interface, SocketSet};
use cxpmd::smoltcp::socket::tcp::{Socket, SocketBuffer, State};
use cxpmd::smoltcp::time::{Duration, Instant};
use cxpmd::smoltcp::wire::{EthernetAddress, IpCidr};
use cxpmd::{PoolConfig, PortConfig, SmoltcpDevice};

const CONNECTIONS: usize = 8;
const MAX_REQUEST: usize = 4096;
const MAX_LINES: usize = 10_000;
/// Holds the longest page.
const SEND_BUFFER: usize = 256 << 10;

fn respond(request: &str) -> String {
    let path = request.strip_prefix("GET /").and_then(|rest| rest.split(' ').next());
    let lines = path.and_then(|path| if path.is_empty() { Some(1) } else { path.parse().ok() });
    let (status, body) = match lines.filter(|&lines| lines <= MAX_LINES) {
        Some(lines) => ("200 OK", (1..=lines).map(|n| format!("hello from cxpmd {n}\n")).collect()),
        None => ("404 Not Found", String::new()),
    };
    let len = body.len();
    format!("HTTP/1.1 {status}\r\nContent-Length: {len}\r\nConnection: close\r\n\r\n{body}")
}

/// Advances one connection. It only peeks at the request, which stays in the socket until complete.
fn serve(socket: &mut Socket) -> Result<(), Box<dyn Error>> {
    if !socket.is_open() {
        socket.listen(80)?;
        socket.set_timeout(Some(Duration::from_secs(10)));
        socket.set_keep_alive(Some(Duration::from_secs(3)));
    } else if socket.may_send() {
        let request = String::from_utf8_lossy(socket.peek(MAX_REQUEST).unwrap_or_default());
        if request.contains("\r\n\r\n") {
            let response = respond(&request);
            socket.send_slice(response.as_bytes())?;
            socket.close();
        } else if socket.recv_queue() == MAX_REQUEST || socket.state() == State::CloseWait {
            socket.abort();
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [name, address] = &arguments[..] else {
        return Err("usage: http_server DEVICE ADDRESS/PREFIX".into());
    };
    let address: IpCidr = address.parse().map_err(|_| "expected ADDRESS/PREFIX")?;
    let device = cxpmd::open(name)?;
    device.wait_for_link(cxpmd::Link::TRAINING_TIME)?;
    let pool = device.create_pool(&PoolConfig::default())?;
    let mut config = PortConfig::default();
    config.all_multicast = true;
    let mut ethernet = device.open_port(&config, &pool)?;
    let (rx, tx) = (ethernet.rx.remove(0), ethernet.tx.remove(0));
    let mut queues = SmoltcpDevice::new(&ethernet.port, rx, tx);

    let mut config = Config::new(EthernetAddress(device.mac().0).into());
    config.random_seed = Instant::now().total_micros() as u64;
    let mut interface = Interface::new(config, &mut queues, Instant::now());
    interface.update_ip_addrs(|addresses| addresses.extend([address]));
    let mut sockets = SocketSet::new(Vec::new());
    let buffer = |len| SocketBuffer::new(vec![0; len]);
    let handles: [_; CONNECTIONS] =
        std::array::from_fn(|_| sockets.add(Socket::new(buffer(MAX_REQUEST), buffer(SEND_BUFFER))));

    println!("serving http://{}/", address.address());
    loop {
        handles.iter().try_for_each(|&handle| serve(sockets.get_mut(handle)))?;
        interface.poll(Instant::now(), &mut queues, &mut sockets);
        queues.health()?;
    }
}
