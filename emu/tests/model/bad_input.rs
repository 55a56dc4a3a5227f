//! Damaged commands, WQEs and frames. The fuzz targets in `apps/fuzz` share the bodies.

use cxpmd_testkit::model::{recordings, replay};
use cxpmd_testkit::tape::{Tape, explore};

#[test]
fn an_undamaged_replay_does_what_its_recording_did() {
    for recording in recordings::all() {
        let stats = replay::play(recording, &[], &mut Tape(&[]));
        let counts = |it: &cxpmd_emu::Stats| [it.commands, it.frames_in, it.frames_out, it.cqes];
        assert_eq!((counts(&stats), stats.commands_refused), (counts(&recording.stats), 0));
    }
}

#[test]
fn damaged_commands_are_carried_out_or_refused() {
    explore(300, replay::commands);
}

#[test]
fn damaged_wqes_and_doorbells_are_carried_out_or_fail() {
    explore(200, replay::wqes);
}

#[test]
fn damaged_frames_are_taken_or_dropped() {
    explore(200, replay::frames);
}
