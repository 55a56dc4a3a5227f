//! DC: targets, initiators and the pool

use std::ffi::{c_char, c_int};

use cxpmd::rdma::{AddressHandle, DciPool, Dct, DctConfig, PeerId, Refusal};

use crate::arguments::{
    self, flag_if, growable, known_flags, narrow, need, saturated, text, write_text,
};
use crate::error::{Result, call, create, destroy, invalid, status};
use crate::memory::{REMOTE_ACCESS, cxpmd_rdma};
use crate::qp::{Transport, cxpmd_path, cxpmd_qp, cxpmd_qp_config, remote_access};
use crate::srq::cxpmd_srq;

/// A DC target (DCT), which any number of initiators can reach. The card serves their writes,
/// reads and atomics by itself. Threads may share it.
pub struct cxpmd_dct(Dct);

/// A flag of a target: it has the `key` that is given, and not a random one.
pub const CXPMD_DCT_FIXED_KEY: u32 = 1 << 0;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct cxpmd_dct_config {
    /// The access key that initiators must present, with CXPMD_DCT_FIXED_KEY.
    key: u64,
    flags: u32,
    /// As those of an RC queue pair.
    access: u16,
    min_rnr_timer: u16,
}

growable!(cxpmd_dct_config from 16);

impl Default for cxpmd_dct_config {
    fn default() -> Self {
        let min_rnr_timer = DctConfig::default().min_rnr_timer.into();
        Self { key: 0, flags: 0, access: REMOTE_ACCESS as u16, min_rnr_timer }
    }
}

/// Fills in the defaults.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_dct_config_init(
    config: *mut cxpmd_dct_config,
    size: usize,
) -> c_int {
    // SAFETY: the caller gives room for it.
    status(|| unsafe { arguments::write(config, size, Default::default()) })
}

/// Makes a target, whose messages arrive on `srq`. `path` has its address, and the headers of its
/// responses. No other thread may be using `srq`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_dct_create(
    rdma: Option<&cxpmd_rdma>,
    srq: Option<&cxpmd_srq>,
    config: *const cxpmd_dct_config,
    config_size: usize,
    path: *const cxpmd_path,
    path_size: usize,
) -> Option<Box<cxpmd_dct>> {
    create(|| {
        // SAFETY: the caller gives structures of those sizes.
        let (given, path) = unsafe {
            (
                arguments::read(config, config_size, Default::default())?,
                cxpmd_path::read(path, path_size)?,
            )
        };
        known_flags(given.flags, CXPMD_DCT_FIXED_KEY, "target flag")?;
        let mut config = DctConfig::default();
        config.key = (given.flags & CXPMD_DCT_FIXED_KEY != 0).then_some(given.key);
        if config.key.is_none() && given.key != 0 {
            return invalid("a target's key needs CXPMD_DCT_FIXED_KEY");
        }
        (config.access, config.path) = (remote_access(given.access.into())?, path);
        config.min_rnr_timer = narrow(given.min_rnr_timer, "min_rnr_timer")?;
        Ok(cxpmd_dct(need(rdma, "rdma")?.0.create_dct(&config, &need(srq, "srq")?.queue)?))
    })
}

/// Writes the text that initiators need, the key included, and returns its length. For a target of
/// mlx5dv's, write its text yourself: "dc,ip=GID,number=DCTN,key=KEY,mtu=1024".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_dct_endpoint(
    dct: Option<&cxpmd_dct>,
    text: *mut c_char,
    size: usize,
) -> c_int {
    // SAFETY: the caller gives room for that many bytes.
    call(|| unsafe { write_text(&need(dct, "dct")?.0.endpoint().to_string(), text, size) })
}

/// Returns its number in the `receiver` of completions.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_dct_id(dct: Option<&cxpmd_dct>) -> c_int {
    call(|| Ok(u32::from(need(dct, "dct")?.0.id()).cast_signed()))
}

/// Waits up to 10 seconds for its connections to close, and destroys it.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_dct_destroy(dct: Option<Box<cxpmd_dct>>) -> c_int {
    status(|| Ok(dct.map_or(Ok(()), |dct| dct.0.destroy())?))
}

/// An address handle: the way to one target, with its number and key. Threads may share it.
/// Requests and peers copy it, so it can be destroyed once they are posted or added.
pub struct cxpmd_ah(pub(crate) AddressHandle);

