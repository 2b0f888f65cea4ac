//! Reading a `.tflite` file. The numbers of fields, types and operators are those of TFLite's
//! `schema.fbs`.

use planus::errors::ErrorKind;
use planus::table_reader::Table;
use planus::{SliceWithStartOffset, TableRead, Vector, VectorRead};

use super::operators::{Kind, Operator};
use super::{Network, PolicyError, Tensor};

/// In all tensors together.
const MAX_VALUES: usize = 1 << 24;
const CUSTOM: i32 = 32;
const RANDOM: [i32; 3] = [146, 148, 149];

type Result<T> = std::result::Result<T, PolicyError>;

#[derive(Clone, Copy)]
struct Record<'a>(Table<'a>);

/// A list of records. Each entry is a distance from itself to its record.
struct Records<'a>(SliceWithStartOffset<'a>, usize);

impl<'a> TableRead<'a> for Record<'a> {
    fn from_buffer(
        buffer: SliceWithStartOffset<'a>,
        at: usize,
    ) -> std::result::Result<Self, ErrorKind> {
        Table::from_buffer(buffer, at).map(Self)
    }
}

impl<'a> TableRead<'a> for Records<'a> {
    fn from_buffer(
        buffer: SliceWithStartOffset<'a>,
        at: usize,
    ) -> std::result::Result<Self, ErrorKind> {
        let list = buffer.advance(at + <u32 as TableRead>::from_buffer(buffer, at)? as usize)?;
        Ok(Self(
            list,
            <u32 as TableRead>::from_buffer(list, 0)? as usize,
        ))
    }
}

fn damaged<E>(_: E) -> PolicyError {
    PolicyError("its TFLite model is damaged or cut short".to_owned())
}

impl<'a> Record<'a> {
    fn optional<T: TableRead<'a>>(self, field: usize) -> Result<Option<T>> {
        self.0.access(field, "", "").map_err(damaged)
    }

    fn get<T: TableRead<'a> + Default>(self, field: usize) -> Result<T> {
        Ok(self.optional(field)?.unwrap_or_default())
    }

    fn numbers<T: VectorRead<'a>>(self, field: usize) -> Result<Vec<T>> {
        let list = self.optional::<Vector<T>>(field)?;
        Ok(list.into_iter().flatten().collect())
    }

    fn records(self, field: usize) -> Result<Vec<Self>> {
        let Some(Records(list, count)) = self.optional(field)? else {
            return Ok(Vec::new());
        };
        let record = |number| Self::from_buffer(list, 4 * number).map_err(damaged);
        (1..=count).map(record).collect()
    }
}

fn nth<T: Copy>(list: &[T], number: impl TryInto<usize>) -> Result<T> {
    let found = number.try_into().ok().and_then(|number| list.get(number));
    found.copied().ok_or_else(|| damaged(()))
}

/// The first graph, which is the policy's `action`.
pub(super) fn read(buffer: &[u8]) -> Result<Network> {
    let start = SliceWithStartOffset {
        buffer,
        offset_from_start: 0,
    };
    let model = Record::from_buffer(start, 0).map_err(damaged)?;
    let (codes, graph, buffers) = (
        model.records(1)?,
        nth(&model.records(2)?, 0)?,
        model.records(4)?,
    );
    let (records, mut room) = (graph.records(0)?, MAX_VALUES);
    let places = |record: Record, field| -> Result<Vec<usize>> {
        // An input that is left out is -1.
        let numbers = record
            .numbers::<i32>(field)?
            .into_iter()
            .filter(|&at| at != -1);
        numbers
            .map(|at| nth(&records, at).map(|_| at as usize))
            .collect()
    };
    let name = |at: usize| records[at].get::<&str>(3).map(str::to_owned);
    let operators = graph.records(3)?.into_iter().map(|record| {
        let (kind, activation) =
            operation(nth(&codes, record.get::<u32>(0)?)?, record.optional(4)?)?;
        Ok(Operator {
            kind,
            inputs: places(record, 1)?,
            output: nth(&places(record, 2)?, 0)?,
            activation,
        })
    });
    let operators = operators.collect::<Result<_>>()?;
    let features = places(graph, 1)?.into_iter().map(|at| Ok((name(at)?, at)));
    let tensors = records
        .iter()
        .map(|&record| tensor(record, &buffers, &mut room));
    let outputs = places(graph, 2)?;
    let is_decision = |at: &usize| records[*at].get::<i8>(1).is_ok_and(|kind| kind != 0);
    let output =
        (outputs.iter().copied().find(is_decision)).map_or_else(|| nth(&outputs, 0), Ok)?;
    Ok(Network {
        features: features.collect::<Result<_>>()?,
        tensors: tensors.collect::<Result<_>>()?,
        operators,
        output,
        output_name: name(output)?,
    })
}

