#![no_main]

cxpmd_fuzz::target!(cxpmd_fuzz::targets::perf::handshake);
