//! The log of what happens to a device in the ordinary course: starts, stops and changes of link.
//! It has a target of its own, so that a program can show the driver's notices without it.

use std::fmt;

pub(crate) fn report(device: &str, what: fmt::Arguments<'_>) {
    tracing::info!("{device}: {what}");
}
