//! Opening what a device string names.

use std::fmt;
use std::ops::Deref;

#[cfg(feature = "emu")]
use cxpmd_emu::{self as emu, Model, Pace, wire::PendingOutputs, wire::Wire};
use cxpmd_vfio::VfioDevice;

use crate::spec::Target;
use crate::{DeviceSpec, Nic, Result};

/// Opens and starts the device that `device` names; see [`DeviceSpec`].
pub fn open(device: &str) -> Result<Device> {
    Device::open(&device.parse()?)
}

/// A started card or model. It has all the methods of [`Nic`], and clones share it.
#[derive(Clone)]
pub struct Device {
    nic: Nic,
    #[cfg(feature = "emu")]
    model: Option<Model>,
}

impl Device {
    /// Opens and starts it. A model's `tx_pcap=` file is emptied only if that succeeds, and no
    /// other device or run may write it until this one is gone.
    pub fn open(spec: &DeviceSpec) -> Result<Self> {
        match &spec.target {
            Target::Card(address) => Ok(Self {
                nic: {
                    let open = if spec.options.blueflame {
                        VfioDevice::open_write_combined
                    } else {
                        VfioDevice::open
                    };
                    Nic::start(Box::new(open(*address)?), &spec.options)?
                },
                #[cfg(feature = "emu")]
                model: None,
            }),
            #[cfg(feature = "emu")]
            Target::Model(options) => {
                let (mut options, outputs) = (options.clone(), PendingOutputs::new());
                if !options.defers_outputs() {
                    options.defer_outputs(&outputs);
                }
                let device = Self::start_model(emu::open(&options), spec)?;
                outputs.begin().map_err(|error| model_error(error.into()))?;
                Ok(device)
            }
        }
    }

    /// Whether its input has ended, as a model's `rx_pcap` or `count` does, and every frame is in
    /// a receive queue or past it. A card's never ends, and asking costs nothing there.
    ///
    /// # Errors
    ///
    /// If the model's wire has failed, as on a damaged capture.
    #[inline]
    pub fn is_drained(&self) -> Result<bool> {
        #[cfg(feature = "emu")]
        if let Some(model) = &self.model {
            let has_ended = model.input_drained() == Some(true);
            return match model.wire_error() {
                Some(error) => Err(model_error(error.into())),
                None => Ok(has_ended && model.is_idle()),
            };
        }
        Ok(false)
    }

    /// Stops it, and reports what dropping it could only log. Its port and queues must be gone.
    pub fn close(self) -> Result<()> {
        let closed = self.nic.close();
        #[cfg(feature = "emu")]
        if let Some(model) = self.model {
            model.flush().map_err(model_error)?;
        }
        closed
    }
}

#[cfg(feature = "emu")]
impl Device {
    /// Opens the model that `spec` names on a wire of the caller's, such as
    /// [`emu::wire::memory`]. With [`Pace::Stepped`], frames move only in [`Model::step`], which
    /// makes a test repeatable.
    pub fn open_on_wire(spec: &DeviceSpec, wire: Box<dyn Wire>, pace: Pace) -> Result<Self> {
        let card = || crate::Error::Config("only the model can be given a wire".into());
        Self::start_model(emu::open_with(spec.model_options().ok_or_else(card)?, wire, pace), spec)
    }

    /// The model behind it, or `None` for a card.
    pub fn model(&self) -> Option<&Model> {
        self.model.as_ref()
    }

    fn start_model(
        opened: Result<(Box<dyn cxpmd_vfio::Device>, Model), emu::Error>,
        spec: &DeviceSpec,
    ) -> Result<Self> {
        let (function, model) = opened.map_err(model_error)?;
        Ok(Self { nic: Nic::start(function, &spec.options)?, model: Some(model) })
    }
}

#[cfg(feature = "emu")]
fn model_error(error: emu::Error) -> crate::Error {
    if error.is_config() {
        return crate::Error::config(crate::error::ErrorKind::InvalidInput, error.to_string());
    }
    let (device, action) = ("emu".into(), "run the model".into());
    cxpmd_vfio::Error::Refused { device, action, cause: std::io::Error::other(error) }.into()
}

impl Deref for Device {
    type Target = Nic;

    fn deref(&self) -> &Nic {
        &self.nic
    }
}

impl AsRef<Nic> for Device {
    fn as_ref(&self) -> &Nic {
        self
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.nic.fmt(f)
    }
}
