//! Objects that are nothing but a number: UARs, and protection, transport and XRC domains.

use cxpmd_prm::{
    Opcode, alloc_pd_out, alloc_transport_domain_out, alloc_uar_out, alloc_xrcd_out, cmd_hca_cap,
    dealloc_pd_in, dealloc_transport_domain_in, dealloc_uar_in, dealloc_xrcd_in,
};

use crate::hca::Hca;
use crate::hca::command::{Command, Outcome};
use crate::hca::dispatch::{HandlerWith, Needs};
use crate::hca::objects::{Kind, Object, Table};

const SYNDROME_PD_HAS_KEYS: u32 = 0x31b635;
const SYNDROME_PD_HAS_OTHER_OBJECTS: u32 = 0xef0c8a;

/// A page of doorbells. Its number is its place in the BAR.
pub(crate) struct Uar;

impl Object for Uar {
    const KIND: Kind = Kind::Uar;
}

/// Memory keys work only for queues of the same PD.
struct Pd;

impl Object for Pd {
    const KIND: Kind = Kind::Pd;
}

/// Groups the Ethernet senders and receivers that count as one for loopback.
struct TransportDomain;

impl Object for TransportDomain {
    const KIND: Kind = Kind::TransportDomain;
}

/// The model has no XRC transport, but Linux names such a domain in every QP.
struct Xrcd;

impl Object for Xrcd {
    const KIND: Kind = Kind::Xrcd;
}

#[derive(Default)]
pub(crate) struct Domains {
    pub uars: Table<Uar>,
    pds: Table<Pd>,
    transport_domains: Table<TransportDomain>,
    xrcds: Table<Xrcd>,
}

pub(super) const COMMANDS: &[HandlerWith<Domains>] = &[
    (Opcode::ALLOC_UAR, Needs::InitHca, alloc_uar),
    (Opcode::DEALLOC_UAR, Needs::InitHca, |domains, hca, command| {
        hca.objects.destroy(&mut domains.uars, command.only(dealloc_uar_in::UAR)?).map(drop)
    }),
    (Opcode::ALLOC_PD, Needs::InitHca, alloc_pd),
    (Opcode::DEALLOC_PD, Needs::InitHca, dealloc_pd),
    (Opcode::ALLOC_XRCD, Needs::InitHca, |domains, hca, command| {
        command.finish()?;
        let limit = hca.capabilities.limit(cmd_hca_cap::LOG_MAX_XRCD);
        command.reply(
            alloc_xrcd_out::XRCD,
            hca.objects.create(&mut domains.xrcds, Xrcd, limit, Vec::new())?,
        )
    }),
    (Opcode::DEALLOC_XRCD, Needs::InitHca, |domains, hca, command| {
        hca.objects.destroy(&mut domains.xrcds, command.only(dealloc_xrcd_in::XRCD)?).map(drop)
    }),
    (Opcode::ALLOC_TRANSPORT_DOMAIN, Needs::Ethernet, alloc_transport_domain),
    (Opcode::DEALLOC_TRANSPORT_DOMAIN, Needs::Ethernet, |domains, hca, command| {
        let number = command.only(dealloc_transport_domain_in::TRANSPORT_DOMAIN)?;
        hca.objects.destroy(&mut domains.transport_domains, number).map(drop)
    }),
];

fn alloc_uar(domains: &mut Domains, hca: &mut Hca, command: &mut Command) -> Outcome {
    command.finish()?;
    let pages = hca.profile.pci.bar_len >> hca.capabilities.uar_shift();
    let limit = pages.saturating_sub(Kind::Uar.numbers().start.into());
    command
        .reply(alloc_uar_out::UAR, hca.objects.create(&mut domains.uars, Uar, limit, Vec::new())?)
}

fn alloc_pd(domains: &mut Domains, hca: &mut Hca, command: &mut Command) -> Outcome {
    command.finish()?;
    let limit = hca.capabilities.limit(cmd_hca_cap::LOG_MAX_PD);
    command.reply(alloc_pd_out::PD, hca.objects.create(&mut domains.pds, Pd, limit, Vec::new())?)
}

fn dealloc_pd(domains: &mut Domains, hca: &mut Hca, command: &mut Command) -> Outcome {
    let pd = command.only(dealloc_pd_in::PD)?;
    hca.objects.get(&domains.pds, pd)?;
    hca.objects.destroy(&mut domains.pds, pd).map(drop).map_err(|refusal| {
        let has_keys = hca.mkeys.iter().any(|(_, key)| key.pd() == pd);
        refusal.with_syndrome(if has_keys {
            SYNDROME_PD_HAS_KEYS
        } else {
            SYNDROME_PD_HAS_OTHER_OBJECTS
        })
    })
}

fn alloc_transport_domain(domains: &mut Domains, hca: &mut Hca, command: &mut Command) -> Outcome {
    command.finish()?;
    let limit = hca.capabilities.limit(cmd_hca_cap::LOG_MAX_TRANSPORT_DOMAIN);
    let number =
        hca.objects.create(&mut domains.transport_domains, TransportDomain, limit, Vec::new())?;
    command.reply(alloc_transport_domain_out::TRANSPORT_DOMAIN, number)
}
