//! A `.npy` file of indices, read a part at a time.

use std::ops::Range;
use std::os::unix::fs::FileExt;

use kiln_npy::Integer;

use crate::layout::{Layout, reverse_axes};
use crate::{Error, NpyFile, Problem, Result};

#[derive(Debug)]
pub struct IndexFile {
    npy: NpyFile,
    /// An empty array may be of any type, as `numpy.save(file, [])` writes floats.
    integer: Option<Integer>,
    /// All of an array in Fortran order, whose parts are scattered, once it has been needed.
    whole: Option<Vec<u8>>,
}

impl IndexFile {
    pub fn new(npy: NpyFile) -> Result<Self> {
        let dtype = &npy.header.dtype;
        let integer = dtype.integer();
        if dtype.is_bool() {
            return Err(Error::invalid(&npy.name, Problem::Mask));
        }
        if integer.is_none() && !npy.header.shape.contains(&0) {
            let problem = Problem::NotIntegers(dtype.clone());
            return Err(Error::invalid(&npy.name, problem));
        }
        Ok(Self {
            npy,
            integer,
            whole: None,
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.npy.name
    }

    pub fn shape(&self) -> &[u64] {
        &self.npy.header.shape
    }

    pub fn count(&self) -> u64 {
        self.shape().iter().product()
    }

    /// The rows that the indices at these positions mean.
    pub(crate) fn rows(&mut self, positions: Range<u64>, table: &Layout) -> Result<Vec<u64>> {
        let Some(integer) = self.integer else {
            return Ok(Vec::new());
        };
        let scattered = self.npy.header.fortran_order && self.shape().len() > 1;
        if scattered && self.whole.is_none() {
            self.whole = Some(self.read(0..self.count(), integer)?);
        }
        let row = |(position, item): (u64, &[u8])| {
            let row = table.row(integer.decode(item), position);
            row.map_err(|error| self.locate(error, position))
        };
        let Some(whole) = &self.whole else {
            let part = self.read(positions.clone(), integer)?;
            return positions.zip(part.chunks(integer.bytes)).map(row).collect();
        };
        let item = |position| {
            let element = reverse_axes(position, self.shape().iter().rev().copied());
            let start = element as usize * integer.bytes;
            (position, &whole[start..start + integer.bytes])
        };
        positions.map(item).map(row).collect()
    }

    fn read(&self, elements: Range<u64>, integer: Integer) -> Result<Vec<u8>> {
        let offset = self.npy.data_offset + elements.start * integer.bytes as u64;
        let mut bytes = vec![0; (elements.end - elements.start) as usize * integer.bytes];
        let read = self.npy.file.read_exact_at(&mut bytes, offset);
        read.map_err(|error| Error::read(self.name(), offset, error))?;
        Ok(bytes)
    }

    /// Names this file in the error of one of its indices.
    fn locate(&self, error: Error, mut position: u64) -> Error {
        let mut coordinates = vec![0; self.shape().len()];
        for (coordinate, size) in coordinates.iter_mut().zip(self.shape()).rev() {
            (*coordinate, position) = (position % size, position / size);
        }
        let error = Box::new(error);
        Error::invalid(self.name(), Problem::Index { coordinates, error })
    }
}
