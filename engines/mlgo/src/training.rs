//! The course of a training: which policy each round runs, and what that did to each project.

mod report;

use serde::{Deserialize, Serialize};

use crate::{Examples, Policy};

/// The best round's policy is also measured with each of these added to its scores in C++.
const SHIFTS: [f64; 3] = [-0.8, -0.4, 0.4];
/// A project's growth counts this many times as much as the same saving in another.
const GROWTH_PENALTY: f64 = 10.0;
/// A project that saves this much more than another has 1/e of its say in the next policy, within
/// these limits.
const SAVING_SCALE: f64 = 0.04;
const LEAST_SAY: f64 = 0.25;
const MOST_SAY: f64 = 4.0;

#[derive(Debug, thiserror::Error)]
#[error("the corpus has too few call sites to learn from; give a larger one, built with -Oz")]
pub struct TooFewExamples;

/// What a round passes on to the next.
#[derive(Default, Serialize, Deserialize)]
pub struct Training {
    pub projects: Vec<Project>,
    pub examples: Examples,
    /// Of the policies that have been proposed, such as `round 3`.
    names: Vec<String>,
    /// The best of them so far, counted from 1, with its file.
    best: Option<(usize, Vec<u8>)>,
    /// Once all rounds are measured, the best of them.
    best_round: Option<(usize, Vec<u8>)>,
    pub compiles: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Project {
    pub name: String,
    pub held_out: bool,
    pub modules: usize,
    /// Whether its sizes are those of linked programs, and not of objects.
    pub linked: bool,
    /// With the heuristic, and then with each policy.
    pub sizes: Vec<u64>,
}

impl Project {
    fn saving(&self, round: usize) -> f64 {
        1.0 - self.sizes[round].max(1) as f64 / self.sizes[0].max(1) as f64
    }

    /// What one of its bytes is worth to the next policy. Those of small projects are worth more,
    /// and so are those of projects for which the last policy did little.
    fn worth(&self) -> f64 {
        let say = (-self.saving(self.sizes.len() - 1) / SAVING_SCALE).exp();
        say.clamp(LEAST_SAY, MOST_SAY) / (self.sizes[0].max(1) as f64).sqrt()
    }
}

impl Training {
    pub fn new(projects: Vec<Project>) -> Self {
        Self {
            projects,
            ..Self::default()
        }
    }

    /// The mean over the held-out projects, or over the others.
    fn mean(&self, held_out: bool, value: impl Fn(&Project) -> f64) -> Option<f64> {
        let projects = self.projects.iter().filter(|it| it.held_out == held_out);
        let values = Vec::from_iter(projects.map(value));
        (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
    }

    /// The mean share by which a policy shrank the held-out projects, or the others.
    pub fn saving(&self, round: usize, held_out: bool) -> Option<f64> {
        self.mean(held_out, |project| project.saving(round))
    }

    /// Both kinds of project count, since the few held-out ones alone would choose by chance.
    fn merit(&self, round: usize) -> f64 {
        let value = |project: &Project| {
            let saving = project.saving(round);
            saving.min(GROWTH_PENALTY * saving)
        };
        let means = [true, false].map(|held_out| self.mean(held_out, value));
        means.into_iter().flatten().sum()
    }

    /// Its number and its name.
    pub fn best(&self) -> Option<(usize, &str)> {
        self.best
            .as_ref()
            .map(|&(number, _)| (number, &*self.names[number - 1]))
    }

    /// The policy to run next, whose sizes go to [`Self::add`]. Nothing, once all have been run.
    pub fn propose(&mut self, rounds: u32, seed: u64) -> Result<Option<Policy>, TooFewExamples> {
        let (name, policy) = match self.names.len().checked_sub(rounds as usize) {
            None => {
                let worth = Vec::from_iter(self.projects.iter().map(Project::worth));
                let name = format!("round {}", self.names.len() + 1);
                (name, self.examples.fit(&worth, seed))
            }
            Some(measured) => {
                self.best_round = self.best_round.take().or_else(|| self.best.clone());
                let (Some((round, file)), Some(&shift)) = (&self.best_round, SHIFTS.get(measured))
                else {
                    return Ok(None);
                };
                let policy = Policy::parse(file.clone()).ok();
                let name = format!("round {round}, shifted by {shift}");
                (name, policy.and_then(|policy| policy.shifted(shift)))
            }
        };
        self.names.push(name);
        policy.map(Some).ok_or(TooFewExamples)
    }

    /// Notes each project's size with the policy that was proposed last.
    pub fn add(&mut self, policy: &Policy, sizes: Vec<u64>) {
        (self.projects.iter_mut().zip(sizes)).for_each(|(project, size)| project.sizes.push(size));
        let latest = self.names.len();
        if (self.best()).is_none_or(|(best, _)| self.merit(latest) > self.merit(best)) {
            self.best = Some((latest, policy.bytes().to_vec()));
        }
    }

    /// Of the heuristic, and then of each policy.
    fn all_names(&self) -> impl Iterator<Item = &str> {
        ["heuristic"]
            .into_iter()
            .chain(self.names.iter().map(String::as_str))
    }

    /// The latest one, for a log.
    pub fn describe_latest(&self) -> String {
        let (round, kinds) = (self.names.len(), [(false, "training"), (true, "held-out")]);
        let savings = kinds.into_iter().filter_map(|(held_out, kind)| {
            Some(format!(
                "{:.2}% of the {kind} projects",
                100.0 * self.saving(round, held_out)?
            ))
        });
        let name = self.all_names().last().unwrap_or_default();
        format!(
            "the policy of {name} saves {}",
            Vec::from_iter(savings).join(" and ")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn training() -> Training {
        let project = |held_out| Project {
            name: String::new(),
            held_out,
            modules: 1,
            linked: true,
            sizes: vec![1000],
        };
        Training::new([false, false, true].map(project).into())
    }

    #[test]
    fn a_policy_that_grows_a_project_loses_to_one_that_saves_less_on_average() {
        let mut training = training();
        for (round, sizes) in (1..).zip([[900, 1020, 990], [950, 1000, 990], [960, 1000, 990]]) {
            training.names.push(format!("round {round}"));
            training.add(Policy::built_in(), sizes.into());
        }
        assert_eq!(training.best(), Some((2, "round 2")));
        assert!(training.projects[1].worth() > 2.0 * training.projects[0].worth());

        for sizes in [[940, 1000, 990], [1000; 3], [1000; 3]] {
            let policy = training.propose(3, 0).unwrap().unwrap();
            training.add(&policy, sizes.into());
        }
        assert!(training.propose(3, 0).unwrap().is_none());
        assert_eq!(training.best(), Some((4, "round 2, shifted by -0.8")));
        assert_eq!(training.names[5], "round 2, shifted by 0.4");
    }
}
