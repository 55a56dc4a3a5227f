//! What the libfabric provider reads: its peers' packets, their addresses, and its variables.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use cxpmd::rdma::DcEndpoint;
use cxpmd_fi::settings::{MAX_DEVICES, Settings};
use cxpmd_fi::wire::{self, Announcement, Control, Envelope, MAX_PACKET, MAX_PAYLOAD, Packet};
use cxpmd_testkit::tape::Tape;

fn target(tape: &mut Tape) -> DcEndpoint {
    let samples = ["dc,ip=fe80::1,number=7,key=9", "dc,ip=10.0.0.1,number=1,key=1,max_reads=64"];
    tape.pick(&samples).parse().unwrap()
}

fn encode(sender: u64, packet: Packet<'_>) -> Vec<u8> {
    match packet {
        Packet::Eager(envelope, bytes) => [&wire::eager_header(sender, envelope), bytes].concat(),
        Packet::Data { id, offset, bytes } => {
            [&wire::data_header(sender, id, offset), bytes].concat()
        }
        Packet::Control(control) => control.encode(sender, &mut [0; _]).to_vec(),
    }
}

/// A valid packet reads as it was written. A damaged one is refused or within the limit, and the
/// fast path agrees.
pub fn packet(tape: &mut Tape) -> bool {
    let [sender, id, offset, len] = [(); _].map(|()| tape.number());
    let word = tape.number() as u32;
    let envelope = Envelope::new(tape.one_in(2).then_some(id), tape.one_in(2).then_some(word));
    let bytes = &vec![tape.byte(); *tape.pick(&[0, 1, 100, MAX_PAYLOAD])][..];
    let source = tape.one_in(2).then_some((offset, word));
    let controls = [
        Control::Hello(target(tape).to_bytes()),
        Control::ReadyToSend(envelope, Announcement { id, len, source }),
        Control::ClearToSend { id, reply_to: offset, len },
        Control::Finished { id, errno: word },
        Control::Credit(word),
        Control::Ping,
        Control::Reset,
    ];
    let control = Packet::Control(*tape.pick(&controls));
    let valid =
        *tape.pick(&[Packet::Eager(envelope, bytes), Packet::Data { id, offset, bytes }, control]);
    let mut bytes = encode(sender, valid);
    assert_eq!(wire::parse(&bytes), Ok((sender, valid)));

    (0..=tape.below(3)).for_each(|_| tape.damage(&mut bytes));
    let parsed = wire::parse(&bytes).ok();
    let eager = wire::parse_eager(&bytes).map(|it| (it.0, Packet::Eager(it.1, it.2)));
    assert_eq!(eager, parsed.filter(|it| matches!(it.1, Packet::Eager(..))));
    let Some((sender, packet)) = parsed else { return false };
    let again = encode(sender, packet);
    assert!(bytes.len() <= MAX_PACKET && again.len() == bytes.len());
    assert_eq!(wire::parse(&again), Ok((sender, packet)));
    true
}

/// An address that is accepted has no other encoding.
pub fn name(tape: &mut Tape) -> bool {
    let mut bytes = cxpmd_fi::name::encode(target(tape)).to_vec();
    tape.damage(&mut bytes);
    let Ok(target) = cxpmd_fi::name::decode(&bytes) else { return false };
    assert_eq!(cxpmd_fi::name::encode(target)[..], bytes);
    true
}

/// One mistyped variable gives settings within their limits, or an error that names it.
pub fn settings(tape: &mut Tape) -> bool {
    let variables: [(_, &[_]); _] = [
        ("FI_CXPMD_DEVICES", &["emu;emu,link=a", "3b:00.2,ip=10.0.0.1/24; 0000:3b:00.3;", ""]),
        ("FI_CXPMD_DCIS", &["8", "64"]),
        ("FI_CXPMD_TIMEOUT", &["14"]),
        ("FI_CXPMD_TIME_WAIT", &["0", "60000"]),
        ("FI_CXPMD_ZERO_COPY_MIN", &["0", "262144"]),
        ("FI_CXPMD_UNEXPECTED_MAX", &["1048576"]),
    ];
    let &(name, samples) = tape.pick(&variables);
    let value = OsString::from_vec(tape.mistyped(samples));
    match Settings::read(|asked| (asked == name).then(|| value.clone())) {
        Ok(it) => {
            assert!((1..=64).contains(&it.dcis) && (1..=31).contains(&it.timeout));
            assert!(it.devices.len() <= MAX_DEVICES && it.unexpected_max > 0);
            assert!(it.time_wait.as_millis() <= 60_000);
            true
        }
        Err(why) => {
            assert!(why.starts_with(name), "{why}");
            false
        }
    }
}

/// Any of the three.
pub fn any(tape: &mut Tape) -> bool {
    tape.pick(&[packet, name, settings])(tape)
}
