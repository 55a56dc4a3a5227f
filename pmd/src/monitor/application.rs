//! What an application has registered with its monitor: its own metrics, and its workers' loads.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crossbeam_utils::CachePadded;

use super::instruments::LoadCounts;
use crate::error::ErrorKind;
use crate::{Error, Result};

/// No series is ever removed, so this stops a program that makes one for each flow.
const MAX_SERIES: usize = 10_000;
/// In bytes, for a name, a label's value and a help text.
const MAX_TEXT: usize = 1024;
/// Prometheus's suffix for a counter.
const TOTAL: &str = "_total";

/// Names and values, in the order of the names.
pub(super) type Labels = Vec<(String, String)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Counter,
    Gauge,
}

#[derive(Debug, Default)]
pub(super) struct Application(Mutex<Registered>);

#[derive(Debug, Default)]
struct Registered {
    /// By name, without [`TOTAL`].
    families: BTreeMap<String, Family>,
    series: usize,
    workers: BTreeMap<usize, Arc<CachePadded<LoadCounts>>>,
}

#[derive(Debug)]
struct Family {
    kind: Kind,
    help: String,
    label_names: Vec<String>,
    /// A counter's count, or the bits of a gauge's `f64`.
    series: BTreeMap<Labels, Arc<CachePadded<AtomicU64>>>,
}

/// One of the application's metrics, read at one time.
#[derive(Debug)]
pub(super) struct Metric {
    /// Without [`TOTAL`].
    pub name: String,
    pub kind: Kind,
    pub help: String,
    pub samples: Vec<(Labels, Value)>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Value {
    Count(u64),
    Level(f64),
}

/// One worker's idle and busy rounds, read at one time.
pub(super) struct Load {
    pub worker: usize,
    pub polls: [u64; 2],
    /// `None` unless it times its rounds.
    pub cycles: Option<[u64; 2]>,
}

impl Application {
    /// The value of a series, for a new handle to write.
    pub fn series(
        &self,
        kind: Kind,
        name: &str,
        help: &str,
        labels: &[(&str, &str)],
    ) -> Result<Arc<CachePadded<AtomicU64>>> {
        let refuse = |kind, why: &str| {
            let name: String = name.chars().take(MAX_TEXT).collect();
            Error::config(kind, format!("cannot add the metric {name:?}: {why}"))
        };
        let clash = |why: &str| refuse(ErrorKind::AlreadyExists, why);
        let invalid = |why: String| refuse(ErrorKind::InvalidInput, &why);
        let (stem, labels) =
            (stem_of(name, kind).map_err(invalid)?, sort(labels).map_err(invalid)?);
        check_len("its help", help).map_err(invalid)?;
        let label_names: Vec<_> = labels.iter().map(|(name, _)| name.clone()).collect();

        let registered = &mut *self.lock();
        if let Some(family) = registered.families.get_mut(stem) {
            family.check_same(kind, help, &label_names).map_err(|why| clash(&why))?;
            if let Some(value) = family.series.get_mut(&labels) {
                return lend(value).ok_or_else(|| {
                    clash(&format!("the labels {labels:?} are in use; give each worker its own"))
                });
            }
        }
        if registered.series == MAX_SERIES {
            return Err(refuse(ErrorKind::NoSpace, &format!("a monitor has {MAX_SERIES} series")));
        }
        registered.series += 1;
        let new = Family { kind, help: help.into(), label_names, series: BTreeMap::new() };
        let family = registered.families.entry(stem.into()).or_insert(new);
        Ok(Arc::clone(family.series.entry(labels).or_default()))
    }

    /// The counts of a worker, for a new handle to write.
    pub fn worker(&self, worker: usize) -> Result<Arc<CachePadded<LoadCounts>>> {
        lend(self.lock().workers.entry(worker).or_default()).ok_or_else(|| {
            let why = format!("worker {worker} reports its load already; give each its own number");
            Error::config(ErrorKind::AlreadyExists, why)
        })
    }

    pub fn metrics(&self) -> Vec<Metric> {
        let read = |(name, Family { kind, help, series, .. }): (&String, &Family)| {
            let value = |bits| match kind {
                Kind::Counter => Value::Count(bits),
                Kind::Gauge => Value::Level(f64::from_bits(bits)),
            };
            let samples =
                series.iter().map(|(labels, it)| (labels.clone(), value(it.load(Relaxed))));
            Metric {
                name: name.clone(),
                kind: *kind,
                help: help.clone(),
                samples: samples.collect(),
            }
        };
        self.lock().families.iter().map(read).collect()
    }

