//! Which queues feed which.

use super::Settings;
use super::fwd_config::{Mode, Topology};

/// The queues of one stream. No queue is in two routes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Route {
    /// The port that it receives on.
    pub rx_port: usize,
    /// Its queues there: several if there are fewer send queues, and none if it only sends.
    pub rx_queues: Vec<usize>,
    /// The port that it sends on.
    pub tx_port: usize,
    /// Its queue there, unless it only receives.
    pub tx_queue: Option<usize>,
}

/// The streams of the `open` ports in testpmd's order: the first queue of every port, then the
/// second.
pub(super) fn plan(settings: &Settings, open: &[usize]) -> Vec<Route> {
    let ports = &settings.chosen_ports(open);
    // A reply leaves by the port on which the request came.
    let topology = if settings.mode == Mode::IcmpEcho { Topology::Loop } else { settings.topology };
    let (receives, sends) = (settings.mode.receives(), settings.mode.sends());
    let rx_queues = if receives { settings.rx_queues } else { 0 };
    let per_port = match (receives, sends) {
        (true, true) => rx_queues.min(settings.tx_queues),
        (true, false) => rx_queues,
        (false, _) => settings.tx_queues,
    };
    let route = move |queue, place| Route {
        rx_port: ports[place],
        rx_queues: (queue..rx_queues).step_by(per_port).collect(),
        tx_port: ports[topology.partner(place, ports.len())],
        tx_queue: sends.then_some(queue),
    };
    (0..per_port).flat_map(|queue| (0..ports.len()).map(move |at| route(queue, at))).collect()
}

/// Gives each core consecutive streams. The last cores take the remainder, and a core with no
/// stream is left out.
pub(super) fn spread<T, C>(mut streams: &[T], cores: Vec<C>) -> impl Iterator<Item = (C, &[T])> {
    let (count, busy) = (streams.len(), cores.len().min(streams.len()));
    cores.into_iter().take(busy).enumerate().map(move |(index, core)| {
        // Adding the index gives one more stream to each of the last `count % busy` cores.
        let (share, rest) = streams.split_at((count + index) / busy);
        streams = rest;
        (core, share)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queues(mode: Mode, rx_queues: usize, tx_queues: usize) -> Vec<(Vec<usize>, Option<usize>)> {
        let routes = plan(&Settings { mode, rx_queues, tx_queues, ..Settings::default() }, &[0]);
        routes.into_iter().map(|route| (route.rx_queues, route.tx_queue)).collect()
    }

    #[test]
    fn every_receive_queue_is_polled_once() {
        assert_eq!(queues(Mode::Io, 3, 2), [(vec![0, 2], Some(0)), (vec![1], Some(1))]);
        assert_eq!(queues(Mode::Io, 1, 2), [(vec![0], Some(0))]);
        assert_eq!(queues(Mode::RxOnly, 2, 1), [(vec![0], None), (vec![1], None)]);
        assert_eq!(queues(Mode::TxOnly, 1, 2), [(vec![], Some(0)), (vec![], Some(1))]);
    }

    #[test]
    fn ports_pair_up_and_cores_share_the_streams() {
        assert_eq!([0, 1, 2].map(|port| Topology::Paired.partner(port, 3)), [1, 0, 2]);
        let shares = |streams| spread(streams, vec![4, 5, 6]).collect::<Vec<(_, &[u8])>>();
        assert_eq!(shares(b"abcde"), [(4, &b"a"[..]), (5, b"bc"), (6, b"de")]);
        assert_eq!(shares(b"ab"), [(4, &b"a"[..]), (5, b"b")]);
    }
}
