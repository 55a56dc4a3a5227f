//! Incremental updates of the Internet checksum, by equation 3 of RFC 1624.
//!
//! The `internet-checksum` crate has this for slices, and panics if their lengths differ. With
//! arrays the compiler checks the lengths, and an update is a few additions.

use std::num::NonZeroU16;

/// The checksum of an IPv4 header, TCP or ICMP, after a field that it covers has changed from `old`
/// to `new`. All three are bytes as they are in the packet. A wrong checksum stays wrong.
///
/// The field starts at an even offset and has an even length, such as 2 for a port and 4 or 16 for
/// an address. For a single byte, give its whole 16-bit word. For UDP, use [`update_udp_checksum`].
///
/// ```
/// // The TTL goes from 64 to 63. Its word also holds the protocol.
/// assert_eq!(cxpmd::update_checksum([0xb8, 0x61], [64, 17], [63, 17]), [0xb9, 0x61]);
/// ```
///
/// An odd length does not compile:
///
/// ```compile_fail
/// cxpmd::update_checksum([0xb8, 0x61], [64], [63]);
/// ```
///
/// The result is what a full computation gives, with one exception: for an ICMP echo reply whose
/// bytes have all become zero, it is 0 and should be 0xffff.
#[doc(alias("csum_replace2", "csum_replace4", "inet_proto_csum_replace16", "RFC1624"))]
#[inline]
#[must_use]
pub fn update_checksum<const N: usize>(checksum: [u8; 2], old: [u8; N], new: [u8; N]) -> [u8; 2] {
    updated(u16::from_ne_bytes(checksum), old, new).to_ne_bytes()
}

/// [`update_checksum`] for UDP, where 0 means that the datagram has no checksum. So 0 stays 0, and
/// a result of 0 becomes 0xffff. The addresses count too, through the pseudo-header.
#[inline]
#[must_use]
pub fn update_udp_checksum<const N: usize>(
    checksum: [u8; 2],
    old: [u8; N],
    new: [u8; N],
) -> [u8; 2] {
    let checksum = match u16::from_ne_bytes(checksum) {
        0 => 0,
        before => NonZeroU16::new(updated(before, old, new)).map_or(0xffff, u16::from),
    };
    checksum.to_ne_bytes()
}

/// A ones' complement sum is the same in either byte order (RFC 1071), so nothing is swapped.
#[inline]
fn updated<const N: usize>(checksum: u16, old: [u8; N], new: [u8; N]) -> u16 {
    const { assert!(N.is_multiple_of(2) && N < 1 << 16, "a field is whole words of a packet") };
    let word = u16::from_ne_bytes;
    let mut sum = u32::from(!checksum);
    for (&old, &new) in old.as_chunks().0.iter().zip(new.as_chunks().0) {
        sum += u32::from(!word(old)) + u32::from(word(new));
    }
    // This adds the halves, and their carry, in the upper one.
    let folded = sum.wrapping_add(sum.rotate_left(16)) >> 16;
    !folded as u16
}

#[cfg(test)]
mod tests {
    use etherparse::checksum::Sum16BitWords;
    use fastrand::Rng;

    use super::*;

    /// Words of all zeros and all ones are frequent, since they make the carries and both zeros.
    fn random_bytes<const N: usize>(random: &mut Rng) -> [u8; N] {
        let mut bytes = [0; N];
        for word in bytes.as_chunks_mut().0 {
            *word = [0, 1, 0xfffe, 0xffff, random.u16(..)][random.usize(..5)].to_be_bytes();
        }
        bytes
    }

    fn check_against_a_full_computation<const N: usize>() {
        let sum = |bytes: &[u8]| Sum16BitWords::new().add_slice(bytes);
        let full = |bytes: &[u8]| sum(bytes).ones_complement().to_ne_bytes();
        let full_udp = |bytes: &[u8]| sum(bytes).to_ones_complement_with_no_zero().to_ne_bytes();
        let (mut random, mut zeros) = (Rng::with_seed(N as u64), 0);
        for _ in 0..2000 {
            let mut message: [u8; 42] = random_bytes(&mut random);
            // As in any IP header or pseudo-header, one word is never zero.
            message[0] = 0x45;
            let (mut checksum, mut udp) = (full(&message), full_udp(&message));
            for _ in 0..20 {
                let at = 2 * random.usize(1..=(message.len() - N) / 2);
                let old: [u8; N] = *message[at..].first_chunk().unwrap();
                message[at..][..N].copy_from_slice(&random_bytes::<N>(&mut random));
                if random.u8(..8) == 0 {
                    // A word that holds the checksum of the rest makes the checksum zero.
                    message[at..][..2].fill(0);
                    let rest = full(&message);
                    message[at..][..2].copy_from_slice(&rest);
                }
                let new = *message[at..].first_chunk().unwrap();
                checksum = update_checksum(checksum, old, new);
                udp = update_udp_checksum(udp, old, new);
                assert_eq!((checksum, udp), (full(&message), full_udp(&message)), "{message:x?}");
                assert_eq!(update_udp_checksum([0, 0], old, new), [0, 0]);
                zeros += usize::from(checksum == [0, 0]);
            }
        }
        assert!(zeros > 1000, "only {zeros} checksums were zero");
    }

    #[test]
    fn updates_of_ports_and_addresses_agree_with_a_full_computation() {
        check_against_a_full_computation::<2>();
        check_against_a_full_computation::<4>();
        check_against_a_full_computation::<6>();
        check_against_a_full_computation::<16>();
    }

    #[test]
    fn the_example_of_rfc_1624_gives_zero_and_not_its_complement() {
        assert_eq!(update_checksum([0xdd, 0x2f], [0x55, 0x55], [0x32, 0x85]), [0, 0]);
        assert_eq!(update_udp_checksum([0xdd, 0x2f], [0x55, 0x55], [0x32, 0x85]), [0xff, 0xff]);
    }
}
