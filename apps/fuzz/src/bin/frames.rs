#![no_main]

cxpmd_fuzz::target!(cxpmd_fuzz::model::replay::frames);
