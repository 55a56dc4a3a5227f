//! The metrics of pools, flow rules and workers, and an application's own.

use std::net::SocketAddr;

use cxpmd::error::ErrorKind;
use cxpmd::{FlowTarget, Pool};
use cxpmd_mem::{clock, raw};
use cxpmd_prm::HealthSyndrome;
use cxpmd_testkit::driver::frames::udp;
use cxpmd_testkit::driver::rig::{self, Rig};
use fastrand::Rng;

use crate::flows::from_port;
use crate::monitor::{exchange, scrape, serve};

fn page(address: SocketAddr) -> String {
    exchange(address, b"GET /metrics HTTP/1.0\r\n\r\n").split_once("\r\n\r\n").unwrap().1.into()
}

/// The buffers of `pool` in all, and the free ones, as `port` shows them.
fn occupancy(address: SocketAddr, port: usize, pool: &Pool) -> Option<(u64, u64)> {
    let (number, len, mut samples) = (raw::pool_number(pool), pool.buffer_len(), scrape(address));
    let labels = format!("port={port} pool={number} buffer_len={len}");
    let mut sample = |name| samples.remove(&format!("cxpmd_pool_{name} {labels}"));
    sample("buffers").zip(sample("free_buffers"))
}

fn pools_shown(address: SocketAddr) -> usize {
    page(address).matches("\ncxpmd_pool_buffers{").count()
}

#[test]
fn a_device_shows_each_pool_that_it_made_or_uses_for_as_long_as_that_lives() {
    let (mut first, mut second) = (Rig::new("", |_| {}), Rig::new("", |_| {}));
    let (_monitor, address) = serve(&[&first.device, &second.device]);
    let (all, free) = occupancy(address, 0, &first.pool).unwrap();
    assert_eq!((all, free), (2048, 2048 - 128));
    let held = first.receive(&vec![udp(100, 1); 64]);
    assert_eq!(occupancy(address, 0, &first.pool), Some((all, first.pool.available() as u64)));
    drop(held);

    let spare = rig::pool(&first.device, 100, 256);
    let held: Vec<_> = (0..30).map(|_| spare.alloc().unwrap()).collect();
    assert_eq!([0, 1].map(|port| occupancy(address, port, &spare)), [Some((100, 70)), None]);
    second.tx[0].add_pool(&spare).unwrap();
    drop(held);
    assert_eq!([0, 1].map(|port| occupancy(address, port, &spare)), [Some((100, 100)); 2]);
    assert_eq!(pools_shown(address), 4);
    drop(spare);
    second.restart(|_| {});
    assert_eq!(pools_shown(address), 2);

    first.model.raise_health_syndrome(HealthSyndrome::HW_FATAL_ERR);
    assert!(occupancy(address, 0, &first.pool).is_some());
}

/// The number of the pool that receive queue `queue` of port 0 is shown with.
fn pool_of_queue(address: SocketAddr, queue: usize) -> Option<u16> {
    let prefix = format!("cxpmd_rx_queue_pool_info port=0 queue={queue} pool=");
    scrape(address).keys().find_map(|key| key.strip_prefix(&prefix)?.parse().ok())
}

#[test]
fn a_queue_s_own_pool_is_shown_with_its_queue_even_if_another_device_made_it() {
    let (mut rig, other) = (Rig::new("", |config| config.rx_queues = 2), Rig::new("", |_| {}));
    let (_monitor, address) = serve(&[&rig.device]);
    let own = rig::pool(&other.device, 300, 2048);
    let [shared_number, own_number] = [&rig.pool, &own].map(|pool| Some(raw::pool_number(pool)));
    let by_queue = || [0, 1].map(|queue| pool_of_queue(address, queue));
    assert_eq!((by_queue(), occupancy(address, 0, &own)), ([shared_number; 2], None));

    rig.port.configure(|config| config.rx_queue(1).pool = Some(own.clone())).unwrap();
    rig.rx.pop();
    assert_eq!(by_queue(), [shared_number, None]);
    rig.rx.push(rig.port.replace_rx_queue(1).unwrap());
    assert_eq!(by_queue(), [shared_number, own_number]);
    let both = [&rig.pool, &own].map(|pool| occupancy(address, 0, pool));
    assert_eq!(both, [Some((2048, 2048 - 128)), Some((300, 300 - 128))]);
    rig.rx[1].stop().unwrap();
    assert_eq!(occupancy(address, 0, &own), Some((300, 300)));
}

#[test]
fn the_strides_of_a_multi_packet_queue_are_a_pool_too() {
    let rig = Rig::new("mprq_en=1", |_| {});
    let (_monitor, address) = serve(&[&rig.device]);
    assert_eq!(pools_shown(address), 2);
    let strides = pool_of_queue(address, 0).unwrap();
    assert_ne!(strides, raw::pool_number(&rig.pool));
    assert!(page(address).contains(&format!("pool=\"{strides}\",buffer_len=")));
}

