//! The things that are done to a module, and what they give.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::learn::{self, Examples};
use crate::recording::Recording;
use crate::search::{self, Progress, Runner};
use crate::session::Compiled;
use crate::sites::Site;
use crate::{Error, Policy, Session, Usage, example};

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
    pub search_space: SearchSpace,
}

/// How much there is to try in a module.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SearchSpace {
    /// Groups of sites that seem to call the same function.
    pub callees: u32,
    /// One for each site, and one for each such group.
    pub moves: u32,
}

#[derive(Default)]
pub struct Product {
    pub figures: Figures,
    pub bulk: Bulk,
}

/// The large parts of a product. Each task fills those that its job needs.
#[derive(Default, Serialize, Deserialize)]
pub struct Bulk {
    /// A SequenceExample, or nothing if there is nothing to learn from.
    pub example: Vec<u8>,
    pub object: Vec<u8>,
    pub recording: Recording,
    pub tuning: Option<Tuning>,
    pub examples: Examples,
}

/// What tuning a module has come to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tuning {
    pub budget: u32,
    /// Those of the searches that it went on from.
    pub earlier_budgets: Vec<u32>,
    /// What it searched for.
    pub usage: Usage,
    compiles: u32,
    progress: Progress,
}

/// What tuning and training are told about a module, besides its code.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Brief {
    pub usage: Usage,
    /// The heuristic's answers, the bytes that they cost the program, and the runs that gave them.
    pub default_answers: Vec<bool>,
    pub default_bytes: f64,
    pub default_compiles: u32,
    /// With a smaller budget.
    pub earlier: Option<Tuning>,
    /// In training, the compiles to learn from.
    pub trials: u32,
}

/// Records what a policy does.
pub fn trace(mut session: Session, policy: &Policy) -> Result<Product, Error> {
    let mut compiled = session.follow(Policy::heuristic())?;
    let default_size = compiled.size;
    if !policy.is_heuristic() {
        compiled = session.follow(policy)?;
    }
    describe(&mut session, &mut compiled, default_size)
}

/// Traces the heuristic, and keeps its object.
pub fn baseline(mut session: Session) -> Result<Product, Error> {
    let compiled = session.follow(Policy::heuristic())?;
    let size = compiled.size;
    deliver(&mut session, compiled, size)
}

/// Searches for the decisions that cost the program least, until the module has had `budget` runs
/// of clang in all. `on_run` is given the number of each as it starts.
pub fn tune(
    mut session: Session,
    policy: &Policy,
    brief: Brief,
    budget: u32,
    on_run: impl Fn(u32),
) -> Result<Product, Error> {
    let budgets = |it: &Tuning| [&it.earlier_budgets[..], &[it.budget]].concat();
    let earlier_budgets = brief.earlier.as_ref().map(budgets).unwrap_or_default();
    let (compiles, mut progress) = (brief.earlier).map_or_else(
        || (brief.default_compiles, Progress::default()),
        |earlier| (earlier.compiles, earlier.progress),
    );
    session.runs = compiles;
    let most_runs = budget - u32::from(session.needs_second_run());
    let mut runner = Runner::new(&mut session, policy, &brief.usage);
    let mut start = runner.replay(&progress.answers)?;
    if start.cost.total >= brief.default_bytes
        && start.compiled.sites.answers != brief.default_answers
    {
        start = runner.replay(&brief.default_answers)?;
    }
    let mut best = search::shrink(&mut runner, start, &mut progress.tried, most_runs, on_run)?;
    progress.answers.clone_from(&best.compiled.sites.answers);
    best.compiled.size = best.cost.total.round() as u64;
    let mut product = deliver(
        &mut session,
        best.compiled,
        brief.default_bytes.round() as u64,
    )?;
    product.bulk.tuning = Some(Tuning {
        budget,
        earlier_budgets,
        usage: brief.usage,
        compiles: session.runs,
        progress,
    });
    Ok(product)
}

/// Compiles the module as the policy decides, and makes up to `trials` more compiles to learn from.
pub fn practise(
    mut session: Session,
    policy: &Policy,
    usage: &Usage,
    trials: u32,
    seed: u64,
) -> Result<Product, Error> {
    let mut runner = Runner::new(&mut session, policy, usage);
    let run = runner.replay(&[])?;
    let examples = learn::explore(&mut runner, &run, trials, seed)?;
    Ok(Product {
        figures: figures(&run.compiled, 0, session.runs),
        bulk: Bulk {
            object: run.compiled.object,
            examples,
            ..Bulk::default()
        },
    })
}

fn deliver(
    session: &mut Session,
    mut compiled: Compiled,
    default_size: u64,
) -> Result<Product, Error> {
    let mut product = describe(session, &mut compiled, default_size)?;
    product.bulk.recording = Recording::of(&compiled);
    product.bulk.object = compiled.object;
    Ok(product)
}

fn describe(
    session: &mut Session,
    compiled: &mut Compiled,
    default_size: u64,
) -> Result<Product, Error> {
    session.complete(&mut compiled.sites)?;
    let (figures, mut bulk) = (
        figures(compiled, default_size, session.runs),
        Bulk::default(),
    );
    if figures.decisions > 0 && default_size > 0 {
        let reward = example::reward(figures.size, default_size);
        bulk.example = example::encode(&compiled.sites, reward);
    }
    Ok(Product { figures, bulk })
}

fn figures(compiled: &Compiled, default_size: u64, compiles: u32) -> Figures {
    let sites = &compiled.sites;
    let decisions = || sites.iter().zip(sites.answers.iter().copied());
    let overruled = decisions().filter(|&(site, answer)| answer != site.heuristic_inlines());
    let callees = HashSet::<u64>::from_iter(sites.iter().map(Site::callee_key)).len() as u32;
    Figures {
        default_size,
        size: compiled.size,
        decisions: sites.answers.len() as u64,
        inlined: decisions().filter(|&(_, answer)| answer).count() as u64,
        overruled: overruled.count() as u64,
        compiles,
        object_sha256: format!("{:x}", Sha256::digest(&compiled.object)),
        search_space: SearchSpace {
            callees,
            moves: callees + sites.answers.len() as u32,
        },
    }
}
