//! What the provider offers, and whether that meets an application's hints.

use crate::abi::*;
use crate::wire::{self, MAX_PAYLOAD};

/// The name of the provider, of its fabric and of its domain.
pub const NAME: &std::ffi::CStr = c"cxpmd";
/// The most that the driver registers at once.
pub const MAX_MESSAGE: usize = 1 << 40;
/// The most that a ConnectX moves with one WQE.
pub const MAX_RMA: usize = 1 << 30;
/// The bytes of `err_data`, which is a C string.
pub const MAX_ERROR_TEXT: usize = 256;
/// Flags of operations that would be wrong to ignore.
pub const UNSUPPORTED_FLAGS: u64 = FI_FENCE | FI_TRIGGER | FI_MULTICAST | FI_COMMIT_COMPLETE;
pub const TX_OP_FLAGS: u64 = FI_COMPLETION
    | FI_INJECT
    | FI_INJECT_COMPLETE
    | FI_TRANSMIT_COMPLETE
    | FI_DELIVERY_COMPLETE
    | FI_MATCH_COMPLETE;
pub const RX_OP_FLAGS: u64 = FI_COMPLETION | FI_MULTI_RECV;

const MESSAGES: u64 = FI_MSG | FI_TAGGED;
const ONE_SIDED: u64 = FI_RMA | FI_ATOMIC;
const ONE_SIDED_DIRECTIONS: u64 = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
/// These change what calls mean, or cost time, so they are granted only if they are asked for.
const ON_REQUEST: u64 = FI_DIRECTED_RECV | FI_SOURCE | FI_MULTI_RECV;
const REACH: u64 = FI_LOCAL_COMM | FI_REMOTE_COMM;
const TX_CAPS: u64 = MESSAGES | ONE_SIDED | FI_SEND | FI_READ | FI_WRITE;
const RX_CAPS: u64 = MESSAGES | ONE_SIDED | ON_REQUEST | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE;
const CAPS: u64 = TX_CAPS | RX_CAPS | REACH;
const MR_MODE: i32 = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;

/// A write may pass an earlier read, and a long message moves after later requests.
const ORDER: u64 = FI_ORDER_SAS
    | FI_ORDER_SAW
    | FI_ORDER_RAR
    | FI_ORDER_RAW
    | FI_ORDER_RMA_RAR
    | FI_ORDER_RMA_RAW
    | FI_ORDER_ATOMIC_RAR
    | FI_ORDER_ATOMIC_RAW
    | FI_ORDER_ATOMIC_WAR
    | FI_ORDER_ATOMIC_WAW;
/// It does not hold with relaxed ordering, which is not known until the card is open.
pub const WRITE_ORDER: u64 = FI_ORDER_WAW | FI_ORDER_RMA_WAW;

/// An `fi_info` by value. In hints, a part that was NULL is all zeros, which asks for nothing.
#[derive(Clone, Copy)]
pub struct Attributes {
    pub info: fi_info,
    pub tx: fi_tx_attr,
    pub rx: fi_rx_attr,
    pub ep: fi_ep_attr,
    pub domain: fi_domain_attr,
}

/// Refuses the hints unless `$offered` covers each field's value.
macro_rules! require {
    ($hints:expr, $($part:ident.$field:ident $test:tt $offered:expr),* $(,)?) => {$(
        let asked = $hints.$part.$field;
        if !require!(@ asked $test $offered) {
            let name = concat!(stringify!($part), ".", stringify!($field));
            return Err(format!("{name} is {asked:#x}, and cxpmd offers {:#x}", $offered));
        }
    )*};
    (@ $asked:ident <= $offered:expr) => { $asked <= $offered };
    (@ $asked:ident in $offered:expr) => { $asked & !$offered == 0 };
    (@ $asked:ident == $offered:expr) => { $asked == 0 || $asked == $offered };
}

/// Whether the application can take the MR modes that RMA needs. No hints at all allow any mode.
fn takes_mr_mode(hints: Option<&Attributes>) -> bool {
    hints
        .is_none_or(|it| it.domain.mr_mode == FI_MR_BASIC || it.domain.mr_mode & MR_MODE == MR_MODE)
}

/// The capabilities that are asked for, with the defaults that libfabric gives those left out.
pub fn grant(asked: u64, can_do_rma: bool) -> u64 {
    let mut caps = asked | REACH;
    if caps & (MESSAGES | ONE_SIDED) == 0 {
        caps |= if can_do_rma { MESSAGES | ONE_SIDED } else { MESSAGES };
    }
    for (kinds, directions) in [(MESSAGES, FI_SEND | FI_RECV), (ONE_SIDED, ONE_SIDED_DIRECTIONS)] {
        if caps & kinds != 0 && caps & directions == 0 {
            caps |= directions;
        }
    }
    caps
}

fn or<T: PartialEq + Default>(asked: T, default: T) -> T {
    if asked == T::default() { default } else { asked }
}

