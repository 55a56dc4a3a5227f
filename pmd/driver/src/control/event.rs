//! What the card tells the driver unasked.

use cxpmd_prm::{EventType, PortChange, eqe, eqe_cq_err, eqe_page_req, eqe_qp_srq};

use crate::Failure;
use crate::firmware::{Eqe, PageRequest};

/// Something that happened to a device.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The link came up.
    LinkUp,
    /// The link went down.
    LinkDown,
    /// The card has stopped working.
    Failed(Failure),
    /// A completion queue overran, or could not be written.
    #[non_exhaustive]
    CompletionQueueError {
        /// The firmware's number for it.
        number: u32,
        /// 1 for an overrun, 2 for an access violation.
        syndrome: u8,
    },
    /// A work queue has entered its error state.
    #[non_exhaustive]
    WorkQueueError {
        /// The firmware's number for it.
        number: u32,
    },
}

pub(super) enum Decoded {
    Pages(PageRequest),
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
        EventType::CQ_ERROR => Event::CompletionQueueError {
            number: eqe_cq_err::CQN.get32(data),
            syndrome: eqe_cq_err::SYNDROME.get(data) as u8,
        },
        EventType::WQ_CATAS_ERROR | EventType::WQ_INVAL_REQ_ERROR | EventType::WQ_ACCESS_ERROR => {
            Event::WorkQueueError { number: eqe_qp_srq::QP_SRQ_N.get32(data) }
        }
        _ => return None,
    };
    Some(Decoded::Public(event))
}
