//! Between a model's samples and the bytes of a bundle's regions: all that the host does.

use kiln_pim_machine::bundle::{Chain, Interface, Region};
use kiln_pim_machine::executor::Frame;
use kiln_pim_machine::samples::Sample;
use kiln_pim_model::ImportError;
use kiln_pim_model::graph::{Host, Port};

use crate::quantise::network::Value;

/// How the host sees a value that is one of the network's ports.
pub(crate) fn region(port: &Port, value: &Value, address: u64) -> Region {
    let grid = value.grid.through(&port.view, &value.shape);
    let both = grid
        .scale
        .zip(&grid.offset, |scale, offset| (scale as f32, offset as f32));
    let mut scale_shape = vec![1; port.view.dims.len() - both.dims().len()];
    scale_shape.extend(both.dims());
    // A scale that is too fine for a float belongs to integers that mean nothing.
    let (scales, offsets) = both
        .values()
        .iter()
        .map(|it| (it.0.max(f32::MIN_POSITIVE), it.1))
        .unzip();
    Region {
        name: port.name.clone(),
        address,
        bits: value.element.bits(),
        shape: port.view.dims.clone(),
        strides: port
            .view
            .strides
            .iter()
            .map(|it| it.unsigned_abs())
            .collect(),
        scale_shape,
        scales,
        offsets,
    }
}

/// The integers of each input region.
pub(crate) fn quantise(
    regions: &[Region],
    host: &Host,
    sample: &Sample,
) -> Result<Vec<Vec<i32>>, ImportError> {
    let arrays = host.feed(regions.iter().map(|region| &*region.name), sample)?;
    Ok(regions
        .iter()
        .zip(arrays)
        .map(|(region, array)| region.quantise(&array))
        .collect())
}

/// The model's outputs, given the integers of each output region.
pub(crate) fn dequantise(
    regions: &[Region],
    interface: &Interface,
    integers: &[Vec<i32>],
) -> Sample {
    let arrays = regions
        .iter()
        .zip(integers)
        .map(|(region, it)| region.dequantise(it));
    interface.finish(&Vec::from_iter(arrays))
}

pub(crate) fn of_sample(chain: &Chain, host: &Host, sample: &Sample) -> Result<Frame, ImportError> {
    let regions = chain
        .inputs
        .iter()
        .zip(quantise(&chain.inputs, host, sample)?);
    Ok(regions
        .map(|(region, integers)| region.encode(&integers))
        .collect())
}

pub(crate) fn integers(regions: &[Region], frame: &Frame) -> Vec<Vec<i32>> {
    regions
        .iter()
        .zip(frame)
        .map(|(region, bytes)| region.decode(bytes))
        .collect()
}

pub(crate) fn outputs(chain: &Chain, frame: &Frame) -> Sample {
    dequantise(
        &chain.outputs,
        &chain.interface,
        &integers(&chain.outputs, frame),
    )
}
