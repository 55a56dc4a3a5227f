//! The C API of cxpmd.

#![allow(unsafe_code)]

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_version() -> *const std::ffi::c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
