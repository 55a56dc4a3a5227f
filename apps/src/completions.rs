//! `--completions SHELL`, which every program has.

use std::env;

use clap::{Arg, Command, FromArgMatches, Parser, value_parser};
use clap_complete::Shell;

use crate::output::exit_with;
use crate::{Failure, Output, logging};

const OPTION: &str = "completions";

/// The option, for a program's help.
pub(crate) fn option() -> Arg {
    let option = Arg::new(OPTION).long(OPTION).value_name("SHELL").exclusive(true);
    option.value_parser(value_parser!(Shell)).help("Print a script that completes this program")
}

/// Prints the completion script of `program` if the command line starts with `--completions`. That
/// option is parsed separately, so that the program's required arguments may be missing.
pub(crate) fn print_if_asked(program: impl FnOnce() -> Command) -> Option<Result<(), Failure>> {
    let first = env::args_os().nth(1)?;
    first.to_str()?.split('=').next()?.strip_prefix("--").filter(|&name| name == OPTION)?;
    let mut program = program();
    let name = program.get_name().to_owned();
    let shell =
        *Command::new(OPTION).bin_name(&name).arg(option()).get_matches().get_one(OPTION)?;
    let mut script = Vec::new();
    clap_complete::generate::<Shell, _>(shell, &mut program, name, &mut script);
    let mut out = Output::stdout();
    write!(out, "{}", String::from_utf8_lossy(&script));
    Some(out.finish())
}

/// Calls `run` with the command line, unless that asks for help, the version or completions.
pub fn with_arguments<T: Parser>(
    run: impl FnOnce(T) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let program = || T::command().arg(logging::option()).arg(option());
    print_if_asked(program).unwrap_or_else(|| {
        let matches = program().try_get_matches();
        let matches = matches.unwrap_or_else(|outcome| exit_with(T::command().get_name(), outcome));
        logging::apply_option(&matches);
        run(FromArgMatches::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()))
    })
}
