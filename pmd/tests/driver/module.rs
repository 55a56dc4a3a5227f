//! The module, the reason for a link that is down, the slot, and their events.

use std::sync::mpsc::Receiver;

use cxpmd::emu::{Incident, Model, ModuleError, ModuleKind, Opcode, Status, Which};
use cxpmd::error::ErrorKind;
use cxpmd::{
    Device, Event, LinkDownCause, Module, ModuleAlarm, ModuleEeprom, ModuleFault, ModulePage,
    ModuleReading, ModuleStandard,
};
use cxpmd_testkit::wait::DEADLINE;

fn open(options: &str) -> (Device, Model) {
    let device = cxpmd::open(&format!("emu,max_qp=1,{options}")).unwrap();
    let model = device.model().unwrap().clone();
    (device, model)
}

fn module(device: &Device) -> Module {
    device.module().unwrap().unwrap()
}

fn value(reading: Option<ModuleReading>) -> f64 {
    reading.unwrap().value
}

fn next(events: &Receiver<Event>) -> Event {
    events.recv_timeout(DEADLINE).unwrap()
}

#[test]
fn each_standard_gives_its_names_readings_and_limits() {
    let (device, model) = open("timing=irregular");
    for (kind, standard, part, lanes, len) in [
        (ModuleKind::Sfp28, ModuleStandard::Sff8472, "SFP28-SR", 1, 512),
        (ModuleKind::Qsfp28, ModuleStandard::Sff8636, "QSFP28-SR4", 4, 640),
        (ModuleKind::Qsfp112, ModuleStandard::Cmis, "QSFP112-SR4", 4, 640),
    ] {
        model.cause(Incident::Plug(kind));
        let eeprom = device.module_eeprom().unwrap().unwrap();
        let module = eeprom.decode();
        assert_eq!((module.standard, eeprom.as_bytes().len()), (Some(standard), len));
        let texts = [&module.vendor, &module.part_number, &module.revision, &module.serial_number];
        assert_eq!(texts.map(Option::as_deref), ["CXPMD", part, "A1", "MODEL0000042"].map(Some));
        assert_eq!(
            (module.date_code.as_deref(), module.vendor_oui),
            (Some("260131"), Some([2, 0xc5, 0]))
        );
        assert_eq!((module.wavelength_nm, module.cable_length_m), (Some(850.0), None));
        assert_eq!([module.temperature, module.voltage].map(value), [41.5, 3.2951]);
        let measured =
            module.lanes.iter().map(|it| [it.rx_power, it.tx_power, it.tx_bias].map(value));
        let expected = [
            [0.7943, 0.8913, 7.0],
            [0.7586, 0.912, 7.1],
            [0.7244, 0.9333, 7.2],
            [0.6918, 0.955, 7.3],
        ];
        assert_eq!(measured.collect::<Vec<_>>(), expected[..lanes]);
        let lane = module.lanes[0];
        let all = [module.temperature, module.voltage, lane.rx_power, lane.tx_power, lane.tx_bias];
        let lowest = all.map(|reading| reading.unwrap().limits.unwrap().low_alarm);
        assert_eq!(lowest, [-10.0, 2.97, 0.0468, 0.0724, 2.0]);
        assert!(module.alarms().is_empty() && !module.has_bad_checksum && !module.is_copper);
    }
}

#[test]
fn a_copper_cable_has_a_length_and_no_readings() {
    let (device, model) = open("profile=cx4lx");
    for kind in [ModuleKind::Sfp28Copper, ModuleKind::Qsfp28Copper, ModuleKind::Qsfp112Copper] {
        model.cause(Incident::Plug(kind));
        let eeprom = device.module_eeprom().unwrap().unwrap();
        let cable = eeprom.decode();
        assert_eq!((eeprom.as_bytes().len(), cable.cable_length_m), (256, Some(2.0)), "{kind:?}");
        assert_eq!((cable.temperature, cable.voltage, cable.wavelength_nm), (None, None, None));
        assert!(cable.is_copper && cable.lanes.is_empty() && !cable.has_bad_checksum);
    }
}

