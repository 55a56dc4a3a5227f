//! The command-line programs of cxpmd.
