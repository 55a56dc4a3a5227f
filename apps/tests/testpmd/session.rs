//! The library under the program: stopping, reconfiguring and starting again.

use cxpmd_apps::testpmd::modes::Mode;
use cxpmd_apps::testpmd::{Session, Settings};

use crate::support::*;

#[test]
fn no_frame_is_lost_across_stops_and_reopened_ports() {
    let folder = Folder::new();
    let mut settings = Settings::default();
    let device = format!("emu,gen=64,tx_pcap={}", folder.path("out.pcap").display());
    settings.devices = vec![device.parse().unwrap()];
    let mut session = Session::open(settings).unwrap();
    let model = session.devices()[0].model().unwrap().clone();

    let mut total = 0;
    for (mode, queues) in [(Mode::Io, 1), (Mode::MacSwap, 1), (Mode::Mac, 3), (Mode::Io, 3)] {
        session.stop_port(0).unwrap();
        session.configure(|it| (it.mode, it.rx_queues) = (mode, queues)).unwrap();
        session.start_port(0).unwrap();
        session.start().unwrap();
        assert!(session.start().is_err() && session.stop_port(0).is_err());
        eventually("traffic", || session.forwarded().unwrap()[0].tx().packets > 2000);
        session.stop().unwrap();
        let port = &session.forwarded().unwrap()[0];
        assert_eq!(port.rx().packets, port.tx().packets, "{mode}");
        total += port.tx().packets;
        assert_eq!(model.stats().frames_in, total, "{mode}");
    }
    session.close().unwrap();
    assert_eq!(folder.frames("out.pcap").len() as u64, total);
    assert!(model.leaks().is_empty(), "{:?}", model.leaks());
}
