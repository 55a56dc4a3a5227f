//! Device strings: a PCI address or `emu`, then `,key=value` options.

use std::str::FromStr;

use cxpmd_vfio::Host;

use crate::rdma::Network;
use crate::{Error, NicOptions, PagePolicy, PciAddress, Result};

const MODEL: &str = "emu";
const MAX_LEN: usize = 64 << 10;
/// A queue pair's number has 24 bits.
const MAX_QP: usize = 1 << 24;
/// The options that any device takes.
const KEYS: [&str; 10] = [
    "mac",
    "ip",
    "gateway",
    "vlan",
    "roce_mtu",
    "dc_max_reads",
    "neighbours",
    "max_qp",
    "blueflame",
    "relaxed_ordering",
];
/// The options that may be given several times.
const REPEATABLE: [&str; 2] = ["ip", "gateway"];

/// A device to open, parsed from a device string such as `0000:3b:00.0` or `emu,gen=64`.
/// The string has the form of DPDK's devargs.
#[doc(alias("rte_devargs", "rte_devargs_parse", "devargs"))]
#[derive(Clone, Debug)]
pub struct DeviceSpec {
    pub(crate) target: Target,
    /// The options to start it with.
    pub options: NicOptions,
}

#[derive(Clone, Debug)]
pub(crate) enum Target {
    Card(PciAddress),
    #[cfg(feature = "emu")]
    Model(Box<cxpmd_emu::Options>),
}

impl DeviceSpec {
    /// The ConnectX functions on vfio-pci that this process was given, for a program that has no
    /// device string: those that Kubernetes's SR-IOV device plug-in names in `PCIDEVICE_*` or,
    /// without such a variable, those whose node the process may open. It is an error if there is
    /// none: the model is used only when it is named.
    pub fn discover() -> Result<Vec<Self>> {
        let host = Host::system();
        let functions = host.given_functions();
        if !functions.is_empty() {
            return Ok(functions.iter().map(|function| function.address().into()).collect());
        }
        let which = if host.allocated_functions().is_some() {
            " that PCIDEVICE_* names"
        } else {
            // If some are bound, say why the first cannot be opened.
            host.vfio_functions().iter().try_for_each(|function| host.check_access(function))?;
            ""
        };
        Err(Error::Config(format!(
            "no device was named, and no ConnectX function{which} is bound to vfio-pci; run \
             `cx-tool doctor`, or name the device `{MODEL}` to use the software model"
        )))
    }

    /// The card's address, or `None` for the model.
    pub fn address(&self) -> Option<PciAddress> {
        match self.target {
            Target::Card(address) => Some(address),
            #[cfg(feature = "emu")]
            Target::Model(_) => None,
        }
    }

    /// The model's options, or `None` for a card.
    #[cfg(feature = "emu")]
    pub fn model_options(&self) -> Option<&cxpmd_emu::Options> {
        match &self.target {
            Target::Card(_) => None,
            Target::Model(options) => Some(options),
        }
    }

    /// Keeps the model from overwriting its `tx_pcap=` file until the program begins `outputs`, so
    /// that a failure later in start-up leaves an existing file intact. It has no effect on a card.
    #[cfg(feature = "emu")]
    pub fn defer_outputs(&mut self, outputs: &cxpmd_emu::wire::PendingOutputs) {
        if let Target::Model(options) = &mut self.target {
            options.defer_outputs(outputs);
        }
    }

    #[cfg(feature = "emu")]
    fn model() -> Result<Self> {
        let mut options = NicOptions::default();
        options.pages = PagePolicy::PreferHuge;
        Ok(Self { target: Target::Model(Box::default()), options })
    }

