//! Firmware objects that destroy themselves, children before parents.

use std::mem;
use std::sync::{Arc, Mutex, Weak};

use cxpmd_prm::Bits;

use super::Control;
use crate::error::{Error, Result};
use crate::firmware::{Command, DeviceMemory};
use crate::sync::lock;

type Created = Result<Arc<Object>>;

/// The commands that create and destroy a firmware object, and what the object depends on.
pub(crate) struct ObjectBuilder {
    create: Command,
    destroy: Command,
    /// The field that holds the object's number in the reply to `create`, and the one in `destroy`.
    number: Option<(Bits, Bits)>,
    parents: Vec<Arc<Object>>,
    memory: Vec<DeviceMemory>,
}

impl ObjectBuilder {
    pub fn new(create: Command, destroy: Command) -> Self {
        Self { create, destroy, number: None, parents: Vec::new(), memory: Vec::new() }
    }

    pub fn numbered(mut self, in_reply: Bits, in_destroy: Bits) -> Self {
        self.number = Some((in_reply, in_destroy));
        self
    }

    /// Keeps `parent` alive for as long as the object exists.
    pub fn needs(mut self, parent: &Arc<Object>) -> Self {
        self.parents.push(Arc::clone(parent));
        self
    }

    /// Gives it memory that the card uses for as long as the object exists.
    pub fn owns(mut self, memory: impl Send + Sync + 'static) -> Self {
        self.memory.push(Box::new(memory));
        self
    }

    pub fn create(self, control: &Control) -> Result<Arc<Object>> {
        let (create, finish) = self.split(control);
        finish(control.execute(create))
    }

    /// Creates all of them or none, with several commands in flight.
    pub fn create_all(
        control: &Control,
        builders: impl Iterator<Item = Self>,
    ) -> Result<Vec<Arc<Object>>> {
        let (mut objects, mut failure) = (Vec::new(), None);
        control.execute_each(builders.map(|builder| builder.split(control)), |finish, outcome| {
            match finish(outcome) {
                Ok(object) => objects.push(object),
                Err(error) => _ = failure.get_or_insert(error),
            }
            failure.is_none()
        });
        let Some(error) = failure else { return Ok(objects) };
        Object::drop_all(objects);
        Err(error)
    }

    /// The command to send, and what makes the object of its outcome.
    fn split(self, control: &Control) -> (Command, impl FnOnce(Result<Vec<u8>>) -> Created) {
        let Self { create, mut destroy, number, parents, memory } = self;
        let finish = move |outcome: Result<Vec<u8>>| {
            let reply = match outcome {
                Ok(reply) => reply,
                Err(error) => {
                    if !error.is_refusal() {
                        control.orphan(memory, None);
                    }
                    return Err(error);
                }
            };
            let number = number.map_or(0, |(in_reply, in_destroy)| {
                let number = in_reply.get32(&reply);
                in_destroy.set(&mut destroy.input, number);
                number
            });
            Ok(Arc::new(Object {
                number,
                destroy: Some(destroy).into(),
                memory: memory.into(),
                parents: parents.into(),
                control: control.clone(),
            }))
        };
        (create, finish)
    }
}

/// An object in the firmware, destroyed when this is dropped.
pub(crate) struct Object {
    number: u32,
    /// `None` once it has been sent with success.
    destroy: Mutex<Option<Command>>,
    memory: Mutex<Vec<DeviceMemory>>,
    parents: Mutex<Vec<Arc<Object>>>,
    control: Control,
}

impl Object {
    pub fn number(&self) -> u32 {
        self.number
    }

    pub fn control(&self) -> &Control {
        &self.control
    }

    /// Gives it more memory to keep until it is destroyed, or if that fails until the function
    /// has stopped. The memory must hold no [`Control`], or the function could then never stop.
    pub fn keep(&self, memory: impl Send + Sync + 'static) {
        lock(&self.memory).push(Box::new(memory));
    }

    /// Keeps another `parent` alive for as long as it exists.
    pub fn needs(&self, parent: &Arc<Object>) {
        lock(&self.parents).push(Arc::clone(parent));
    }

    /// Keeps `parent` alive in place of all that it has kept so far.
    pub fn needs_only(&self, parent: &Arc<Object>) {
        let _old = mem::replace(&mut *lock(&self.parents), vec![Arc::clone(parent)]);
    }

    /// Destroys it without waiting to be dropped, so that the caller learns of a failure.
    pub fn destroy_now(&self) -> Result<()> {
        let mut destroy = lock(&self.destroy);
        if let Some(command) = &*destroy {
            self.control.execute(command.clone())?;
            *destroy = None;
        }
        Ok(())
    }

    /// Drops objects of one function, none of which needs another, with several commands in flight.
    pub fn drop_all(objects: impl IntoIterator<Item = Arc<Self>>) {
        let mut last = objects.into_iter().filter_map(Arc::into_inner).peekable();
        let Some(control) = last.peek().map(|first| first.control.clone()) else { return };
        let with_command = |object: Self| {
            let destroy = lock(&object.destroy).take();
            Some((destroy?, object))
        };
        control.execute_each(last.filter_map(with_command), |object, outcome| {
            outcome.err().into_iter().for_each(|error| object.abandon(error));
            true
        });
    }

    fn abandon(&self, cause: Error) {
        self.control.orphan(mem::take(&mut lock(&self.memory)), Some(cause));
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        if let Err(error) = self.destroy_now() {
            self.abandon(error);
        }
    }
}

/// An object that its users share: created for the first, and destroyed with the last.
#[derive(Default)]
pub(crate) struct SharedObject(Mutex<Weak<Object>>);

impl SharedObject {
    pub fn get_or_create(
        &self,
        create: impl FnOnce() -> Result<Arc<Object>>,
    ) -> Result<Arc<Object>> {
        let mut current = lock(&self.0);
        let object = current.upgrade().map_or_else(create, Ok)?;
        *current = Arc::downgrade(&object);
        Ok(object)
    }

    /// Tells `work` whether the object exists, and keeps it from being created meanwhile.
    pub fn while_locked<T>(&self, work: impl FnOnce(bool) -> T) -> T {
        let current = lock(&self.0);
        work(current.strong_count() > 0)
    }
}
