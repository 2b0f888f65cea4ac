//! A bundle as files in a folder. `docs/pim-program.md` defines them.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Bundle, Inconsistency, Interface, Matrix, Region, version1};
use crate::isa::Program;
use crate::listing::{self, Listing, ListingProblem};

pub const PROGRAM_FILE: &str = "program.json.gz";
pub const LAYOUT_FILE: &str = "layout.json";
pub const WEIGHTS_FILE: &str = "weights.bin";
pub const MEMORY_FILE: &str = "memory.bin";
pub const PREFIX_FILE: &str = "prefix.onnx";
/// Everything that [`Bundle::write`] may make.
pub const FILES: [&str; 5] = [
    PROGRAM_FILE,
    LAYOUT_FILE,
    WEIGHTS_FILE,
    MEMORY_FILE,
    PREFIX_FILE,
];

const FORMAT: &str = "kiln-pim-bundle";
const VERSION: u32 = 2;

#[derive(Debug, thiserror::Error)]
pub enum BundleError {
    #[error("{}: {error}", file.display())]
    Io { file: PathBuf, error: io::Error },
    #[error("{}: {problem}", file.display())]
    Invalid {
        file: PathBuf,
        problem: BundleProblem,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum BundleProblem {
    #[error("this is not a bundle's layout: {0}")]
    Layout(#[from] serde_json::Error),
    #[error(
        "it is version {version} of `{format}`, and this Kiln reads versions 1 to {VERSION} of \
         `{FORMAT}`; upgrade Kiln, or compile the model again"
    )]
    Version { format: String, version: u32 },
    #[error(
        "it has {found} bytes, but {LAYOUT_FILE} calls for {expected}; \
         copy all the files of one compilation"
    )]
    Size { found: usize, expected: usize },
    #[error("it is version {version} of `{format}`, which this Kiln cannot read; upgrade Kiln")]
    SegmentsVersion { format: String, version: u32 },
    #[error("its wires do not suit the segments' regions; copy all the folders of one compilation")]
    Wires,
    #[error("its cores are not those of {PROGRAM_FILE}")]
    OtherCores,
    #[error("a group names a matrix that is not listed")]
    UnlistedMatrix,
    #[error(
        "core {core}, instruction {instruction}: a bundle may not use offsets, `sld`, \
         or an `lmv` whose `size` is not its `len`"
    )]
    Quirk { core: u32, instruction: usize },
    #[error(transparent)]
    Program(#[from] ListingProblem),
    #[error(transparent)]
    Inconsistent(#[from] Inconsistency),
}

#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
}

#[derive(Serialize, Deserialize)]
struct Layout<R> {
    #[serde(flatten)]
    header: Header,
    local_memory_bytes: u64,
    global_memory_bytes: u64,
    constant_bytes: usize,
    #[serde(flatten)]
    regions: R,
    /// The rows and columns of each matrix in the weights file.
    matrices: Vec<[usize; 2]>,
    cores: Vec<CoreGroups>,
}

/// The part of a layout that differs between versions.
#[derive(Serialize, Deserialize)]
struct Regions {
    inputs: Vec<Region>,
    outputs: Vec<Region>,
    model: Interface,
    /// 0 if there is no prefix.
    prefix_bytes: usize,
}

#[derive(Serialize, Deserialize)]
struct CoreGroups {
    core: u32,
    /// For each group, an index into the matrices.
    groups: Vec<usize>,
}

