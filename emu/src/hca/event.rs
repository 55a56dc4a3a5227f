//! Events, and their encoding as EQEs.

use cxpmd_prm::{
    CqErrorSyndrome, EventQueueType, EventType, GeneralSubtype, ModuleError, ModuleStatus,
    PortChange, eqe, eqe_cmd, eqe_comp, eqe_cq_err, eqe_dct, eqe_page_req, eqe_port_module,
    eqe_port_state, eqe_qp_srq, eqe_temp_warning,
};

use crate::port::PORT_NUMBER;
use crate::port::cage::MODULE_NUMBER;

/// Something to tell the driver.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Event {
    /// An armed CQ has a completion. It goes to the CQ's own EQ.
    Completion {
        eq: u32,
        cq: u32,
    },
    CqError {
        cq: u32,
        syndrome: CqErrorSyndrome,
    },
    /// The command in this slot has been answered.
    CommandDone(usize),
    PageRequest(i32),
    /// A page request for another function, or word that all of its pages are free.
    OthersPages {
        function: u16,
        count: i32,
        releases_all: bool,
    },
    Port(PortChange),
    Module(ModuleStatus, Option<ModuleError>),
    /// The chip's sensor and the module's are too hot.
    Overheat,
    SlotPower,
    /// About a QP or an SRQ.
    Queue(EventType, u32),
    Dct(EventType, u32),
    /// An EQ was armed. This writes no EQE, and raises the interrupt if unread ones are left.
    Armed {
        eq: u32,
    },
}

impl Event {
    pub fn encode(self) -> [u8; eqe::BYTES] {
        let mut entry = [0; eqe::BYTES];
        let data = eqe::DATA.of_mut(&mut entry);
        let kind = match self {
            Self::Completion { cq, .. } => {
                eqe_comp::CQN.set(data, cq);
                EventType::COMP
            }
            Self::CqError { cq, syndrome } => {
                eqe_cq_err::CQN.set(data, cq);
                eqe_cq_err::SYNDROME.set(data, syndrome);
                EventType::CQ_ERROR
            }
            Self::CommandDone(slot) => {
                eqe_cmd::VECTOR.set(data, 1u32 << slot);
                EventType::CMD
            }
            Self::PageRequest(count) => {
                eqe_page_req::NUM_PAGES.set(data, count.cast_unsigned());
                EventType::PAGE_REQUEST
            }
            Self::OthersPages { function, count, releases_all } => {
                eqe_page_req::FUNC_ID.set(data, function);
                eqe_page_req::NUM_PAGES.set(data, count.cast_unsigned());
                eqe_page_req::RELEASE_ALL.set(data, releases_all);
                EventType::PAGE_REQUEST
            }
            Self::Port(change) => {
                eqe_port_state::PORT.set(data, PORT_NUMBER);
                eqe::SUB_TYPE.set(&mut entry, change);
                EventType::PORT_CHANGE
            }
            Self::Module(status, fault) => {
                eqe_port_module::MODULE.set(data, MODULE_NUMBER);
                eqe_port_module::MODULE_STATUS.set(data, status);
                eqe_port_module::ERROR_TYPE.set(data, fault.unwrap_or_default());
                EventType::PORT_MODULE_EVENT
            }
            Self::Overheat => {
                eqe_temp_warning::SENSOR_WARNING_LSB.set(data, 1u8);
                eqe_temp_warning::SENSOR_WARNING_MSB.set(data, 1u64 << MODULE_NUMBER);
                EventType::TEMP_WARN_EVENT
            }
            Self::SlotPower => {
                eqe::SUB_TYPE.set(&mut entry, GeneralSubtype::PCI_POWER_CHANGE_EVENT);
                EventType::GENERAL_EVENT
            }
            Self::Queue(kind, number) => {
                eqe_qp_srq::QP_SRQ_N.set(data, number);
                kind
            }
            Self::Dct(kind, number) => {
                eqe_qp_srq::TYPE.set(data, EventQueueType::DCT);
                eqe_dct::DCTN.set(data, number);
                kind
            }
            Self::Armed { .. } => return entry,
        };
        eqe::TYPE.set(&mut entry, kind);
        entry
    }
}
