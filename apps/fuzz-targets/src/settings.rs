//! Device strings, and cx-testpmd's command lines and configuration files. Nothing is opened.

use std::fmt::{Debug, Display};
use std::fs;
use std::str::FromStr;

use cxpmd::rdma::{DcEndpoint, IpPrefix, RcEndpoint, Remote};
use cxpmd::{DeviceSpec, MacAddress, PciAddress};
use cxpmd_apps::{Failure, testpmd};
use cxpmd_testkit::tape::Tape;

const DEVICES: &[&str] = &[
    "emu,gen=64,count=1000,rate=10,loss=0.01,reorder=0.5,dup=0,seed=0x10",
    "emu,gen=1518,gen_vlan=5,batch=4",
    "emu,module=sfp28,module_fault=bus_stuck,link_fault=13,slot_power=25,pcie=3x8",
    "emu,profile=cx5,mac=02:00:00:00:00:01,timing=irregular,bad_crc=0.1,roce=off,fail=CREATE_CQ",
    "emu,link_delay=1500,link_modes=0x1200,uplink_follow=on,peer_speed=100000,peer_fec=rs",
    "emu,rx_pcap=in.pcap,tx_pcap=out.pcap,tap=cx0,link=switch",
    "0000:3b:00.0,ip=10.0.0.1/24,gateway=10.0.0.254,vlan=5,roce_mtu=4096,neighbours=off",
    "3B:00.1,ip=2001:db8::1/64,gateway=fe80::1,max_qp=5000,blueflame=on,dc_max_reads=64,relaxed_ordering=on",
    "emu,mprq_en=1,mprq_log_stride_num=6,rxqs_min_mprq=2,txq_inline_mpw=0x80,dv_flow_en=0",
];
const ADDRESSES: &[&str] = &[
    "rc,ip=fe80::1,mac=02:00:00:00:00:01,number=7,psn=0",
    "dc,ip=10.0.0.1,mac=02:00:00:00:00:01,number=0x45,key=0x1234",
    "region,address=0x1000,len=65536,key=0x200",
    "198.18.0.1/24",
    "02:00:00:00:00:01",
    "0000:3b:00.0",
];
#[rustfmt::skip]
const EAL_OPTIONS: &[&str] = &[
    "--allow=emu,gen=64", "--block=3b:00.0", "-l0,0-0", "-c0x1", "--lcores=0@0,(1-4)@(0,1)",
    "--main-lcore=0", "--force-max-simd-bitwidth=128", "-n4", "--proc-type=primary",
];
#[rustfmt::skip]
const OPTIONS: &[&str] = &[
    "--duration=0.5", "--stats-period=1", "--forward-mode=txonly", "--nb-cores=1", "--coremask=1",
    "--nb-ports=1", "--portmask=0x3", "--portlist=0,2-3", "--port-topology=loop", "--burst=32",
    "--eth-peer=0,02:00:00:00:00:01", "--rxq=4", "--txq=4", "--rxd=512", "--txd=512",
    "--max-pkt-len=9018", "--mbuf-size=2176", "--total-num-mbufs=8192", "--mbcache=256",
    "--rx-offloads=0x2001", "--tx-offloads=0x800e", "--txpkts=64,128", "--tx-udp=9,10",
    "--tx-ip=198.18.0.1,198.18.0.2", "--flowgen-flows=1024", "--eth-link-speed=25000",
];
const FILES: &[&str] = &[
    include_str!("../../tests/testpmd/formats/format-1.toml"),
    "format = 1\ncommands = [\"set fwd mac\", \"\"\"start\nwait\"\"\"]\n[[port]]\ndevice = 'emu'\n",
    "rxd = 0x400\nportlist = [0, 1]\nduration = 1.5\nlcores = \"0@0\"\nport = [{ device = \"emu\" }]",
];

/// Whether `text` parses. If so, the value must print as text that parses to the same value.
fn round_trips<T: FromStr<Err: Debug> + Display + PartialEq + Debug>(text: &str) -> bool {
    text.parse::<T>().map(|it| assert_eq!(it.to_string().parse::<T>().unwrap(), it)).is_ok()
}

/// Parses a mistyped device string, address or RDMA endpoint.
pub fn device_string(tape: &mut Tape) -> bool {
    if tape.one_in(3) {
        let parsers = [
            round_trips::<RcEndpoint>,
            round_trips::<DcEndpoint>,
            round_trips::<Remote>,
            round_trips::<IpPrefix>,
            round_trips::<MacAddress>,
            round_trips::<PciAddress>,
        ];
        let text = tape.mistyped_text(ADDRESSES);
        return parsers.iter().any(|parse| parse(&text));
    }
    let parsed = tape.mistyped_text(DEVICES).parse::<DeviceSpec>();
    parsed.inspect_err(|error| assert!(matches!(error, cxpmd::Error::Config(_)), "{error}")).is_ok()
}

/// Whether the settings are accepted, in which case their sizes are within the limits.
fn check(parsed: Result<testpmd::Settings, Failure>) -> bool {
    match parsed.and_then(|settings| settings.check().map(|()| settings)) {
        Ok(it) => {
            let counts = [it.rx_queues, it.tx_queues, it.rx_descriptors, it.tx_descriptors];
            assert!(counts.iter().chain(&it.buffer_size).all(|&count| count <= 1 << 16));
            assert!(it.burst <= 512 && it.tx_packet_len() <= 1 << 16);
            true
        }
        Err(Failure::Usage(_)) => false,
        Err(other) => panic!("{other} is no fault of usage"),
    }
}

/// Parses a mistyped command line. Real options keep their names, since another name could be
/// `--help`, which exits, or one that reads a file.
pub fn command_line(tape: &mut Tape) -> bool {
    let mut side = |samples: &[&str], most| -> Vec<String> {
        let word = |_| {
            let sample = *tape.pick(samples);
            let (name, value) = sample.split_at(sample.find('=').map_or(2, |at| at + 1));
            match tape.below(8) {
                0 => format!("--zz{}", tape.mistyped_text(samples)),
                1..=3 => sample.into(),
                _ => format!("{name}{}", String::from_utf8_lossy(&tape.mistype(value, samples))),
            }
        };
        (0..most).map(word).collect()
    };
    let line =
        [vec!["cx-testpmd".into()], side(EAL_OPTIONS, 1), vec!["--".into()], side(OPTIONS, 2)];
    check(testpmd::parse(line.into_iter().flatten().map(Into::into)))
}

/// Parses a mistyped configuration file, sometimes as UTF-16. An error must name the file.
pub fn configuration(tape: &mut Tape) -> bool {
    let mut text = tape.mistyped(FILES);
    // The keys that name another file to read.
    if ["cmdline", "configfile"].iter().any(|key| String::from_utf8_lossy(&text).contains(key)) {
        return false;
    }
    if tape.one_in(8) {
        text = [0xff, 0xfe].into_iter().chain(text.iter().flat_map(|&byte| [byte, 0])).collect();
        tape.damage(&mut text);
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let parsed = testpmd::parse(["cx-testpmd".into(), "--config".into(), file.path().into()]);
    if let Err(failure) = &parsed {
        assert!(failure.to_string().contains(file.path().to_str().unwrap()), "{failure}");
    }
    check(parsed)
}
