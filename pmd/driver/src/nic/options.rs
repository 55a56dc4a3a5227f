//! How to start a function.

use std::time::Duration;

use cxpmd_mem::PagePolicy;

use crate::eth::Tuning;
use crate::port::MacAddress;
use crate::rdma::Network;
use crate::trace::CommandTrace;

/// How to start a function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NicOptions {
    /// The pages for rings, pools and the firmware.
    pub pages: PagePolicy,
    /// How many queue pairs the firmware is to prepare for, as far as it can. Each costs it some
    /// host memory. The default is 131,072.
    pub max_qp: Option<usize>,
    /// The address to receive at, in place of the function's own.
    pub mac: Option<MacAddress>,
    /// Its IP addresses, routers and VLAN.
    pub network: Network,
    /// How long a command may take. The default is what the firmware states, or a minute.
    pub command_timeout: Option<Duration>,
    /// How long the firmware's health counter may stand still. The default is 6 seconds.
    pub health_timeout: Duration,
    /// A trace that gets every command, those of bring-up too.
    pub trace: Option<CommandTrace>,
    /// The formats of its queues, where [`PortConfig::tuning`](crate::PortConfig::tuning) leaves
    /// them open.
    pub tuning: Tuning,
    /// Whether to use BlueFlame: a WQE that is posted alone is written to the card in place of the
    /// doorbell. That saves the card a DMA read, and costs the CPU two fences and a copy. On a card
    /// it needs root. It is off by default.
    pub blueflame: bool,
    /// Whether to set the port up, as by default. If not, it stays as the last driver left it.
    pub enable_link: bool,
    /// Whether all RDMA memory, buffers included, gets
    /// [`Access::RELAXED_ORDERING`](crate::rdma::Access::RELAXED_ORDERING). It is off by default.
    #[doc(alias = "PCI_RELAXED_ORDERING")]
    pub relaxed_ordering: bool,
}

impl Default for NicOptions {
    fn default() -> Self {
        Self {
            pages: PagePolicy::default(),
            max_qp: None,
            mac: None,
            network: Network::default(),
            command_timeout: None,
            health_timeout: Duration::from_secs(6),
            trace: None,
            tuning: Default::default(),
            blueflame: false,
            enable_link: true,
            relaxed_ordering: false,
        }
    }
}