#[test]
fn each_rule_that_counts_has_its_packets_and_bytes_from_its_creation_on() {
    for profile in ["cx6dx", "vf"] {
        let mut rig = Rig::new(&format!("profile={profile}"), |_| {});
        let (_monitor, address) = serve(&[&rig.device]);
        let counted = |rule| {
            let mut samples = scrape(address);
            let mut sample =
                |unit| samples.remove(&format!("cxpmd_rule_{unit}_total port=0 rule={rule}"));
            sample("packets").zip(sample("bytes"))
        };
        let create = |rig: &mut Rig, port: u16, target, count| {
            let mut rule = from_port(port, target);
            rule.count = count;
            rig.port.create_flow(&rule).unwrap()
        };
        let silent = create(&mut rig, 1, FlowTarget::Drop, false);
        let dropping = create(&mut rig, 2, FlowTarget::Drop, true);
        let passing = create(&mut rig, 3, FlowTarget::Queue(0), true);
        rig.receive(&[1, 2, 2, 3, 3, 3, 4].map(|port| udp(100, port)));
        rig.restart(|_| {});
        let expected = [None, Some((2, 200)), Some((3, 300))];
        assert_eq!([silent, dropping, passing].map(counted), expected, "{profile}");

        rig.port.destroy_flow(passing).unwrap();
        assert_eq!(counted(passing), None);
        // It gets the counter of the rule before it.
        let next = create(&mut rig, 4, FlowTarget::Queue(0), true);
        rig.receive(&[udp(70, 4)]);
        assert_eq!(counted(next), Some((1, 70)), "{profile}");
        rig.port.flush_flows().unwrap();
        assert!(!page(address).contains("cxpmd_rule_"));
        rig.close();
    }
}

#[test]
fn a_card_without_flow_counters_is_healthy_and_shows_no_rule() {
    let mut rig = Rig::new("profile=cx4lx", |_| {});
    let (_monitor, address) = serve(&[&rig.device]);
    rig.port.create_flow(&from_port(1, FlowTarget::Drop)).unwrap();
    assert_eq!(scrape(address)["cxpmd_device_healthy port=0"], 1);
    assert!(!page(address).contains("cxpmd_rule_"));
}

#[test]
fn many_rules_are_read_with_one_command_for_each_block_of_counters() {
    let mut rig = Rig::new("", |_| {});
    for port in 0..600 {
        let mut rule = from_port(port, FlowTarget::Queue(0));
        rule.count = true;
        rig.port.create_flow(&rule).unwrap();
    }
    rig.receive(&[0, 511, 512, 512, 599].map(|port| udp(100, port)));
    let before = rig.model.stats().commands;
    let counts = rig.port.monitor().flow_counts().unwrap();
    // Two blocks; the control thread may sample its own counters meanwhile.
    assert!(rig.model.stats().commands - before < 50);
    assert_eq!(counts.iter().map(|(_, count)| count.packets).sum::<u64>(), 5);
    let singly = rig.port.flows().map(|(id, _)| (id, rig.port.query_flow(id).unwrap()));
    assert!(counts.into_iter().eq(singly));
}

#[test]
fn a_worker_shows_its_polls_and_if_it_times_them_its_cycles() {
    let (monitor, address) = serve(&[]);
    let sample = |key: &str| scrape(address).remove(&format!("cxpmd_worker_{key}"));
    let [mut counted, mut timed] = [3, 4].map(|worker| monitor.worker_load(worker).unwrap());
    assert_eq!(monitor.worker_load(3).unwrap_err().kind(), ErrorKind::AlreadyExists);
    [true, false, false].into_iter().for_each(|is_busy| counted.count_poll(is_busy));
    drop(counted);
    monitor.worker_load(3).unwrap().count_poll(false);

    // The first call only starts the clock. Each later one lies between two readings of it.
    let [first, busy, idle] = [true, true, false].map(|is_busy| {
        std::thread::sleep(std::time::Duration::from_millis(if is_busy { 5 } else { 1 }));
        let before = clock::cycles_precise();
        timed.time_poll(is_busy);
        (before, clock::cycles_precise())
    });
    for (state, from, to) in [("busy", first, busy), ("idle", busy, idle)] {
        let cycles = sample(&format!("cycles_total worker=4 state={state}")).unwrap();
        assert!((to.0 - from.1..=to.1 - from.0).contains(&cycles), "{state}");
    }
    for (key, value) in [
        ("polls_total worker=3 state=busy", Some(1)),
        ("polls_total worker=3 state=idle", Some(3)),
        ("cycles_total worker=3 state=busy", None),
        ("polls_total worker=4 state=busy", Some(2)),
        ("polls_total worker=4 state=idle", Some(1)),
    ] {
        assert_eq!(sample(key), value, "{key}");
    }
}