impl Bundle {
    /// Writes [`FILES`] into an existing folder. Equal bundles give equal bytes.
    pub fn write(&self, folder: &Path) -> Result<(), BundleError> {
        self.check().map_err(|error| invalid(folder, error))?;
        let (matrices, cores) = self.distinct_matrices();
        let layout = Layout {
            header: Header {
                format: FORMAT.to_owned(),
                version: VERSION,
            },
            local_memory_bytes: self.local_memory_bytes,
            global_memory_bytes: self.global_memory_bytes,
            constant_bytes: self.constants.len(),
            regions: Regions {
                inputs: self.inputs.clone(),
                outputs: self.outputs.clone(),
                model: self.interface.clone(),
                prefix_bytes: self.interface.prefix.as_ref().map_or(0, |it| it.len()),
            },
            matrices: matrices.iter().map(|it| [it.rows, it.columns]).collect(),
            cores,
        };
        self.write_program(folder)?;
        create(folder, MEMORY_FILE, |file| file.write_all(&self.constants))?;
        if let Some(prefix) = &self.interface.prefix {
            create(folder, PREFIX_FILE, |file| file.write_all(prefix))?;
        }
        create(folder, WEIGHTS_FILE, |file| {
            let bytes = |it: &Matrix| Vec::from_iter(it.weights.iter().map(|&weight| weight as u8));
            matrices
                .iter()
                .try_for_each(|it| file.write_all(&bytes(it)))
        })?;
        create(folder, LAYOUT_FILE, |file| {
            serde_json::to_writer_pretty(&mut *file, &layout)?;
            writeln!(file)
        })
    }

    /// Writes [`PROGRAM_FILE`] alone, which can be timed but computes nothing.
    pub fn write_program(&self, folder: &Path) -> Result<(), BundleError> {
        create(folder, PROGRAM_FILE, |file| {
            listing::write(&self.program, file)
        })
    }

    /// Reads what [`Bundle::write`] wrote, in this or an earlier release.
    pub fn read(folder: &Path) -> Result<Self, BundleError> {
        let layout = load(folder, LAYOUT_FILE, parse_layout)?;
        let matrices = load(folder, WEIGHTS_FILE, |bytes| {
            split_matrices(&bytes, &layout.matrices)
        })?;
        let constants = load(folder, MEMORY_FILE, |bytes| {
            check_size(&bytes, layout.constant_bytes).map(|()| bytes)
        })?;
        let prefix = load_prefix(folder, layout.regions.prefix_bytes)?;
        let interface = Interface {
            prefix,
            ..layout.regions.model
        };
        let program = read_program(&folder.join(PROGRAM_FILE))?;

        let in_layout = |problem: BundleProblem| invalid(&folder.join(LAYOUT_FILE), problem);
        let listed = layout.cores.iter().map(|it| it.core);
        if !listed.eq(program.cores.iter().map(|it| it.core.0)) {
            return Err(in_layout(BundleProblem::OtherCores));
        }
        let of_core = |core: &CoreGroups| -> Option<Vec<_>> {
            let groups = core.groups.iter();
            groups.map(|&index| matrices.get(index).cloned()).collect()
        };
        let Some(matrices) = layout.cores.iter().map(of_core).collect() else {
            return Err(in_layout(BundleProblem::UnlistedMatrix));
        };
        let bundle = Self {
            program,
            matrices,
            constants,
            inputs: layout.regions.inputs,
            outputs: layout.regions.outputs,
            interface,
            local_memory_bytes: layout.local_memory_bytes,
            global_memory_bytes: layout.global_memory_bytes,
        };
        bundle.check().map_err(|error| in_layout(error.into()))?;
        Ok(bundle)
    }

    /// Each distinct matrix once, in order of first use, and which one each group holds.
    fn distinct_matrices(&self) -> (Vec<&Matrix>, Vec<CoreGroups>) {
        let mut distinct = Vec::new();
        let (mut by_address, mut by_content) = (HashMap::new(), HashMap::new());
        let mut cores = Vec::new();
        for (core, matrices) in self.program.cores.iter().zip(&self.matrices) {
            let groups = matrices.iter().map(|matrix| {
                *by_address.entry(Arc::as_ptr(matrix)).or_insert_with(|| {
                    *by_content.entry(&**matrix).or_insert_with(|| {
                        distinct.push(&**matrix);
                        distinct.len() - 1
                    })
                })
            });
            let (core, groups) = (core.core.0, groups.collect());
            cores.push(CoreGroups { core, groups });
        }
        (distinct, cores)
    }
}

