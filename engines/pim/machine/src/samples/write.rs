//! Writes float32 arrays with a row for each sample. Equal samples give equal bytes.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use kiln_npy::{Dtype, Header};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::{Port, Sample};

/// The extension that suits what is written for this many ports.
pub fn extension(ports: usize) -> &'static str {
    if ports == 1 { "npy" } else { "npz" }
}

pub fn write(path: &Path, ports: &[Port], samples: &[Sample]) -> io::Result<()> {
    let mut writer = Writer::create(path, ports, samples.len())?;
    writer.append(samples)?;
    writer.finish()
}

/// A file that gets its samples a few at a time.
pub struct Writer<'a> {
    ports: &'a [Port<'a>],
    arrays: Vec<BufWriter<File>>,
    /// With several ports, the arrays are nameless files that are copied into this at the end.
    archive: Option<File>,
    missing: usize,
}

impl<'a> Writer<'a> {
    pub fn create(path: &Path, ports: &'a [Port<'a>], samples: usize) -> io::Result<Self> {
        let mut archive = Some(File::create(path)?);
        let mut start = |port: &Port| {
            let mut array = BufWriter::new(match archive.take_if(|_| ports.len() == 1) {
                Some(file) => file,
                None => tempfile::tempfile_in(path.with_file_name("."))?,
            });
            let shape = [&[samples], port.row_shape()].concat();
            let header = Header {
                dtype: Dtype::float(4),
                fortran_order: false,
                shape: shape.into_iter().map(|dim| dim as u64).collect(),
            };
            array.write_all(&header.to_bytes()).map(|()| array)
        };
        Ok(Self {
            arrays: ports.iter().map(&mut start).collect::<io::Result<_>>()?,
            ports,
            archive,
            missing: samples,
        })
    }

    pub fn append(&mut self, samples: &[Sample]) -> io::Result<()> {
        for sample in samples {
            if self.missing == 0
                || !sample
                    .iter()
                    .map(Vec::len)
                    .eq(self.ports.iter().map(Port::elements))
            {
                return Err(misfit());
            }
            self.missing -= 1;
            for (array, row) in self.arrays.iter_mut().zip(sample) {
                array.write_all(&Vec::from_iter(row.iter().flat_map(|it| it.to_le_bytes())))?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        if self.missing > 0 {
            return Err(misfit());
        }
        self.arrays.iter_mut().try_for_each(Write::flush)?;
        let Some(file) = self.archive else {
            return Ok(());
        };
        let mut archive = ZipWriter::new(BufWriter::new(file));
        let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored);
        for (port, array) in self.ports.iter().zip(&mut self.arrays) {
            archive.start_file(format!("{}.npy", port.name), options.large_file(true))?;
            array.rewind()?;
            io::copy(array.get_mut(), &mut archive)?;
        }
        archive.finish()?.flush()
    }
}

fn misfit() -> io::Error {
    let problem = "the samples do not have the arrays' shapes";
    io::Error::new(io::ErrorKind::InvalidInput, problem)
}
