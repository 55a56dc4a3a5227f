//! How many bytes of a frame each inline mode requires in the WQE.

use cxpmd_prm::InlineMode;

pub(super) const ETHERNET_LEN: usize = 14;
pub(super) const ADDRESSES_LEN: usize = 12;
pub(super) const VLAN_TAG_LEN: usize = 4;
const ETHERTYPE_VLAN: u16 = 0x8100;
/// A card that wants any headers wants at least this much, tagged or not.
pub(super) const MIN_INLINE: usize = ETHERNET_LEN + VLAN_TAG_LEN;

const ETHERTYPE_QINQ: u16 = 0x88a8;
const ETHERTYPE_MPLS: [u16; 2] = [0x8847, 0x8848];
const ETHERTYPE_IPV4: u16 = 0x0800;
const ETHERTYPE_IPV6: u16 = 0x86dd;
const MPLS_LABEL_LEN: usize = 4;
const IPV6_LEN: usize = 40;
/// Hop-by-hop options, routing and destination options.
const IPV6_EXTENSIONS: [u8; 3] = [0, 43, 60];
const UDP_LEN: usize = 8;
const TCP: u8 = 6;
const UDP: u8 = 17;

/// An 802.1Q tag, as it lies after the addresses.
#[inline(always)]
pub(super) fn vlan_tag(tci: u16) -> [u8; VLAN_TAG_LEN] {
    (u32::from(ETHERTYPE_VLAN) << 16 | u32::from(tci)).to_be_bytes()
}

/// Whether [`MIN_INLINE`] bytes, the `start` of a frame, hold all of its L2 header.
#[inline(always)]
pub(super) fn holds_l2(start: &[u8; MIN_INLINE]) -> bool {
    let ethertype_before = |end: usize| u16::from_be_bytes([start[end - 2], start[end - 1]]);
    let is_last = |ethertype| {
        ethertype < ETHERTYPE_VLAN
            || !(matches!(ethertype, ETHERTYPE_VLAN | ETHERTYPE_QINQ)
                || ETHERTYPE_MPLS.contains(&ethertype))
    };
    let first = ethertype_before(ETHERNET_LEN);
    is_last(first) || (first == ETHERTYPE_VLAN && is_last(ethertype_before(MIN_INLINE)))
}

/// The length of the headers that `mode` names. It may be more than a short `frame` has.
pub(super) fn inline_len(mode: InlineMode, frame: &[u8]) -> usize {
    if mode == InlineMode::NONE {
        return 0;
    }
    let (end, ethertype) = link_layer(frame);
    if mode == InlineMode::L2 {
        return end.max(MIN_INLINE);
    }
    let (ip_end, protocol) = network_layer(frame, end, ethertype);
    let end = match (mode, protocol) {
        (InlineMode::TCP_UDP, TCP) => tcp_end(frame, ip_end),
        (InlineMode::TCP_UDP, UDP) => ip_end + UDP_LEN,
        _ => ip_end,
    };
    end.max(MIN_INLINE)
}

/// The length of all headers up to the end of TCP's, if the frame is TCP.
pub(super) fn tcp_headers_len(frame: &[u8]) -> Option<usize> {
    let (end, ethertype) = link_layer(frame);
    let (end, protocol) = network_layer(frame, end, ethertype);
    (protocol == TCP).then(|| tcp_end(frame, end))
}

fn byte_of(frame: &[u8], at: usize) -> u8 {
    frame.get(at).copied().unwrap_or(0)
}

/// Where the Ethernet header ends, with its tags and labels, and its last type.
fn link_layer(frame: &[u8]) -> (usize, u16) {
    let byte = |at| byte_of(frame, at);
    let ethertype_before = |end: usize| u16::from_be_bytes([byte(end - 2), byte(end - 1)]);

    let mut end = ETHERNET_LEN;
    while matches!(ethertype_before(end), ETHERTYPE_VLAN | ETHERTYPE_QINQ) {
        end += VLAN_TAG_LEN;
    }
    let ethertype = ethertype_before(end);
    let mut more_labels = ETHERTYPE_MPLS.contains(&ethertype);
    while more_labels && end < frame.len() {
        more_labels = byte(end + 2) & 1 == 0;
        end += MPLS_LABEL_LEN;
    }
    (end, ethertype)
}

