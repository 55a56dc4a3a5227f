//! The commands on CQs.

use cxpmd_prm::{Opcode, cmd_hca_cap, create_cq_out, destroy_cq_in, query_cq_in};

use super::pages::Pages;
use crate::hca::Hca;
use crate::hca::command::{Command, Outcome};
use crate::hca::cq::Cq;
use crate::hca::dispatch::{HandlerWith, Needs};

pub(super) const COMMANDS: &[HandlerWith<Pages>] = &[
    (Opcode::CREATE_CQ, Needs::InitHca, create),
    (Opcode::QUERY_CQ, Needs::InitHca, query),
    (Opcode::DESTROY_CQ, Needs::InitHca, |_, hca, command| {
        let number = command.only(destroy_cq_in::CQN)?;
        hca.objects.destroy(&mut hca.cqs, number)?;
        hca.delayed_cqs.retain(|&delayed| delayed != number);
        hca.compressing_cqs.retain(|&compressing| compressing != number);
        Ok(())
    }),
];

fn create(pages: &mut Pages, hca: &mut Hca, command: &mut Command) -> Outcome {
    let (cq, uses) = Cq::read(&hca.capabilities, &hca.objects, &hca.umems, command)?;
    let limit = hca.capabilities.limit(cmd_hca_cap::LOG_MAX_CQ);
    let number = hca.objects.create(&mut hca.cqs, cq, limit, uses)?;
    pages.grow_for(hca.cqs.len());
    command.reply(create_cq_out::CQN, number)
}

fn query(_: &mut Pages, hca: &mut Hca, command: &mut Command) -> Outcome {
    hca.objects.get(&hca.cqs, command.only(query_cq_in::CQN)?)?.describe(command.output);
    Ok(())
}
