//! Rules for the log's levels, in `RUST_LOG`'s form and in DPDK's.

use std::collections::BTreeMap;
use std::str::FromStr;

use regex_lite::Regex;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;

const MAX_LEN: usize = 4096;
/// The driver's starts, stops and changes of link, which `notice` leaves out and `info` has.
const STATUS: &str = "cxpmd_driver::status";
/// DPDK's log types, and one for the model, each with the targets that do its job here.
const TYPES: [(&str, &[&str]); 6] = [
    ("lib.eal", &["cxpmd_vfio", "cxpmd_mem"]),
    ("bus.pci", &["cxpmd_vfio"]),
    ("pmd.common.mlx5", &["cxpmd_driver::firmware", "cxpmd_driver::control"]),
    ("pmd.net.mlx5", &["cxpmd_driver", "cxpmd::"]),
    ("testpmd", &["cxpmd_apps"]),
    ("emu", &["cxpmd_emu"]),
];
/// By DPDK's numbers, which end at `debug`.
const LEVELS: [(&str, Level); 10] = [
    ("off", Level::Plain(LevelFilter::OFF)),
    ("emergency", Level::Plain(LevelFilter::ERROR)),
    ("alert", Level::Plain(LevelFilter::ERROR)),
    ("critical", Level::Plain(LevelFilter::ERROR)),
    ("error", Level::Plain(LevelFilter::ERROR)),
    ("warning", Level::Plain(LevelFilter::WARN)),
    ("notice", Level::Notice),
    ("info", Level::Plain(LevelFilter::INFO)),
    ("debug", Level::Plain(LevelFilter::DEBUG)),
    ("trace", Level::Plain(LevelFilter::TRACE)),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Level {
    Plain(LevelFilter),
    Notice,
}

/// Changes to the log's levels, as a value of `--log-level` or `RUST_LOG` states them.
#[derive(Clone, Debug, Default)]
pub struct LogRules {
    /// Each is for the targets that start so.
    levels: Vec<(String, Level)>,
    unmatched: Vec<String>,
}

impl LogRules {
    /// Reads `LEVEL`, `TARGET=LEVEL` and `TARGET`, which means everything, with commas between.
    pub fn from_rust_log(text: &str) -> Result<Self, String> {
        let mut rules = Self::default();
        for item in items(text)? {
            rules.levels.push(match item.split_once('=') {
                Some((name, value)) => (target(name)?, level(value)?),
                None => match level(item) {
                    Ok(level) => (String::new(), level),
                    Err(_) => (target(item)?, Level::Plain(LevelFilter::TRACE)),
                },
            });
        }
        // The most specific wins, wherever it stands.
        rules.levels.sort_by_key(|(start, _)| start.len());
        Ok(rules)
    }

    /// Whether it changes nothing.
    pub fn is_empty(&self) -> bool {
        self.levels.is_empty()
    }

    /// The patterns that name nothing here, such as those for other drivers of DPDK.
    pub(super) fn unmatched(&self) -> &[String] {
        &self.unmatched
    }

    fn add_matching(&mut self, written: &str, regex: &str, level: Level) -> Result<(), String> {
        let regex = Regex::new(regex).map_err(|why| format!("{written:?} is no pattern: {why}"))?;
        let types = TYPES.iter().filter(|(name, _)| regex.is_match(name));
        let before = self.levels.len();
        self.levels.extend(types.flat_map(|(_, all)| *all).map(|&target| (target.into(), level)));
        if self.levels.len() == before {
            self.unmatched.push(written.into());
        }
        Ok(())
    }
}

/// Reads `LEVEL`, `GLOB:LEVEL`, `REGEX,LEVEL` and `TARGET=LEVEL`, with commas between.
impl FromStr for LogRules {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut rules, mut items) = (Self::default(), items(text)?);
        while let Some(item) = items.next() {
            if let Some((name, value)) = item.split_once('=') {
                rules.levels.push((target(name)?, level(value)?));
            } else if let Some((glob, value)) = item.rsplit_once(':') {
                match level(value)? {
                    level if glob.starts_with("cxpmd") => rules.levels.push((target(glob)?, level)),
                    level => rules.add_matching(glob, &glob_as_regex(glob), level)?,
                }
            } else {
                match level(item) {
                    Ok(level) => rules.levels.push((String::new(), level)),
                    Err(why) => rules.add_matching(item, item, level(items.next().ok_or(why)?)?)?,
                }
            }
        }
        if rules.is_empty() && rules.unmatched.is_empty() {
            return Err("expected a level, such as debug".into());
        }
        Ok(rules)
    }
}

fn items(text: &str) -> Result<impl Iterator<Item = &str>, String> {
    if text.len() > MAX_LEN {
        return Err(format!("it is over {MAX_LEN} bytes long"));
    }
    Ok(text.split(',').map(str::trim).filter(|item| !item.is_empty()))
}

fn target(text: &str) -> Result<String, String> {
    let is_path = text.chars().all(|it| it.is_ascii_alphanumeric() || "_-:".contains(it));
    let why = || format!("{text:?} is no target, such as cxpmd_driver::firmware");
    is_path.then(|| text.replace('-', "_")).ok_or_else(why)
}

