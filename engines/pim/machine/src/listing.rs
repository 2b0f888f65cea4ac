//! Programs on disk, in pimsim-nn's formats: one JSON file, plain or gzip, or a folder with a file
//! for each core.

mod error;
mod folder;
mod json;
mod record;
mod write;

use std::fs::File;
use std::io::ErrorKind::OutOfMemory;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

pub use error::{FieldError, ListingError, ListingProblem, RecordError};
use flate2::bufread::MultiGzDecoder;
pub use folder::write_folder;
pub use write::write;

use crate::isa::Program;

/// The default for [`Listing::read`]: 8 GiB, which is some 150 million instructions.
pub const DEFAULT_MAX_BYTES: u64 = 8 << 30;

/// Any program that pimsim-nn loads.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listing {
    pub program: Program,
    /// For each of the program's cores, by ascending instruction.
    pub quirks: Vec<Vec<Quirk>>,
}

/// What a file says of one instruction that [`Instruction`](crate::isa::Instruction) cannot hold.
/// Kiln emits none of it, and it affects only pimsim-nn's hazard detection and the caveats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quirk {
    pub instruction: usize,
    pub offset_select: i32,
    pub offset_value: i32,
    /// The `size` of an `lmv`, when it is not its `len`.
    pub size: Option<u32>,
    /// The instruction was an `sld`, which in pimsim-nn only clears register 0.
    pub was_sld: bool,
    /// Its length was negative, and is now 0.
    pub was_negative: bool,
}

impl Listing {
    /// Reads a file or a folder. One that expands to more than `max_bytes` in all is refused.
    pub fn read(path: &Path, max_bytes: u64) -> Result<Self, ListingError> {
        if path.is_dir() {
            folder::read(path, &mut ByteBudget::new(max_bytes))
        } else {
            parse_file(path, &mut ByteBudget::new(max_bytes), json::program)
        }
    }
}

/// The bytes that a program's files may expand to.
struct ByteBudget {
    limit: u64,
    left: u64,
}

impl ByteBudget {
    fn new(limit: u64) -> Self {
        Self { limit, left: limit }
    }
}

fn parse_file<T>(
    path: &Path,
    ByteBudget { limit, left }: &mut ByteBudget,
    parse: impl FnOnce(&[u8]) -> Result<T, ListingProblem>,
) -> Result<T, ListingError> {
    let parsed = match expand(path, *left) {
        Ok(None) => Err(ListingProblem::TooLarge { limit: *limit }),
        Ok(Some(bytes)) => {
            *left -= bytes.len() as u64;
            parse(&bytes)
        }
        Err(error) if error.raw_os_error().is_some() || error.kind() == OutOfMemory => {
            Err(ListingProblem::Unreadable(error))
        }
        Err(error) => Err(ListingProblem::Gzip(error)),
    };
    parsed.map_err(|problem| ListingError {
        file: path.to_owned(),
        problem,
    })
}

/// The file, unpacked if it is gzip, unless that is over `max_bytes`.
fn expand(path: &Path, max_bytes: u64) -> io::Result<Option<Vec<u8>>> {
    let open = || unpacked(path).map(|source| source.take(max_bytes.saturating_add(1)));
    // A large file is measured first, so that refusing it takes no memory. A pipe has only one pass.
    let unmeasured = if path.is_file() { 64 << 20 } else { u64::MAX };
    let (mut source, mut bytes) = (open()?, Vec::new());
    source.by_ref().take(unmeasured).read_to_end(&mut bytes)?;
    let rest = io::copy(&mut source, &mut io::sink())?;
    if bytes.len() as u64 + rest > max_bytes {
        return Ok(None);
    }
    if rest > 0 {
        bytes.try_reserve_exact(rest as usize)?;
        bytes.clear();
        open()?.read_to_end(&mut bytes)?;
    }
    Ok(Some(bytes).filter(|bytes| bytes.len() as u64 <= max_bytes))
}

fn unpacked(path: &Path) -> io::Result<Box<dyn Read>> {
    let mut file = BufReader::with_capacity(1 << 16, File::open(path)?);
    Ok(match file.fill_buf()?.starts_with(b"\x1f\x8b") {
        true => Box::new(MultiGzDecoder::new(file)),
        false => Box::new(file),
    })
}