pub(super) fn invalid(file: &Path, problem: impl Into<BundleProblem>) -> BundleError {
    BundleError::Invalid {
        file: file.to_owned(),
        problem: problem.into(),
    }
}

pub(super) fn create(
    folder: &Path,
    name: &str,
    fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> Result<(), BundleError> {
    let file = folder.join(name);
    let written = File::create(&file)
        .map(BufWriter::new)
        .and_then(|mut sink| {
            fill(&mut sink)?;
            sink.flush()
        });
    written.map_err(|error| BundleError::Io { file, error })
}

pub(super) fn load<T>(
    folder: &Path,
    name: &str,
    parse: impl FnOnce(Vec<u8>) -> Result<T, BundleProblem>,
) -> Result<T, BundleError> {
    let file = folder.join(name);
    match fs::read(&file) {
        Ok(bytes) => parse(bytes).map_err(|problem| invalid(&file, problem)),
        Err(error) => Err(BundleError::Io { file, error }),
    }
}

pub(super) fn load_prefix(folder: &Path, size: usize) -> Result<Option<Arc<[u8]>>, BundleError> {
    let sized = |bytes: Vec<u8>| check_size(&bytes, size).map(|()| bytes.into());
    (size > 0)
        .then(|| load(folder, PREFIX_FILE, sized))
        .transpose()
}

fn parse_layout(bytes: Vec<u8>) -> Result<Layout<Regions>, BundleProblem> {
    let Header { format, version } = serde_json::from_slice(&bytes)?;
    let old: Layout<version1::Regions> = match (&*format, version) {
        (FORMAT, VERSION) => return Ok(serde_json::from_slice(&bytes)?),
        (FORMAT, 1) => serde_json::from_slice(&bytes)?,
        _ => return Err(BundleProblem::Version { format, version }),
    };
    let (inputs, outputs, model) = old.regions.upgrade()?;
    Ok(Layout {
        regions: Regions {
            inputs,
            outputs,
            model,
            prefix_bytes: 0,
        },
        header: old.header,
        local_memory_bytes: old.local_memory_bytes,
        global_memory_bytes: old.global_memory_bytes,
        constant_bytes: old.constant_bytes,
        matrices: old.matrices,
        cores: old.cores,
    })
}

fn check_size(bytes: &[u8], expected: usize) -> Result<(), BundleProblem> {
    match bytes.len() {
        found if found == expected => Ok(()),
        found => Err(BundleProblem::Size { found, expected }),
    }
}

fn split_matrices(
    mut bytes: &[u8],
    shapes: &[[usize; 2]],
) -> Result<Vec<Arc<Matrix>>, BundleProblem> {
    let sizes = shapes
        .iter()
        .map(|[rows, columns]| rows.saturating_mul(*columns));
    check_size(bytes, sizes.fold(0, usize::saturating_add))?;
    let matrix = |&[rows, columns]: &[usize; 2]| {
        let (own, rest) = bytes.split_at(rows * columns);
        bytes = rest;
        Arc::new(Matrix {
            rows,
            columns,
            weights: own.iter().map(|&byte| byte as i8).collect(),
        })
    };
    Ok(shapes.iter().map(matrix).collect())
}

fn read_program(file: &Path) -> Result<Program, BundleError> {
    let listing = Listing::read(file, listing::DEFAULT_MAX_BYTES);
    let listing = listing.map_err(|error| invalid(file, error.problem))?;
    for (core, quirks) in listing.program.cores.iter().zip(&listing.quirks) {
        if let Some(quirk) = quirks.first() {
            let (core, instruction) = (core.core.0, quirk.instruction);
            return Err(invalid(file, BundleProblem::Quirk { core, instruction }));
        }
    }
    Ok(listing.program)
}
