//! The binary forms of RDMA endpoints and of a `Remote`, damaged.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use cxpmd::rdma::{DcEndpoint, RcEndpoint, Remote};
use cxpmd_testkit::tape::Tape;

const RC: &[&str] = &[
    "rc,ip=fe80::1,number=7,psn=0",
    "rc,ip=10.0.0.1,mac=02:00:00:00:00:01,number=0xffffff,psn=0xffffff,mtu=4096,max_reads=255",
];
const DC: &[&str] = &[
    "dc,ip=fe80::1,number=7,key=0,mtu=256",
    "dc,ip=10.0.0.1,mac=02:00:00:00:00:01,number=0x45,key=0x1234",
    "dc,ip=10.0.0.1,number=0x45,key=0x1234,max_reads=64",
];
const REMOTES: &[&str] = &["region,address=0x1000,len=65536,key=0x200"];

/// What is accepted must be written as the same bytes, and pass the text's checks too.
fn check<T, const LEN: usize>(
    tape: &mut Tape,
    samples: &[&str],
    to_bytes: fn(T) -> [u8; LEN],
    from_bytes: fn(&[u8]) -> cxpmd::Result<T>,
) -> Option<T>
where
    T: FromStr<Err: Debug> + Display + PartialEq + Debug + Copy,
{
    let mut bytes = to_bytes(tape.pick(samples).parse().unwrap()).to_vec();
    (0..=tape.below(3)).for_each(|_| tape.damage(&mut bytes));
    let value = from_bytes(&bytes).ok()?;
    assert_eq!(to_bytes(value)[..], bytes);
    assert_eq!(value.to_string().parse::<T>().unwrap(), value);
    Some(value)
}

/// A cut succeeds exactly if it is within bounds.
fn cut(tape: &mut Tape, whole: Remote) {
    let (offset, len) = (tape.number(), tape.number());
    let fits = u128::from(offset) + u128::from(len) <= whole.len().into();
    let part = Remote::new(whole.address().wrapping_add(offset), len, whole.key());
    assert_eq!(whole.range(offset, len).ok(), fits.then_some(part));
}

/// Reads the damaged bytes of one of the three.
pub fn bytes(tape: &mut Tape) -> bool {
    match tape.below(3) {
        0 => check(tape, RC, RcEndpoint::to_bytes, RcEndpoint::from_bytes).is_some(),
        1 => check(tape, DC, DcEndpoint::to_bytes, DcEndpoint::from_bytes).is_some(),
        _ => check(tape, REMOTES, Remote::to_bytes, Remote::from_bytes)
            .map(|whole| cut(tape, whole))
            .is_some(),
    }
}
