//! The commands on memory keys and umems.

use cxpmd_prm::{
    ADAPTER_PAGE_SHIFT, Opcode, Status, TERMINATE_SCATTER_LIST_LKEY, cmd_hca_cap, create_mkey_out,
    create_umem_in, create_umem_out, destroy_mkey_in, destroy_umem_in, query_mkey_in,
    query_mkey_out, query_special_contexts_out as special, umem,
};

use crate::hca::Hca;
use crate::hca::command::{Command, Outcome, ensure, require};
use crate::hca::dispatch::{Handler, Needs};
use crate::hca::mkey::{DUMP_FILL_KEY, Mkey, NULL_KEY, RESERVED_LKEY};
use crate::hca::ring::{PAGE_FLAGS, PageList};
use crate::hca::umem::Umem;

pub(super) const COMMANDS: &[Handler] = &[
    (Opcode::CREATE_MKEY, Needs::InitHca, create_mkey),
    (Opcode::QUERY_MKEY, Needs::InitHca, |hca, command| {
        let key = hca.objects.get(&hca.mkeys, command.only(query_mkey_in::MKEY_INDEX)?)?;
        query_mkey_out::MEMORY_KEY_MKEY_ENTRY.bytes().set(command.output, key.context());
        Ok(())
    }),
    (Opcode::DESTROY_MKEY, Needs::InitHca, |hca, command| {
        hca.objects.destroy(&mut hca.mkeys, command.only(destroy_mkey_in::MKEY_INDEX)?).map(drop)
    }),
    (Opcode::QUERY_SPECIAL_CONTEXTS, Needs::InitHca, query_special_contexts),
    (Opcode::CREATE_UMEM, Needs::InitHca, create_umem),
    (Opcode::DESTROY_UMEM, Needs::InitHca, |hca, command| {
        hca.objects.destroy(&mut hca.umems, command.only(destroy_umem_in::UMEM_ID)?).map(drop)
    }),
];

fn create_mkey(hca: &mut Hca, command: &mut Command) -> Outcome {
    let (key, uses) = Mkey::read(&hca.capabilities, &hca.objects, &hca.umems, command)?;
    let limit = hca.capabilities.limit(cmd_hca_cap::LOG_MAX_MKEY);
    command
        .reply(create_mkey_out::MKEY_INDEX, hca.objects.create(&mut hca.mkeys, key, limit, uses)?)
}

fn query_special_contexts(hca: &mut Hca, command: &mut Command) -> Outcome {
    command.finish()?;
    for (needs, field, key) in [
        (cmd_hca_cap::NULL_MKEY, special::NULL_MKEY, NULL_KEY),
        (cmd_hca_cap::DUMP_FILL_MKEY, special::DUMP_FILL_MKEY, DUMP_FILL_KEY),
        (
            cmd_hca_cap::TERMINATE_SCATTER_LIST_MKEY,
            special::TERMINATE_SCATTER_LIST_MKEY,
            TERMINATE_SCATTER_LIST_LKEY,
        ),
    ] {
        if hca.capabilities.has(needs) {
            command.reply(field, key)?;
        }
    }
    command.reply(special::RESD_LKEY, RESERVED_LKEY)
}

fn create_umem(hca: &mut Hca, command: &mut Command) -> Outcome {
    let offered = hca.capabilities.has(cmd_hca_cap::LOG_MAX_UMEM);
    ensure(offered, Status::BAD_OP_ERR, "this firmware has no umems")?;
    let place = create_umem_in::UMEM;
    let shift = ADAPTER_PAGE_SHIFT + command.get32(place.field(umem::LOG_PAGE_SIZE));
    let start = command.get(place.field(umem::PAGE_OFFSET));
    let count = command.get(place.field(umem::NUM_OF_MTT));
    let mut pages = command.list(umem::MTT.inside(place), count)?;
    command.finish()?;
    require(count > 0 && start >> shift == 0, "a umem starts in its first page")?;
    pages.iter_mut().for_each(|page| *page &= !PAGE_FLAGS);
    let umem = Umem(PageList::new(pages, shift, start)?);
    let limit = hca.capabilities.limit(cmd_hca_cap::LOG_MAX_UMEM);
    command.reply(
        create_umem_out::UMEM_ID,
        hca.objects.create(&mut hca.umems, umem, limit, Vec::new())?,
    )
}
