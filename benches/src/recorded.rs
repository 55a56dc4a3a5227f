//! `benches/instructions.toml`: the recorded instruction counts that CI holds each case to.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use crate::Result;
use crate::replay::{CASES, bounds};

/// How far a count may rise above the recorded one.
const TOLERANCE: f64 = 1.03;
const HEADER: &str = "\
# Instructions for each packet or operation. See \"Replayed rings\" in docs/performance.md.
# Written by `cargo run --release --bin replay -- --record benches/instructions.toml`.

";

/// Each case's instructions for a packet or an operation.
#[derive(Debug, Default)]
pub struct Recorded(BTreeMap<String, f64>);

impl Recorded {
    /// Reads the file for a check of `cases`. Each must have a count, and each count a known case.
    pub fn for_check(path: &Path, cases: &[&str]) -> Result<Self> {
        let recorded = Self::parse(path, &fs::read_to_string(path).map_err(in_file(path))?)?;
        let missing = cases.iter().copied().filter(|name| !recorded.0.contains_key(*name));
        let unknown = recorded.0.keys().map(String::as_str).filter(|name| !is_case(name));
        for (what, names) in [
            ("has no count for", missing.collect::<Vec<_>>()),
            ("has a count for an unknown case:", unknown.collect()),
        ] {
            if !names.is_empty() {
                let (path, names) = (path.display(), names.join(", "));
                return Err(format!("{path} {what} {names}; update it with --record").into());
            }
        }
        Ok(recorded)
    }

    /// Reads the file to update it, without the cases that no longer exist. The file may be absent,
    /// but not malformed, so that a mistyped path overwrites nothing.
    pub fn for_update(path: &Path) -> Result<Self> {
        let mut recorded = match fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Self::default(),
            text => Self::parse(path, &text.map_err(in_file(path))?)?,
        };
        recorded.0.retain(|name, _| is_case(name));
        Ok(recorded)
    }

    fn parse(path: &Path, text: &str) -> Result<Self> {
        let malformed = |why: String| {
            let path = path.display();
            format!("{path} is not a file of counts like benches/instructions.toml: {why}")
        };
        let counts: BTreeMap<String, f64> =
            toml::from_str(text).map_err(|error| malformed(error.to_string()))?;
        // TOML has `nan` and `inf`, which no count could exceed.
        match counts.iter().find(|(_, count)| !(count.is_finite() && **count > 0.0)) {
            Some((name, count)) => Err(malformed(format!("{name} has the count {count}")).into()),
            None => Ok(Self(counts)),
        }
    }

    /// A case's count.
    pub fn get(&self, case: &str) -> Option<f64> {
        self.0.get(case).copied()
    }

    /// Sets a case's count, to a tenth of an instruction.
    pub fn set(&mut self, case: &str, count: f64) {
        self.0.insert(case.into(), (count * 10.0).round() / 10.0);
    }

    /// Writes the file.
    pub fn write(&self, path: &Path) -> Result<()> {
        let text = format!("{HEADER}{}", toml::to_string(&self.0)?);
        Ok(fs::write(path, text).map_err(in_file(path))?)
    }

    /// Fails if any of these cases is more than 3% above its recorded count, or breaks one of the
    /// [`bounds`], and names them all.
    pub fn check(&self, measured: &[(&str, f64)]) -> Result<()> {
        let has_risen = |name, count| self.get(name).is_none_or(|old| count > old * TOLERANCE);
        let risen = measured.iter().filter(|&&(name, count)| has_risen(name, count));
        let risen: Vec<_> = risen.map(|&(name, _)| name).collect();
        let count_of = |case: &str| measured.iter().find(|it| it.0 == case).map(|it| it.1);
        let mut faults = bounds::broken(count_of);
        if !risen.is_empty() {
            faults.push(format!("more than 3% above the recorded count: {}", risen.join(", ")));
        }
        if faults.is_empty() { Ok(()) } else { Err(faults.join("; ").into()) }
    }
}

fn is_case(name: &str) -> bool {
    CASES.iter().any(|case| case.name == name)
}

fn in_file(path: &Path) -> impl Fn(std::io::Error) -> String {
    move |error| format!("{}: {error}", path.display())
}

#[cfg(test)]
mod tests {
    use tempfile::NamedTempFile;

    use super::*;

    fn file(text: &str) -> NamedTempFile {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        file
    }

    fn refusal(text: &str, cases: &[&str]) -> String {
        let file = file(text);
        let message = Recorded::for_check(file.path(), cases).unwrap_err().to_string();
        assert!(message.starts_with(file.path().to_str().unwrap()), "{message}");
        message
    }

    #[test]
    fn the_committed_file_has_every_case_that_ci_counts() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("instructions.toml");
        let counted = CASES.iter().filter(|case| !case.is_slow());
        Recorded::for_check(&path, &counted.map(|case| case.name).collect::<Vec<_>>()).unwrap();
    }

    #[test]
    fn only_a_rise_of_more_than_three_percent_fails() {
        let file = file("io = 100\nrxonly = 20.0\ntxonly = 40.0");
        let recorded = Recorded::for_check(file.path(), &["io", "rxonly"]).unwrap();
        recorded.check(&[("io", 102.9), ("rxonly", 1.0)]).unwrap();
        let error = recorded.check(&[("io", 103.1), ("rxonly", 20.0), ("txonly", 43.0)]);
        assert!(error.unwrap_err().to_string().ends_with("recorded count: io, txonly"));
    }

    #[test]
    fn missing_and_unknown_cases_are_named() {
        let message = refusal("io = 1", &["io", "rxonly", "txonly"]);
        assert!(message.contains("has no count for rxonly, txonly;"), "{message}");
        let message = refusal("io = 1\ngone = 2", &["io"]);
        assert!(message.contains("unknown case: gone;"), "{message}");
    }

    #[test]
    fn a_malformed_file_is_neither_checked_against_nor_updated() {
        for (text, words) in [
            ("# Performance\n\n| `io` | 34.3 |", "line 3"),
            ("io = 1\nio = 2", "duplicate key"),
            ("io = '34.3'", "expected f64"),
            ("io = nan", "io has the count NaN"),
            ("io = inf", "io has the count inf"),
            ("io = 0", "io has the count 0"),
        ] {
            let message = refusal(text, &["io"]);
            assert!(
                message.contains("not a file of counts") && message.contains(words),
                "{message}"
            );
            assert!(Recorded::for_update(file(text).path()).is_err(), "{text}");
        }
    }

    #[test]
    fn an_update_keeps_other_cases_and_drops_unknown_ones() {
        let file = file("io = 1.0\nrxonly = 2.0\ngone = 3.0");
        let mut recorded = Recorded::for_update(file.path()).unwrap();
        recorded.set("io", 34.26);
        recorded.write(file.path()).unwrap();
        let text = fs::read_to_string(&file).unwrap();
        assert_eq!(text.strip_prefix(HEADER), Some("io = 34.3\nrxonly = 2.0\n"));
    }

    #[test]
    fn an_absent_file_can_be_recorded_but_not_checked_against() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("counts.toml");
        let message = Recorded::for_check(&path, &[]).unwrap_err().to_string();
        assert!(message.contains("counts.toml: No such file"), "{message}");
        let mut recorded = Recorded::for_update(&path).unwrap();
        recorded.set("io", 5.0);
        recorded.write(&path).unwrap();
        assert_eq!(Recorded::for_check(&path, &["io"]).unwrap().get("io"), Some(5.0));
    }
}
