//! The two things that are done to a module, and what they give.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::channel::Site;
use crate::search::{self, SearchSpace};
use crate::session::{Compiled, DEFAULT};
use crate::{Cause, Error, Session, example};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    /// With the heuristic's decisions.
    pub default_size: u64,
    pub size: u64,
    pub decisions: u64,
    pub inlined: u64,
    /// Decisions that differ from the heuristic's for the same site.
    pub overruled: u64,
    /// Runs of clang.
    pub compiles: u32,
    pub object_sha256: String,
    #[serde(flatten)]
    #[serde(rename = "freedom")]
    pub search_space: SearchSpace,
}

#[derive(Default)]
pub struct Product {
    pub figures: Figures,
    /// A SequenceExample, or nothing if there is nothing to learn from.
    pub example: Vec<u8>,
    /// Only tuning keeps it.
    pub object: Vec<u8>,
    /// An int64 for each decision, as clang reads them. Only tuning keeps them.
    pub answers: Vec<u8>,
}

fn heuristic(site: Site) -> bool {
    site.get(DEFAULT) != 0
}

fn compile_by_default(session: &mut Session) -> Result<Compiled, Error> {
    let compiled = session.compile(|site| Some(heuristic(site)))?;
    compiled.ok_or_else(|| Cause::Error.error("clang was stopped early"))
}

/// Records what the heuristic does.
pub fn trace(mut session: Session) -> Result<Product, Error> {
    let mut compiled = compile_by_default(&mut session)?;
    let size = compiled.size;
    describe(&mut session, &mut compiled, size)
}

/// Tries up to `trials` other sets of decisions, and keeps the smallest, or else the heuristic's.
/// `on_trial` is given the number of each as it starts.
pub fn tune(mut session: Session, trials: u32, on_trial: impl Fn(u32)) -> Result<Product, Error> {
    let default = compile_by_default(&mut session)?;
    let default_size = default.size;
    let mut best = search::shrink(&mut session, default, trials, on_trial)?;
    let product = describe(&mut session, &mut best, default_size)?;
    let answers = best.sites.answers.into_iter().map(i64::from);
    Ok(Product {
        object: best.object,
        answers: answers.flat_map(i64::to_ne_bytes).collect(),
        ..product
    })
}

fn describe(
    session: &mut Session,
    compiled: &mut Compiled,
    default_size: u64,
) -> Result<Product, Error> {
    session.complete(&mut compiled.sites)?;
    let Compiled {
        sites,
        object,
        size,
    } = &*compiled;
    let decisions = || sites.iter().zip(sites.answers.iter().copied());
    let overruled = decisions().filter(|&(site, answer)| answer != heuristic(site));
    let figures = Figures {
        default_size,
        size: *size,
        decisions: sites.answers.len() as u64,
        inlined: decisions().filter(|&(_, answer)| answer).count() as u64,
        overruled: overruled.count() as u64,
        compiles: session.runs,
        object_sha256: format!("{:x}", Sha256::digest(object)),
        search_space: SearchSpace::of(sites),
    };
    let example = match figures.decisions > 0 && default_size > 0 {
        true => example::encode(sites, example::reward(*size, default_size)),
        false => Vec::new(),
    };
    Ok(Product {
        figures,
        example,
        ..Product::default()
    })
}