/// A number, or as in DPDK the first letters of a name.
fn level(text: &str) -> Result<Level, String> {
    let start = text.trim().to_ascii_lowercase();
    let found = match start.parse::<u32>() {
        Ok(number) => LEVELS.get(number as usize).or(LEVELS.last()),
        Err(_) => LEVELS.iter().find(|(name, _)| !start.is_empty() && name.starts_with(&start)),
    };
    let names = "off, error, warning, notice, info, debug, trace, or DPDK's 1 to 8";
    found.map(|&(_, level)| level).ok_or_else(|| format!("{text:?} is no level: expected {names}"))
}

fn glob_as_regex(glob: &str) -> String {
    let inner = glob.replace('.', "\\.").replace('*', ".*").replace('?', ".").replace("[!", "[^");
    format!("^(?:{inner})$")
}

pub(super) fn usage() -> String {
    let types = TYPES.map(|(name, targets)| format!("  {name:17}{}\n", targets.join(", ")));
    format!(
        "--log-level LEVEL          For everything\n\
         --log-level GLOB:LEVEL     For the types that match, as in pmd.*:debug\n\
         --log-level REGEX,LEVEL    The same with a regular expression\n\
         --log-level TARGET=LEVEL   For the targets that start so, as in RUST_LOG\n\n\
         Levels: off, error (1 to 4), warning (5), notice (6), info (7), debug (8), trace\n\n\
         Types, and their targets:\n{}",
        types.concat()
    )
}

/// The levels in force, by the start of a target. The longest start that fits decides.
pub(super) struct Levels(BTreeMap<String, LevelFilter>);

impl Levels {
    /// With `level` at `INFO`, that is `notice`.
    pub fn usual(level: tracing::Level) -> Self {
        let mut levels = Self(BTreeMap::new());
        let is_notice = level == tracing::Level::INFO;
        levels.set("", if is_notice { Level::Notice } else { Level::Plain(level.into()) });
        levels
    }

    pub fn apply(&mut self, rules: &LogRules) {
        rules.levels.iter().for_each(|(start, level)| self.set(start, *level));
    }

    /// A later rule overrides all that it covers.
    fn set(&mut self, start: &str, level: Level) {
        self.0.retain(|known, _| !known.starts_with(start));
        let filter = if let Level::Plain(filter) = level { filter } else { LevelFilter::INFO };
        self.0.insert(start.into(), filter);
        if level == Level::Notice && STATUS.starts_with(start) {
            self.0.insert(STATUS.into(), LevelFilter::WARN);
        }
    }

    pub fn targets(&self) -> Targets {
        self.0.clone().into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use tracing::Level as At;

    use super::*;

    /// The first letter of the last level that is shown for the program, the driver's status, its
    /// firmware and the host.
    fn shown(rules: &LogRules) -> String {
        let mut levels = Levels::usual(At::INFO);
        levels.apply(rules);
        let last = |target| {
            let all = [At::TRACE, At::DEBUG, At::INFO, At::WARN, At::ERROR];
            let found = all.iter().find(|level| levels.targets().would_enable(target, level));
            found.map_or("-", |level| &level.as_str()[..1])
        };
        ["cxpmd_apps::x", STATUS, "cxpmd_driver::firmware::x", "cxpmd_vfio::x"].map(last).concat()
    }

    #[test]
    fn each_form_of_the_option_reaches_its_targets() {
        for (text, expected) in [
            ("notice", "IWII"),
            ("7", "IIII"),
            ("8", "DDDD"),
            ("99", "TTTT"),
            ("crit", "EEEE"),
            ("OFF", "----"),
            ("pmd.net.mlx5:8", "IDDI"),
            ("pmd.common.mlx5:debug", "IWDI"),
            ("pmd.*:w", "IWWI"),
            ("*:debug", "DDDD"),
            ("lib.ea[!x]:debug", "IWID"),
            ("eal,8", "IWID"),
            ("pmd\\.net\\..*,info", "IIII"),
            ("eal:8", "IWII"),
            ("cxpmd_driver::firmware:debug", "IWDI"),
            ("error,cxpmd_driver=debug", "EDDE"),
            ("cxpmd_driver=debug,error", "EEEE"),
        ] {
            assert_eq!(shown(&text.parse().unwrap()), expected, "{text}");
        }
        for bad in ["", "loud", "pmd:", "pmd:loud", "(,8", "a b=info", "-1", &"8,".repeat(3000)] {
            assert!(bad.parse::<LogRules>().is_err(), "{bad}");
        }
    }

    #[test]
    fn rust_log_changes_only_what_it_names() {
        for (text, expected) in [
            ("", "IWII"),
            ("info", "IIII"),
            ("hyper=debug", "IWII"),
            ("cxpmd=debug", "DDDD"),
            ("warn,cxpmd-vfio", "WWWT"),
        ] {
            assert_eq!(shown(&LogRules::from_rust_log(text).unwrap()), expected, "{text}");
        }
        assert!(LogRules::from_rust_log("cxpmd[span]=debug").is_err());
    }
}
