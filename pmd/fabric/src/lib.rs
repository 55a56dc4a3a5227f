//! A libfabric provider over DC.
