//! The provider's structures and constants, against libfabric's headers as the C compiler reads them.
//!
//! `CXPMD_LIBFABRIC_INCLUDE` names a folder that holds `rdma/`, to use in place of the system's.

use std::io::Write;
use std::process::{Command, Output, Stdio};

use cxpmd_fi::abi::{Declaration, Field, SPARE_BYTES, declarations};

const HEADERS: [&str; 11] = [
    "fabric",
    "fi_atomic",
    "fi_cm",
    "fi_collective",
    "fi_domain",
    "fi_endpoint",
    "fi_eq",
    "fi_errno",
    "fi_rma",
    "fi_tagged",
    "providers/fi_prov",
];
/// What the compiler calls the lines after the headers.
const CLAIMS_FILE: &str = "claims";

fn compile(flags: &[&str], body: &str) -> Output {
    let mut command = Command::new(std::env::var_os("CC").unwrap_or("cc".into()));
    if let Some(folder) = std::env::var_os("CXPMD_LIBFABRIC_INCLUDE") {
        let header = std::path::Path::new(&folder).join("rdma/fabric.h");
        assert!(header.exists(), "there is no {}", header.display());
        command.arg("-I").arg(folder);
    }
    command.args(flags).args(["-w", "-x", "c", "-"]).env("LC_ALL", "C");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut compiler = command.spawn().expect("a C compiler");

    let includes = HEADERS.map(|header| format!("#include <rdma/{header}.h>\n")).concat();
    let source = format!("{includes}#line 1 \"{CLAIMS_FILE}\"\n{body}");
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    compiler.wait_with_output().unwrap()
}

/// Those of the C expressions that are false, or mean nothing.
fn refuted(claims: &[String]) -> Vec<&String> {
    let body: String =
        claims.iter().map(|claim| format!("_Static_assert({claim}, \"\");\n")).collect();
    let output = compile(&["-fsyntax-only"], &body);
    let said = String::from_utf8_lossy(&output.stderr);
    let mut lines: Vec<usize> = said
        .lines()
        .filter(|line| line.contains(" error: "))
        .map(|line| {
            let number = line.strip_prefix(CLAIMS_FILE).and_then(|rest| rest.split(':').nth(1));
            number.and_then(|it| it.parse().ok()).unwrap_or_else(|| panic!("{said}"))
        })
        .collect();
    lines.dedup();
    assert_eq!(output.status.success(), lines.is_empty(), "{said}");
    lines.into_iter().map(|line| &claims[line - 1]).collect()
}

/// What `declaration` says, with `error` added to each number.
fn claims(declaration: &Declaration, error: usize) -> Vec<String> {
    match declaration {
        Declaration::Constant { name, value } => {
            vec![format!("(uint64_t)({name}) == {}u", value.wrapping_add(error as u64))]
        }
        Declaration::Structure { name, size, fields, is_prefix } => {
            let (actual, size) = (format!("sizeof(struct {name})"), size + error);
            let mut whole = format!("{actual} == {size}");
            // Only the oldest version's size is known, so a later one can show only a gross error.
            if *is_prefix {
                let is_later = "FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION) > FI_VERSION(1, 17)";
                let (least, most) = (size + error * SPARE_BYTES, size + SPARE_BYTES);
                whole += &format!(" || ({is_later} && {actual} >= {least} && {actual} <= {most})");
            }
            let parts = fields.iter().flat_map(|Field { name: field, offset, size }| {
                [
                    format!("offsetof(struct {name}, {field}) == {}", offset + error),
                    format!("sizeof(((struct {name} *)0)->{field}) == {}", size + error),
                ]
            });
            parts.chain([whole]).collect()
        }
    }
}

fn all_claims(error: usize) -> Vec<String> {
    let all: Vec<_> = declarations().iter().flat_map(|it| claims(it, error)).collect();
    assert!(all.len() > 500, "only {} claims", all.len());
    all
}

#[test]
#[ignore = "needs a C compiler and libfabric-dev"]
fn every_declaration_agrees_with_the_headers() {
    let claims = all_claims(0);
    let wrong = refuted(&claims);
    assert!(wrong.is_empty(), "the headers deny {wrong:#?}");

    let version = compile(&["-E", "-P"], "FI_MAJOR_VERSION FI_MINOR_VERSION").stdout;
    let version = String::from_utf8(version).unwrap().lines().last().unwrap().replace(' ', ".");
    println!("libfabric {version} confirms {} values, offsets and sizes", claims.len());
}

#[test]
#[ignore = "needs a C compiler and libfabric-dev"]
fn every_wrong_number_and_an_unknown_name_are_caught() {
    let mut claims = all_claims(1);
    claims.push("FI_INVENTED == 0".into());
    let caught = refuted(&claims);
    let missed: Vec<_> = claims.iter().filter(|claim| !caught.contains(claim)).collect();
    assert!(missed.is_empty(), "the headers allow {missed:#?}");
}
