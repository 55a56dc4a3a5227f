//! Peers that are not cx-perf, or do not keep to the protocol. The tests play them, on loopback.

use std::io::Write;
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use crate::mapped_files::ScratchFile;
use crate::support::{PATIENT, Process};

const GREETING: &str = "cx-perf protocol 1\n";
const DEVICE: &str = r#"{"is_model":true,"roce_mtu":1024}"#;
const ENDPOINT: &str = "rc,ip=fe80::1,mac=02:00:00:00:00:01,number=7,psn=0";

fn hello(settings: &str) -> String {
    let rest = format!(r#""settings":{{{settings}}},"seed":1,"device":{DEVICE}"#);
    format!("{GREETING}{{\"hello\":{{\"test\":\"write-bw\",{rest}}}}}\n")
}

fn offer(endpoint: &str) -> String {
    format!(
        "{{\"offer\":{{\"endpoints\":[{endpoint:?}],\"region\":\"region,address=0,len=1,key=1\"}}}}\n"
    )
}

/// A server, and a connection to it on which `script` has been sent.
fn server_told(flags: &str, script: &[u8]) -> (Process, TcpStream) {
    let (server, address) = Process::serve(None, &format!("write-bw -d emu {flags}"));
    let mut stream = TcpStream::connect(address).unwrap();
    // The server may hang up before it has all.
    let _ = stream.write_all(script);
    (server, stream)
}

/// A client, and its connection to a server that has sent `script`.
fn client_told(flags: &str, script: &[u8]) -> (Process, TcpStream) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    let mut client = Process::start(&format!("write-bw -d emu {flags} -p {port} 127.0.0.1"));
    listener.set_nonblocking(true).unwrap();
    let mut stream = client.wait_for(|_| listener.accept().ok()).0;
    let _ = stream.write_all(script);
    (client, stream)
}

#[test]
fn rubbish_is_named_by_either_end_and_never_reaches_the_terminal() {
    let endless = [GREETING.as_bytes(), &vec![b'['; 5 << 20]].concat();
    let abort = format!("{GREETING}{}\n", r#"{"abort":{"why":"\u001b[2Jno","is_usage":false}}"#);
    for (script, words) in [
        (&b"GET / HTTP/1.1\r\n\r\n"[..], "is not cx-perf: it began with \"GET / HTTP/1.1"),
        (&[0x1b; 100], "is not cx-perf"),
        (b"cx-perf protocol 2\n", "speaks version 2 of the protocol and this end version 1"),
        (b"cx-perf protocol 1\n\xff\x1b\n", "sent an unreadable message"),
        (b"cx-perf protocol 1\n\"\\u001b\"\n", "sent an unreadable message"),
        (b"cx-perf protocol 1\n\"ready\"\n", "sent another message when a"),
        (&endless, "sent a message of over 4194304 bytes"),
        (abort.as_bytes(), "gave up:  [2Jno"),
    ] {
        for (mut end, _stream) in [server_told(PATIENT, script), client_told(PATIENT, script)] {
            let said = end.fail(1, words);
            assert!(said.out.is_empty() && !said.notices.contains('\x1b'), "{}", said.notices);
        }
    }
}

#[test]
fn a_client_is_held_to_the_limits_and_to_its_own_plan() {
    let connected = hello(r#""iters":10,"warmup":10"#) + &offer(ENDPOINT);
    for (script, words) in [
        (hello(r#""size":4294967296"#), "-s is 4294967296, and must be 1 to 268435456"),
        (hello(r#""qp":16384,"tx-depth":15000"#), "over 1 GiB of rings"),
        (hello(r#""duration":-1"#), "-D is -1"),
        (hello(r#""qp":2"#) + &offer(ENDPOINT), "offered 1 endpoints, not 2"),
        (hello("") + &offer("rc,ip=nowhere"), "made a bad offer"),
        (connected.clone() + "{\"begin\":11}\n", "a batch of 11, which is not planned"),
        (connected + "{\"begin\":5}\n{\"done\":6}\n", "claims 6 operations of a batch of 5"),
    ] {
        let (mut server, _stream) = server_told(PATIENT, script.as_bytes());
        server.fail(1, words);
    }
}

#[test]
fn an_older_client_is_told_what_it_cannot_do_with_a_mapped_file() {
    let file = ScratchFile::in_memory(64 << 10);
    for (test, settings, words) in [
        ("read-bw", r#""verify":true"#, "older cx-perf, which cannot --verify a file's own bytes"),
        (
            "write-bw",
            r#""verify":true"#,
            "older cx-perf, which cannot make do with a file this short",
        ),
    ] {
        let line = format!("{test} -d emu {} {PATIENT}", file.flag());
        let (mut server, address) = Process::serve(None, &line);
        let mut stream = TcpStream::connect(address).unwrap();
        let script = hello(settings).replace("write-bw", test) + &offer(ENDPOINT);
        stream.write_all(script.as_bytes()).unwrap();
        server.fail(2, words);
        assert!(file.is_unchanged());
    }
}

#[test]
fn a_peer_that_hangs_up_is_an_error() {
    for script in ["", "cx-perf proto", &hello("")[..40]] {
        for (mut end, stream) in
            [server_told, client_told].map(|told| told(PATIENT, script.as_bytes()))
        {
            stream.shutdown(Shutdown::Write).unwrap();
            end.fail(1, "has gone");
        }
    }
}

#[test]
fn neither_silence_nor_chatter_can_draw_the_handshake_out() {
    let hello = hello("");
    let cases =
        [("", ""), (GREETING, " "), (GREETING, "\"progress\"\n"), (&hello, "\"progress\"\n")];
    let servers = cases.map(|(start, drip)| (server_told("--timeout 1", start.as_bytes()), drip));
    let client = (client_told("--timeout 1", GREETING.as_bytes()), "\"progress\"\n");
    thread::scope(|scope| {
        for ((mut end, mut stream), drip) in servers.into_iter().chain([client]) {
            let held = stream.try_clone().unwrap();
            scope.spawn(move || {
                while !drip.is_empty() && stream.write_all(drip.as_bytes()).is_ok() {
                    thread::sleep(Duration::from_millis(20));
                }
            });
            scope.spawn(move || (end.fail(1, "has stalled for 1"), held));
        }
    });
}
