//! The controls that rollouts apply at each step.

use std::path::{Path, PathBuf};
use std::{fs, io};

use half::f16;
use kiln_npy::{Header, Scalar};
use ndarray::{Array, Array3, Axis, Ix3, IxDyn, ShapeBuilder};
use serde::{Deserialize, Serialize};

use super::Settings;
use crate::{Error, Result, numbers};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Controls {
    /// Those of the starting state, all along.
    Held,
    Seeded,
    /// A file that [`Table::save`] wrote.
    Given(PathBuf),
}

/// By rollout, step and actuator. One rollout or one step may stand for all.
pub struct Table(Array3<f64>);

impl Table {
    pub fn read(file: &Path, settings: &Settings) -> Result<Self> {
        let refuse = |problem: String| Error::BadInput(problem);
        let bytes = fs::read(file)?;
        let (header, start) =
            Header::read(bytes.as_slice()).map_err(|it| refuse(it.to_string()))?;
        let decode = (header.dtype.scalar().and_then(decoder))
            .ok_or_else(|| refuse("the controls must be floats or integers".into()))?;
        let items = bytes[start as usize..].chunks_exact(header.dtype.item_bytes() as usize);
        let shape = Vec::from_iter(header.shape.iter().map(|&size| size as usize));
        let values = Vec::from_iter(items.take(shape.iter().product()).map(decode));
        let mut array = Array::from_shape_vec(IxDyn(&shape).set_f(header.fortran_order), values)
            .map_err(|_| refuse("the file is cut short; save it again".into()))?;
        if !array.iter().all(|value| value.is_finite()) {
            return Err(refuse("a control is not a finite number".into()));
        }
        while (1..3).contains(&array.ndim()) {
            array.insert_axis_inplace(Axis(0));
        }
        let (batch, steps) = (settings.batch_size as usize, settings.nstep as usize);
        match array
            .as_standard_layout()
            .into_owned()
            .into_dimensionality::<Ix3>()
        {
            Ok(table)
                if [1, batch].contains(&table.dim().0) && [1, steps].contains(&table.dim().1) =>
            {
                Ok(Self(table))
            }
            _ => Err(refuse(format!(
                "its shape is {shape:?}; with this --batch_size and --nstep, it must be [nu], [{steps}, nu] or [{batch}, {steps}, nu]"
            ))),
        }
    }

    /// Uniform over each actuator's range, or from -1 to 1 where it has none.
    pub(super) fn seeded(ranges: &[[f64; 2]], settings: &Settings) -> Self {
        let mut draws = numbers::uniform(settings.seed);
        let shape = (1, settings.nstep as usize, ranges.len());
        Self(Array3::from_shape_fn(shape, |(_, _, actuator)| {
            let [low, high] = Some(ranges[actuator])
                .filter(|[low, high]| low < high)
                .unwrap_or([-1.0, 1.0]);
            low + (high - low) * draws.next().unwrap_or_default()
        }))
    }

    pub fn save(&self, file: &Path) -> io::Result<()> {
        numbers::save(file, self.0.shape(), self.values())
    }

    pub(super) fn actuators(&self) -> usize {
        self.0.dim().2
    }

    fn values(&self) -> &[f64] {
        self.0.as_slice().unwrap_or_default()
    }

    /// Step after step. The last are held to the end.
    pub(super) fn of_rollout(&self, rollout: usize) -> &[f64] {
        let (rollouts, steps, actuators) = self.0.dim();
        &self.values()[rollout % rollouts * steps * actuators..][..steps * actuators]
    }
}

fn decoder(
    Scalar {
        kind,
        bytes,
        big_endian,
    }: Scalar,
) -> Option<impl Fn(&[u8]) -> f64> {
    let from_bits: fn(u64, u32) -> f64 = match (kind, bytes) {
        (b'f', 2) => |bits, _| f16::from_bits(bits as u16).into(),
        (b'f', 4) => |bits, _| f32::from_bits(bits as u32).into(),
        (b'f', 8) => |bits, _| f64::from_bits(bits),
        (b'u', 1..=8) => |bits, _| bits as f64,
        (b'i', 1..=8) => |bits, spare| ((bits << spare).cast_signed() >> spare) as f64,
        _ => return None,
    };
    Some(move |item: &[u8]| {
        let append = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        let bits = match big_endian {
            true => item.iter().fold(0, append),
            false => item.iter().rev().fold(0, append),
        };
        from_bits(bits, 64 - 8 * bytes as u32)
    })
}
