//! `cx-tool attach`

use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Subcommand;
use cxpmd::CaptureOptions;
use cxpmd::monitor_protocol::{self as protocol, Kind, Request};
use cxpmd_emu::files::stop::{self, Grace};
use serde_json::{Map, Number, Value};

use super::table;
use crate::files::OutputFile;
use crate::{Failure, Interrupt, Output};

/// Longer than a firmware command may take.
const TIMEOUT: Duration = Duration::from_secs(90);
const MAX_TABLE_LEN: usize = 16 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// The application's control socket
    socket: PathBuf,
    /// What to do [default: show the ports, queues and drops]
    #[command(subcommand)]
    command: Option<Command>,
    /// Print each row of a table as a JSON object on a line
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Show each port's state and totals
    #[command(visible_alias = "stats")]
    Ports,
    /// Show each queue's state and counters
    Queues,
    /// Show the lost frames by cause
    Drops,
    /// Show every counter, under Linux's names
    #[command(visible_alias = "xstats")]
    Counters,
    /// Show each pool's buffers, how many are free, and the receive queues that it fills
    Pools,
    /// Show the packets and bytes of each flow rule that counts
    Rules,
    /// Show each worker's busy and idle polls and cycles
    Workers,
    /// Show the application's own counters and gauges
    Application,
    /// Print what Prometheus would scrape
    Metrics,
    /// Write a port's frames to a pcap file, until Ctrl-C or a limit
    Capture(Capture),
    /// Print the firmware commands as they happen, until Ctrl-C or a limit
    Trace {
        /// End after this long
        #[arg(long, value_name = "SECONDS", value_parser = seconds)]
        duration: Option<Duration>,
    },
}

#[derive(clap::Args)]
struct Capture {
    /// The file, or - for standard output
    file: PathBuf,
    /// The port
    #[arg(short, long, default_value_t = 0)]
    port: usize,
    /// End after this many frames
    #[arg(short, long)]
    count: Option<u64>,
    /// End after this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    duration: Option<Duration>,
    /// Only what the application receives
    #[arg(long)]
    rx: bool,
    /// Only what it sends
    #[arg(long)]
    tx: bool,
    /// Keep this much of each frame
    #[arg(short, long, value_name = "BYTES", default_value_t = CaptureOptions::MAX_SNAP_LEN)]
    snap_len: usize,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.filter(|seconds| !seconds.is_zero()).ok_or("expected a number of seconds above 0")
}

pub fn run(arguments: &Arguments, out: &mut Output) -> Result<(), Failure> {
    let Arguments { socket, command, json } = arguments;
    let tables: &[&str] = match command {
        None => &["ports", "queues", "drops"],
        Some(Command::Ports) => &["ports"],
        Some(Command::Queues) => &["queues"],
        Some(Command::Drops) => &["drops"],
        Some(Command::Counters) => &["counters"],
        Some(Command::Pools) => &["pools"],
        Some(Command::Rules) => &["rules"],
        Some(Command::Workers) => &["workers"],
        Some(Command::Application) => &["application"],
        Some(_) if *json => return Err(Failure::Usage("only tables come as JSON".into())),
        Some(Command::Capture(options)) => return capture(socket, options),
        Some(Command::Metrics) => return Connection::ask(socket, &Request::Metrics)?.print(out),
        Some(Command::Trace { duration }) => {
            let mut connection = Connection::ask(socket, &Request::Trace)?;
            let first = connection.next()?.unwrap_or_default();
            connection.end_after(*duration);
            tracing::info!("tracing firmware commands");
            write!(out, "{}", String::from_utf8_lossy(&first));
            return connection.print(out);
        }
    };
    for (index, &name) in tables.iter().enumerate() {
        let mut connection = Connection::ask(socket, &Request::Table(name.into()))?;
        let mut bytes = Vec::new();
        while let Some(more) = connection.next()? {
            bytes.extend(more);
            if bytes.len() > MAX_TABLE_LEN {
                let why = format!("the table of {name} is over {} MiB long", MAX_TABLE_LEN >> 20);
                return Err(Failure::Run(why).about(socket.display()));
            }
        }
        let text = String::from_utf8_lossy(&bytes);
        let rows: Vec<Vec<_>> = text.lines().map(|row| row.split('\t').collect()).collect();
        if *json {
            print_json(out, name, &rows);
        } else {
            write!(out, "{}", if index > 0 { "\n" } else { "" });
            print_table(out, &rows);
        }
    }
    Ok(())
}

fn print_table(out: &mut Output, rows: &[Vec<&str>]) {
    let shown = rows.iter().enumerate().map(|(index, row)| {
        let cell = |cell: &&str| match *cell {
            heading if index == 0 => heading.to_uppercase(),
            "" => "unavailable".into(),
            text => text.into(),
        };
        row.iter().map(cell).collect()
    });
    table::print(out, &shown.collect::<Vec<Vec<_>>>());
}

