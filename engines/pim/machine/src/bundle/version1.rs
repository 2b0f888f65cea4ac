//! Reads the regions of a version 1 layout, as release 0.1.0 wrote them.

use std::ops::Range;

use serde::Deserialize;

use super::{FinalOperation, FinalStep, Inconsistency, Input, Interface};
use super::{Output, OutputSource, Region};
use crate::samples::Element;

#[derive(Deserialize)]
pub(super) struct Regions {
    inputs: Vec<FeatureMap>,
    outputs: Vec<FeatureMap>,
}

/// Bytes by row, column and channel, with a scale for each channel.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FeatureMap {
    name: String,
    address: u64,
    stored_shape: [usize; 3],
    shape: Vec<usize>,
    channels_first: bool,
    scales: Vec<f32>,
    softmax_axes: Option<Range<usize>>,
}

impl Regions {
    /// The input regions, the output regions and the interface.
    pub(super) fn upgrade(self) -> Result<(Vec<Region>, Vec<Region>, Interface), Inconsistency> {
        let input = |map: &FeatureMap| Input {
            name: map.name.clone(),
            shape: map.shape.clone(),
            element: Element::Float,
        };
        let outputs = self.outputs.iter().enumerate();
        let interface = Interface {
            inputs: self.inputs.iter().map(input).collect(),
            prefix: None,
            outputs: (outputs.map(|(index, map)| map.output(index))).collect::<Result<_, _>>()?,
        };
        let regions = |maps: Vec<FeatureMap>| maps.into_iter().map(FeatureMap::region).collect();
        Ok((regions(self.inputs), regions(self.outputs), interface))
    }
}

impl FeatureMap {
    fn output(&self, region: usize) -> Result<Output, Inconsistency> {
        let mut steps = Vec::new();
        if let Some(axes) = self.softmax_axes.clone() {
            if self.shape.get(axes.clone()).is_none() || super::check::count(&self.shape).is_none()
            {
                return Err(Inconsistency::Output(self.name.clone()));
            }
            steps.push(FinalStep::over(&self.shape, axes, FinalOperation::Softmax));
        }
        Ok(Output {
            name: self.name.clone(),
            shape: self.shape.clone(),
            source: OutputSource::Region(region),
            steps,
        })
    }

    fn region(self) -> Region {
        let [height, width, channels] = self.stored_shape;
        let pixels = height.saturating_mul(width);
        let (shape, strides, scale_shape) = match self.channels_first {
            true => ([channels, pixels], [1, channels], [channels, 1]),
            false => ([pixels, channels], [channels, 1], [1, channels]),
        };
        Region {
            name: self.name,
            address: self.address,
            bits: 8,
            shape: shape.into(),
            strides: strides.into(),
            scale_shape: scale_shape.into(),
            offsets: vec![0.0; self.scales.len()],
            scales: self.scales,
        }
    }
}