    pub fn loads(&self) -> Vec<Load> {
        let pair = |counts: &[AtomicU64; 2]| counts.each_ref().map(|count| count.load(Relaxed));
        let read = |(&worker, counts): (&usize, &Arc<CachePadded<LoadCounts>>)| Load {
            worker,
            polls: pair(&counts.polls),
            cycles: Some(pair(&counts.cycles)).filter(|&cycles| cycles != [0, 0]),
        };
        self.lock().workers.iter().map(read).collect()
    }

    /// Each worker that has a handle, with its count of rounds.
    pub fn running_workers(&self) -> Vec<(usize, u64)> {
        let registered = self.lock();
        let running = registered.workers.iter().filter(|(_, it)| Arc::strong_count(it) > 1);
        let rounds = |counts: &LoadCounts| counts.polls.iter().map(|it| it.load(Relaxed)).sum();
        running.map(|(&worker, counts)| (worker, rounds(counts))).collect()
    }

    /// The workers that have panicked and not been replaced.
    pub fn panicked_workers(&self) -> Vec<usize> {
        let registered = self.lock();
        let dead = registered.workers.iter().filter(|(_, it)| it.has_panicked.load(Relaxed));
        dead.map(|(&worker, _)| worker).collect()
    }

    fn lock(&self) -> MutexGuard<'_, Registered> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A second reference, unless a handle has one: a value has only one writer.
fn lend<T>(value: &mut Arc<T>) -> Option<Arc<T>> {
    Arc::get_mut(value).is_some().then(|| Arc::clone(value))
}

impl Family {
    fn check_same(&self, kind: Kind, help: &str, label_names: &[String]) -> Result<(), String> {
        Err(if kind != self.kind {
            format!("there is a {} of that name", format!("{:?}", self.kind).to_lowercase())
        } else if help != self.help {
            format!("it exists with the help {:?}", self.help)
        } else if label_names != self.label_names {
            format!("it exists with the labels {:?}", self.label_names)
        } else {
            return Ok(());
        })
    }
}

impl Metric {
    /// Its name as it is scraped.
    pub fn full_name(&self) -> String {
        format!("{}{}", self.name, if self.kind == Kind::Counter { TOTAL } else { "" })
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => count.fmt(f),
            Self::Level(level) => level.fmt(f),
        }
    }
}

/// Checks a metric's name, and returns it without [`TOTAL`].
fn stem_of(name: &str, kind: Kind) -> Result<&str, String> {
    let stem = match name.strip_suffix(TOTAL) {
        Some(_) if kind == Kind::Gauge => return Err(format!("only a counter ends in {TOTAL}")),
        stem => stem.unwrap_or(name),
    };
    check_name("its name", stem)?;
    if stem.split('_').next() == Some("cxpmd") {
        return Err("the prefix cxpmd is kept for the driver's metrics".into());
    }
    Ok(stem)
}

/// Checks labels, and sorts them, since their order does not tell two series apart.
fn sort(labels: &[(&str, &str)]) -> Result<Labels, String> {
    let mut sorted = BTreeMap::new();
    for &(name, value) in labels {
        check_name("a label's name", name)?;
        check_len(&format!("the value of {name}"), value)?;
        if sorted.insert(name.to_owned(), value.to_owned()).is_some() {
            return Err(format!("the label {name} is given twice"));
        }
    }
    Ok(sorted.into_iter().collect())
}

/// Names cannot be escaped in Prometheus's text format, which also keeps a leading `__` for itself.
fn check_name(what: &str, name: &str) -> Result<(), String> {
    check_len(what, name)?;
    let starts_well = name.starts_with(|first: char| first.is_ascii_alphabetic());
    if starts_well && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Ok(());
    }
    Err(format!(
        "{what} must be an ASCII letter, then letters, digits and _, which {name:?} is not"
    ))
}

fn check_len(what: &str, text: &str) -> Result<(), String> {
    if text.len() <= MAX_TEXT {
        Ok(())
    } else {
        Err(format!("{what} is over {MAX_TEXT} bytes long"))
    }
}
