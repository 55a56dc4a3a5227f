//! Asynchronous events: what an EQE means.

use cxpmd_prm::{
    EventQueueType, EventType, GeneralSubtype, PortChange, eqe, eqe_cq_err, eqe_dct, eqe_page_req,
    eqe_qp_srq,
};

use super::notices::{self, ModuleFault, SlotPower};
use super::watch::Subject;
use crate::error::{Failure, HealthReport};
use crate::firmware::{Eqe, PageRequest};
use crate::status;

/// Something that happened to a device.
#[doc(alias("ibv_async_event", "rte_eth_event_type", "EQE"))]
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The link came up.
    #[doc(alias = "IBV_EVENT_PORT_ACTIVE")]
    LinkUp,
    /// The link went down.
    #[doc(alias = "IBV_EVENT_PORT_ERR")]
    LinkDown,
    /// The card has stopped working.
    #[doc(alias = "IBV_EVENT_DEVICE_FATAL")]
    Failed(Failure),
    /// The firmware has noted an error, such as too much heat, and asks for no reset: the card
    /// goes on working. One that the health buffer holds already is a receiver's first event.
    HealthWarning(HealthReport),
    /// The kernel wants the function back, because it is being unbound or removed, as when a PF's
    /// VFs are. It still works, and whoever asked waits until it is closed. This comes once.
    #[doc(alias("RTE_ETH_EVENT_INTR_RMV", "RTE_DEV_EVENT_REMOVE", "VFIO_PCI_REQ_IRQ_INDEX"))]
    ReleaseRequested,
    /// A completion queue overran, or could not be written.
    #[doc(alias = "IBV_EVENT_CQ_ERR")]
    #[non_exhaustive]
    CompletionQueueError {
        /// The firmware's number for it.
        number: u32,
        /// 1 for an overrun, 2 for an access violation.
        syndrome: u8,
    },
    /// A work queue has entered its error state.
    #[doc(alias = "IBV_EVENT_QP_FATAL")]
    #[non_exhaustive]
    WorkQueueError {
        /// The firmware's number for it.
        number: u32,
    },
    /// A shared receive queue has stopped working.
    #[doc(alias = "IBV_EVENT_SRQ_ERR")]
    #[non_exhaustive]
    ReceiveQueueError {
        /// The firmware's number for it.
        number: u32,
    },
    /// A request with a wrong key reached a DC target that had
    /// [asked to be told](crate::rdma::Dct::report_next_key_violation).
    #[non_exhaustive]
    KeyViolation {
        /// The target's [number](crate::rdma::Dct::number).
        target: u32,
    },
    /// A DC target has no connection left, and takes no new one.
    #[non_exhaustive]
    TargetDrained {
        /// The target's [number](crate::rdma::Dct::number).
        target: u32,
    },
    /// A transceiver or cable was plugged in.
    #[non_exhaustive]
    ModulePlugged {
        /// The card's number for its cage.
        module: u8,
    },
    /// A transceiver or cable was pulled out.
    #[non_exhaustive]
    ModuleUnplugged {
        /// The card's number for its cage.
        module: u8,
    },
    /// A transceiver or cable was turned off.
    #[non_exhaustive]
    ModuleDisabled {
        /// The card's number for its cage.
        module: u8,
    },
    /// The firmware will not use a transceiver or cable.
    #[non_exhaustive]
    ModuleError {
        /// The card's number for its cage.
        module: u8,
        /// Why.
        fault: ModuleFault,
    },
    /// A sensor is above its warning threshold.
    #[non_exhaustive]
    HighTemperature {
        /// Whether the chip's is.
        chip: bool,
        /// Bit N is set if that of module N is.
        modules: u64,
    },
    /// The firmware has learnt what power the PCIe slot gives.
    SlotPower(SlotPower),
}

pub(super) fn log(device: &str, event: &Event) {
    match event {
        Event::LinkUp => status::report(device, format_args!("the link is up")),
        Event::LinkDown => status::report(device, format_args!("the link is down")),
        // Whoever uses the device gets these as errors, so they are no notices.
        Event::Failed(failure) => status::report(device, format_args!("{failure}")),
        Event::ReleaseRequested => {
            tracing::warn!("{device}: the kernel asks for the function back, and waits for it");
        }
        _ => tracing::debug!("{device}: {event:?}"),
    }
}

pub(super) enum Decoded {
    Pages(PageRequest),
    /// The slot's power has changed, and must be asked for.
    SlotPower,
    Public(Event),
}

pub(super) fn decode(entry: &Eqe) -> Option<Decoded> {
    let data = eqe::DATA.of(entry);
    let event = match EventType::read(eqe::TYPE, entry) {
        EventType::PAGE_REQUEST => {
            return Some(Decoded::Pages(PageRequest {
                function: eqe_page_req::FUNC_ID.get(data) as u16,
                count: eqe_page_req::NUM_PAGES.get32(data).cast_signed(),
            }));
        }
        EventType::PORT_CHANGE => match PortChange::read(eqe::SUB_TYPE, entry) {
            PortChange::ACTIVE => Event::LinkUp,
            PortChange::DOWN => Event::LinkDown,
            _ => return None,
        },
        EventType::PORT_MODULE_EVENT => notices::module_event(data)?,
        EventType::TEMP_WARN_EVENT => notices::temperature_event(data),
        EventType::GENERAL_EVENT => {
            let subtype = GeneralSubtype::read(eqe::SUB_TYPE, entry);
            return (subtype == GeneralSubtype::PCI_POWER_CHANGE_EVENT)
                .then_some(Decoded::SlotPower);
        }
        EventType::CQ_ERROR => Event::CompletionQueueError {
            number: eqe_cq_err::CQN.get32(data),
            syndrome: eqe_cq_err::SYNDROME.get(data) as u8,
        },
        EventType::WQ_CATAS_ERROR | EventType::WQ_INVAL_REQ_ERROR | EventType::WQ_ACCESS_ERROR => {
            Event::WorkQueueError { number: eqe_qp_srq::QP_SRQ_N.get32(data) }
        }
        EventType::SRQ_CATAS_ERROR => {
            Event::ReceiveQueueError { number: eqe_qp_srq::QP_SRQ_N.get32(data) }
        }
        EventType::DCT_KEY_VIOLATION => Event::KeyViolation { target: eqe_dct::DCTN.get32(data) },
        EventType::DCT_DRAINED => Event::TargetDrained { target: eqe_dct::DCTN.get32(data) },
        _ => return None,
    };
    Some(Decoded::Public(event))
}

/// The queue or target that an event is about, and the event's type.
pub(super) fn subject(entry: &Eqe) -> Option<(Subject, EventType)> {
    let (kind, data) = (EventType::read(eqe::TYPE, entry), eqe::DATA.of(entry));
    let subject = match kind {
        EventType::DCT_DRAINED => Subject::Queue(EventQueueType::DCT, eqe_dct::DCTN.get32(data)),
        EventType::WQ_CATAS_ERROR
        | EventType::WQ_INVAL_REQ_ERROR
        | EventType::WQ_ACCESS_ERROR
        | EventType::SRQ_LAST_WQE => Subject::Queue(
            EventQueueType::read(eqe_qp_srq::TYPE, data),
            eqe_qp_srq::QP_SRQ_N.get32(data),
        ),
        EventType::SRQ_CATAS_ERROR => Subject::Srq(eqe_qp_srq::QP_SRQ_N.get32(data)),
        EventType::CQ_ERROR => Subject::Cq(eqe_cq_err::CQN.get32(data)),
        _ => return None,
    };
    Some((subject, kind))
}
