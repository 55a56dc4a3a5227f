//! `tap=`, each test in a network namespace of its own.

use std::process::Command;

use crate::support::*;

/// Runs `test` in a new namespace, under `wrapper`.
fn isolated(wrapper: &[&str], test: impl FnOnce()) {
    if rerun_argument().is_some() {
        return test();
    }
    let output = rerun(&[&["unshare", "--net"], wrapper].concat(), "").output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
}

fn ip(arguments: &str) {
    assert!(Command::new("ip").args(arguments.split(' ')).status().unwrap().success());
}

#[test]
#[ignore = "needs root, to make a network namespace"]
fn linux_answers_arp_through_a_new_or_existing_tap() {
    isolated(&[], || {
        ip("tuntap add existing mode tap");
        for (name, subnet) in [("new", 0), ("existing", 1)] {
            let mut wire = connect(&format!("tap={name}")).unwrap();
            // An interface that is down drops frames without an error.
            wire.send(&frame(1, 60), ZERO).unwrap();
            assert!(wire.peek(ZERO).unwrap().is_none());
            ip(&format!("address add 198.18.{subnet}.1/24 dev {name}"));
            ip(&format!("link set {name} up"));

            let (ours, theirs) = ([198, 18, subnet, 2], [198, 18, subnet, 1]);
            let arp_request = [8, 6, 0, 1, 8, 0, 6, 4, 0, 1];
            let request =
                [&BROADCAST[..], &PORT_MAC, &arp_request, &PORT_MAC, &ours, &[0; 6], &theirs];
            let reply = eventually(|| {
                wire.send(&padded(request.concat()), ZERO).unwrap();
                take(&mut *wire, ZERO).unwrap().filter(|frame| frame[12..14] == [8, 6])
            });
            assert_eq!((&reply[..6], reply[21], &reply[28..32]), (&PORT_MAC[..], 2, &theirs[..]));
            assert_eq!(reply[42..], [0; 18]);
            wire.send(&padded(request.concat()), ZERO).unwrap();
            assert!(is_readable(&*wire, 30));
        }
    });
}

#[test]
#[ignore = "needs root, to make a network namespace"]
fn a_busy_wrong_or_deleted_device_is_named() {
    isolated(&[], || {
        let mut wire = connect("tap=port").unwrap();
        assert_refused(connect("tap=port"), &["tap=port", "in use"]);
        assert_refused(connect("tap=lo"), &["tap=lo", "not a single-queue TAP"]);
        ip("link delete port");
        assert_failed(wire.peek(ZERO).err(), &["tap=port", "deleted"]);
        assert_failed(wire.send(&frame(1, 60), ZERO).err(), &["tap=port", "deleted"]);
    });
}

#[test]
#[ignore = "needs root, to make a network namespace"]
fn without_permission_the_error_gives_the_cure() {
    isolated(&["setpriv", "--bounding-set=-net_admin", "--inh-caps=-net_admin"], || {
        assert_refused(connect("tap=port"), &["tap=port", "ip tuntap add port mode tap"]);
    });
}
