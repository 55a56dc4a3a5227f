//! serde's traits: the text form in human-readable formats, and the binary form in others.

use std::fmt;
use std::str::FromStr;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{DcEndpoint, RcEndpoint, Remote};
use crate::error::{Error, Result};

/// Takes either form, whichever was asked for. Inside an untagged enum or a flattened struct,
/// serde calls every format human-readable.
struct EitherForm<T> {
    expected: &'static str,
    from_bytes: fn(&[u8]) -> Result<T>,
}

impl<T: FromStr<Err = Error>> Visitor<'_> for EitherForm<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the text or the bytes of {}", self.expected)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<T, E> {
        (self.from_bytes)(bytes).map_err(E::custom)
    }
}

macro_rules! text_or_bytes {
    ($type:ty, $expected:literal) => {
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() {
                    serializer.collect_str(self)
                } else {
                    serializer.serialize_bytes(&self.to_bytes())
                }
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let visitor = EitherForm { expected: $expected, from_bytes: Self::from_bytes };
                if deserializer.is_human_readable() {
                    deserializer.deserialize_str(visitor)
                } else {
                    deserializer.deserialize_bytes(visitor)
                }
            }
        }
    };
}

text_or_bytes!(RcEndpoint, "an RC endpoint");
text_or_bytes!(DcEndpoint, "a DC endpoint");
text_or_bytes!(Remote, "a range of a peer's memory");