#[test]
fn a_dark_lane_frost_and_a_vendors_odd_bytes_are_reported() {
    let (device, model) = open("module=qsfp28");
    model.write_module(0x50, 0, 22, &[0xfa, 0x80]);
    model.write_module(0x50, 0, 38, &[0, 0]);
    model.write_module(0x50, 0, 148, b"A\x1b[2J\n\"\\\xff\0B\0 \0\0\0");
    let module = module(&device);
    assert_eq!((value(module.temperature), module.lanes[2].rx_power.unwrap().dbm()), (-5.5, None));
    let alarms =
        [("temperature", ModuleAlarm::LowWarning), ("lane 3 rx power", ModuleAlarm::LowAlarm)];
    assert_eq!(module.alarms(), alarms.map(|(name, alarm)| (name.to_owned(), alarm)));
    assert_eq!(module.vendor.unwrap(), r#"A\x1b[2J\x0a"\\\xff\x00B"#);
    assert!(module.has_bad_checksum);
}

#[test]
fn readings_are_corrected_as_the_module_says() {
    let (device, model) = open("module=sfp28");
    model.write_module(0x50, 0, 92, &[0x58]);
    // Rx power is x² / 2¹⁴ + x / 2 + 100. The others each have a slope and an offset.
    let polynomial = [0.0, 0.0, 1.0 / 16384.0, 0.5, 100f32].map(f32::to_be_bytes);
    model.write_module(0x51, 0, 56, polynomial.as_flattened());
    let linear = [0x200, 0, 0x80, 44, 0x100, -256, 0x100, 49i16].map(i16::to_be_bytes);
    model.write_module(0x51, 0, 76, linear.as_flattened());
    model.write_module(0x51, 0, 102, [8000u16, 4096].map(u16::to_be_bytes).as_flattened());
    let sfp = module(&device);
    let lane = sfp.lanes[0];
    let all = [lane.rx_power, lane.tx_bias, lane.tx_power, sfp.temperature, sfp.voltage];
    assert_eq!(all.map(value), [0.3172, 14.0, 0.4044, 40.5, 3.3]);
    assert_eq!(lane.tx_bias.unwrap().limits.unwrap().high_alarm, 24.0);
    model.write_module(0x51, 0, 56, &f32::NAN.to_be_bytes());
    assert_eq!(module(&device).lanes[0].rx_power, None);

    // This one multiplies its bias by four, and does not measure what it sends.
    model.cause(Incident::Plug(ModuleKind::Qsfp112));
    model.write_module(0x50, 1, 160, &[0x15]);
    let lane = module(&device).lanes[0];
    assert_eq!((value(lane.tx_bias), lane.tx_power), (28.0, None));
}

#[test]
fn a_module_of_an_unknown_kind_or_without_its_promised_pages_gives_what_it_has() {
    let (device, model) = open("module=sfp28-copper");
    model.write_module(0x50, 0, 92, &[0x68]);
    let cable = module(&device);
    assert_eq!((cable.vendor.as_deref(), cable.temperature), (Some("CXPMD"), None));
    model.write_module(0x50, 0, 0, &[0x99]);
    let odd = module(&device);
    assert_eq!((odd.identifier, odd.standard, odd.vendor), (0x99, None, None));
}

#[test]
fn a_qsfp_that_lacks_an_optional_page_still_gives_its_limits() {
    let (device, model) = open("module=qsfp28");
    let whole = module(&device);
    // PMLP comes first, and then three reads for each of the lower memory and pages 0 to 3.
    for (page, has_limits) in [(1, true), (2, true), (3, false)] {
        model.fail_command(Which::Nth(1 + 3 * (1 + page)), Status::BAD_PARAM_ERR);
        let read = module(&device);
        assert_eq!((read == whole, &read.vendor), (has_limits, &whole.vendor), "page {page}");
        assert_eq!(read.temperature.unwrap().limits.is_some(), has_limits, "page {page}");
    }
}

#[test]
fn any_bytes_of_a_page_can_be_read_and_a_stored_copy_has_limits() {
    let (device, _) = open("module=qsfp28");
    let eeprom = device.module_eeprom().unwrap().unwrap();
    let bytes = eeprom.as_bytes();
    let across = device.read_module(ModulePage::new(0x50, 3, 20), 236).unwrap();
    assert_eq!(across, [&bytes[20..128], &bytes[512..]].concat());
    for (address, len, kind) in [
        (0x50, 237, ErrorKind::InvalidInput),
        (0x52, 1, ErrorKind::InvalidInput),
        (0x51, 1, ErrorKind::InvalidState),
    ] {
        let error = device.read_module(ModulePage::new(address, 0, 20), len).unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
    }
    assert_eq!(ModuleEeprom::from_bytes(bytes).unwrap(), eeprom);
    for len in [0, 128, 300, 768] {
        let error = ModuleEeprom::from_bytes(&bytes.repeat(2)[..len]).unwrap_err().to_string();
        assert!(error.ends_with(&format!("not {len}")), "{error}");
    }
}

#[test]
fn pulling_and_plugging_a_module_gives_events_and_a_reason() {
    let (device, model) = open("");
    let (events, cause) =
        (device.events(), || device.link_down_reason().unwrap().map(|it| it.cause));
    assert_eq!(cause(), None);
    model.cause(Incident::Unplug);
    assert!(matches!(next(&events), Event::ModuleUnplugged { module: 1, .. }));
    assert_eq!((next(&events), cause()), (Event::LinkDown, Some(LinkDownCause::NoCable)));
    assert_eq!(device.module().unwrap(), None);
    let error = device.read_module(ModulePage::new(0x50, 0, 0), 1).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);

    model.cause(Incident::Plug(ModuleKind::Qsfp28Copper));
    assert!(matches!(next(&events), Event::ModulePlugged { module: 1, .. }));
    assert_eq!((next(&events), cause()), (Event::LinkUp, None));
    model.set_link(false);
    assert_eq!(cause(), Some(LinkDownCause::Autonegotiation));
    model.set_link(true);
    for (status, expected) in [(13, LinkDownCause::LogicalMismatch), (2047, LinkDownCause::Other)] {
        model.cause(Incident::LinkFault(status));
        let reason = device.link_down_reason().unwrap().unwrap();
        assert_eq!((reason.code, reason.cause), (status.into(), expected));
    }
}

