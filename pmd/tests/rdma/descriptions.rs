//! The text that peers exchange, and the device string's network options.

use cxpmd::DeviceSpec;
use cxpmd::rdma::{DcEndpoint, RcEndpoint, Remote};

use crate::rig::*;

#[test]
fn the_text_forms_stay_as_they_are_documented() {
    let rc = "rc,ip=10.0.0.1,mac=02:c5:00:00:00:01,number=0x1a2,psn=0x5bd17e,mtu=2048,max_reads=16";
    let dc = "dc,ip=fd00::1,number=0x1a2,key=0x9c1f0e5b7a33d204,mtu=1024";
    let region = "region,address=0x7f00c0200000,len=4096,key=0x1c2d01";
    assert_eq!(rc.parse::<RcEndpoint>().unwrap().to_string(), rc);
    assert_eq!(dc.parse::<DcEndpoint>().unwrap().to_string(), dc);
    assert_eq!(region.parse::<Remote>().unwrap(), Remote::new(0x7f00_c020_0000, 4096, 0x1c_2d01));
    assert_eq!(region.parse::<Remote>().unwrap().to_string(), region);
}

#[test]
fn a_reader_allows_for_typing_and_for_later_versions() {
    let typed: DcEndpoint =
        " DC, key=7 ,later=yes, number=0X1A2, ip=::ffff:10.0.0.1\r\n".parse().unwrap();
    assert_eq!(typed, DcEndpoint::new("10.0.0.1".parse().unwrap(), 0x1a2, 7));
}

#[test]
fn a_bad_description_is_refused_with_its_fault() {
    for (text, fault) in [
        ("", "it starts with \"\""),
        ("dc,ip=10.0.0.1,number=1,key=1", "not with \"rc,\""),
        ("rc,ip=10.0.0.1,number=1", "it lacks psn="),
        ("rc,ip=10.0.0,number=1,psn=1", "\"10.0.0\" is no valid ip"),
        ("rc,ip=10.0.0.1,number=0x1000000,psn=1", "from 0 to 16777215"),
        ("rc,ip=10.0.0.1,number=1,psn=-1", "no valid psn"),
        ("rc,ip=10.0.0.1,number=1,psn=1,psn=2", "given twice"),
        ("rc,ip=10.0.0.1,number=1,psn=1,mtu=1500", "not 1500"),
        ("rc,ip=10.0.0.1,number=1,psn=1,max_reads=0", "max_reads is 0"),
        (&"rc,".repeat(1000), "longer than"),
    ] {
        assert_fails(text.parse::<RcEndpoint>(), fault);
    }
}

#[test]
fn a_device_string_gives_the_port_its_network_or_names_the_fault() {
    let text = "3b:00.0,ip=10.0.0.1/24,ip=FD00::1/64,gateway=10.0.0.254,vlan=7,roce_mtu=4096,neighbours=off";
    let network = text.parse::<DeviceSpec>().unwrap().options.network;
    assert_eq!(
        network.addresses.iter().map(ToString::to_string).collect::<Vec<_>>(),
        ["10.0.0.1/24", "fd00::1/64"]
    );
    assert_eq!((network.gateways.len(), network.vlan), (1, Some(7)));
    assert_eq!((network.roce_mtu, network.neighbour_discovery), (4096, false));
    for (options, fault) in [
        ("ip=10.0.0.1", "expected ADDRESS/PREFIX"),
        ("ip=10.0.0.1/33", "from 0 to 32"),
        ("ip=224.0.0.1/4", "no unicast address"),
        ("ip=10.0.0.1/8,ip=10.0.0.1/24", "given twice"),
        ("ip=10.0.0.1/24,gateway=10.0.1.1", "none of the port's networks"),
        ("ip=10.0.0.1/24,gateway=10.0.0.2,gateway=10.0.0.3", "second of its IP version"),
        ("vlan=4095", "from 0 to 4094"),
        ("roce_mtu=1500", "not 1500"),
        ("dc_max_reads=0", "dc_max_reads=0: expected a power of two up to 128"),
        ("dc_max_reads=48", "a power of two"),
        ("dc_max_reads=256", "up to 128"),
        ("neighbours=maybe", "on or off"),
    ] {
        assert_fails(format!("emu,{options}").parse::<DeviceSpec>(), fault);
    }
}
