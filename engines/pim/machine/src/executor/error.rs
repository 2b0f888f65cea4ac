//! The ways in which a program can be wrong.

use std::fmt;

use super::LoadError;
use crate::isa::{CoreId, Instruction};

/// How many blocked cores a message lists.
const LISTED_CORES: usize = 8;

/// One execution of an instruction. Passes and instructions count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    pub core: CoreId,
    pub pass: usize,
    pub index: usize,
    pub instruction: Instruction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Local,
    Global,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ExecutionError {
    /// The bundle, the target and the samples do not go together, so nothing was run.
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error("{site}: {violation}")]
    At { site: Site, violation: Violation },
    /// Every core that has not finished, and where it is blocked.
    #[error("deadlock: {}", Site::list(.0))]
    Deadlock(Vec<Site>),
    #[error("no core stores byte {offset} of output `{output}` in pass {pass}")]
    MissingOutput {
        output: String,
        pass: usize,
        offset: u64,
    },
    #[error("passes {first} and {pass} load the same sample but store different outputs")]
    Unrepeatable { first: usize, pass: usize },
}

/// What one instruction did wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    #[error("{bytes} bytes at {address} lie outside the {size} bytes of {space}")]
    OutOfRange {
        space: Space,
        address: i128,
        bytes: u64,
        size: u64,
    },
    #[error("it reads address {address} of {space}, which nothing has written")]
    Unwritten { space: Space, address: u64 },
    #[error("it writes address {address} of global memory, which holds a constant or an input")]
    ReadOnly { address: u64 },
    #[error("element {element} is {value}, which overflows {bits} bits")]
    Overflow {
        element: usize,
        value: i64,
        bits: u8,
    },
    #[error("element {element} is shifted by {amount}, which is outside 0 to 63")]
    Shift { element: usize, amount: i32 },
    #[error("no setbw has chosen the element widths")]
    NoWidths,
    #[error("its size differs from that of the matching recv at {recv}")]
    SizeMismatch { recv: Site },
    #[error(
        "it conflicts at address {address} of global memory with {other}, \
         and no send, recv, sync or wait orders the two"
    )]
    Race { address: u64, other: Site },
    #[error(
        "it can push the event counter past the value awaited at {wait}, \
         where upstream pimsim-nn would hang"
    )]
    Overshoot { wait: Site },
}

impl Site {
    /// The first few sites, for a message.
    pub(crate) fn list(sites: &[Self]) -> String {
        let mut lines = Vec::from_iter(sites.iter().take(LISTED_CORES).map(Self::to_string));
        if sites.len() > LISTED_CORES {
            lines.push(format!("and {} more cores", sites.len() - LISTED_CORES));
        }
        lines.join("; ")
    }

    /// Reorders blocked sites so that cores which wait for each other in a ring come first, since
    /// the rest are usually just waiting for those. `sites` must be in order of core.
    pub(crate) fn culprits_first(sites: Vec<Self>) -> Vec<Self> {
        let awaited = |&at: &usize| match sites[at].instruction {
            Instruction::Send { core, .. } | Instruction::Recv { core, .. } => {
                sites.binary_search_by_key(&core, |site| site.core).ok()
            }
            _ => None,
        };
        // A chain that is followed for as many steps as there are sites ends on its ring, if any.
        let chain = |start| std::iter::successors(start, awaited).take(sites.len());
        let end = chain((!sites.is_empty()).then_some(0)).last();
        let mut is_culprit = vec![false; sites.len()];
        chain(end).for_each(|at| is_culprit[at] = true);
        let mut order: Vec<usize> = (0..sites.len()).collect();
        order.sort_by_key(|&at| !is_culprit[at]);
        order.into_iter().map(|at| sites[at]).collect()
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "core {}, pass {}, instruction {} ({})",
            self.core.0, self.pass, self.index, self.instruction
        )
    }
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Local => "local memory",
            Self::Global => "global memory",
        })
    }
}
