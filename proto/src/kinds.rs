//! The job kinds. Each module has a kind's [`Spec`] and the type of its summary, and a [`JobSpec`]
//! passes each question on to its kind.

pub mod corpus;
pub mod gather;
pub mod gather_bench;
pub mod matrix;
pub mod model;
pub mod noop;
pub mod pair;
pub mod pipeline;
pub mod rollout;
pub mod sweep;
pub mod tool;

use bytesize::ByteSize;
use prost::Message;

use crate::v1::job_spec::Kind;
use crate::v1::{DatasetFile, JobSpec};
use crate::{Digest, Input, Invalid, JobKind, Spec};

include!(concat!(env!("OUT_DIR"), "/kinds.rs"));

/// What is the same for all jobs of a kind, as its [`Spec`] gives it.
#[derive(Clone, Copy, Debug)]
pub struct KindInfo {
    pub name: &'static str,
    pub confined: bool,
    pub uses_clang: bool,
    pub measures: bool,
}

impl KindInfo {
    pub const ALL: &[Self] = &each_kind!(K => Self::new::<K>());

    const fn new<K: Spec>() -> Self {
        Self {
            name: K::NAME,
            confined: K::CONFINED,
            uses_clang: K::USES_CLANG,
            measures: K::MEASURES,
        }
    }

    const fn of<K: Spec>(_: &K) -> Self {
        Self::new::<K>()
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.name == name)
    }
}

/// Asks the spec's kind. A kind that this version does not know gives the answer's default.
macro_rules! ask {
    ($job_spec:expr, $question:ident) => {
        ($job_spec.kind.as_ref())
            .map(|kind| match_kind!(kind, spec => Spec::$question(spec)))
            .unwrap_or_default()
    };
}

impl JobSpec {
    pub fn required_kind(&self) -> Result<&Kind, Invalid> {
        let problem = "names no job kind that this version of Kiln knows";
        self.kind
            .as_ref()
            .ok_or_else(|| Invalid::new("spec", problem))
    }

    pub fn kind_info(&self) -> Result<KindInfo, Invalid> {
        Ok(match_kind!(self.required_kind()?, spec => KindInfo::of(spec)))
    }

    pub fn kind_name(&self) -> Result<&'static str, Invalid> {
        Ok(self.kind_info()?.name)
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        let name = self.kind_name()?;
        match_kind!(self.required_kind()?, spec => spec.validate())
            .map_err(|error| error.within(name))
    }

    pub fn inputs(&self) -> Result<Vec<Input>, Invalid> {
        match_kind!(self.required_kind()?, spec => spec.inputs())
    }

    pub fn outputs(&self) -> Vec<&str> {
        ask!(self, outputs)
    }

    pub fn tools(&self) -> Vec<&str> {
        ask!(self, tools)
    }

    pub fn dataset(&self) -> Option<&DatasetFile> {
        ask!(self, dataset)
    }

    pub fn is_benchmark(&self) -> bool {
        ask!(self, is_benchmark)
    }

    pub fn producer(&self) -> String {
        ask!(self, producer)
    }

    /// Names the work, inputs included, if its result may be cached.
    pub fn cache_digest(&self) -> Option<Digest> {
        ask!(self, is_cacheable).then(|| Digest::of(self.encode_to_vec()))
    }

    pub fn check_size(&self, limit: ByteSize) -> Result<(), Invalid> {
        let size = ByteSize(self.encoded_len() as u64);
        let problem = || format!("is {size}, over the coordinator's max_spec of {limit}");
        match size > limit {
            true => Err(Invalid::new("spec", problem())),
            false => Ok(()),
        }
    }
}
