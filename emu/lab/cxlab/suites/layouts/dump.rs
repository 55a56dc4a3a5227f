//! Prints all that cxpmd-prm defines, one item a line. `ours.py` builds and reads it.

use cxpmd_prm::{Member, code_sets, layouts};

const CONSTANTS: &[(&str, u64)] = &include!(env!("CONSTANTS_FILE"));

fn main() {
    for layout in layouts() {
        println!("layout {} {}", layout.name, layout.bits);
        for (name, member) in layout.members {
            let (offset, element, count) = match *member {
                Member::Bits(bits) => (bits.offset, bits.width, 1),
                Member::Bytes(bytes) => (bytes.offset, 8, bytes.len),
                Member::Array(array) => (array.offset, array.width, array.len),
                Member::Nested(nested) => (nested.offset, nested.layout.bits, 1),
                Member::List(list) => (list.offset, list.layout.bits, list.len),
            };
            let holds = match member {
                Member::Bits(_) | Member::Array(_) => "numbers",
                Member::Bytes(_) => "bytes",
                Member::Nested(nested) => nested.layout.name,
                Member::List(list) => list.layout.name,
            };
            println!("field {}.{name} {offset} {element} {count} {holds}", layout.name);
        }
    }
    for set in code_sets() {
        for (name, value) in set.codes {
            println!("value {}.{name} {value}", set.name);
        }
    }
    for (name, value) in CONSTANTS {
        println!("value {name} {value}");
    }
}
