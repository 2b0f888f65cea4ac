//! The first candidates: a few tilings, each packed into a pipeline.

use std::sync::Arc;

use rayon::prelude::*;

use super::pack::Packer;
use super::regroup::regroup;
use super::{Proposal, Searcher};
use crate::error::Error;
use crate::request::{Stages, Transfers};
use crate::schedule::{Route, Routes, Schedule};
use crate::tile::{Aim, Choice, Menu, Tiling};

/// Crossbar tasks are cut to this share of the interval, which bounds a core's idle remainder.
const GRAIN: f64 = 1.0 / 32.0;
/// The share of a core's memory that a layer's own buffers may take.
const LAYER_MEMORY: f64 = 0.55;

/// Factors on the balanced interval, each with a crowding. Layers are judged one by one, and what
/// is best for them together shows only in packing.
const VARIANTS: [(f64, f64); 6] = [
    (1.0, 0.25),
    (1.0, 0.0),
    (1.0, 0.75),
    (0.8, 0.25),
    (1.3, 0.25),
    (1.8, 0.5),
];

impl Searcher<'_> {
    pub(super) fn seeds(&self) -> Result<Vec<Proposal>, Error> {
        let chip = self.chip;
        let menu = Menu::new(self.network, chip);
        let (needed, available) = (menu.fewest_crossbars(), chip.cores * chip.crossbars);
        let too_large = || Error::TooLarge {
            needed,
            cores: chip.cores,
            each: chip.crossbars,
            rows: chip.rows,
            columns: chip.columns,
        };
        if needed > available {
            return Err(too_large());
        }

        let tariff = self.tariffs.by(self.routes()[0].internal);
        let memory = (chip.memory as f64 * LAYER_MEMORY) as usize;
        let mut aim = Aim {
            period: 0.0,
            memory,
            transfer: tariff.give.per_byte + tariff.take.per_byte,
            crowding: VARIANTS[0].1,
        };
        aim.period = menu.balanced_period(chip, aim);
        let choose = |&(factor, crowding): &(f64, f64)| {
            menu.choose(
                chip,
                Aim {
                    period: aim.period * factor,
                    crowding,
                    ..aim
                },
            )
            .0
        };

        // Where crossbars are scarce, only more frugal mappings may pack at all.
        let frugal = [(3.0, 0.75), (10.0, 0.75), (1000.0, 0.75)];
        let rounds = [
            VARIANTS.iter().map(choose).collect(),
            frugal.iter().map(choose).collect(),
            vec![menu.most_compact(memory)],
        ];
        for choices in rounds {
            let seeds = self.pack_all(&menu, choices, aim.period * GRAIN)?;
            if !seeds.is_empty() {
                return Ok(seeds);
            }
        }
        Err(too_large())
    }

    /// The routes to try, the likeliest first.
    pub(super) fn routes(&self) -> Vec<Routes> {
        let routes = |inbound, internal| Routes { inbound, internal };
        match self.options.transfers {
            Transfers::Global => vec![routes(Route::Global, Route::Global)],
            Transfers::Direct => vec![routes(Route::Direct, Route::Direct)],
            Transfers::Auto => vec![
                routes(Route::Global, Route::Global),
                routes(Route::Global, Route::Direct),
                routes(Route::Direct, Route::Direct),
            ],
        }
    }

    /// Packs every choice by the first routes, and the best of them by the others too.
    fn pack_all(
        &self,
        menu: &Menu,
        choices: Vec<Choice>,
        grain: f64,
    ) -> Result<Vec<Proposal>, Error> {
        let distinct = choices
            .iter()
            .enumerate()
            .filter(|&(index, choice)| !choices[..index].contains(choice));
        let tile = |(_, choice)| {
            Arc::new(Tiling::new(
                self.chip,
                self.network,
                menu,
                choice,
                grain,
                &self.timers.dependency_analysis_seconds,
            ))
        };
        let tilings: Vec<Arc<Tiling>> = distinct.map(tile).collect();
        let most_stages = tilings
            .iter()
            .map(|tiling| tiling.units().min(self.chip.cores))
            .max()
            .unwrap_or(0);
        if let Stages::Exactly(asked) = self.options.stages
            && asked.get() > most_stages
        {
            return Err(Error::TooManyStages {
                asked: asked.get(),
                most: most_stages,
            });
        }

        let routes = self.routes();
        let mut schedules: Vec<Schedule> = tilings
            .par_iter()
            .filter_map(|tiling| self.pack(tiling, routes[0]))
            .collect();
        let makespan =
            |schedule: &&Schedule| schedule.stages.iter().map(|stage| stage.makespan).max();
        if let Some(tiling) = schedules
            .iter()
            .min_by_key(makespan)
            .map(|best| best.tiling.clone())
        {
            schedules.par_extend(
                routes[1..]
                    .par_iter()
                    .filter_map(|&routes| self.pack(&tiling, routes)),
            );
        }
        Ok(schedules
            .into_iter()
            .map(|schedule| Proposal {
                schedule,
                parent: None,
                origin: "packed".to_owned(),
            })
            .collect())
    }

    fn pack(&self, tiling: &Arc<Tiling>, routes: Routes) -> Option<Schedule> {
        let _timing = self.timers.constructive_packing_seconds.start();
        let scheduler = self.scheduler(tiling);
        let mut stages = Packer {
            scheduler,
            routes,
            attempts: &self.packing_attempts,
        }
        .pack()?;
        if let Stages::Exactly(count) = self.options.stages {
            stages = (count.get() <= tiling.units())
                .then(|| regroup(&scheduler, &stages, count.get(), routes))?;
        }
        Some(Schedule {
            tiling: tiling.clone(),
            stages,
            memory: scheduler.memory,
        })
    }
}
