//! What a released program relies on that no signature says.
#![allow(deprecated)]

use std::fmt::{Debug, Display};
use std::str::FromStr;

use cxpmd::rdma::{DcEndpoint, RcEndpoint, Remote};

/// Stored text must be read, and written again with all its keys, which an older peer needs.
fn read<T: FromStr<Err: Debug> + Display>(stored: &str) -> T {
    let value: T = stored.parse().unwrap();
    let written = value.to_string();
    let parts: Vec<_> = written.split(',').collect();
    assert!(stored.starts_with(&format!("{},", parts[0])), "{stored} became {written}");
    assert!(stored.split(',').all(|part| parts.contains(&part)), "{stored} became {written}");
    value
}

#[test]
fn endpoints_and_regions_keep_their_text() {
    let ip = "10.0.0.1".parse().unwrap();
    read::<RcEndpoint>(
        "rc,ip=fd00::1,mac=02:c5:00:00:00:01,number=0x1a2,psn=0x5b,mtu=2048,max_reads=8",
    );
    read::<DcEndpoint>(
        "dc,ip=fd00::1,mac=02:c5:00:00:00:01,number=0x1a2,key=0x9c1f0e5b7a33d204,mtu=512",
    );
    assert_eq!(
        read::<RcEndpoint>("rc,ip=10.0.0.1,number=0x1a2,psn=0x5b"),
        RcEndpoint::new(ip, 0x1a2, 0x5b)
    );
    assert_eq!(
        read::<DcEndpoint>("dc,ip=10.0.0.1,number=0x1a2,key=0x7"),
        DcEndpoint::new(ip, 0x1a2, 7)
    );
    let region: Remote = read("region,address=0x7f00c0200000,len=4096,key=0x1c2d01");
    assert_eq!(region, Remote::new(0x7f00_c020_0000, 4096, 0x1c_2d01));
}

/// The device's type has no public name, so library.rs cannot say that it is the same on both sides.
#[test]
fn the_driver_takes_a_model_s_device() {
    let (device, model) = cxpmd::emu::open(&Default::default()).unwrap();
    assert_eq!(device.info().device_id, 0x101d);
    let mut options = cxpmd::NicOptions::default();
    options.pages = cxpmd::PagePolicy::Ordinary;
    cxpmd::Nic::start(device, &options).unwrap().close().unwrap();
    cxpmd::Nic::start(model.reopen().unwrap().unwrap(), &options).unwrap().close().unwrap();
}
