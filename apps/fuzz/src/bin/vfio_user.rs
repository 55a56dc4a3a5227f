#![no_main]

cxpmd_fuzz::target!(cxpmd_fuzz::targets::vfio_user::conversation);
