//! Posting receive buffers to a [`Port`], and steering frames to them.

use cxpmd_prm::*;

use super::host::{Fields, PAGE};
use super::port::{Port, SIZE, data_segment, nested};

impl Port {
    /// Posts a receive WQE of two adjacent buffers, and returns the address of the first.
    pub fn post_buffer(&mut self, lens: [usize; 2]) -> u64 {
        let address = self.allocate(PAGE);
        let second = data_segment(self.key, address + lens[0] as u64, lens[1]);
        let wqe = [data_segment(self.key, address, lens[0]), second].concat();
        self.write(self.rq.buffer + self.rq.count % SIZE * 32, &wqe);
        self.rq.count += 1;
        self.write(self.rq.record, &(self.rq.count as u32).to_be_bytes());
        address
    }

    /// Creates a TIR for the RQ, with `tir` added to its context, and a root flow table. The
    /// table's one rule gives the frames that have the `matching` values flow tag 7 and sends them
    /// to the TIR.
    pub fn steer_to_rq(&mut self, tir: Fields, matching: Fields) {
        let base = [(tirc::INLINE_RQN, self.rq.number), (tirc::TRANSPORT_DOMAIN, self.domain)];
        let tir =
            self.create(Opcode::CREATE_TIR, &nested(create_tir_in::CTX, &[&base, tir].concat()));
        let table = (set_fte_in::TABLE_ID, self.create(Opcode::CREATE_FLOW_TABLE, &[]));
        let masks: Vec<_> = matching.iter().map(|&(field, _)| (field, field.max())).collect();
        let mut fields = nested(create_flow_group_in::MATCH_CRITERIA, &masks);
        fields.extend([
            table,
            (create_flow_group_in::MATCH_CRITERIA_ENABLE, u64::from(!masks.is_empty())),
        ]);
        let group = self.create(Opcode::CREATE_FLOW_GROUP, &fields);
        let destination = flow_context::DESTINATION.at(0);
        let mut context = nested(flow_context::MATCH_VALUE, matching);
        context.extend([
            (flow_context::GROUP_ID, group),
            (flow_context::FLOW_TAG, 7),
            (flow_context::ACTION, FlowAction::FWD_DEST.into()),
            (flow_context::DESTINATION_LIST_SIZE, 1),
            (destination.field(dest_format_struct::DESTINATION_TYPE), DestinationType::TIR.into()),
            (destination.field(dest_format_struct::DESTINATION_ID), tir),
        ]);
        self.ok(
            Opcode::SET_FLOW_TABLE_ENTRY,
            &[nested(set_fte_in::FLOW_CONTEXT, &context), vec![table]].concat(),
        );
        self.ok(Opcode::SET_FLOW_TABLE_ROOT, &[table]);
    }

    /// Injects `frame`, and returns its CQE unless it was dropped.
    pub fn receive(&mut self, frame: &[u8]) -> Option<Vec<u8>> {
        self.wire.inject(frame);
        self.completions().pop()
    }
}
