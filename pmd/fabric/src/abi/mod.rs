//! libfabric's structures and constants, under its own names and as of version 1.17.
//!
//! They are declared here so that building needs no C headers. Tests have a C compiler compare
//! [`declarations`] with the headers of the oldest and the newest version that is supported.

#![expect(missing_docs, reason = "libfabric's manual pages describe these names")]

/// The zeroed bytes that the provider allocates behind each part of an `fi_info`, for the fields of
/// later versions.
pub const SPARE_BYTES: usize = 256;

/// One thing to compare with the headers.
#[derive(Clone, Debug)]
pub enum Declaration {
    Constant {
        name: &'static str,
        value: u64,
    },
    Structure {
        name: &'static str,
        size: usize,
        fields: Vec<Field>,
        /// Later versions have more fields at its end, which the provider does not touch.
        is_prefix: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: &'static str,
    pub offset: usize,
    pub size: usize,
}

const GROWN_SINCE: [&str; 4] = ["fi_domain_attr", "fi_cq_err_entry", "fi_mr_attr", "fi_ops_av"];

/// Every constant and structure of this module.
pub fn declarations() -> Vec<Declaration> {
    [constants::declared(), structures::declared(), tables::declared()].concat()
}

const fn size_of_field<S, F>(_: fn(&S) -> &F) -> usize {
    size_of::<F>()
}

macro_rules! constants {
    ($($type:ty { $($name:ident = $value:expr,)* })*) => {
        $($(pub const $name: $type = $value;)*)*

        pub(super) fn declared() -> Vec<$crate::abi::Declaration> {
            vec![$($($crate::abi::Declaration::Constant { name: stringify!($name), value: $name as u64 },)*)*]
        }
    };
}

macro_rules! structures {
    ($($name:ident { $($field:ident: $type:ty,)* })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub struct $name {
                $(pub $field: $type,)*
            }
        )*

        pub(super) fn declared() -> Vec<$crate::abi::Declaration> {
            vec![$($crate::abi::Declaration::Structure {
                name: stringify!($name),
                size: size_of::<$name>(),
                fields: vec![$($crate::abi::Field {
                    name: stringify!($field).trim_start_matches("r#"),
                    offset: std::mem::offset_of!($name, $field),
                    size: $crate::abi::size_of_field(|it: &$name| &it.$field),
                },)*],
                is_prefix: $crate::abi::GROWN_SINCE.contains(&stringify!($name)),
            },)*]
        }
    };
}

mod constants;
mod structures;
mod tables;

pub use constants::*;
pub use structures::*;
pub use tables::*;

/// A version as `FI_VERSION` encodes it.
pub const fn version(major: u32, minor: u32) -> u32 {
    major << 16 | minor
}