fn print_json(out: &mut Output, name: &str, rows: &[Vec<&str>]) {
    let Some((headings, rows)) = rows.split_first() else { return };
    for row in rows {
        let value = |cell: &str| match cell {
            "" => Value::Null,
            text => text.parse::<Number>().map_or_else(|_| text.into(), Value::from),
        };
        let members = headings.iter().zip(row).map(|(&key, cell)| (key.into(), value(cell)));
        let object: Map<_, _> = members.chain([("table".into(), name.into())]).collect();
        writeln!(out, "{}", Value::from(object));
    }
}

fn capture(socket: &Path, arguments: &Capture) -> Result<(), Failure> {
    let Capture { file, port, count, duration, rx, tx, snap_len } = arguments;
    let to_stdout = file == Path::new("-");
    if to_stdout && io::stdout().is_terminal() {
        return Err(Failure::Usage("a capture is no text; name a file, or use a pipe".into()));
    }
    let mut options = CaptureOptions::default();
    (options.rx, options.tx) = (*rx || !tx, *tx || !rx);
    (options.count, options.snap_len) = (*count, *snap_len);
    let mut out = if to_stdout { OutputFile::stdout() } else { OutputFile::claim(file) }?;
    let mut connection = Connection::ask(socket, &Request::Capture(*port, options))?;

    // The file is emptied only once the application has agreed.
    let mut next = connection.next()?;
    out.begin()?;
    let name = if to_stdout { "standard output".into() } else { file.display().to_string() };
    let unwritable = |cause: io::Error| format!("cannot write to {name}: {cause}");
    connection.end_after(*duration);
    tracing::info!("capturing port {port} to {name}");
    while let Some(bytes) = next {
        out.write_all(&bytes).map_err(|cause| Failure::Run(unwritable(cause)))?;
        next = connection.next()?;
    }
    Ok(())
}

/// One request, and its answer as it comes.
struct Connection<'a> {
    socket: &'a Path,
    stream: UnixStream,
    /// For a streaming answer, such as a capture: when it began, and how long it may last.
    stop_after: Option<(Instant, Duration)>,
    grace: Grace,
}

impl<'a> Connection<'a> {
    fn ask(socket: &'a Path, request: &Request) -> Result<Self, Failure> {
        // `connect` blocks if the application is stopped and its listen backlog is full.
        let path = socket.to_owned();
        let connected = Interrupt::unless_requested(|| UnixStream::connect(path));
        let mut stream = connected.map_err(|cause| {
            let advice = match cause.kind() {
                ErrorKind::NotFound => "; start the application with a control socket",
                ErrorKind::ConnectionRefused => "; no application is running there",
                ErrorKind::PermissionDenied => "; only the application's own user may attach",
                _ => "",
            };
            Failure::Run(format!("cannot attach to {}: {cause}{advice}", socket.display()))
        })?;
        let sent = stream.write_all(format!("{request}\n").as_bytes());
        let connection = Self { socket, stream, stop_after: None, grace: Grace::default() };
        sent.and_then(|()| connection.stream.set_read_timeout(Some(stop::CHECK_PERIOD)))
            .map_err(|cause| connection.broken(&cause))?;
        Ok(connection)
    }

    /// Turns off the answer's timeout. The application is asked to end the answer after `limit`, or
    /// on a signal.
    fn end_after(&mut self, limit: Option<Duration>) {
        self.stop_after = Some((Instant::now(), limit.unwrap_or(Duration::MAX)));
    }

    /// The next bytes of the result.
    fn next(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        let (kind, bytes) = protocol::receive(self).map_err(|cause| self.broken(&cause))?;
        let message = || String::from_utf8_lossy(&bytes).into_owned();
        match kind {
            Kind::Data => Ok(Some(bytes)),
            Kind::Refused => Err(Failure::Usage(message())),
            Kind::Failed => Err(Failure::Run(message())),
            Kind::Done => {
                if !bytes.is_empty() {
                    tracing::info!("{}", message());
                }
                Ok(None)
            }
        }
    }

    fn print(mut self, out: &mut Output) -> Result<(), Failure> {
        while let Some(bytes) = self.next()?.filter(|_| !out.is_closed()) {
            write!(out, "{}", String::from_utf8_lossy(&bytes));
        }
        Ok(())
    }

    fn broken(&self, cause: &io::Error) -> Failure {
        let why = match cause.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => {
                "the application has ended, or gave up waiting for its answer to be read".into()
            }
            ErrorKind::WouldBlock => {
                format!("no answer in {TIMEOUT:?}; is the application stopped?")
            }
            _ => cause.to_string(),
        };
        Failure::Run(why).about(self.socket.display())
    }
}

impl Read for Connection<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let start = Instant::now();
        loop {
            match self.stop_after {
                None => stop::check()?,
                Some((since, limit)) if since.elapsed() >= limit || stop::check().is_err() => {
                    self.stream.shutdown(Shutdown::Write)?;
                }
                Some(_) => {}
            }
            match self.stream.read(bytes) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    if self.stop_after.is_none() && start.elapsed() >= TIMEOUT {
                        return Err(error);
                    }
                    if self.grace.is_over_after_stall() {
                        let why = "interrupted, and the application did not send the rest";
                        return Err(io::Error::other(why));
                    }
                }
                read => return read.inspect(|_| self.grace.note_progress()),
            }
        }
    }
}
