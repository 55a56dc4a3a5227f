//! `cargo install-libs`: builds libcxpmd and the libfabric provider, and installs them.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{self, Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use clap::{Parser, ValueEnum};
use serde_json::Value;

type Result<T> = std::result::Result<T, String>;

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
/// pmd/c/build.rs links the library under this name.
const SONAME: &str = "libcxpmd.so.1";

/// Builds and installs libcxpmd, with its header and pkg-config file, and the libfabric provider.
#[derive(Parser)]
#[command(bin_name = "cargo install-libs", version)]
struct Options {
    /// Where the files will be used from
    #[arg(long, value_name = "DIR", default_value = "/usr/local")]
    prefix: PathBuf,
    /// The folder of the libraries, absolute or within the prefix
    #[arg(long, value_name = "DIR", default_value = "lib")]
    libdir: PathBuf,
    /// Put the files under this folder, to package them [default: $DESTDIR]
    #[arg(long, value_name = "DIR")]
    destdir: Option<PathBuf>,
    /// Install only one of the two
    #[arg(long, value_name = "PART")]
    only: Option<Part>,
    /// The cargo profile to build with
    #[arg(long, value_name = "NAME", default_value = "release")]
    profile: String,
    /// Build for another architecture, as cargo's option does
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    /// Build nothing, and take the libraries from this folder of cargo's, such as target/release
    #[arg(long, value_name = "DIR", conflicts_with_all = ["profile", "target"])]
    from: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// libcxpmd
    C,
    /// libcxpmd-fi.so
    Fabric,
}

impl Part {
    fn package(self) -> &'static str {
        match self {
            Self::C => "--package=cxpmd-c",
            Self::Fabric => "--package=cxpmd-fabric",
        }
    }
}

/// The files that cargo made or found current.
struct Artifacts(Vec<PathBuf>);

impl Artifacts {
    fn build(parts: &[Part], options: &Options) -> Result<Self> {
        let output = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()))
            .args(["build", "--lib", "--message-format=json-render-diagnostics"])
            .args(["--manifest-path", &format!("{CHECKOUT}/Cargo.toml")])
            .args(["--profile", &options.profile])
            .args(options.target.iter().map(|triple| format!("--target={triple}")))
            .args(parts.iter().map(|part| part.package()))
            .stderr(Stdio::inherit())
            .output()
            .map_err(|error| format!("cannot run cargo: {error}"))?;
        if !output.status.success() {
            return Err("the build failed, so nothing was installed".into());
        }
        let mut files = Vec::new();
        for message in serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>() {
            let message =
                message.map_err(|error| format!("cannot read cargo's output: {error}"))?;
            let names = message["filenames"].as_array().into_iter().flatten();
            files.extend(names.filter_map(Value::as_str).map(PathBuf::from));
        }
        Ok(Self(files))
    }

    fn list(folder: &Path) -> Result<Self> {
        fs::read_dir(folder)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
            .map(Self)
            .map_err(|error| format!("cannot read {}: {error}", folder.display()))
    }

    fn read(&self, name: &str) -> Result<Vec<u8>> {
        let path = self.0.iter().find(|path| path.ends_with(name));
        read(path.ok_or_else(|| format!("cargo built no {name}"))?)
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

/// Where the files go.
struct Destination {
    destdir: PathBuf,
    prefix: PathBuf,
    libdir: PathBuf,
}

impl Destination {
    fn new(options: &Options) -> Result<Self> {
        let prefix =
            path::absolute(&options.prefix).map_err(|error| format!("--prefix: {error}"))?;
        let prefix: PathBuf = prefix.components().collect();
        let destdir =
            options.destdir.clone().or_else(|| std::env::var_os("DESTDIR").map(Into::into));
        Ok(Self {
            destdir: destdir.filter(|it| !it.as_os_str().is_empty()).unwrap_or("/".into()),
            libdir: prefix.join(&options.libdir),
            prefix,
        })
    }

    /// Makes the file under another name and renames it, so that a program that has the old
    /// library mapped keeps running, and none ever loads half of the new one.
    fn replace(&self, path: &Path, make: impl FnMut(&Path) -> io::Result<()>) -> Result<()> {
        let path = self.destdir.join(path.strip_prefix("/").unwrap_or(path));
        let folder = path.parent().unwrap_or(&self.destdir);
        fs::create_dir_all(folder)
            .and_then(|()| tempfile::Builder::new().make_in(folder, make))
            .and_then(|file| Ok(file.persist(&path)?))
            .map_err(|error| format!("cannot install {}: {error}", path.display()))?;
        // A closed pipe must not leave half an installation.
        _ = writeln!(io::stdout(), "{}", path.display());
        Ok(())
    }

    fn file(&self, path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
        self.replace(path, |temporary| {
            let mut file = fs::File::create_new(temporary)?;
            let written = file
                .write_all(bytes)
                .and_then(|()| file.set_permissions(Permissions::from_mode(mode)));
            written.inspect_err(|_| _ = fs::remove_file(temporary))
        })
    }

    /// Fills in the template of a pkg-config file.
    fn pkg_config(&self, template: &str) -> String {
        let escape = |path: &Path| path.to_string_lossy().replace(' ', "\\ ").replace('#', "\\#");
        // In terms of the prefix where possible, so that `--define-prefix` can move it.
        let libdir = match self.libdir.strip_prefix(&self.prefix) {
            Ok(within) => format!("${{prefix}}/{}", escape(within)),
            Err(_) => escape(&self.libdir),
        };
        template
            .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
            .replace("@LIBDIR@", &libdir)
            .replace("@PREFIX@", &escape(&self.prefix))
    }
}

fn install_c(built: &Artifacts, to: &Destination) -> Result<()> {
    let source = Path::new(CHECKOUT).join("pmd/c");
    to.file(&to.libdir.join(SONAME), &built.read("libcxpmd_c.so")?, 0o755)?;
    to.replace(&to.libdir.join("libcxpmd.so"), |link| symlink(SONAME, link))?;
    to.file(&to.libdir.join("libcxpmd.a"), &built.read("libcxpmd_c.a")?, 0o644)?;
    to.file(&to.prefix.join("include/cxpmd.h"), &read(&source.join("include/cxpmd.h"))?, 0o644)?;
    for name in ["cxpmd-link.pc", "cxpmd.pc"] {
        let template = read(&source.join(format!("{name}.in")))?;
        let text = to.pkg_config(&String::from_utf8_lossy(&template));
        to.file(&to.libdir.join("pkgconfig").join(name), text.as_bytes(), 0o644)?;
    }
    Ok(())
}

fn install_fabric(built: &Artifacts, to: &Destination) -> Result<()> {
    // libfabric loads only files whose names end in `-fi.so`.
    to.file(&to.libdir.join("libfabric/libcxpmd-fi.so"), &built.read("libcxpmd_fi.so")?, 0o755)
}

fn install(options: &Options) -> Result<()> {
    let destination = Destination::new(options)?;
    let parts = options.only.map_or(vec![Part::C, Part::Fabric], |only| vec![only]);
    let built = match &options.from {
        Some(folder) => Artifacts::list(folder)?,
        None => Artifacts::build(&parts, options)?,
    };
    parts.iter().try_for_each(|part| match part {
        Part::C => install_c(&built, &destination),
        Part::Fabric => install_fabric(&built, &destination),
    })
}

fn main() -> ExitCode {
    match install(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("cargo install-libs: {message}");
            ExitCode::FAILURE
        }
    }
}
