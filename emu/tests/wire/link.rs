//! `link=`, between threads and between processes.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::process::{Child, Stdio};
use std::sync::Barrier;
use std::time::Duration;
use std::{fs, thread};

use cxpmd_emu::wire::Wire;
use cxpmd_emu::wire::capture::read_frames;
use rustix::net::{self, AddressFamily, SendFlags, SocketAddrUnix, SocketType};

use crate::support::*;

fn join(path: &str) -> Box<dyn Wire> {
    connect(&format!("link={path}")).unwrap()
}

fn members<const N: usize>() -> (Scratch, [Box<dyn Wire>; N]) {
    let scratch = Scratch::new();
    let members = std::array::from_fn(|_| join(&scratch.path("switch")));
    (scratch, members)
}

fn station(number: u8) -> [u8; 6] {
    [2, 0, 0, 0, 1, number]
}

fn send_now(wire: &mut dyn Wire, frame: &[u8]) {
    wire.send(frame, ZERO).unwrap();
    wire.flush().unwrap();
}

#[test]
fn frames_are_flooded_until_their_destination_is_learnt() {
    let (_scratch, [mut a, mut b, mut c]) = members();
    let question = addressed(station(2), station(1), 1, 9216);
    send_now(&mut *a, &question);
    assert_eq!([receive(&mut *b), receive(&mut *c)], [&question[..]; 2]);

    let answer = addressed(station(1), station(2), 2, 20);
    let broadcast = addressed(BROADCAST, station(2), 3, 65_535);
    send_now(&mut *b, &answer);
    send_now(&mut *b, &broadcast);
    assert_eq!([receive(&mut *a), receive(&mut *a)], [padded(&answer), broadcast.clone()]);
    assert_eq!(receive(&mut *c), broadcast);
    assert_eq!(arrived(&mut *b, Duration::from_secs(1)), Frames::new());
    assert_failed(a.send(&frame(4, 65_536), ZERO).err(), &["link=", "65536 bytes"]);
}

#[test]
fn members_that_start_together_exchange_every_frame_in_order() {
    const MEMBERS: u8 = 4;
    const EACH: u32 = 5000;
    let scratch = Scratch::new();
    let joined = Barrier::new(MEMBERS.into());
    let nth =
        |from, number| addressed(BROADCAST, station(from), number, 60 + number as usize % 1500);
    let member = |me: u8| {
        let wire = connect(&format!("link={}", scratch.path("switch")));
        joined.wait();
        let mut wire = wire.unwrap();
        let mut next = [0; MEMBERS as usize];
        eventually(|| {
            let sent = &mut next[usize::from(me)];
            while *sent < EACH && wire.ready_to_send(ZERO) {
                wire.send(&nth(me, *sent), ZERO).unwrap();
                *sent += 1;
            }
            for frame in arrived(&mut *wire, ZERO) {
                let from = frame[11];
                assert_eq!(frame, nth(from, next[usize::from(from)]));
                next[usize::from(from)] += 1;
            }
            (next == [EACH; MEMBERS as usize]).then_some(())
        });
        wire
    };
    thread::scope(|scope| {
        let mut threads: Vec<_> = (0..MEMBERS).map(|me| scope.spawn(move || member(me))).collect();
        // A member that has heard everything may still hold frames for the others.
        let mut done = Vec::new();
        eventually(|| {
            let finished = threads.extract_if(.., |thread| thread.is_finished());
            done.extend(finished.map(|thread| thread.join().unwrap()));
            done.iter_mut().for_each(|wire| wire.flush().unwrap());
            threads.is_empty().then_some(())
        });
    });
    assert!(scratch.entries().is_empty());
}

#[test]
fn a_stuck_member_holds_the_others_back_only_for_a_while() {
    let (_scratch, [mut sender, mut live, mut stuck]) = members();
    let (mut sent, mut heard) = (0, 0);
    let mut send_up_to = |limit: u32, now: Duration| {
        while sent < limit && sender.ready_to_send(now) {
            sender.send(&frame(sent, 9000), now).unwrap();
            sender.flush().unwrap();
            assert_eq!(number_of(&receive(&mut *live)), heard);
            (sent, heard) = (sent + 1, heard + 1);
        }
        sent
    };
    let taken = send_up_to(3000, ZERO);
    assert!(taken < 3000);
    assert_eq!(send_up_to(3000, Duration::from_millis(900)), taken);
    let later = Duration::from_secs(2);
    assert_eq!(expect_notices(&["taken nothing"], || send_up_to(3000, later)), 3000);

    for number in 0..taken {
        assert_eq!(number_of(&receive(&mut *stuck)), number);
        sender.flush().unwrap();
    }
    send_now(&mut *sender, &frame(3000, 60));
    eventually(|| (number_of(&receive(&mut *stuck)) == 3000).then_some(()));
}