/// The attributes that meet `hints`, with null pointers, or why there are none. `blank` is all zeros.
pub fn meet(hints: Option<&Attributes>, blank: Attributes) -> Result<Attributes, String> {
    let can_do_rma = takes_mr_mode(hints);
    let hints = hints.unwrap_or(&blank);
    let caps = grant(hints.info.caps | hints.tx.caps | hints.rx.caps, can_do_rma);
    let has_rma = caps & ONE_SIDED != 0;
    if has_rma && !can_do_rma {
        return Err(
            "RMA and atomics need FI_MR_VIRT_ADDR, FI_MR_ALLOCATED and FI_MR_PROV_KEY".into()
        );
    }
    let max_msg_size = if caps & FI_RMA != 0 { MAX_RMA } else { MAX_MESSAGE };
    let ordered_size = if has_rma { max_msg_size } else { 0 };
    let write_order = (hints.tx.msg_order | hints.rx.msg_order) & WRITE_ORDER;
    let atomic_size = ordered_size.min(size_of::<u64>());
    let waw_size = if write_order == 0 { atomic_size } else { ordered_size };
    require!(
        hints,
        info.caps in CAPS,
        info.addr_format == FI_FORMAT_UNSPEC,
        tx.caps in CAPS,
        tx.op_flags in TX_OP_FLAGS,
        tx.msg_order in ORDER | WRITE_ORDER,
        tx.comp_order in 0_u64,
        tx.inject_size <= MAX_PAYLOAD,
        tx.iov_limit <= 1,
        tx.rma_iov_limit <= 1,
        rx.caps in CAPS,
        rx.op_flags in RX_OP_FLAGS,
        rx.msg_order in ORDER | WRITE_ORDER,
        rx.comp_order in 0_u64,
        rx.iov_limit <= 1,
        ep.r#type == FI_EP_RDM,
        ep.protocol == FI_PROTO_UNSPEC,
        ep.protocol_version <= u32::from(wire::VERSION),
        ep.max_msg_size <= max_msg_size,
        ep.max_order_raw_size <= ordered_size,
        ep.max_order_war_size <= atomic_size,
        ep.max_order_waw_size <= waw_size,
        ep.tx_ctx_cnt <= 1,
        ep.rx_ctx_cnt <= 1,
        ep.auth_key_size == 0,
        domain.data_progress == FI_PROGRESS_MANUAL,
        domain.av_type <= FI_AV_TABLE,
        domain.cq_data_size <= size_of::<u32>(),
        domain.max_ep_tx_ctx <= 1,
        domain.max_ep_rx_ctx <= 1,
        domain.max_ep_stx_ctx == 0,
        domain.max_ep_srx_ctx == 0,
        domain.mr_iov_limit <= 1,
        domain.caps in REACH,
        domain.auth_key_size == 0,
        domain.mr_key_size <= size_of::<u64>(),
        domain.ep_cnt <= ENDPOINTS,
        domain.tx_ctx_cnt <= ENDPOINTS,
        domain.rx_ctx_cnt <= ENDPOINTS,
        domain.mr_cnt <= MEMORY_REGIONS,
        domain.max_err_data <= MAX_ERROR_TEXT,
    );
    // No queue here has a fixed size, so any size that is asked for is met.
    let at_least = |asked: usize, default| asked.max(default);
    let objects = |asked| at_least(asked, 1024);
    let msg_order = ORDER | write_order;
    Ok(Attributes {
        info: fi_info { caps, ..blank.info },
        tx: fi_tx_attr {
            caps: caps & TX_CAPS,
            op_flags: hints.tx.op_flags,
            msg_order,
            inject_size: MAX_PAYLOAD,
            size: at_least(hints.tx.size, 128),
            iov_limit: 1,
            rma_iov_limit: has_rma.into(),
            ..blank.tx
        },
        rx: fi_rx_attr {
            caps: caps & RX_CAPS,
            op_flags: hints.rx.op_flags,
            msg_order,
            size: at_least(hints.rx.size, 1 << 16),
            iov_limit: 1,
            ..blank.rx
        },
        ep: fi_ep_attr {
            r#type: FI_EP_RDM,
            protocol_version: wire::VERSION.into(),
            max_msg_size,
            max_order_raw_size: ordered_size,
            max_order_war_size: atomic_size,
            max_order_waw_size: waw_size,
            // Alternating bits say that any mask may be used.
            mem_tag_format: or(hints.ep.mem_tag_format, 0xaaaa_aaaa_aaaa_aaaa),
            tx_ctx_cnt: 1,
            rx_ctx_cnt: 1,
            ..blank.ep
        },
        domain: fi_domain_attr {
            threading: or(hints.domain.threading, FI_THREAD_SAFE),
            control_progress: or(hints.domain.control_progress, FI_PROGRESS_AUTO),
            data_progress: FI_PROGRESS_MANUAL,
            resource_mgmt: FI_RM_ENABLED,
            av_type: hints.domain.av_type,
            mr_mode: match hints.domain.mr_mode {
                FI_MR_BASIC => FI_MR_BASIC,
                _ if has_rma => MR_MODE,
                _ => 0,
            },
            mr_key_size: at_least(hints.domain.mr_key_size, size_of::<u32>()),
            cq_data_size: size_of::<u32>(),
            cq_cnt: objects(hints.domain.cq_cnt),
            cntr_cnt: objects(hints.domain.cntr_cnt),
            ep_cnt: ENDPOINTS,
            tx_ctx_cnt: ENDPOINTS,
            rx_ctx_cnt: ENDPOINTS,
            max_ep_tx_ctx: 1,
            max_ep_rx_ctx: 1,
            mr_iov_limit: 1,
            caps: REACH,
            max_err_data: MAX_ERROR_TEXT,
            mr_cnt: MEMORY_REGIONS,
            ..blank.domain
        },
    })
}

/// The endpoints for which even a VF has queue pairs, at the default number of DCIs.
const ENDPOINTS: usize = 64;
/// Half of the IOMMU maps that VFIO allows by default. Transfers need some too.
const MEMORY_REGIONS: usize = 1 << 15;
