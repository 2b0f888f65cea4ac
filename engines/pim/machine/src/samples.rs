//! Inputs and outputs of a network as NumPy files: `.npy` for one array, `.npz` for several.
//!
//! The first axis of each array counts the samples.

mod error;
mod npy;
mod read;
mod write;

pub use error::{ArrayError, SampleError, SampleProblem};
pub use read::{count, read, read_in_batches, shapes};
pub use write::{Writer, extension, write};

/// The default for [`read()`]: 4 GiB of floats, or 7,000 images of 224 x 224.
pub const DEFAULT_MAX_BYTES: u64 = 4 << 30;

/// One array for each port, in the host's order.
pub type Sample = Vec<Vec<f32>>;

/// The type of an input's elements. Samples hold them all as floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Element {
    /// Of any width.
    Float,
    Uint8,
    Int8,
    /// Of 16 bits or more.
    Integer,
    Bool,
}

impl Element {
    /// The least and the greatest value of an integer type. Beyond 2^24, a float skips some.
    pub fn integer_range(self) -> Option<[i64; 2]> {
        match self {
            Self::Float => None,
            Self::Uint8 => Some([0, 255]),
            Self::Int8 => Some([-128, 127]),
            Self::Integer => Some([1 - (1 << 24), (1 << 24) - 1]),
            Self::Bool => Some([0, 1]),
        }
    }
}

/// An input or output of the network. Its shape is that of one sample, with its batch axis.
#[derive(Clone, Copy, Debug)]
pub struct Port<'a> {
    pub name: &'a str,
    pub shape: &'a [usize],
    pub element: Element,
}

impl<'a> Port<'a> {
    pub fn floats(name: &'a str, shape: &'a [usize]) -> Self {
        Self {
            name,
            shape,
            element: Element::Float,
        }
    }

    fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// The shape without its batch axis.
    fn row_shape(&self) -> &[usize] {
        self.shape.strip_prefix(&[1]).unwrap_or(self.shape)
    }
}
