//! Finds each port's array in a file, and reads samples from those arrays side by side.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::Path;

use zip::ZipArchive;

use super::npy::{Array, Source};
use super::{ArrayError, Port, Sample, SampleError, SampleProblem};

/// Reads one or more samples for `ports`, whatever the file is called.
///
/// Arrays may hold any float type, or integers for an integer port, in either memory order. An
/// `.npz` names its arrays after the ports, or has them in order as `arr_0`, `arr_1` and so on.
/// More than `max_bytes` of 32-bit floats in all are refused.
pub fn read(path: &Path, ports: &[Port], max_bytes: u64) -> Result<Vec<Sample>, SampleError> {
    let mut all = Vec::new();
    read_in_batches(path, ports, 0..usize::MAX, usize::MAX, max_bytes, |batch| {
        all = batch;
        Ok::<_, SampleError>(())
    })?;
    Ok(all)
}

/// Gives `take` those of the samples `wanted` that the file has, `batch` of them at a time.
/// `max_bytes` bounds one batch.
pub fn read_in_batches<E: From<SampleError>>(
    path: &Path,
    ports: &[Port],
    wanted: Range<usize>,
    batch: usize,
    max_bytes: u64,
    mut take: impl FnMut(Vec<Sample>) -> Result<(), E>,
) -> Result<(), E> {
    let names = Vec::from_iter(ports.iter().map(|port| port.name));
    let read = with_columns(path, &names, |mut columns| {
        let end = wanted.end.min(common_count(&columns, ports)?);
        for start in (wanted.start..end).step_by(batch) {
            let (rows, mut budget) = (start..end.min(start.saturating_add(batch)), max_bytes);
            let mut samples = Vec::new();
            for (Column { name, array }, port) in columns.iter_mut().zip(ports) {
                let arrays = array.read(port, rows.clone(), &mut budget);
                let arrays = arrays.map_err(|error| named(*name, error))?;
                samples.resize(arrays.len(), Sample::new());
                (samples.iter_mut().zip(arrays)).for_each(|(sample, array)| sample.push(array));
            }
            if let Err(error) = take(samples) {
                return Ok(Err(error));
            }
        }
        Ok(Ok(()))
    });
    read.map_err(|problem| problem.in_file(path))?
}

/// The shape of the array for each of these ports. Only the headers are read.
pub fn shapes(path: &Path, ports: &[&str]) -> Result<Vec<Vec<usize>>, SampleError> {
    let shapes = |columns: Vec<Column>| Ok(columns.iter().map(|it| it.array.shape()).collect());
    with_columns(path, ports, shapes).map_err(|problem| problem.in_file(path))
}

/// How many samples the file has. Only the headers are read.
pub fn count(path: &Path, ports: &[Port]) -> Result<usize, SampleError> {
    let names = Vec::from_iter(ports.iter().map(|port| port.name));
    let count = with_columns(path, &names, |columns| common_count(&columns, ports));
    count.map_err(|problem| problem.in_file(path))
}

/// One port's array.
struct Column<'a> {
    /// Its name in an archive.
    name: Option<&'a str>,
    array: Array<'a>,
}

impl<'a> Column<'a> {
    fn open(name: Option<&'a str>, source: impl Source + 'a) -> Result<Self, SampleProblem> {
        let array = Array::open(Box::new(source)).map_err(|error| named(name, error))?;
        Ok(Self { name, array })
    }
}

fn named(name: Option<&str>, error: ArrayError) -> SampleProblem {
    match name {
        None => error.into(),
        Some(name) => SampleProblem::ArchivedArray {
            name: name.to_owned(),
            error: error.into(),
        },
    }
}

fn with_columns<T>(
    path: &Path,
    ports: &[&str],
    work: impl FnOnce(Vec<Column>) -> Result<T, SampleProblem>,
) -> Result<T, SampleProblem> {
    let mut file = BufReader::new(File::open(path)?);
    if !file.fill_buf()?.starts_with(b"PK") {
        return match ports {
            [_] => work(vec![Column::open(None, file)?]),
            _ => Err(SampleProblem::NeedsArchive {
                ports: ports.iter().map(|&port| port.to_owned()).collect(),
            }),
        };
    }
    let names = array_names(&ZipArchive::new(file)?, ports)?;
    // An archive is read at one place at a time, so each column has its own.
    let open = |_| Ok(ZipArchive::new(BufReader::new(File::open(path)?))?);
    let mut archives = ports
        .iter()
        .map(open)
        .collect::<Result<Vec<_>, SampleProblem>>()?;
    let columns = archives
        .iter_mut()
        .zip(&names)
        .map(|(archive, name)| Column::open(Some(name), archive.by_name(&format!("{name}.npy"))?));
    work(columns.collect::<Result<_, _>>()?)
}

/// The array for each port.
fn array_names(
    archive: &ZipArchive<BufReader<File>>,
    ports: &[&str],
) -> Result<Vec<String>, SampleProblem> {
    let names = archive.file_names().flatten();
    let names =
        Vec::from_iter(names.filter_map(|name| Some(name.strip_suffix(".npy")?.to_owned())));
    if names.is_empty() {
        return Err(SampleProblem::NoArrays);
    }
    let named = |wanted: &str| names.iter().find(|name| *name == wanted);
    let only = names
        .first()
        .filter(|_| (names.len(), ports.len()) == (1, 1));
    let find = |(index, &port): (usize, &&str)| {
        let name = named(port).or(named(&format!("arr_{index}"))).or(only);
        name.cloned().ok_or_else(|| SampleProblem::MissingArray {
            port: port.to_owned(),
            arrays: names.clone(),
        })
    };
    ports.iter().enumerate().map(find).collect()
}

fn common_count(columns: &[Column], ports: &[Port]) -> Result<usize, SampleProblem> {
    let mut common = None;
    for (Column { name, array }, port) in columns.iter().zip(ports) {
        let count = array.samples(port).map_err(|error| named(*name, error))?;
        let first = *common.get_or_insert(count);
        if count != first {
            return Err(SampleProblem::UnequalCounts {
                ports: [ports[0].name, port.name].map(str::to_owned),
                counts: [first, count],
            });
        }
    }
    Ok(common.unwrap_or(0))
}
