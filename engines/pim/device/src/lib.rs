//! The analog side of a crossbar chip. `docs/pim-device.md` describes the model.
//!
//! A [`Device`] holds the settings. An [`Array`] is one group of crossbars, programmed with a
//! matrix, and an [`AnalogChip`] has an array for each group of a program.

mod adc;
mod area;
mod array;
mod cells;
mod chip;
mod drives;
mod file;
mod hardware;
mod noise;
mod profile;
mod settings;
mod sums;

pub use area::{Area, AreaTable};
pub use array::{Array, Scratch, Spread};
pub use chip::AnalogChip;
pub use file::{BUILTIN_DEVICES, DeviceError};
pub use hardware::Hardware;
pub use profile::Profile;
pub use settings::{Adc, AdcRange, Cell, Device, Drift, Mapping, NoiseModel};
