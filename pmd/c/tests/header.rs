//! Generates `include/cxpmd.h`, and fails if the committed one differs. To write it anew:
//!
//! ```text
//! CXPMD_WRITE_HEADER=1 cargo test -p cxpmd-c --test header
//! ```

use std::path::Path;
use std::{env, fs};

use cbindgen::{Builder, Config, DocumentationStyle, Language, Style};

/// The modules that are sections, each after those whose types it names.
const SECTIONS: [&str; 16] = [
    "error", "log", "device", "packet", "offload", "queue", "port", "rule", "flow", "memory",
    "work", "srq", "qp", "dc", "wait", "counters",
];
const WIDTH: usize = 100;
const BOTTOM: &str = "\n#ifdef __cplusplus\n}\n#endif\n\n#endif /* CXPMD_H */\n";

fn folder() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(name: &str) -> String {
    fs::read_to_string(folder().join(name)).unwrap()
}

/// cbindgen's declarations, each with its comment.
fn declarations() -> Vec<String> {
    let mut config = Config::default();
    (config.language, config.style) = (Language::C, Style::Tag);
    (config.no_includes, config.usize_is_size_t) = (true, true);
    (config.line_length, config.tab_width) = (WIDTH, 4);
    config.documentation_style = DocumentationStyle::C99;
    let builder = Builder::new().with_config(config).with_src(folder().join("src/lib.rs"));
    let mut text = Vec::new();
    builder.generate().unwrap().write(&mut text);
    let text = String::from_utf8(text).unwrap();
    text.split("\n\n").map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned).collect()
}

fn name_of(declaration: &str) -> &str {
    let code = declaration.lines().find(|line| !line.starts_with("//")).unwrap();
    let is_name = |word: &&str| word.starts_with("cxpmd_") || word.starts_with("CXPMD_");
    // Before a function's name there may be the structure that it returns.
    let head = if code.starts_with(['#', 't']) { code } else { code.split('(').next().unwrap() };
    head.split(|it: char| !it.is_alphanumeric() && it != '_').rfind(is_name).unwrap()
}

/// Where `source` defines `name`.
fn position(source: &str, name: &str) -> Option<usize> {
    let ends = ["fn {}(", "struct {} ", "struct {}(", "const {}:", "type {} "];
    ends.iter().find_map(|pattern| source.find(&pattern.replace("{}", name)))
}

/// Turns `//` comments into block comments, as the header's written parts have.
fn with_block_comments(text: &str) -> String {
    let lines: Vec<_> = text.lines().collect();
    let is_comment = |line: &&str| line.trim_start().starts_with("//");
    let mut out = String::new();
    for group in lines.chunk_by(|one, other| is_comment(one) && is_comment(other)) {
        for (index, line) in group.iter().enumerate() {
            let line = line.replacen("//", if index == 0 { "/*" } else { " *" }, 1);
            let is_last = is_comment(&group[0]) && index + 1 == group.len();
            out += &format!("{line}{}\n", if is_last { " */" } else { "" });
        }
    }
    out
}

/// cbindgen writes masks of 64 bits in decimal.
fn with_hex_mask(declaration: String) -> String {
    let mask = |(start, number): (&str, &str)| {
        let number: u64 = number.trim_end_matches("ull").parse().ok()?;
        (number > u32::MAX.into()).then(|| format!("{start} UINT64_C({number:#x})"))
    };
    declaration.rsplit_once(' ').and_then(mask).unwrap_or(declaration)
}

/// cbindgen puts all constants first, then all types, then all functions. This puts them in the
/// order of the source instead, under its modules' titles.
fn header() -> String {
    let (mut left, mut header) = (declarations(), read("header/top.h"));
    for module in SECTIONS {
        let source = read(&format!("src/{module}.rs"));
        let title = source.lines().next().unwrap().trim_start_matches("//! ");
        header += &format!("\n/* {:=<1$} */\n", format!("== {title} "), WIDTH - 6);
        let place = |declaration: &String| position(&source, name_of(declaration));
        let mut own: Vec<_> = left.extract_if(.., |it| place(it).is_some()).collect();
        own.sort_by_key(place);
        for declaration in own {
            // A constant with no comment belongs with the one before it.
            header += if declaration.starts_with("#define") { "" } else { "\n" };
            header += &with_block_comments(&with_hex_mask(declaration));
        }
        if let Ok(inline) = fs::read_to_string(folder().join(format!("header/{module}.h"))) {
            header += &format!("\n{inline}");
        }
    }
    assert_eq!(left, [""; 0], "their module is not in SECTIONS");
    header + BOTTOM
}

#[test]
fn the_committed_header_is_current() {
    let header = header();
    if env::var_os("CXPMD_WRITE_HEADER").is_some() {
        fs::write(folder().join("include/cxpmd.h"), &header).unwrap();
    }
    assert!(
        header == read("include/cxpmd.h"),
        "cxpmd.h is out of date; run `CXPMD_WRITE_HEADER=1 cargo test -p cxpmd-c --test header`"
    );
}
