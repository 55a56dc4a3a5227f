//! cx-perf's command lines, mistyped, and its handshakes, damaged.

use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use clap::Parser;
use cxpmd_apps::Failure;
use cxpmd_apps::perf::{Arguments, Channel, GREETING, Message, Peer, Plan, Settings, VERSION};
use cxpmd_testkit::tape::Tape;

const LINES: &[&str] = &[
    "send-bw -s 4K -n 70 -q 20 -t 300 -I 64 -Q 16 -l 4 -r 512 -S 3 --warmup 100",
    "write-lat -c DC -a -D 0.5 --rate 1000 --tclass 8 -u 14 --timeout 2 --cores 1,2",
    "fanout --peers 100 --dcis 4 -m 4096 -p 1 --bind ::1",
    "atomic-bw -A CMP_AND_SWAP --verify",
];
const HELLOS: &[&str] = &[
    r#"{"hello":{"test":"send-bw","settings":{"size":4096,"iters":70,"qp":20,"duration":null,
    "tx-depth":300,"inline_size":64,"cq-mod":16,"sl":3,"warmup":100},"seed":9,
    "device":{"is_model":true,"roce_mtu":1024}}}"#,
    r#"{"hello":{"test":"fanout","settings":{"connection":"DC","duration":0.5,"peers":100,"dcis":4},
    "seed":1,"device":{"is_model":false,"roce_mtu":4096}}}"#,
];
const LATER: &[&str] = &[
    r#"{"offer":{"endpoints":["rc,ip=fe80::1,number=7,psn=0"],"region":null}}"#,
    r#"{"offer":{"endpoints":[],"region":null,"slots":2,"checksums":[7,4294967295]}}"#,
    r#"{"counted":{"out_of_buffer":1}}"#,
    r#"{"abort":{"why":"no\u001b[2J","is_usage":true}}"#,
    r#"{"begin":10}"#,
    r#""progress""#,
];

/// Asserts that a plan is within the limits, or that the failure is one line of plain text.
fn check(plan: Result<Plan, Failure>) -> bool {
    match &plan {
        Ok(plan) => {
            let stage = plan.last_stage();
            assert!(stage.size <= 256 << 20 && stage.qps <= 1 << 14 && plan.depth <= 15_000);
        }
        Err(failure) => assert!(!failure.to_string().contains(char::is_control), "{failure}"),
    }
    plan.is_ok()
}

/// Makes a plan from a mistyped command line.
pub fn command_line(tape: &mut Tape) -> bool {
    let line = tape.mistyped_text(LINES);
    let given = Arguments::try_parse_from(["cx-perf"].into_iter().chain(line.split(' ')));
    given.is_ok_and(|given| check(Plan::new(given.test, &given.settings, 0)))
}

/// Gives a server a client's first lines, damaged.
pub fn handshake(tape: &mut Tape) -> bool {
    let mut greeting = format!("{GREETING}{VERSION}").into_bytes();
    if tape.one_in(16) {
        tape.damage(&mut greeting);
    }
    let hello = tape.pick(HELLOS).replace('\n', "");
    let lines = [greeting, tape.mistype(&hello, LATER), tape.mistyped(LATER), Vec::new()];
    let (mut near, far) = UnixStream::pair().unwrap();
    near.write_all(&lines.join(&b'\n')).and_then(|()| near.shutdown(Shutdown::Write)).unwrap();
    let (channel, mut is_planned) = (Channel::open(far.into(), Peer::Client, None).unwrap(), false);
    loop {
        match channel.wait() {
            Ok(Some(Message::Hello { test, settings, seed, .. })) => {
                let agree =
                    |plan: Plan| plan.check_agrees(&settings, &Settings::default()).map(|()| plan);
                is_planned = check(Plan::new(test, &settings, seed).and_then(agree));
            }
            Ok(_) => {}
            Err(failure) => return check(Err(failure)) || is_planned,
        }
    }
}
