//! The C API of cxpmd.