/// Where the IP header at `start` ends, with any extensions, and the protocol after it.
fn network_layer(frame: &[u8], start: usize, ethertype: u16) -> (usize, u8) {
    let byte = |at| byte_of(frame, at);
    match ethertype {
        ETHERTYPE_IPV4 => (start + usize::from(byte(start) & 0xf) * 4, byte(start + 9)),
        ETHERTYPE_IPV6 => {
            let (mut end, mut protocol) = (start + IPV6_LEN, byte(start + 6));
            while IPV6_EXTENSIONS.contains(&protocol) && end < frame.len() {
                (end, protocol) = (end + (usize::from(byte(end + 1)) + 1) * 8, byte(end));
            }
            (end, protocol)
        }
        _ => (start, 0),
    }
}

fn tcp_end(frame: &[u8], start: usize) -> usize {
    start + usize::from(byte_of(frame, start + 12) >> 4) * 4
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(after_addresses: &[&[u8]]) -> Vec<u8> {
        [&[0; ADDRESSES_LEN][..], &after_addresses.concat(), &[0; 100]].concat()
    }

    #[test]
    fn each_mode_covers_its_headers() {
        let (tag, outer): (&[u8], &[u8]) = (&[0x81, 0, 0, 5], &[0x88, 0xa8, 0, 6]);
        let ipv4_with_options = [&[8, 0, 0x46][..], &[0; 8], &[TCP], &[0; 14]].concat();
        let tcp_with_options = [&[0; 12][..], &[0x80]].concat();
        let plain = frame(&[&ipv4_with_options, &tcp_with_options]);
        let modes = [InlineMode::NONE, InlineMode::L2, InlineMode::IP, InlineMode::TCP_UDP];
        assert_eq!(modes.map(|mode| inline_len(mode, &plain)), [0, 18, 38, 70]);

        let double = frame(&[outer, tag, &[0x86, 0xdd], &[0; 6], &[UDP]]);
        assert_eq!(modes.map(|mode| inline_len(mode, &double)), [0, 22, 62, 70]);
        let two_labels = frame(&[&[0x88, 0x47], &[0, 0, 0, 64], &[0, 0, 1, 64]]);
        assert_eq!(inline_len(InlineMode::L2, &two_labels), 22);
    }

    #[test]
    fn the_quick_look_never_takes_a_longer_header_for_a_short_one() {
        let types =
            [ETHERTYPE_IPV4, ETHERTYPE_IPV6, ETHERTYPE_VLAN, ETHERTYPE_QINQ, 0x8847, 0x8848];
        let mut short = 0;
        for (outer, inner) in types.iter().flat_map(|outer| types.map(|inner| (outer, inner))) {
            let frame = frame(&[&outer.to_be_bytes(), &[0, 0], &inner.to_be_bytes()]);
            if holds_l2(frame.first_chunk().unwrap()) {
                assert_eq!(inline_len(InlineMode::L2, &frame), MIN_INLINE);
                short += 1;
            }
        }
        assert_eq!(short, 2 * types.len() + 2);
    }

    #[test]
    fn tcp_is_found_behind_ipv6_extensions() {
        let ipv6 = [&[0x86, 0xdd][..], &[0; 6], &[60], &[0; 33]].concat();
        let options = |next| [&[next, 1][..], &[0; 14]].concat();
        let tcp = [&[0; 12][..], &[0x50]].concat();
        assert_eq!(tcp_headers_len(&frame(&[&ipv6, &options(TCP), &tcp])), Some(90));
        assert_eq!(tcp_headers_len(&frame(&[&ipv6, &options(UDP), &tcp])), None);
    }

    #[test]
    fn headers_that_never_end_stop_with_the_frame() {
        assert_eq!(inline_len(InlineMode::TCP_UDP, &[0x81, 0].repeat(20)), 42);
        assert_eq!(inline_len(InlineMode::L2, &frame(&[&[0x88, 0x47]])), 114);
    }
}
