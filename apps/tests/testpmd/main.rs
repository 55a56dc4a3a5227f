//! cx-testpmd as its users run it, on the model.

mod command_lines;
mod config_files;
mod dc;
mod examples;
mod extensions;
mod faults;
mod forwarding;
mod link;
mod modes;
mod observing;
mod ports;
mod queues;
mod reference;
mod rewriting;
mod service;
mod session;
mod shell;
mod sleeping;
mod steering;
mod stopping;
mod support;
mod tap;
mod terminal;
mod tunnels;
mod workers;
