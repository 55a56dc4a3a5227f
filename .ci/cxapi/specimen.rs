//! The inner crate of the guard's self-check.

pub use place::{Config, Kind, Open, Queue, Unshown, Wire, extra};

mod place {
    #[derive(Clone)]
    pub struct Queue(u8);

    impl Queue {
        pub const DEPTH: usize = 1;
        pub const fn new(depth: u32) -> Self { Self(depth as u8) }
        pub fn peek(&self, _key: &str) -> &u8 { &self.0 }
        pub fn poll(&mut self) {}
        pub fn inside(&self) -> Unshown { Unshown }
    }

    pub struct Config { pub mtu: u16 }

    #[non_exhaustive]
    pub struct Open { pub burst: usize }

    pub enum Kind { Rc, Dc(u64) }

    pub trait Wire { fn send(&self); fn flush(&self) {} }

    pub struct Unshown;

    pub fn extra() {}
}
