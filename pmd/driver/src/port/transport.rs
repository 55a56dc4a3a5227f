//! The transport domain, and the TISes in it.

use std::sync::Arc;

use cxpmd_prm::{
    Opcode, alloc_transport_domain_in, alloc_transport_domain_out, create_tis_in, create_tis_out,
    dealloc_transport_domain_in, destroy_tis_in, tisc,
};

use crate::control::{Control, Object, ObjectBuilder};
use crate::error::Result;
use crate::firmware::Command;

pub(crate) fn create_domain(control: &Control) -> Result<Arc<Object>> {
    ObjectBuilder::new(
        Command::new(Opcode::ALLOC_TRANSPORT_DOMAIN, alloc_transport_domain_in::BYTES),
        Command::new(Opcode::DEALLOC_TRANSPORT_DOMAIN, dealloc_transport_domain_in::BYTES),
    )
    .numbered(
        alloc_transport_domain_out::TRANSPORT_DOMAIN,
        dealloc_transport_domain_in::TRANSPORT_DOMAIN,
    )
    .create(control)
}

/// A TIS (transport interface send), which each SQ must name.
pub(crate) fn create_tis(domain: &Arc<Object>) -> Result<Arc<Object>> {
    let create = Command::new(Opcode::CREATE_TIS, create_tis_in::BYTES)
        .with(create_tis_in::CTX.field(tisc::TRANSPORT_DOMAIN), domain.number());
    ObjectBuilder::new(create, Command::new(Opcode::DESTROY_TIS, destroy_tis_in::BYTES))
        .numbered(create_tis_out::TISN, destroy_tis_in::TISN)
        .needs(domain)
        .create(domain.control())
}
