//! Compile-fail tests of what the types forbid. Each case has an allowed version that must compile
//! and differs only in the misuse, so that an unrelated mistake cannot pass for the expected error.

macro_rules! cases {
    ($($name:ident($arguments:literal) { allowed: $allowed:literal, forbidden: $forbidden:literal })*) => {$(
        #[doc = cases!(@block "no_run", $arguments, $allowed)]
        #[doc = cases!(@block "compile_fail", $arguments, $forbidden)]
        struct $name;
    )*};
    (@block $mode:literal, $arguments:literal, $body:literal) => {
        concat!(
            "```", $mode, "\nuse cxpmd::{*, rdma::*};\nfn case(", $arguments, ") {\n", $body, "\n}\n```"
        )
    };
}

cases! {
    APacketIsGoneOnceItIsInABurst("packet: Packet, burst: &mut Burst") {
        allowed: "packet.len(); burst.push(packet);",
        forbidden: "burst.push(packet); packet.len();"
    }
    NoSliceOfAPacketLastsUntilItIsSent("burst: &mut Burst, tx: &mut TxQueue") {
        allowed: "let data = burst[0].data(); data.len(); tx.tx_burst(burst);",
        forbidden: "let data = burst[0].data(); tx.tx_burst(burst); data.len();"
    }
    APacketHasOneOwner("packet: Packet, pool: Pool") {
        allowed: "let _ = Pool::clone(&pool);",
        forbidden: "let _ = Packet::clone(&packet);"
    }
    SharedBytesCannotBeChanged("shared: &mut SharedPacket") {
        allowed: "shared.original().data();",
        forbidden: "shared.original().data_mut();"
    }
    TwoThreadsCannotPollOneQueue("rx: &mut RxQueue") {
        allowed: "std::thread::scope(|s| { s.spawn(|| rx.rx_burst(&mut Burst::new(1))); });",
        forbidden: "std::thread::scope(|s| { s.spawn(|| rx.rx_burst(&mut Burst::new(1))); rx.stats(); });"
    }
    APostedBufferIsTheCards("buffer: Buffer, pair: &mut RcQueue") {
        allowed: "buffer.len(); pair.post(Request::send(buffer));",
        forbidden: "pair.post(Request::send(buffer)); buffer.len();"
    }
    NoSliceOfABufferLastsUntilItIsPosted("buffer: Buffer, inbox: &mut ReceiveQueue") {
        allowed: "let bytes = &buffer[..]; bytes.len(); inbox.post(buffer);",
        forbidden: "let bytes = &buffer[..]; inbox.post(buffer); bytes.len();"
    }
    WhatPeersMayWriteIsNoSlice("buffer: Buffer, region: Region") {
        allowed: "let _: &[u8] = &buffer;",
        forbidden: "let _: &[u8] = &region;"
    }
    TheCardCannotReadIntoABorrowedSlice("bytes: &[u8], from: Remote") {
        allowed: "let _ = Request::write(bytes, from);",
        forbidden: "let _ = Request::read(bytes, from);"
    }
    AMemberCannotLeaveItsCompletionQueue("mut member: Member<RcQueue>, own: &mut RcQueue") {
        allowed: "let _: [&RcQueue; 2] = [&*member, own];",
        forbidden: "std::mem::swap(&mut *member, own);"
    }
    AMemberIsResetOnlyByItsCompletionQueue("cq: &mut CompletionQueue, id: MemberId") {
        allowed: "cq.dci(id).unwrap().state(); cq.reset(id);",
        forbidden: "cq.dci(id).unwrap().reset();"
    }
    OnlyAnRcQueuePairChangesItsRnrTimer("pair: &mut RcQueue, initiator: &mut Dci") {
        allowed: "pair.set_min_rnr_timer(1);",
        forbidden: "initiator.set_min_rnr_timer(1);"
    }
}
