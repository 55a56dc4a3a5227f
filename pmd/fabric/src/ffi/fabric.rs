//! The provider's entry point, and the fabric.

use std::sync::Arc;

use tracing::Level;

use super::{Object, absent, basic_ops, check_childless, domain, eq, info, status, waiting};
use crate::abi::*;
use crate::error::Result;
use crate::offer::NAME;

/// libfabric passes over a provider if the application asks for a newer API than this.
const NEWEST_API: u32 = version(2, 1);

/// libfabric writes to the `context` of this.
static mut PROVIDER: fi_provider = fi_provider {
    version: version(0, 1),
    fi_version: NEWEST_API,
    context: [0; _],
    name: NAME.as_ptr(),
    getinfo: info::getinfo,
    fabric: open,
    cleanup,
};

/// What libfabric calls when it has loaded the library.
#[unsafe(no_mangle)]
pub extern "C" fn fi_prov_ini() -> *mut fi_provider {
    let level = match std::env::var("FI_LOG_LEVEL").unwrap_or_default().to_lowercase().as_str() {
        "debug" => Level::DEBUG,
        "info" => Level::INFO,
        _ => Level::WARN,
    };
    // The library has a `tracing` of its own, so only a second call finds a subscriber.
    let _ = tracing_subscriber::fmt().with_writer(std::io::stderr).with_max_level(level).try_init();
    &raw mut PROVIDER
}

/// The card stops with the last domain, or else with the process.
extern "C" fn cleanup() {}

/// Each domain and EQ holds a reference to the token.
pub struct Fabric(pub Arc<()>);

impl Object for Fabric {
    type C = fid_fabric;
    const CLASS: usize = FI_CLASS_FABRIC;

    fn check_unused(&self) -> Result<()> {
        check_childless(&self.0, "close the fabric's domains and event queues first")
    }
}

static FID_OPS: fi_ops = basic_ops::<Fabric>();
static OPS: fi_ops_fabric = fi_ops_fabric {
    size: size_of::<fi_ops_fabric>(),
    domain: domain::open,
    passive_ep: absent,
    eq_open: eq::open,
    wait_open: absent,
    trywait: waiting::trywait,
    domain2: None,
};

unsafe extern "C" fn open(
    _: *mut fi_fabric_attr,
    out: *mut *mut fid_fabric,
    context: Pointer,
) -> i32 {
    status(|| {
        // libfabric sets the version.
        let c = fid_fabric { fid: Fabric::fid(context, &FID_OPS), ops: &OPS, api_version: 0 };
        // SAFETY: the contract.
        unsafe { Fabric(Arc::default()).publish(c, out) };
        Ok(())
    })
}
