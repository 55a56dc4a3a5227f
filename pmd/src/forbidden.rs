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
    ABufferThatEthernetSendsIsTheCards("mut buffer: Buffer, tx: &mut TxQueue") {
        allowed: "buffer[0] = 1; tx.post_buffer(buffer, Framing::default());",
        forbidden: "tx.post_buffer(buffer, Framing::default()); buffer[0] = 1;"
    }
    AWrappedPacketIsItsBuffers("mut packet: Packet, adapter: &mut PacketAdapter") {
        allowed: "packet.data_mut(); adapter.buffer_of(packet);",
        forbidden: "adapter.buffer_of(packet); packet.data_mut();"
    }
    NoSliceOfABufferLastsUntilItIsAPacket("buffer: Buffer, adapter: &mut PacketAdapter") {
        allowed: "let bytes = &buffer[..]; bytes.len(); adapter.packet_of(buffer);",
        forbidden: "let bytes = &buffer[..]; adapter.packet_of(buffer); bytes.len();"
    }
    ASharedPacketIsNoBuffer("shared: SharedPacket, pool: Pool, adapter: &mut PacketAdapter") {
        allowed: "adapter.buffer_of(pool.attach(shared).unwrap());",
        forbidden: "adapter.buffer_of(*shared.original());"
    }
    WhatPeersMayWriteIsNoFrame("buffer: Buffer, span: Span, tx: &mut TxQueue") {
        allowed: "tx.post_buffer(buffer, Framing::default());",
        forbidden: "tx.post_buffer(span, Framing::default());"
    }
    WhatPeersMayWriteIsNoSlice("buffer: Buffer, region: Region") {
        allowed: "let _: &[u8] = &buffer;",
        forbidden: "let _: &[u8] = &region;"
    }
    RegisteredMemoryIsNoLongerTheCallers("rdma: Rdma, mut bytes: Vec<u8>") {
        allowed: "bytes.clear(); rdma.register(bytes);",
        forbidden: "rdma.register(bytes); bytes.clear();"
    }
    BorrowedMemoryCannotBeRegistered("rdma: Rdma, lasting: &'static mut [u8], bytes: &mut [u8]") {
        allowed: "rdma.register(lasting);",
        forbidden: "rdma.register(bytes);"
    }
    BorrowedMemoryCannotBeRegisteredForReading("rdma: Rdma, bytes: &[u8]") {
        allowed: "rdma.register_read_only(bytes.to_vec(), Access::READ);",
        forbidden: "rdma.register_read_only(bytes, Access::READ);"
    }
    SharedMemoryCannotBeRegisteredForWriting("rdma: Rdma, bytes: std::sync::Arc<[u8]>") {
        allowed: "rdma.register_read_only(bytes, Access::READ);",
        forbidden: "rdma.register(bytes);"
    }
    MemoryOfOneThreadCannotBeRegistered("rdma: Rdma, bytes: std::rc::Rc<[u8]>") {
        allowed: "rdma.register_read_only(bytes.to_vec(), Access::READ);",
        forbidden: "rdma.register_read_only(bytes, Access::READ);"
    }
    RegisteringAPointerIsUnsafe("rdma: Rdma, start: *mut u8") {
        allowed: "unsafe { rdma.register_raw(start, 1) };",
        forbidden: "{ rdma.register_raw(start, 1) };"
    }
    NoSliceOfRegisteredMemoryLastsUntilAPartIsMade("memory: &mut Registered<Vec<u8>>") {
        allowed: "let bytes = memory.get(0, 1); drop(bytes); memory.region(0, 1, Access::WRITE);",
        forbidden: "let bytes = memory.get(0, 1); memory.region(0, 1, Access::WRITE); drop(bytes);"
    }
    NoSliceOfMemoryLastsUntilItIsDeregistered("memory: ReadOnly<Vec<u8>>") {
        allowed: "let bytes = &memory[..]; bytes.len(); memory.deregister();",
        forbidden: "let bytes = &memory[..]; memory.deregister(); bytes.len();"
    }
    ReadOnlyMemoryCannotBeChanged("memory: &mut ReadOnly<Vec<u8>>") {
        allowed: "let _ = &memory[0];",
        forbidden: "let _ = &mut memory[0];"
    }
    ABufferBehindAWindowIsThePeers("buffer: Buffer, windows: &mut WindowPool") {
        allowed: "buffer.len(); windows.bind(buffer, Access::WRITE);",
        forbidden: "windows.bind(buffer, Access::WRITE); buffer.len();"
    }
    AWindowCannotExposeABorrowedSlice("span: Span, bytes: &[u8], windows: &mut WindowPool") {
        allowed: "windows.bind(span, Access::READ);",
        forbidden: "windows.bind(bytes, Access::READ);"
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
