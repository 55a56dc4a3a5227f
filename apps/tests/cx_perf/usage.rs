//! Command lines that cannot work.

use std::net::{Ipv4Addr, TcpListener};

use crate::support::Process;

#[test]
fn bad_flags_are_refused_by_name() {
    for (flags, words) in [
        ("ping", "possible values: send-lat"),
        ("send-lat -c UD", "possible values: RC, DC"),
        ("send-lat -s 0", "-s is 0, and must be 1 to 268435456"),
        ("send-bw -s 4096M", "-s is 4294967296"),
        ("send-bw -s 99999999999999999999", "expected a number of bytes"),
        ("send-bw -s 64 -a", "cannot be used with"),
        ("send-bw -n 0", "-n is 0"),
        ("send-bw -n 5 -D 1", "cannot be used with"),
        ("send-bw -D nan", "-D is NaN"),
        ("send-bw -q 4000000000", "-q is 4000000000"),
        ("send-bw -t 0", "-t is 0"),
        ("send-bw -q 16384 -I 900", "over 1 GiB of rings"),
        ("send-bw -c DC -I 900", "max_inline is 900"),
        ("send-bw -m 1500", "-m: a RoCE MTU is 256, 512, 1024, 2048 or 4096, not 1500"),
        ("send-bw -S 8", "-S is 8, and must be 0 to 7"),
        ("send-bw --tclass 256", "--tclass"),
        ("send-bw --rate 10", "--rate does not apply to send-bw"),
        ("send-lat --rate 0", "--rate is 0"),
        ("send-lat -q 2", "-q does not apply to send-lat"),
        ("send-lat --timeout 0", "expected 1 to 86400 seconds"),
        ("send-lat 127.0.0.1", "cannot be used with"),
        ("send-lat --cores 0", "--cores takes one core, or with --local two"),
        ("send-lat --cores 0,5000", "--cores takes numbers below 1024"),
        ("send-lat --cores 1022,1023", "does not exist or is closed"),
        ("send-lat --plot nowhere/result.svg", "--plot nowhere/result.svg: No such file"),
        ("send-lat --plot result.png", "the plot is SVG"),
        ("write-lat -e", "-e does not apply to write-lat"),
        ("read-bw -I 64", "-I does not apply to read-bw"),
        ("atomic-lat -s 16", "-s is 16, and must be 8"),
        ("eth-lat -s 63", "-s is 63, and must be 64 to 9018"),
        ("eth-lat -c DC", "-c does not apply to eth-lat"),
        ("fanout --peers 0", "--peers is 0"),
        ("fanout --peers 4000000000", "must be 1 to 16384"),
    ] {
        Process::start(&format!("{flags} -d emu --local")).fail(2, words);
    }
}

#[test]
fn a_device_that_cannot_run_the_test_says_why() {
    for (line, words) in [
        ("send-lat -d mlx5_0", "expected a PCI address"),
        ("send-lat -d emu,gen=64", "gen= cannot be used"),
        ("send-lat -d emu,ip=10.0.0.1/32", "needs a second address"),
        ("send-lat -d emu,profile=cx4lx -c DC", "no DC transport; use -c RC"),
        ("send-lat -d emu,roce=off", "RoCE is turned off"),
        ("fanout -d emu,profile=vf --peers 2000", "only 1024 queue pairs"),
    ] {
        Process::start(&format!("{line} --local")).fail(2, words);
    }
}

#[test]
fn a_port_that_is_taken_or_has_no_server_says_so() {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    Process::start(&format!("send-lat -d emu -p {port}")).fail(2, "cannot listen on 127.0.0.1");
    // The test holds the port on one loopback address, so no other program is given it.
    let client = format!("send-lat -d emu -p {port} --timeout 1 127.0.0.2");
    Process::start(&client).fail(1, "cannot reach the server at 127.0.0.2");
}
