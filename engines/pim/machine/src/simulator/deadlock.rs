//! Finds cores that can never go on, even while others still run.

use super::SimulationError;
use super::engine::{Engine, Phase};
use super::plan::Action;
use crate::executor::Site;

impl Engine<'_> {
    /// A blocked core is alive if a live core that repeats has a step to release it. Once nothing
    /// is left to happen, none is.
    pub(crate) fn check_deadlock(&self) -> Result<(), SimulationError> {
        let mut alive = Vec::from_iter(self.cores.iter().map(|core| core.blocked.is_none()));
        for event in &self.queue {
            if matches!(event.0.phase, Phase::Signal(_)) {
                alive[event.0.core as usize] = true;
            }
        }
        let running = (0..alive.len()).filter(|&at| alive[at] && !self.queue.is_empty());
        let mut unvisited = Vec::from_iter(running);
        while let Some(at) = unvisited.pop() {
            for step in &self.cores[at].plan.steps {
                if let Some(peer) = self.released_by(at, step.action).filter(|&it| !alive[it]) {
                    alive[peer] = true;
                    unvisited.push(peer);
                }
            }
        }
        let dead = (0..alive.len()).filter(|&at| !alive[at]);
        let sites = Vec::from_iter(
            dead.filter_map(|at| Some(self.site(at, self.cores[at].blocked?.sequence))),
        );
        match sites.is_empty() {
            true => Ok(()),
            false => Err(SimulationError::Deadlock(Site::culprits_first(sites))),
        }
    }

    /// The blocked core that `action` on core `at` would help.
    fn released_by(&self, at: usize, action: Action) -> Option<usize> {
        use Action::*;
        let (Send { peer, .. } | Recv { peer, .. } | Sync { peer, .. }) = action else {
            return None;
        };
        let helps = match (action, self.blocked_on(peer as usize)?.1) {
            (Send { .. }, Recv { peer, .. }) | (Recv { .. }, Send { peer, .. }) => {
                peer as usize == at
            }
            (Sync { event, .. }, Wait { event: awaited, .. }) => event == awaited,
            _ => false,
        };
        helps.then_some(peer as usize)
    }
}
