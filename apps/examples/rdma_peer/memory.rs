//! The orders about the application's own memory, and about windows.

use std::{fs, mem};

use cxpmd::rdma::{Access, Rdma, Region, Registered, Remote, WindowId, WindowPool};
use serde_json::{Value, json};

use crate::{Result, number, text, wait_for};

/// The bytes of the heap on each side of the region, which no peer may reach.
const MARGIN: usize = 24;

#[derive(Default)]
pub struct OwnMemory {
    heap: Option<Registered<Vec<u8>>>,
    file: Option<Region>,
    window: Option<(WindowPool, WindowId)>,
}

fn describe(remote: Remote) -> Value {
    json!({ "address": remote.address(), "rkey": remote.key() })
}

fn refusal(error: cxpmd::Error) -> Value {
    json!({ "error": error.to_string(), "kind": format!("{:?}", error.kind()) })
}

impl OwnMemory {
    pub fn region_in_heap(&mut self, rdma: &Rdma, len: usize) -> Result<Region> {
        let heap = self.heap.insert(rdma.register(vec![0; len + 2 * MARGIN])?);
        Ok(heap.region(MARGIN, len, Access::ALL)?)
    }

    pub fn obey(
        &mut self,
        rdma: &Rdma,
        region: &mut Region,
        order: &str,
        argument: &Value,
    ) -> Result<Value> {
        match order {
            "bind" => {
                let span = region.span(number(&argument[0])?, number(&argument[1])?)?;
                let mut pool = rdma.create_window_pool(1)?;
                let window = pool.bind(span, Access::READ | Access::WRITE)?;
                let bound = wait_for("bind", || pool.poll())?;
                self.window = Some((pool, window));
                return Ok(bound.result.map(|()| bound.remote.map(describe))?.into());
            }
            "invalidate" => {
                let (pool, window) = self.window.as_mut().ok_or("no window is bound")?;
                pool.invalidate(*window)?;
                wait_for("invalidation", || pool.poll())?.result?;
            }
            "serve" => {
                let is_writable = argument[1] == true;
                let file =
                    fs::File::options().read(true).write(is_writable).open(text(&argument[0])?)?;
                let access = if is_writable { Access::READ | Access::WRITE } else { Access::READ };
                let served = rdma.register_file(&file, access);
                return Ok(
                    served.map_or_else(refusal, |it| describe(self.file.insert(it).remote()))
                );
            }
            "register" => {
                let (count, len) = (number::<usize>(&argument[0])?, number(&argument[1])?);
                let all = (0..count).map(|_| Ok(rdma.register(vec![0; len])?));
                return Ok(all.collect::<cxpmd::Result<Vec<_>>>().err().map(refusal).into());
            }
            "deregister" => {
                drop(mem::replace(region, rdma.create_region(1, Access::NONE)?));
                let heap = self.heap.take().ok_or("it has no heap")?.deregister()?;
                fs::write(text(argument)?, heap)?;
            }
            _ => return Err(format!("there is no order {order}").into()),
        }
        Ok(Value::Null)
    }
}