    #[cfg(not(feature = "emu"))]
    fn model() -> Result<Self> {
        Err(Error::Config("this program was built without the model (feature `emu`)".into()))
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let switch = || is_on(value).map_err(|why| format!("{key}={value}: {why}"));
        match key {
            "mac" => {
                let mac = value.parse().map_err(|error| format!("mac={value}: {error}"))?;
                self.options.mac = Some(mac);
                // The model gets it as its permanent address, so that its traffic generator and its
                // switch use the same one.
                self.set_on_model(key, &mac.to_string()).unwrap_or(Ok(()))
            }
            "ip" | "gateway" | "vlan" | "roce_mtu" | "dc_max_reads" | "neighbours" => {
                set_network(&mut self.options.network, key, value)
                    .map_err(|why| format!("{key}={value}: {why}"))
            }
            "blueflame" => switch().map(|on| self.options.blueflame = on),
            "relaxed_ordering" => switch().map(|on| self.options.relaxed_ordering = on),
            "max_qp" => {
                let count = value.parse().ok().filter(|count| (1..=MAX_QP).contains(count));
                let count =
                    count.ok_or_else(|| format!("{key}={value}: expected 1 to {MAX_QP}"))?;
                self.options.max_qp = Some(count);
                Ok(())
            }
            _ if self.options.tuning.set(key, value).map_err(|error| error.to_string())? => Ok(()),
            _ => self.set_on_model(key, value).unwrap_or_else(|| {
                let known = [&KEYS, crate::Tuning::KEYS].concat().join(", ");
                Err(format!("{key}={value}: unknown option; a card takes {known}"))
            }),
        }
    }

    /// `None` for a card.
    #[cfg_attr(not(feature = "emu"), expect(unused_variables))]
    fn set_on_model(&mut self, key: &str, value: &str) -> Option<Result<(), String>> {
        match &mut self.target {
            Target::Card(_) => None,
            #[cfg(feature = "emu")]
            Target::Model(options) => {
                Some(options.set(key, value).map_err(|error| error.to_string()))
            }
        }
    }
}

fn is_on(value: &str) -> Result<bool, String> {
    match value.to_ascii_lowercase().as_str() {
        "1" | "on" => Ok(true),
        "0" | "off" => Ok(false),
        _ => Err("expected on or off".into()),
    }
}

fn set_network(network: &mut Network, key: &str, value: &str) -> Result<(), String> {
    match key {
        "ip" => network.addresses.push(value.parse().map_err(|error: Error| error.to_string())?),
        "gateway" => network.gateways.push(value.parse().map_err(|_| "expected an IP address")?),
        "vlan" => network.vlan = Some(value.parse().map_err(|_| "expected 0 to 4094")?),
        "roce_mtu" => network.roce_mtu = value.parse().map_err(|_| "expected 256 to 4096")?,
        "dc_max_reads" => network.dc_max_reads = value.parse().map_err(|_| "expected 1 to 128")?,
        _ => network.neighbour_discovery = is_on(value)?,
    }
    Ok(())
}

impl From<PciAddress> for DeviceSpec {
    fn from(address: PciAddress) -> Self {
        let mut options = NicOptions::default();
        options.pages = PagePolicy::RequireHuge;
        Self { target: Target::Card(address), options }
    }
}

impl FromStr for DeviceSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.len() > MAX_LEN {
            return Err(Error::Config(format!("a device string is over {MAX_LEN} bytes long")));
        }
        let refuse = |why: String| Error::Config(format!("device {text:?}: {why}"));
        let mut parts = text.split(',').map(str::trim);
        let name = parts.next().unwrap_or_default();
        let mut spec = if name.eq_ignore_ascii_case(MODEL) {
            Self::model()?
        } else {
            let expected =
                |_| refuse(format!("expected a PCI address such as 0000:3b:00.0, or {MODEL}"));
            name.parse::<PciAddress>().map_err(expected)?.into()
        };
        let mut seen = Vec::new();
        for option in parts.filter(|option| !option.is_empty()) {
            let pair = option.split_once('=').map(|(key, value)| (key.trim(), value.trim()));
            let (key, value) =
                pair.ok_or_else(|| refuse(format!("{option:?} is not key=value")))?;
            if seen.contains(&key) && !REPEATABLE.contains(&key) {
                return Err(refuse(format!("{key} is given twice")));
            }
            seen.push(key);
            spec.set(key, value).map_err(refuse)?;
        }
        spec.options.network.check().map_err(|error| refuse(error.to_string()))?;
        Ok(spec)
    }
}
