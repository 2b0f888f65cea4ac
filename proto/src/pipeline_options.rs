//! The compiler's options as a table, for all that offers them to people. The build makes it from
//! the fields of `PipelineOptions`.

use crate::Invalid;
use crate::v1::PipelineOptions;

pub const PIPELINE_OPTIONS: &[PipelineOption] =
    include!(concat!(env!("OUT_DIR"), "/pipeline_options.rs"));

#[derive(Debug)]
pub struct PipelineOption {
    /// With underscores, as in files and in the API.
    pub name: &'static str,
    /// Without a final full stop.
    pub help: &'static str,
    pub default: Option<&'static str>,
    pub value: OptionValue,
}

/// What an option takes, and the way to its field.
#[derive(Clone, Copy, Debug)]
pub enum OptionValue {
    Switch(fn(&mut PipelineOptions) -> &mut bool),
    Count(fn(&mut PipelineOptions) -> &mut Option<u32>),
    /// A count from 1 up, which `auto` leaves unset.
    CountOrAuto(fn(&mut PipelineOptions) -> &mut Option<u32>),
    /// A count from 1 up, or `auto`, which is 0.
    CountOrZero(fn(&mut PipelineOptions) -> &mut Option<u32>),
    Number(fn(&mut PipelineOptions) -> &mut Option<f64>),
    Duration(fn(&mut PipelineOptions) -> &mut Option<prost_types::Duration>),
    Choice {
        names: &'static [&'static str],
        set: fn(&mut PipelineOptions, &str) -> Result<(), Invalid>,
    },
}
