//! The device string, of which cx-emu takes only the model's form.

use cxpmd_emu::Options;

pub fn parse(text: &str) -> Result<Options, String> {
    let mut parts = text.split(',');
    if parts.next() != Some("emu") {
        return Err("only a model can be served, so the device starts with `emu`".into());
    }
    let mut options = Options::default();
    for part in parts {
        let (key, value) = part.split_once('=').ok_or(format!("`{part}` is not key=value"))?;
        options.set(key, value).map_err(|error| error.to_string())?;
    }
    Ok(options)
}
