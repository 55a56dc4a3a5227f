//! Modify-header and packet reformat contexts, which rules with the same edits share.

use std::collections::HashSet;
use std::sync::Arc;

use cxpmd_prm::{
    Opcode, ReformatType, alloc_modify_header_context_in as modify_in,
    alloc_modify_header_context_out, alloc_packet_reformat_context_in as reformat_in,
    alloc_packet_reformat_context_out, dealloc_modify_header_context_in,
    dealloc_packet_reformat_context_in, packet_reformat_context_in, set_action_in,
};

use crate::control::{Control, Object, ObjectBuilder, ObjectCache};
use crate::error::Result;
use crate::firmware::Command;
use crate::port::FlowDirection;

pub(super) type HeaderAction = [u8; set_action_in::BYTES];

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Context {
    ModifyHeader(FlowDirection, Vec<HeaderAction>),
    Reformat(ReformatType, Vec<u8>),
}

#[derive(Default)]
pub(in crate::eth) struct Contexts(ObjectCache<Context>);

impl Contexts {
    /// Creates those of `wanted` that do not exist, and returns them. They last as long as that.
    pub(super) fn create<'a>(
        &mut self,
        control: &Control,
        wanted: impl Iterator<Item = &'a Context>,
    ) -> Result<Vec<Arc<Object>>> {
        let mut seen = HashSet::new();
        let new: Vec<_> =
            wanted.filter(|&it| self.0.get(it).is_none() && seen.insert(it)).collect();
        let objects = ObjectBuilder::create_all(control, new.iter().map(|it| it.builder()))?;
        new.into_iter().zip(&objects).for_each(|(key, object)| self.0.insert(key.clone(), object));
        Ok(objects)
    }

    pub(super) fn get(&self, context: Option<&Context>) -> Option<Arc<Object>> {
        context.map(|context| self.0.get(context).expect("it was just created"))
    }
}

impl Context {
    fn builder(&self) -> ObjectBuilder {
        match self {
            Self::ModifyHeader(direction, actions) => {
                let len = modify_in::ACTIONS.end(actions.len());
                let mut create = Command::new(Opcode::ALLOC_MODIFY_HEADER_CONTEXT, len)
                    .with(modify_in::TABLE_TYPE, direction.table_type())
                    .with(modify_in::NUM_OF_ACTIONS, actions.len() as u64);
                create.input[modify_in::BYTES..].copy_from_slice(actions.as_flattened());
                let opcode = Opcode::DEALLOC_MODIFY_HEADER_CONTEXT;
                let destroy = Command::new(opcode, dealloc_modify_header_context_in::BYTES);
                ObjectBuilder::new(create, destroy).numbered(
                    alloc_modify_header_context_out::MODIFY_HEADER_ID,
                    dealloc_modify_header_context_in::MODIFY_HEADER_ID,
                )
            }
            Self::Reformat(kind, headers) => {
                let place = reformat_in::PACKET_REFORMAT_CONTEXT;
                let size = place.field(packet_reformat_context_in::REFORMAT_DATA_SIZE);
                let start = place.bytes().byte() + packet_reformat_context_in::REFORMAT_DATA.byte();
                let len = start + headers.len();
                let mut create = Command::new(Opcode::ALLOC_PACKET_REFORMAT_CONTEXT, len)
                    .with(place.field(packet_reformat_context_in::REFORMAT_TYPE), *kind)
                    .with(size, headers.len() as u64);
                create.input[start..].copy_from_slice(headers);
                let opcode = Opcode::DEALLOC_PACKET_REFORMAT_CONTEXT;
                let destroy = Command::new(opcode, dealloc_packet_reformat_context_in::BYTES);
                ObjectBuilder::new(create, destroy).numbered(
                    alloc_packet_reformat_context_out::PACKET_REFORMAT_ID,
                    dealloc_packet_reformat_context_in::PACKET_REFORMAT_ID,
                )
            }
        }
    }
}
