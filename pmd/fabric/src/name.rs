//! An endpoint's address, as `fi_getname` gives it and `fi_av_insert` takes it.

use cxpmd::rdma::DcEndpoint;

use crate::wire::VERSION;

const PREFIX: [u8; 8] = [b'c', b'x', b'p', b'm', b'd', 0, 0, VERSION];

/// The bytes of a name: "cxpmd", the protocol's version, and the DCT's binary form.
pub const BYTES: usize = PREFIX.len() + DcEndpoint::BYTES;

/// The name of the endpoint that has this DCT.
pub fn encode(target: DcEndpoint) -> [u8; BYTES] {
    let mut name = [0; BYTES];
    name[..PREFIX.len()].copy_from_slice(&PREFIX);
    name[PREFIX.len()..].copy_from_slice(&target.to_bytes());
    name
}

/// The DCT in a name. Its access key is random, and so serves as the endpoint's id too.
pub fn decode(name: &[u8]) -> Result<DcEndpoint, String> {
    let target = name
        .strip_prefix(&PREFIX)
        .ok_or_else(|| format!("it is not from fi_getname of cxpmd's protocol {VERSION}"))?;
    DcEndpoint::from_bytes(target).map_err(|error| error.to_string())
}
