//! Small networks and chips, for the tests beside each pass.

use std::num::NonZeroUsize;

use kiln_pim_machine::target::Target;
use kiln_pim_model::graph::Graph;
use kiln_pim_model::{Limits, cases, seeded_sample, zoo};

use crate::chip::Chip;
use crate::quantise::network::Network;
use crate::quantise::{Calibration, quantise};
use crate::request::Options;
use crate::schedule::Schedule;
use crate::search::{Search, search};
use crate::stopwatch::Timers;

pub(crate) struct Fixture {
    pub graph: Graph,
    pub network: Network,
    pub target: Target,
}

impl Fixture {
    /// A network of the zoo or a case of an operator, quantised, on a chip of 64 cores.
    pub(crate) fn new(name: &str) -> Self {
        let model = zoo::model(name).or_else(|| cases::named(name)).unwrap();
        let graph = model.import(&Limits::default()).unwrap();
        let samples = Vec::from_iter((0..8).map(|seed| seeded_sample(&graph, seed)));
        Self {
            network: quantise(
                &graph,
                &Calibration::measure(&graph, &samples).unwrap(),
                &samples,
                crate::inputs::TOLERABLE_ERROR,
                &Options::default(),
            ),
            target: Target::builtin("mesh64").unwrap(),
            graph,
        }
    }

    pub(crate) fn chip(&self) -> Chip<'_> {
        Chip::new(&self.target)
    }

    pub(crate) fn search(&self, budget: usize) -> Search {
        let options = Options {
            evaluation_budget: NonZeroUsize::new(budget).unwrap(),
            ..Options::default()
        };
        search(
            &self.network,
            &self.chip(),
            &options,
            &Timers::default(),
            &|_| {},
        )
        .unwrap()
    }

    /// The first that the search makes.
    pub(crate) fn schedule(&self) -> Schedule {
        self.search(1).candidates.swap_remove(0).schedule
    }
}
