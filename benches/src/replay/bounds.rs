//! Limits that tie the cases' counts to each other, so that no mix of features hides a cliff.

/// The most instructions that `prepend` or `trim_front` may add to a packet.
const MOVE_ALLOWANCE: f64 = 25.0;
/// The share by which matching may cost more among many receives, whose hashes collide more often.
const MATCHING_MARGIN: f64 = 0.03;

/// A feature's own cost: a case that has it, less the same case without.
type Part = (&'static str, &'static str);

const MARK: Part = ("io-mark", "io");
const STRIP: Part = ("io-vlan-strip", "io");
const TIMESTAMP: Part = ("io-timestamp", "io");
const INSERT: Part = ("vlan-insert", "io");
const CHECKSUMS: Part = ("checksums", "io");
/// For headers that the card has not checked.
const PARSED_CHECKSUMS: Part = ("txonly-checksums", "txonly");
const PREPEND: Part = ("prepend", "io");
const TRIM: Part = ("trim-front", "io");
const RX_OFFLOADS: &[Part] = &[MARK, STRIP, TIMESTAMP];
const OFFLOADS: &[Part] = &[MARK, STRIP, TIMESTAMP, INSERT, CHECKSUMS];

/// `case` costs no more than `base`, the `parts` and the `allowance` together, and a `margin` as a
/// share of `base`.
struct Bound {
    case: &'static str,
    base: &'static str,
    parts: &'static [Part],
    allowance: f64,
    margin: f64,
}

const fn sum(case: &'static str, base: &'static str, parts: &'static [Part]) -> Bound {
    Bound { case, base, parts, allowance: 0.0, margin: 0.0 }
}

const BOUNDS: &[Bound] = &[
    Bound { allowance: MOVE_ALLOWANCE, ..sum("prepend", "io", &[]) },
    Bound { allowance: MOVE_ALLOWANCE, ..sum("trim-front", "io", &[]) },
    sum("cq-idle-1000", "cq-idle-1", &[]),
    Bound { margin: MATCHING_MARGIN, ..sum("fabric-10000-posted", "fabric-10-posted", &[]) },
    sum("rx-offloads", "io", RX_OFFLOADS),
    sum("offloads", "io", OFFLOADS),
    sum(
        "offloads-reframed",
        "io",
        &[MARK, STRIP, TIMESTAMP, INSERT, PARSED_CHECKSUMS, PREPEND, TRIM],
    ),
    sum("offloads-multi-packet", "io-multi-packet", OFFLOADS),
    sum("offloads-inline", "io-inline", OFFLOADS),
    sum("offloads-portable", "io-portable", OFFLOADS),
    sum("offloads-cx4lx", "io-cx4lx", OFFLOADS),
    sum("offloads-chained", "io-9000-chained", OFFLOADS),
    // Under a light load, a packet bears all of the call that a feature adds to its burst.
    sum(
        "offloads-light-1",
        "io-light-1",
        &[
            ("mark-light-1", "io-light-1"),
            STRIP,
            TIMESTAMP,
            ("vlan-insert-light-1", "io-light-1"),
            CHECKSUMS,
        ],
    ),
    sum(
        "offloads-light-4",
        "io-light-4",
        &[
            ("mark-light-4", "io-light-4"),
            STRIP,
            TIMESTAMP,
            ("vlan-insert-light-4", "io-light-4"),
            CHECKSUMS,
        ],
    ),
];

/// A line for each bound that these counts break. One that lacks a count is passed over.
pub fn broken(count_of: impl Fn(&str) -> Option<f64>) -> Vec<String> {
    let broken = |bound: &Bound| {
        let parts =
            bound.parts.iter().map(|(with, without)| Some(count_of(with)? - count_of(without)?));
        let base = count_of(bound.base)? * (1.0 + bound.margin);
        let most = base + parts.sum::<Option<f64>>()? + bound.allowance;
        let count = count_of(bound.case).filter(|&count| count > most)?;
        Some(format!("{} takes {count:.1} instructions, and its parts allow {most:.1}", bound.case))
    };
    BOUNDS.iter().filter_map(broken).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::replay::CASES;

    #[test]
    fn every_bound_names_cases_that_ci_counts() {
        for bound in BOUNDS {
            let parts = bound.parts.iter().flat_map(|&(with, without)| [with, without]);
            for name in parts.chain([bound.case, bound.base]) {
                assert!(CASES.iter().any(|case| case.name == name && !case.is_slow()), "{name}");
            }
        }
    }

    #[test]
    fn only_a_count_above_the_sum_of_its_parts_is_reported() {
        let with = |together: f64, prepend: f64| {
            broken(|name| match name {
                "io" => Some(30.0),
                "io-mark" | "io-vlan-strip" | "io-timestamp" => Some(40.0),
                "rx-offloads" => Some(together),
                "prepend" => Some(prepend),
                _ => None,
            })
        };
        assert_eq!(with(60.0, 55.0), [""; 0]);
        assert_eq!(
            with(60.5, 55.5),
            [
                "prepend takes 55.5 instructions, and its parts allow 55.0",
                "rx-offloads takes 60.5 instructions, and its parts allow 60.0"
            ]
        );
    }

    #[test]
    fn matching_may_cost_three_percent_more_among_many_receives() {
        let with = |many: f64| {
            broken(|name| match name {
                "fabric-10-posted" => Some(1000.0),
                "fabric-10000-posted" => Some(many),
                _ => None,
            })
        };
        assert_eq!((with(1029.0).len(), with(1031.0).len()), (0, 1));
    }
}
