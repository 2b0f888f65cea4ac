//! Policies: whatever answers clang's question, from the features of a call site.

mod inputs;
mod tflite;
mod traits;
mod trees;

use std::borrow::Cow;
use std::path::Path;
use std::sync::LazyLock;
use std::{fs, io};

use sha2::{Digest, Sha256};

use crate::session::{Abilities, DefaultSlot};
use crate::sites::{BLOCK_COUNT, DEFAULT, Sites};
pub(crate) use inputs::{History, INPUTS, UNWIND_TABLES};
use tflite::Network;
pub(crate) use traits::Traits;
pub(crate) use trees::Trees;

/// What `kiln train` writes, and what MLGO does.
pub const FILE: &str = "policy.json";
const MLGO_MODEL: &str = "model.tflite";
const MLGO_OUTPUTS: &str = "output_spec.json";
const MAX_BYTES: u64 = 64 << 20;

/// The file of the policy that comes with Kiln.
pub const BUILT_IN: &[u8] = include_bytes!("policy/built-in.json");

/// Kiln's policies stop inlining in a module that has grown to this many times its calls.
const MOST_GROWTH: i64 = 4;
const FEW_CALLS: i64 = 1000;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct PolicyError(String);

pub struct Policy {
    model: Model,
    /// As it is stored. The heuristic's is empty.
    bytes: Cow<'static, [u8]>,
}

enum Model {
    Heuristic,
    Trees(Trees),
    Network(Network),
}

impl Policy {
    pub const HEURISTIC: Self = Self {
        model: Model::Heuristic,
        bytes: Cow::Borrowed(&[]),
    };

    pub fn heuristic() -> &'static Self {
        &Self::HEURISTIC
    }

    pub fn built_in() -> &'static Self {
        static PARSED: LazyLock<Policy> = LazyLock::new(|| Policy {
            model: Model::Trees(Trees::parse(BUILT_IN).expect("a test reads the built-in policy")),
            bytes: BUILT_IN.into(),
        });
        &PARSED
    }

    /// From a policy's folder, or from its `policy.json` or `model.tflite`.
    pub fn read(path: &Path) -> Result<Self, PolicyError> {
        let files = [FILE, MLGO_MODEL].map(|name| path.join(name));
        let file = match files.iter().find(|file| file.exists()) {
            Some(file) => file,
            None if path.is_dir() => {
                return Err(PolicyError(format!(
                    "it has neither {FILE}, which `kiln train` writes, nor {MLGO_MODEL}; MLGO saves that in saved_policy"
                )));
            }
            None => path,
        };
        let policy = Self::parse(read_file(file)?)?;
        let outputs = file.with_file_name(MLGO_OUTPUTS);
        if let (Model::Network(network), true) = (&policy.model, outputs.exists()) {
            network.check_outputs(&read_file(&outputs)?)?;
        }
        Ok(policy)
    }

    pub fn parse(bytes: Vec<u8>) -> Result<Self, PolicyError> {
        let model = match bytes.get(4..8) {
            Some(b"TFL3") => Model::Network(Network::parse(&bytes)?),
            _ => Model::Trees(Trees::parse(&bytes)?),
        };
        let bytes = bytes.into();
        Ok(Self { model, bytes })
    }

    pub(crate) fn of_trees(trees: Trees) -> Self {
        Self {
            bytes: serde_json::to_vec(&trees).unwrap_or_default().into(),
            model: Model::Trees(trees),
        }
    }

    /// With this added to its scores in ordinary C++, so that it inlines more or less there. Only
    /// Kiln's policies have scores.
    pub fn shifted(self, by: f64) -> Option<Self> {
        match self.model {
            Model::Trees(trees) => Some(Self::of_trees(trees.shifted(by))),
            Model::Heuristic | Model::Network(_) => None,
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Tells policies apart. The engine's version does so for the built-in one.
    pub fn digest(&self) -> String {
        match self.bytes {
            Cow::Borrowed(bytes) => format!("{} bytes built in", bytes.len()),
            Cow::Owned(ref bytes) => format!("{:x}", Sha256::digest(bytes)),
        }
    }

    pub fn is_heuristic(&self) -> bool {
        matches!(self.model, Model::Heuristic)
    }

    /// MLGO's policies are trained with clang's own bound on a module's growth.
    pub fn is_bounded(&self) -> bool {
        matches!(self.model, Model::Network(_))
    }

    fn features(&self) -> Vec<&str> {
        match &self.model {
            Model::Heuristic => vec![DEFAULT],
            Model::Trees(trees) => trees.features(),
            Model::Network(network) => network.features().collect(),
        }
    }

    pub(crate) fn needs(&self, feature: &str) -> bool {
        self.features().contains(&feature)
    }

    /// Refuses a clang that lacks one of the policy's features.
    pub fn check(&self, clang: &Abilities) -> Result<(), PolicyError> {
        let mut lacking = self.features();
        lacking.retain(|feature| !clang.features.iter().any(|name| name == feature));
        let one_of_two = clang.default_slot == DefaultSlot::BlockCount;
        let problem = if !lacking.is_empty() {
            let names = lacking.join(", ").escape_debug().to_string();
            format!("the policy needs {names}, which this clang does not give")
        } else if one_of_two && self.needs(DEFAULT) && self.needs(BLOCK_COUNT) {
            format!(
                "the policy needs both {DEFAULT} and {BLOCK_COUNT}, and this clang gives only one at a time; use clang 21 or later"
            )
        } else {
            return Ok(());
        };
        Err(PolicyError(problem))
    }

    /// For one module.
    pub(crate) fn advisor(&self, traits: Traits) -> Advisor<'_> {
        Advisor {
            model: &self.model,
            history: History::new(traits),
        }
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>, PolicyError> {
    let read = || match fs::metadata(path)? {
        facts if !facts.is_file() => Err(io::Error::other("it is not a plain file")),
        facts if facts.len() > MAX_BYTES => Err(io::Error::other("it is over the limit of 64 MiB")),
        _ => fs::read(path),
    };
    read().map_err(|error| PolicyError(format!("it cannot be read: {error}")))
}

/// A policy at work on one module. It must see each of the module's sites, in order.
pub(crate) struct Advisor<'a> {
    model: &'a Model,
    history: History,
}

impl Advisor<'_> {
    /// The log of the odds that inlining the site which is asked about is better.
    pub(crate) fn score(&mut self, sites: &Sites) -> f32 {
        let (site, sign) = (sites.asked(), |inline| if inline { 1.0 } else { -1.0 });
        let most_calls = MOST_GROWTH.saturating_mul(sites.site(0).get("edge_count").max(FEW_CALLS));
        match self.model {
            // It is most often wrong where its estimate is near to breaking even. A call costs 25.
            Model::Heuristic => {
                let calls = site.get("cost_estimate").unsigned_abs() as f32 / 25.0;
                sign(site.heuristic_inlines()) * (0.1 + calls.ln_1p())
            }
            Model::Trees(_) if site.get("edge_count") > most_calls => f32::NEG_INFINITY,
            Model::Trees(trees) => trees.score(&self.history.inputs(sites, sites.answers.len())),
            Model::Network(network) => sign(network.decide(site)),
        }
    }
}
