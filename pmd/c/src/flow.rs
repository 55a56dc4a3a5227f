//! Flows: the rules that are in force

use std::ffi::c_int;
use std::mem::MaybeUninit;

use cxpmd::FlowId;

use crate::arguments::{array, array_start, need, saturated};
use crate::error::{Result, call, status};
use crate::port::{cxpmd_port, lock};
use crate::rule::cxpmd_rule;

/// Fails as cxpmd_flow_create() would, and changes nothing.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_flow_validate(
    port: Option<&cxpmd_port>,
    rule: Option<&cxpmd_rule>,
) -> c_int {
    status(|| Ok(lock(port)?.port.validate_flow(&cxpmd_rule::finish(rule)?)?))
}

/// Puts a rule in force, on a running or a stopped port. Unless `id` is NULL, it gets the flow's
/// number. Fails with -EEXIST if a flow of its group has the same fields and priority.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_flow_create(
    port: Option<&cxpmd_port>,
    rule: Option<&cxpmd_rule>,
    id: Option<&mut MaybeUninit<u32>>,
) -> c_int {
    status(|| {
        let FlowId(number) = lock(port)?.port.create_flow(&cxpmd_rule::finish(rule)?)?;
        if let Some(id) = id {
            id.write(number);
        }
        Ok(())
    })
}

/// Writes up to `room` numbers to `out`.
///
/// # Safety
///
/// `out` has room for so many.
unsafe fn write_ids(ids: &[FlowId], out: *mut u32, room: usize) -> Result<()> {
    let out = array_start(out, room, "ids")?;
    // SAFETY: the caller's promise.
    (0..room).zip(ids).for_each(|(at, id)| unsafe { out.add(at).write(id.0) });
    Ok(())
}

/// Puts all of `count` rules in force or none, with several firmware commands in flight. Unless
/// `ids` is NULL, it gets their numbers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_flow_create_batch(
    port: Option<&cxpmd_port>,
    rules: *const *mut cxpmd_rule,
    count: usize,
    ids: *mut u32,
) -> c_int {
    status(|| {
        // SAFETY: the caller gives that many rules, and room for as many numbers.
        unsafe {
            let rules =
                array(rules, count, "rules")?.iter().map(|it| cxpmd_rule::finish(it.as_ref()));
            let made = lock(port)?.port.create_flows(&rules.collect::<Result<Vec<_>>>()?)?;
            write_ids(&made, ids, if ids.is_null() { 0 } else { count })
        }
    })
}

/// Gives a flow the actions of `rule`, which must match as it does. Each frame gets either all the
/// old actions or all the new.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_flow_update(
    port: Option<&cxpmd_port>,
    id: u32,
    rule: Option<&cxpmd_rule>,
) -> c_int {
    status(|| {
        let new = cxpmd_rule::finish(rule)?;
        Ok(lock(port)?.port.update_flow(FlowId(id), |old| *old = new)?)
    })
}

/// Lists the flows that have had no frame for their CXPMD_ACTION_AGE. Fills up to `count` of `ids`,
/// and returns how many there are. They stay in force until they are destroyed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_flow_aged(
    port: Option<&cxpmd_port>,
    ids: *mut u32,
    count: usize,
) -> c_int {
    call(|| {
        let aged = lock(port)?.port.aged_flows()?;
        // SAFETY: the caller gives room for that many.
        unsafe { write_ids(&aged, ids, count) }.map(|()| saturated(aged.len()))
    })
}

/// Gives how long a flow with CXPMD_ACTION_AGE has had no frame. It may be up to a second more.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_flow_idle_time(
    port: Option<&cxpmd_port>,
    id: u32,
    milliseconds: Option<&mut MaybeUninit<u64>>,
) -> c_int {
    status(|| {
        let idle = lock(port)?.port.flow_idle_time(FlowId(id))?;
        need(milliseconds, "milliseconds")?.write(idle.as_millis() as u64);
        Ok(())
    })
}

/// Gives what a flow with CXPMD_ACTION_COUNT has taken. Either pointer may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_flow_query(
    port: Option<&cxpmd_port>,
    id: u32,
    packets: Option<&mut MaybeUninit<u64>>,
    bytes: Option<&mut MaybeUninit<u64>>,
) -> c_int {
    status(|| {
        let count = lock(port)?.port.query_flow(FlowId(id))?;
        for (out, value) in
            [packets.zip(Some(count.packets)), bytes.zip(Some(count.bytes))].into_iter().flatten()
        {
            out.write(value);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_flow_destroy(port: Option<&cxpmd_port>, id: u32) -> c_int {
    status(|| Ok(lock(port)?.port.destroy_flow(FlowId(id))?))
}

/// Destroys `count` flows, with several firmware commands in flight. If one does not exist, all
/// stay.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cxpmd_flow_destroy_batch(
    port: Option<&cxpmd_port>,
    ids: *const u32,
    count: usize,
) -> c_int {
    status(|| {
        // SAFETY: the caller gives that many.
        let ids = unsafe { array(ids, count, "ids") }?;
        Ok(lock(port)?.port.destroy_flows(&Vec::from_iter(ids.iter().copied().map(FlowId)))?)
    })
}

/// Destroys all of the port's flows.
#[unsafe(no_mangle)]
pub extern "C" fn cxpmd_flow_flush(port: Option<&cxpmd_port>) -> c_int {
    status(|| Ok(lock(port)?.port.flush_flows()?))
}
