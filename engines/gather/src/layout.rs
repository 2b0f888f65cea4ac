//! Where a row's bytes are. In C order a row is one piece of the file. In Fortran order each of
//! its elements is a piece, and the same elements of all rows lie together, in a plane.

use crate::{Error, NpyFile, Problem, Result};

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub rows: u64,
    pub row_bytes: usize,
    pub piece_bytes: usize,
    pub planes: u64,
    data_offset: u64,
    /// The shape of a row, if it is in pieces.
    scattered_shape: Vec<u64>,
    file: String,
}

impl Layout {
    pub(crate) fn of(npy: &NpyFile) -> Result<Self> {
        let header = &npy.header;
        let Some((&rows, row_shape)) = header.shape.split_first() else {
            return Err(Error::invalid(&npy.name, Problem::Scalar));
        };
        let elements: u64 = row_shape.iter().product();
        let item_bytes = header.dtype.item_bytes();
        let (planes, piece_bytes, scattered_shape) = match header.fortran_order {
            true => (elements, item_bytes, row_shape.to_vec()),
            false => (1, elements * item_bytes, Vec::new()),
        };
        Ok(Self {
            rows,
            row_bytes: (elements * item_bytes) as usize,
            piece_bytes: piece_bytes as usize,
            planes,
            data_offset: npy.data_offset,
            scattered_shape,
            file: npy.name.clone(),
        })
    }

    /// The row that an index means. A negative one counts from the end.
    pub(crate) fn row(&self, value: i128, position: u64) -> Result<u64> {
        let rows = i128::from(self.rows);
        match if value < 0 { value + rows } else { value } {
            row if (0..rows).contains(&row) => Ok(row as u64),
            _ => Err(Error::OutOfRange {
                file: self.file.clone(),
                position,
                value,
                rows: self.rows,
            }),
        }
    }

    pub(crate) fn offset(&self, plane: u64, row: u64) -> u64 {
        self.data_offset + (plane * self.rows + row) * self.piece_bytes as u64
    }

    pub(crate) fn end(&self) -> u64 {
        self.offset(self.planes, 0)
    }

    /// Where a plane's piece goes in a row of the result, which is in C order.
    pub(crate) fn place(&self, plane: u64) -> usize {
        reverse_axes(plane, self.scattered_shape.iter().copied()) as usize * self.piece_bytes
    }
}

/// Renumbers an element from the order in which the first axis varies fastest to that in which
/// the last does.
pub(crate) fn reverse_axes(mut element: u64, shape: impl Iterator<Item = u64>) -> u64 {
    shape.fold(0, |renumbered, size| {
        let coordinate = element % size;
        element /= size;
        renumbered * size + coordinate
    })
}
