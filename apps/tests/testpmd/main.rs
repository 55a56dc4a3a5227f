//! cx-testpmd as its users run it, on the model.

mod faults;
mod forwarding;
mod reference;
mod session;
mod stopping;
mod support;
mod tap;
