//! The HTTP server for Prometheus and for probes. It answers one `GET` or `HEAD` on each connection.

use std::io::{self, Write};

use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;

use super::server::{Client, Service};
use super::snapshot::Sources;
use super::{metrics, probes};

pub(super) const SERVICE: Service = Service {
    is_complete: |bytes| {
        bytes.windows(2).any(|pair| pair == b"\n\n") || bytes.windows(3).any(|end| end == b"\n\r\n")
    },
    answer,
    busy_reply: |out| respond(out, "503 Service Unavailable", "too many scrapes at once\n", true),
};

fn answer(request: &[u8], mut client: Client, sources: &Sources) -> io::Result<()> {
    let request = String::from_utf8_lossy(request);
    let words: Vec<_> = request.lines().next().unwrap_or_default().split(' ').collect();
    let (status, body) = match words[..] {
        [method, target, version] if version.starts_with("HTTP/1.") => {
            match (method, target.split('?').next()) {
                ("GET" | "HEAD", Some("/metrics" | "/")) => ("200 OK", metrics::render(sources)),
                ("GET" | "HEAD", Some("/livez" | "/healthz" | "/health")) => {
                    verdict(&probes::liveness_faults(sources))
                }
                ("GET" | "HEAD", Some("/readyz")) => verdict(&probes::readiness_faults(sources)),
                ("GET" | "HEAD", _) => (
                    "404 Not Found",
                    "the metrics are at /metrics, the probes at /livez and /readyz\n".into(),
                ),
                _ => ("405 Method Not Allowed", "only GET and HEAD are served\n".into()),
            }
        }
        _ => ("400 Bad Request", "that is no HTTP/1 request\n".into()),
    };
    respond(&mut client, status, &body, words[0] != "HEAD")
}

fn verdict(faults: &[String]) -> (&'static str, String) {
    match faults {
        [] => ("200 OK", "ok\n".into()),
        _ => ("503 Service Unavailable", faults.join("\n") + "\n"),
    }
}

fn respond(out: &mut impl Write, status: &str, body: &str, with_body: bool) -> io::Result<()> {
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {CONTENT_TYPE}\r\n\
         Content-Length: {}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n{}",
        body.len(),
        if with_body { body } else { "" }
    );
    out.write_all(response.as_bytes())
}
