//! Making test data.

/// `len` pseudo-random bytes, always the same for one seed.
pub fn pattern(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// The bytes that a string of hex digits stands for.
pub fn unhex(hex: &str) -> Vec<u8> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}

/// `frame` as a wire carries it: padded with zeros to Ethernet's minimum of 60 bytes.
pub fn padded(frame: impl AsRef<[u8]>) -> Vec<u8> {
    let mut frame = frame.as_ref().to_vec();
    frame.resize(frame.len().max(60), 0);
    frame
}
