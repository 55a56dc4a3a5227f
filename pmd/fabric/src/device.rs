//! The one function that a process owns, which all its domains share.

use std::sync::{Arc, Mutex, Weak};

use cxpmd::error::ErrorKind;
use cxpmd::rdma::{Rdma, RdmaLimits, TransportLimits};
use cxpmd::{Device, DeviceSpec, Error, Link, PagePolicy};

use crate::abi::FI_EBUSY;
use crate::error::{Result, refuse};
use crate::settings::Settings;
use crate::sync::lock;

/// A started function that has DC. It stops when the last domain closes.
#[derive(Debug)]
pub struct Card {
    pub(crate) rdma: Rdma,
    pub(crate) limits: RdmaLimits,
    pub(crate) dci: TransportLimits,
    /// Whether of two writes to the same bytes the earlier may land last.
    pub(crate) is_relaxed: bool,
    /// A child of `fork` has this value, but neither the driver's threads nor its memory.
    process: u32,
    _device: Device,
}

static CURRENT: Mutex<Weak<Card>> = Mutex::new(Weak::new());

/// Has domains use `device` for as long as the result lives, as a test with a stepped model needs.
pub fn use_device(device: Device) -> cxpmd::Result<Arc<Card>> {
    let card = Arc::new(Card::on(device)?);
    *lock(&CURRENT) = Arc::downgrade(&card);
    Ok(card)
}

impl Card {
    pub(crate) fn on(device: Device) -> cxpmd::Result<Self> {
        let rdma = device.rdma()?;
        let no_dc = || Error::config(ErrorKind::Unsupported, "the card has no DC transport");
        let limits = rdma.limits();
        let dci = limits.dci.ok_or_else(no_dc)?;
        let is_relaxed = rdma.create_region(1, Default::default())?.is_relaxed();
        Ok(Self { limits, rdma, dci, is_relaxed, process: std::process::id(), _device: device })
    }

    fn own(current: &Weak<Self>) -> Option<Arc<Self>> {
        current.upgrade().filter(|card| card.process == std::process::id())
    }

    /// An error unless the process has a function or could try one. It opens nothing.
    pub(crate) fn check_any(settings: &Settings) -> cxpmd::Result<()> {
        if Self::own(&lock(&CURRENT)).is_some() { Ok(()) } else { candidates(settings).map(drop) }
    }

    /// The process's function, which is the first free one if it has none yet.
    pub(crate) fn take(settings: &Settings) -> Result<Arc<Self>> {
        let mut current = lock(&CURRENT);
        if let Some(card) = Self::own(&current) {
            return Ok(card);
        }
        let mut candidates = candidates(settings)?;
        for spec in &mut candidates {
            // The model gains nothing from hugepages, and each rank would warn that it has none.
            if spec.address().is_none() {
                spec.options.pages = PagePolicy::Ordinary;
            }
            let device = match Device::open(spec) {
                Err(error) if error.kind() == ErrorKind::Busy => {
                    tracing::debug!("{error}");
                    continue;
                }
                opened => opened?,
            };
            device.wait_for_link(Link::TRAINING_TIME)?;
            let card = Arc::new(Self::on(device)?);
            *current = Arc::downgrade(&card);
            return Ok(card);
        }
        let count = candidates.len();
        refuse(
            FI_EBUSY,
            format_args!(
                "all {count} functions are in use; each process needs a PF or a VF of its own"
            ),
        )
    }
}

fn candidates(settings: &Settings) -> cxpmd::Result<Vec<DeviceSpec>> {
    if settings.devices.is_empty() { DeviceSpec::discover() } else { Ok(settings.devices.clone()) }
}
