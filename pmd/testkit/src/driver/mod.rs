//! A rig that runs the driver on the model, and frames to send it.

pub mod frames;
pub mod rig;
pub mod sketch;