fn tensor(record: Record, buffers: &[Record], room: &mut usize) -> Result<Tensor> {
    let shape = record.numbers::<i32>(0)?.into_iter().map(usize::try_from);
    let shape: Vec<_> = shape
        .collect::<std::result::Result<_, _>>()
        .map_err(damaged)?;
    let length = shape
        .iter()
        .fold(1, |length, &side| side.saturating_mul(length));
    *room = (room.checked_sub(length.max(shape.len()))).ok_or_else(|| {
        PolicyError(format!(
            "its tensors are over the limit of {MAX_VALUES} values"
        ))
    })?;
    let data: &[u8] = nth(buffers, record.get::<u32>(2)?)?.get(0)?;
    let (words, longs) = (
        data.as_chunks().0.iter().copied(),
        data.as_chunks().0.iter().copied(),
    );
    let kind = record.get::<i8>(1)?;
    let mut values: Vec<f64> = match kind {
        0 => words.map(|word| f32::from_le_bytes(word).into()).collect(),
        2 => words.map(|word| i32::from_le_bytes(word).into()).collect(),
        4 => longs.map(|long| i64::from_le_bytes(long) as f64).collect(),
        _ => {
            return Err(PolicyError(format!(
                "it has a tensor of TFLite's type {kind}; Kiln runs float32, int32 and int64, so save it without quantisation"
            )));
        }
    };
    if data.is_empty() {
        values.resize(length, 0.0);
    }
    match values.len() == length {
        true => Ok(Tensor {
            is_float: kind == 0,
            shape,
            values,
        }),
        false => Err(damaged(())),
    }
}

type Activation = fn(f64) -> f64;

fn operation(code: Record, options: Option<Record>) -> Result<(Kind, Activation)> {
    let (same, relu, relu6): (Activation, Activation, Activation) =
        (|x| x, |x| x.max(0.0), |x| x.clamp(0.0, 6.0));
    let fused = |field| match options.map_or(Ok(0), |options| options.get::<i8>(field))? {
        0 => Ok(same),
        1 => Ok(relu),
        3 => Ok(relu6),
        4 => Ok(f64::tanh as Activation),
        other => Err(PolicyError(format!(
            "it has TFLite's activation {other}, which Kiln does not run"
        ))),
    };
    let options = || options.ok_or_else(|| damaged(()));
    // Older files have only the first, which is too narrow for newer operators.
    let number = i32::from(code.get::<i8>(0)?).max(code.get(3)?);
    Ok(match number {
        0 => (Kind::Combine(|a, b| a + b), fused(0)?),
        2 => (Kind::Concatenate, fused(1)?),
        9 => (Kind::FullyConnected, fused(0)?),
        14 => (Kind::Map, |x| 1.0 / (1.0 + (-x).exp())),
        18 => (Kind::Combine(|a, b| a * b), fused(0)?),
        19 => (Kind::Map, relu),
        21 => (Kind::Map, relu6),
        // RESHAPE, SQUEEZE, CAST and EXPAND_DIMS.
        22 | 43 | 53 | 70 => (Kind::Map, same),
        25 => (Kind::Softmax(options()?.get(0)?), same),
        28 => (Kind::Map, f64::tanh),
        41 => (Kind::Combine(|a, b| a - b), fused(0)?),
        42 => (Kind::Combine(|a, b| a / b), fused(0)?),
        55 => (Kind::Combine(f64::max), same),
        56 => (Kind::ArgMax, same),
        57 => (Kind::Combine(f64::min), same),
        75 => (Kind::Map, f64::sqrt),
        92 => (Kind::Map, |x| x * x),
        147 => (Kind::Bucketize(options()?.numbers(0)?), same),
        _ => return Err(unknown(number, code.get(1)?)),
    })
}

fn unknown(number: i32, custom_name: &str) -> PolicyError {
    PolicyError(match number {
        _ if RANDOM.contains(&number) || custom_name.starts_with("Random") => {
            "it draws its decisions at random, as MLGO's saved_collect_policy does; name saved_policy".to_owned()
        }
        CUSTOM => format!("it has the custom operator {custom_name:?}, which Kiln does not run"),
        _ => format!("it has TFLite's operator {number}, which Kiln does not run; it runs feed-forward networks"),
    })
}
