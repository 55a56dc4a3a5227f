#![no_main]

cxpmd_fuzz::target!(cxpmd_fuzz::targets::perf::command_line);