/// It may wait for ARP or neighbour discovery, if the endpoint has no MAC address.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_ah_create(
    rdma: Option<&cxpmd_rdma>,
    endpoint: *const c_char,
    path: *const cxpmd_path,
    size: usize,
) -> Option<Box<cxpmd_ah>> {
    create(|| {
        // SAFETY: the caller gives a string, and a structure of that size.
        let (target, path) =
            unsafe { (text(endpoint, "endpoint")?, cxpmd_path::read(path, size)?) };
        Ok(cxpmd_ah(need(rdma, "rdma")?.0.address_handle(&target.parse()?, &path)?))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_ah_destroy(ah: Option<Box<cxpmd_ah>>) -> c_int {
    destroy(ah)
}

/// Makes one DC initiator, whose requests each name an `ah`. They complete in order, so a dead
/// peer delays the others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_dci_create(
    rdma: Option<&cxpmd_rdma>,
    config: *const cxpmd_qp_config,
    size: usize,
) -> Option<Box<cxpmd_qp>> {
    create(|| {
        // SAFETY: the caller gives a structure of that size.
        let config = unsafe { arguments::read(config, size, Default::default()) }?.for_dci()?;
        Ok(cxpmd_qp::new(Transport::Dci(need(rdma, "rdma")?.0.create_dci(&config)?), &config.send))
    })
}

/// Makes a DCI's failed stream work again, once all its requests have been polled.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_dci_reset_stream(qp: Option<&mut cxpmd_qp>, stream: u16) -> c_int {
    status(|| match &mut need(qp, "qp")?.transport {
        Transport::Dci(queue) => Ok(queue.reset_stream(stream)?),
        _ => invalid("qp is not a DC initiator"),
    })
}

/// A pool, with the ids of its peers by their indices, which are what C has.
pub(crate) struct Peers {
    pub pool: DciPool,
    ids: Vec<Option<PeerId>>,
}

impl Peers {
    fn of(qp: Option<&mut cxpmd_qp>) -> Result<&mut Self> {
        match &mut need(qp, "pool")?.transport {
            Transport::Pool(peers) => Ok(peers),
            _ => invalid("that is not a pool of DC initiators"),
        }
    }

    #[inline(always)]
    pub(crate) fn id(&self, peer: u32) -> Result<PeerId> {
        Ok(self.ids.get(peer as usize).copied().flatten().ok_or(Refusal::NoSuchPeer)?)
    }
}

fn on_peer<T>(
    qp: Option<&mut cxpmd_qp>,
    peer: u32,
    action: impl FnOnce(&mut Peers, PeerId) -> cxpmd::Result<T>,
) -> Result<T> {
    let peers = Peers::of(qp)?;
    Ok(action(peers, peers.id(peer)?)?)
}

/// Makes a pool of 1 to 64 DC initiators, whose requests each name a `peer`. One peer's error
/// never flushes another's requests, and each peer's complete in order. When all initiators are
/// busy, requests wait in software and only cxpmd_qp_poll() starts them, so keep polling while
/// any is outstanding.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_dci_pool_create(
    rdma: Option<&cxpmd_rdma>,
    initiators: u32,
    config: *const cxpmd_qp_config,
    size: usize,
) -> Option<Box<cxpmd_qp>> {
    create(|| {
        // SAFETY: the caller gives a structure of that size.
        let config = unsafe { arguments::read(config, size, Default::default()) }?.for_dci()?;
        let pool = need(rdma, "rdma")?.0.create_dci_pool(initiators as usize, &config)?;
        Ok(cxpmd_qp::new(Transport::Pool(Peers { pool, ids: Vec::new() }), &config.send))
    })
}

/// Adds a peer to a pool, and returns its number. Those count from 0, so they can index a table.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_peer_add(pool: Option<&mut cxpmd_qp>, ah: Option<&cxpmd_ah>) -> c_int {
    call(|| {
        let Peers { pool, ids } = Peers::of(pool)?;
        let id = pool.add_peer(&need(ah, "ah")?.0);
        ids.resize(ids.len().max(id.index() + 1), None);
        ids[id.index()] = Some(id);
        Ok(saturated(id.index()))
    })
}

/// Ends a peer's requests at once. Each still gives a completion, and until those have been
/// polled, new requests for the peer fail with -EAGAIN.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_peer_cancel(pool: Option<&mut cxpmd_qp>, peer: u32) -> c_int {
    status(|| on_peer(pool, peer, |peers, id| peers.pool.cancel(id)))
}

/// Cancels a peer's requests, and removes it. Once their completions have been polled, a new peer
/// may get its number.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_peer_remove(pool: Option<&mut cxpmd_qp>, peer: u32) -> c_int {
    status(|| {
        on_peer(pool, peer, |peers, id| {
            peers.pool.remove_peer(id).map(|()| peers.ids[id.index()] = None)
        })
    })
}

/// It stopped answering, so requests for it fail with -EHOSTUNREACH until it is revived.
pub const CXPMD_PEER_DOWN: u32 = 1 << 0;
/// Its requests wait for it to post a receive.
pub const CXPMD_PEER_STALLED: u32 = 1 << 1;

/// Returns a peer's CXPMD_PEER_* flags.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_peer_state(pool: Option<&mut cxpmd_qp>, peer: u32) -> c_int {
    call(|| {
        on_peer(pool, peer, |Peers { pool, .. }, id| {
            let down = flag_if(pool.is_down(id), CXPMD_PEER_DOWN);
            Ok((down | flag_if(pool.is_stalled(id), CXPMD_PEER_STALLED)).cast_signed())
        })
    })
}

/// Accepts requests again for a peer that is down.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_peer_revive(pool: Option<&mut cxpmd_qp>, peer: u32) -> c_int {
    status(|| on_peer(pool, peer, |peers, id| peers.pool.revive(id)))
}
