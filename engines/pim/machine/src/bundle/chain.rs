//! A network in segments, each a bundle of its own. `docs/pim-program.md` defines the files.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::check::check_interface;
use super::folder::{create, invalid, load, load_prefix};
use super::{Bundle, BundleError, BundleProblem, Interface, PREFIX_FILE, Region};

pub const SEGMENTS_FILE: &str = "segments.json";
const FORMAT: &str = "kiln-pim-segments";
const VERSION: u32 = 1;

pub fn segment_folder(index: usize) -> String {
    format!("segment-{index}")
}

/// The wire of each input region and of each output region. A wire is a number that stands for
/// one array's bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wires {
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
}

/// Bundles that run one after another. One bundle alone is a chain too.
#[derive(Clone, Debug)]
pub struct Chain {
    pub interface: Interface,
    /// The whole model's regions, as the segments that use them have them.
    pub inputs: Vec<Region>,
    pub outputs: Vec<Region>,
    pub(crate) wires: Wires,
    pub(crate) segments: Vec<(Bundle, Wires)>,
}

#[derive(Serialize, Deserialize)]
struct Layout {
    format: String,
    version: u32,
    model: Interface,
    /// 0 if there is no prefix.
    prefix_bytes: usize,
    #[serde(flatten)]
    wires: Wires,
    segments: Vec<Wires>,
}

impl From<Bundle> for Chain {
    fn from(bundle: Bundle) -> Self {
        let inputs = bundle.inputs.len();
        let wires = Wires {
            inputs: (0..inputs).collect(),
            outputs: (inputs..inputs + bundle.outputs.len()).collect(),
        };
        Self {
            interface: bundle.interface.clone(),
            inputs: bundle.inputs.clone(),
            outputs: bundle.outputs.clone(),
            segments: vec![(bundle, wires.clone())],
            wires,
        }
    }
}

impl Chain {
    pub fn bundles(&self) -> impl Iterator<Item = &Bundle> {
        self.segments.iter().map(|(bundle, _)| bundle)
    }

    /// Joins the bundles in `folder`'s segment folders. `wires` are the whole model's.
    pub fn write(
        folder: &Path,
        interface: &Interface,
        wires: &Wires,
        segments: &[Wires],
    ) -> Result<(), BundleError> {
        if let Some(prefix) = &interface.prefix {
            create(folder, PREFIX_FILE, |file| file.write_all(prefix))?;
        }
        let layout = Layout {
            format: FORMAT.to_owned(),
            version: VERSION,
            model: interface.clone(),
            prefix_bytes: interface.prefix.as_ref().map_or(0, |it| it.len()),
            wires: wires.clone(),
            segments: segments.to_vec(),
        };
        create(folder, SEGMENTS_FILE, |file| {
            serde_json::to_writer_pretty(&mut *file, &layout)?;
            writeln!(file)
        })
    }

    /// Reads a folder that has segments, or one bundle.
    pub fn read(folder: &Path) -> Result<Self, BundleError> {
        if !folder.join(SEGMENTS_FILE).exists() {
            return Bundle::read(folder).map(Self::from);
        }
        let layout = load(
            folder,
            SEGMENTS_FILE,
            |bytes| match serde_json::from_slice(&bytes)? {
                layout @ Layout {
                    version: VERSION, ..
                } if layout.format == FORMAT => Ok(layout),
                Layout {
                    format, version, ..
                } => Err(BundleProblem::SegmentsVersion { format, version }),
            },
        )?;
        let bundle =
            |(index, wires)| Ok((Bundle::read(&folder.join(segment_folder(index)))?, wires));
        let segments = layout
            .segments
            .into_iter()
            .enumerate()
            .map(bundle)
            .collect::<Result<Vec<_>, _>>()?;
        let in_layout = |problem: BundleProblem| invalid(&folder.join(SEGMENTS_FILE), problem);
        let [inputs, outputs] =
            regions(&layout.wires, &segments).ok_or_else(|| in_layout(BundleProblem::Wires))?;
        let interface = Interface {
            prefix: load_prefix(folder, layout.prefix_bytes)?,
            ..layout.model
        };
        check_interface(&interface, &inputs, &outputs).map_err(|error| in_layout(error.into()))?;
        Ok(Self {
            interface,
            inputs,
            outputs,
            wires: layout.wires,
            segments,
        })
    }
}

/// The model's input and output regions, if each wire is written once, and read later as it was.
fn regions(model: &Wires, segments: &[(Bundle, Wires)]) -> Option<[Vec<Region>; 2]> {
    let mut known = HashMap::<usize, &Region>::new();
    for (bundle, wires) in segments {
        if wires.inputs.len() != bundle.inputs.len() || wires.outputs.len() != bundle.outputs.len()
        {
            return None;
        }
        for (wire, region) in wires.inputs.iter().zip(&bundle.inputs) {
            let source = match model.inputs.contains(wire) {
                true => *known.entry(*wire).or_insert(region),
                false => *known.get(wire)?,
            };
            if *region
                != (Region {
                    address: region.address,
                    ..source.clone()
                })
            {
                return None;
            }
        }
        for (wire, region) in wires.outputs.iter().zip(&bundle.outputs) {
            if model.inputs.contains(wire) || known.insert(*wire, region).is_some() {
                return None;
            }
        }
    }
    let of = |wires: &[usize]| {
        wires
            .iter()
            .map(|wire| known.get(wire).copied().cloned())
            .collect::<Option<_>>()
    };
    Some([of(&model.inputs)?, of(&model.outputs)?])
}
