//! Inputs and outputs of a network as NumPy files: `.npy` for one array, `.npz` for several.
//!
//! The first axis of each array counts the samples.

mod error;
mod npy;

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

pub use error::{ArrayError, SampleError, SampleProblem};

/// The default for [`read`]: 4 GiB of floats, or 7,000 images of 224 x 224.
pub const DEFAULT_MAX_BYTES: u64 = 4 << 30;

/// One array for each port, in the host's order.
pub type Sample = Vec<Vec<f32>>;

/// An input or output of the network. Its shape is that of one sample, with a batch of 1.
#[derive(Clone, Copy, Debug)]
pub struct Port<'a> {
    pub name: &'a str,
    pub shape: &'a [usize],
}

impl Port<'_> {
    /// The shape without its batch axis.
    fn row_shape(&self) -> &[usize] {
        self.shape.strip_prefix(&[1]).unwrap_or(self.shape)
    }
}

/// Reads one or more samples for `ports`, whatever the file is called.
///
/// Arrays may hold any float type in either memory order. An `.npz` names its arrays after the
/// ports, or has them in order as `arr_0`, `arr_1` and so on. More than `max_bytes` of 32-bit
/// floats in all are refused.
pub fn read(path: &Path, ports: &[Port], max_bytes: u64) -> Result<Vec<Sample>, SampleError> {
    let samples = read_columns(path, ports, max_bytes).and_then(|it| into_samples(it, ports));
    samples.map_err(|problem| SampleError {
        file: path.to_owned(),
        problem,
    })
}

/// The extension that suits what [`write()`] makes for this many ports.
pub fn extension(ports: usize) -> &'static str {
    if ports == 1 { "npy" } else { "npz" }
}

/// Writes float32 arrays with a row for each sample. Equal samples give equal bytes.
pub fn write(path: &Path, ports: &[Port], samples: &[Sample]) -> io::Result<()> {
    let sizes = || {
        ports
            .iter()
            .map(|port| port.shape.iter().product::<usize>())
    };
    if !samples.iter().all(|it| it.iter().map(Vec::len).eq(sizes())) {
        let problem = "a sample does not have the ports' shapes";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
    }
    let column = |index: usize| samples.iter().map(move |sample| sample[index].as_slice());
    let mut file = BufWriter::new(File::create(path)?);
    if let [port] = ports {
        npy::write(&mut file, port, column(0))?;
        return file.flush();
    }
    let mut archive = ZipWriter::new(file);
    let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored);
    for (index, port) in ports.iter().enumerate() {
        archive.start_file(format!("{}.npy", port.name), options.large_file(true))?;
        npy::write(&mut archive, port, column(index))?;
    }
    archive.finish()?.flush()
}

/// For each port, its array in each sample.
type Columns = Vec<Vec<Vec<f32>>>;

fn read_columns(path: &Path, ports: &[Port], mut budget: u64) -> Result<Columns, SampleProblem> {
    let mut file = BufReader::new(File::open(path)?);
    if file.fill_buf()?.starts_with(b"PK") {
        return read_archive(file, ports, budget);
    }
    match ports {
        [port] => Ok(vec![npy::read(file, port, &mut budget)?]),
        _ => Err(SampleProblem::NeedsArchive {
            ports: ports.iter().map(|port| port.name.to_owned()).collect(),
        }),
    }
}

fn read_archive(
    file: impl Read + Seek,
    ports: &[Port],
    mut budget: u64,
) -> Result<Columns, SampleProblem> {
    let mut archive = ZipArchive::new(file)?;
    let names = archive.file_names().flatten();
    let names = names.filter_map(|name| Some(name.strip_suffix(".npy")?.to_owned()));
    let names: Vec<String> = names.collect();
    if names.is_empty() {
        return Err(SampleProblem::NoArrays);
    }
    let mut columns = Vec::new();
    for (index, port) in ports.iter().enumerate() {
        let named = |wanted: &str| names.iter().find(|name| *name == wanted);
        let only = names
            .first()
            .filter(|_| (names.len(), ports.len()) == (1, 1));
        let Some(name) = named(port.name).or(named(&format!("arr_{index}"))).or(only) else {
            let port = port.name.to_owned();
            return Err(SampleProblem::MissingArray {
                port,
                arrays: names,
            });
        };
        let entry = archive.by_name(&format!("{name}.npy"))?;
        let column = npy::read(BufReader::new(entry), port, &mut budget);
        columns.push(column.map_err(|error| SampleProblem::ArchivedArray {
            name: name.clone(),
            error: error.into(),
        })?);
    }
    Ok(columns)
}

fn into_samples(columns: Columns, ports: &[Port]) -> Result<Vec<Sample>, SampleProblem> {
    let mut samples = vec![Vec::new(); columns.first().map_or(0, Vec::len)];
    for (column, port) in columns.into_iter().zip(ports) {
        if column.len() != samples.len() {
            return Err(SampleProblem::UnequalCounts {
                ports: [ports[0].name, port.name].map(str::to_owned),
                counts: [samples.len(), column.len()],
            });
        }
        for (sample, array) in samples.iter_mut().zip(column) {
            sample.push(array);
        }
    }
    Ok(samples)
}