#[test]
fn a_member_that_leaves_with_frames_unread_still_delivers_its_own() {
    let (_scratch, [mut staying, mut leaving]) = members();
    send_now(&mut *staying, &frame(1, 60));
    leaving.send(&frame(2, 60), ZERO).unwrap();
    drop(leaving);
    assert_eq!(receive(&mut *staying), frame(2, 60));
}

struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
fn the_link_outlives_the_killed_process_that_began_it() {
    let hello = addressed(BROADCAST, station(9), 1, 60);
    if let Some(path) = rerun_argument() {
        let mut wire = join(&path);
        loop {
            receive(&mut *wire);
            send_now(&mut *wire, &hello);
        }
    }
    let scratch = Scratch::new();
    let path = scratch.path("switch");
    let founder = KillOnDrop(rerun(&[], &path).stdout(Stdio::null()).spawn().unwrap());
    eventually(|| fs::metadata(&path).ok());
    let (mut a, mut b) = (join(&path), join(&path));
    send_now(&mut *a, &frame(2, 60));
    assert_eq!(receive(&mut *a), hello);
    let mut heard = [receive(&mut *b), receive(&mut *b)];
    heard.sort_by_key(|frame| number_of(frame));
    assert_eq!(heard, [hello, frame(2, 60)]);
    drop(founder);

    let mut heir = join(&path);
    assert_eq!(scratch.entries().len(), 3, "the stale socket is taken over");
    assert_eq!(arrived(&mut *a, Duration::from_secs(1)), Frames::new());
    let to_the_dead = addressed(station(9), station(1), 3, 60);
    send_now(&mut *a, &to_the_dead);
    assert_eq!([receive(&mut *b), receive(&mut *heir)], [&to_the_dead[..]; 2]);
}

#[test]
fn sockets_are_private_to_their_owner() {
    let (scratch, _members) = members::<2>();
    let modes =
        scratch.entries().into_iter().map(|path| path.metadata().unwrap().permissions().mode());
    assert_eq!(modes.map(|mode| mode & 0o777).collect::<Vec<_>>(), [0o600; 2]);
}

#[test]
fn a_path_that_cannot_serve_is_refused_and_left_alone() {
    let scratch = Scratch::new();
    let _other_program = UnixListener::bind(scratch.path("busy")).unwrap();
    for (path, why) in [
        (scratch.file("file", b"precious"), "not a socket"),
        (scratch.path("busy"), "another program"),
        (scratch.path(""), "directory"),
        (scratch.path("missing/switch"), "No such file"),
        (scratch.path(&"x".repeat(120)), "at most"),
    ] {
        let option = format!("link={path}");
        assert_refused(connect(&option), &[&option, why]);
    }
    assert_eq!(scratch.entries().len(), 2);
    assert_eq!(fs::read(scratch.path("file")).unwrap(), b"precious");
}

#[test]
fn a_member_that_sends_nonsense_is_cut_off() {
    let (scratch, [mut wire, mut other]) = members();
    for nonsense in [&[1][..], &[1, 0, 0], &[200, 0, 0]] {
        let stranger = net::socket(AddressFamily::UNIX, SocketType::SEQPACKET, None).unwrap();
        net::connect(&stranger, &SocketAddrUnix::new(scratch.path("switch")).unwrap()).unwrap();
        net::send(&stranger, nonsense, SendFlags::empty()).unwrap();
        send_now(&mut *other, &frame(1, 60));
        expect_notices(&["cut off a member"], || assert_eq!(receive(&mut *wire), frame(1, 60)));
    }
}

#[test]
fn a_capture_tees_what_is_sent_and_faults_strike_on_arrival() {
    let scratch = Scratch::new();
    let (path, output) = (scratch.path("switch"), scratch.path("out"));
    let mut near = connect(&format!("link={path},dup=1,tx_pcap={output}")).unwrap();
    let mut far = connect(&format!("link={path},dup=1")).unwrap();
    send_now(&mut *near, &frame(1, 60));
    assert_eq!(arrived(&mut *far, ZERO), [frame(1, 60), frame(1, 60)]);
    assert_eq!(read_frames(output).unwrap(), [frame(1, 60)]);
}
