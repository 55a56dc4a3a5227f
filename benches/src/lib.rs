//! Benchmarks of cxpmd.