#[test]
fn each_fault_of_a_module_is_an_event_and_a_reason() {
    use {LinkDownCause as Cause, ModuleError as Code, ModuleFault as Fault};
    let (device, model) = open("link_fault=5");
    let events = device.events();
    for (code, expected, cause, is_readable) in [
        (Code::POWER_BUDGET_EXCEEDED, Fault::PowerBudget, Cause::PowerBudget, true),
        (Code::LONG_RANGE_FOR_NON_MLNX, Fault::LongRange, Cause::Cable, true),
        (Code::BUS_STUCK, Fault::BusStuck, Cause::Cable, false),
        (Code::NO_EEPROM_RETRY_TIMEOUT, Fault::NoEeprom, Cause::Eeprom, false),
        (Code::ENFORCE_PART_NUMBER_LIST, Fault::PartNumber, Cause::Cable, true),
        (Code::UNKNOWN_IDENTIFIER, Fault::UnknownIdentifier, Cause::Cable, true),
        (Code::HIGH_TEMPERATURE, Fault::HighTemperature, Cause::Overheat, true),
        (Code::BAD_CABLE, Fault::BadCable, Cause::Cable, true),
        (Code::PCIE_POWER_SLOT_EXCEEDED, Fault::SlotPower, Cause::PowerBudget, true),
        (Code(9), Fault::Other(9), Cause::Cable, true),
    ] {
        model.cause(Incident::ModuleFault(code));
        let event = next(&events);
        assert!(
            matches!(event, Event::ModuleError { fault, .. } if fault == expected),
            "{event:?}"
        );
        assert_eq!(device.link_down_reason().unwrap().unwrap().cause, cause, "{code}");
        assert_eq!(device.module().is_ok(), is_readable, "{code}");
    }
    device.close().unwrap();
}

#[test]
fn heat_and_the_slots_power_are_events_and_no_failure() {
    let (device, model) = open("");
    let events = device.events();
    let power = || device.slot_power().unwrap().map(|it| (it.watts, it.is_sufficient));
    assert_eq!(power(), Some((75, true)));
    model.cause(Incident::Overheat);
    assert!(matches!(next(&events), Event::HighTemperature { chip: true, modules: 0b10, .. }));
    model.cause(Incident::SlotPower(25));
    let Event::SlotPower(told) = next(&events) else { panic!("not the slot's power") };
    assert_eq!((told.watts, told.is_sufficient, power()), (25, false, Some((25, false))));
    model.cause(Incident::SlotPower(0));
    assert_eq!(power(), None);
    device.health().and_then(|()| device.close()).unwrap();
    assert_eq!(open("profile=cx4lx").0.slot_power().unwrap(), None);
}

#[test]
fn a_vf_and_firmware_without_the_registers_say_so() {
    let (vf, _) = open("profile=vf");
    for error in [
        vf.module().unwrap_err(),
        vf.read_module(ModulePage::new(0x50, 0, 0), 1).unwrap_err(),
        vf.link_down_reason().unwrap_err(),
        vf.slot_power().unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.to_string().ends_with("emu is a VF; use its PF"), "{error}");
    }
    let (old, model) = open("link_fault=5");
    model.fail_command(Opcode::ACCESS_REG, Status::BAD_PARAM_ERR);
    let error = old.link_down_reason().unwrap_err();
    assert!(
        error.kind() == ErrorKind::Unsupported && error.to_string().contains("PDDR"),
        "{error}"
    );
}