#[test]
fn an_application_s_metrics_are_scraped_under_their_own_names_and_outlive_their_handles() {
    let (monitor, address) = serve(&[]);
    let misses = |name, labels: &[_]| monitor.counter(name, "No mapping.", labels).unwrap();
    misses("nat_misses", &[("side", "in"), ("core", "1")]).add(2);
    misses("nat_misses_total", &[("core", "1"), ("side", "in")]).add(3);
    let _unused = misses("nat_misses", &[("core", "2"), ("side", "in")]);
    monitor.gauge("nat_drift", "", &[]).unwrap().set(-1.5);
    let hostile = "a\"} 1\nb\\";
    monitor.gauge("nat_peer", hostile, &[("name", hostile)]).unwrap().set(f64::INFINITY);
    let expected = [
        "# HELP nat_drift ",
        "# TYPE nat_drift gauge",
        "nat_drift -1.5",
        "# HELP nat_misses_total No mapping.",
        "# TYPE nat_misses_total counter",
        r#"nat_misses_total{core="1",side="in"} 5"#,
        r#"nat_misses_total{core="2",side="in"} 0"#,
        r#"# HELP nat_peer a"} 1\nb\\"#,
        "# TYPE nat_peer gauge",
        r#"nat_peer{name="a\"} 1\nb\\"} +Inf"#,
    ];
    assert_eq!(page(address).lines().collect::<Vec<_>>(), expected);
}

#[test]
fn a_bad_or_clashing_name_is_refused_with_its_cause_and_changes_nothing() {
    use ErrorKind::{AlreadyExists, InvalidInput};
    let (monitor, address) = serve(&[]);
    let _held = monitor.counter("hits", "Hits.", &[("core", "1")]).unwrap();
    let (before, long) = (page(address), "a".repeat(1025));
    let counter = |name, help, labels: &[_]| monitor.counter(name, help, labels).unwrap_err();
    let gauge = |name| monitor.gauge(name, "Hits.", &[("core", "2")]).unwrap_err();
    for (error, kind, words) in [
        (counter("", "", &[]), InvalidInput, "its name must be an ASCII letter"),
        (counter("_total", "", &[]), InvalidInput, "its name must be"),
        (counter("a\nb", "", &[]), InvalidInput, r#""a\nb""#),
        (counter("cxpmd_link_up", "", &[]), InvalidInput, "kept for the driver"),
        (counter(&long, "", &[]), InvalidInput, "its name is over 1024 bytes"),
        (counter("a", &long, &[]), InvalidInput, "its help is over"),
        (counter("a", "", &[("b", &long)]), InvalidInput, "the value of b is over"),
        (counter("a", "", &[("__name__", "b")]), InvalidInput, "a label's name must be"),
        (counter("a", "", &[("b", "1"), ("b", "2")]), InvalidInput, "label b is given twice"),
        (gauge("hits_total"), InvalidInput, "only a counter ends in _total"),
        (gauge("hits"), AlreadyExists, "there is a counter"),
        (counter("hits", "Hits.", &[("core", "1")]), AlreadyExists, "are in use"),
        (counter("hits", "Other.", &[("core", "2")]), AlreadyExists, r#"help "Hits.""#),
        (counter("hits", "Hits.", &[]), AlreadyExists, r#"labels ["core"]"#),
    ] {
        assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
    }
    assert_eq!(page(address), before);

    let add = |core: usize| monitor.counter("hits", "Hits.", &[("core", &core.to_string())]);
    (2..=10_000).for_each(|core| drop(add(core).unwrap()));
    assert_eq!(add(0).unwrap_err().kind(), ErrorKind::NoSpace);
    add(2).unwrap();
}

#[test]
fn whatever_text_is_accepted_stays_on_its_own_lines_and_reads_back() {
    let pieces = ["a", "a", "Z", "7", "_", "_total", "\"", "\\", "\n", "\\n", "}", ",", " ", "é"];
    let (mut random, mut accepted) = (Rng::with_seed(1), 0);
    for _ in 0..20 {
        let ((monitor, address), mut values) = (serve(&[]), Vec::new());
        for serial in 0..100 {
            let [name, label, help, value] = [2, 2, 6, 6].map(|most| -> String {
                (0..random.usize(1..=most)).filter_map(|_| random.choice(pieces)).collect()
            });
            let counter =
                monitor.counter(&format!("{name}{serial:02}"), &help, &[(&label, &value)]);
            values.extend(counter.ok().map(|_| value));
        }
        let page = page(address);
        let samples = page.lines().filter(|line| !line.starts_with("# "));
        // For these characters, Prometheus escapes as JSON does.
        let value_of = |line: &str| {
            let quoted = line.split_once('=').unwrap().1.strip_suffix("} 0").unwrap();
            serde_json::from_str::<String>(quoted).unwrap()
        };
        let mut scraped: Vec<_> = samples.map(value_of).collect();
        scraped.sort();
        values.sort();
        assert_eq!((page.lines().count(), &scraped), (3 * values.len(), &values));
        accepted += values.len();
    }
    assert!((20..1000).contains(&accepted), "{accepted} of 2000 were accepted");
}
