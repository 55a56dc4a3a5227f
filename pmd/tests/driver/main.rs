//! The driver against the model, through the public API.

#![cfg(feature = "emu")]

mod accounting;
mod buffer_frames;
mod buffers;
mod capture;
mod checksums;
mod device_strings;
mod error_kinds;
mod filters;
mod firmware;
mod flow_actions;
mod flows;
mod forged;
mod formats;
mod growth;
mod lifetimes;
mod link;
mod merging;
#[cfg(feature = "monitor")]
mod metrics;
mod mixes;
mod module;
#[cfg(feature = "monitor")]
mod monitor;
mod pacing;
mod packet_ring;
mod port_control;
mod probes;
mod queue_backlog;
mod queue_settings;
mod queue_stops;
mod random_rules;
mod receiving;
mod reference_matcher;
mod segmentation;
mod sending;
mod side_channel;
mod silent_errors;
#[allow(unsafe_code)]
mod spy;
mod statistics;
mod trace;
mod tunnels;
mod tx_buffer;
mod workers;
