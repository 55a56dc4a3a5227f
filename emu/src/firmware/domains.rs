//! Objects that are nothing but a number: UARs, and protection, transport and XRC domains.

use cxpmd_prm::{
    Opcode, alloc_pd_out, alloc_transport_domain_out, alloc_uar_out, alloc_xrcd_out, cmd_hca_cap,
    dealloc_pd_in, dealloc_transport_domain_in, dealloc_uar_in, dealloc_xrcd_in,
};

use super::command::{Command, Outcome};
use super::{Handler, Needs};
use crate::card::Card;

const SYNDROME_PD_HAS_KEYS: u32 = 0x31b635;
const SYNDROME_PD_HAS_OTHER_OBJECTS: u32 = 0xef0c8a;

/// A page of doorbells. Its number is its place in the BAR.
pub(crate) struct Uar;
/// Memory keys work only for queues of the same protection domain.
pub(crate) struct Pd;
/// Groups the Ethernet senders and receivers that count as one for loopback.
pub(crate) struct TransportDomain;
/// The model has no XRC transport, but Linux names such a domain in every queue pair.
pub(crate) struct Xrcd;

pub(super) const COMMANDS: &[Handler] = &[
    (Opcode::ALLOC_UAR, Needs::InitHca, alloc_uar),
    (Opcode::DEALLOC_UAR, Needs::InitHca, |card, command| {
        card.objects.destroy::<Uar>(command.only(dealloc_uar_in::UAR)?).map(drop)
    }),
    (Opcode::ALLOC_PD, Needs::InitHca, alloc_pd),
    (Opcode::DEALLOC_PD, Needs::InitHca, dealloc_pd),
    (Opcode::ALLOC_XRCD, Needs::InitHca, |card, command| {
        command.finish()?;
        let limit = card.capabilities.limit(cmd_hca_cap::LOG_MAX_XRCD);
        command.reply(alloc_xrcd_out::XRCD, card.objects.create(Xrcd, limit, Vec::new())?)
    }),
    (Opcode::DEALLOC_XRCD, Needs::InitHca, |card, command| {
        card.objects.destroy::<Xrcd>(command.only(dealloc_xrcd_in::XRCD)?).map(drop)
    }),
    (Opcode::ALLOC_TRANSPORT_DOMAIN, Needs::Ethernet, alloc_transport_domain),
    (Opcode::DEALLOC_TRANSPORT_DOMAIN, Needs::Ethernet, |card, command| {
        let number = command.only(dealloc_transport_domain_in::TRANSPORT_DOMAIN)?;
        card.objects.destroy::<TransportDomain>(number).map(drop)
    }),
];

fn alloc_uar(card: &mut Card, command: &mut Command) -> Outcome {
    command.finish()?;
    let pages = card.profile.pci.bar_len >> card.capabilities.uar_shift();
    let limit = pages.saturating_sub(card.objects.uars.first_number().into());
    command.reply(alloc_uar_out::UAR, card.objects.create(Uar, limit, Vec::new())?)
}

fn alloc_pd(card: &mut Card, command: &mut Command) -> Outcome {
    command.finish()?;
    let limit = card.capabilities.limit(cmd_hca_cap::LOG_MAX_PD);
    command.reply(alloc_pd_out::PD, card.objects.create(Pd, limit, Vec::new())?)
}

fn dealloc_pd(card: &mut Card, command: &mut Command) -> Outcome {
    let pd = command.only(dealloc_pd_in::PD)?;
    card.objects.get::<Pd>(pd)?;
    card.objects.destroy::<Pd>(pd).map(drop).map_err(|refusal| {
        let has_keys = card.objects.mkeys.iter().any(|(_, key)| key.pd() == pd);
        refusal.real(if has_keys { SYNDROME_PD_HAS_KEYS } else { SYNDROME_PD_HAS_OTHER_OBJECTS })
    })
}

fn alloc_transport_domain(card: &mut Card, command: &mut Command) -> Outcome {
    command.finish()?;
    let limit = card.capabilities.limit(cmd_hca_cap::LOG_MAX_TRANSPORT_DOMAIN);
    let number = card.objects.create(TransportDomain, limit, Vec::new())?;
    command.reply(alloc_transport_domain_out::TRANSPORT_DOMAIN, number)
}
