#![no_main]

cxpmd_fuzz::target!(cxpmd_testkit::model::replay::commands);
