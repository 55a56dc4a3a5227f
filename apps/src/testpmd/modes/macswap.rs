use cxpmd::{Packet, QueueError};

use super::forward::{ADDRESSES_LEN, Egress, Forward};
use crate::testpmd::{Progress, Settings, Stream};

/// Forwards frames with their source and destination swapped.
#[derive(Debug)]
pub struct MacSwap {
    #[cfg(target_arch = "x86_64")]
    shuffle: bool,
}

impl Forward for MacSwap {
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    fn new(settings: &Settings, _: &Egress) -> Self {
        Self {
            #[cfg(target_arch = "x86_64")]
            shuffle: settings.vector && is_x86_feature_detected!("ssse3"),
        }
    }

    #[inline(always)]
    fn step(&mut self, stream: &mut Stream) -> Result<Progress, QueueError> {
        stream.forward(|burst| {
            #[cfg(target_arch = "x86_64")]
            if self.shuffle {
                // SAFETY: `shuffle` is set only on a CPU that has SSSE3.
                return unsafe { shuffle_all(burst) };
            }
            burst.iter_mut().for_each(swap);
        })
    }
}

#[inline]
fn swap(packet: &mut Packet) {
    if let Some(addresses) = packet.data_mut().first_chunk_mut::<ADDRESSES_LEN>() {
        let (destination, source) = addresses.split_at_mut(ADDRESSES_LEN / 2);
        destination.swap_with_slice(source);
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "ssse3")]
fn shuffle_all(packets: &mut [Packet]) {
    use std::arch::x86_64::{
        __m128i, _mm_loadu_si128, _mm_setr_epi8, _mm_shuffle_epi8, _mm_storeu_si128,
    };

    let order = _mm_setr_epi8(6, 7, 8, 9, 10, 11, 0, 1, 2, 3, 4, 5, 12, 13, 14, 15);
    let shuffle = |packet: &mut Packet| {
        let Some(start) = packet.data_mut().first_chunk_mut::<{ size_of::<__m128i>() }>() else {
            std::hint::cold_path();
            return swap(packet);
        };
        let start = start.as_mut_ptr().cast();
        // SAFETY: it points to one vector's worth of bytes that are borrowed exclusively.
        unsafe { _mm_storeu_si128(start, _mm_shuffle_epi8(_mm_loadu_si128(start), order)) };
    };
    super::forward::for_each_unrolled(packets, shuffle);
}
