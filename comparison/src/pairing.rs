//! Deciding which runs of the two sides measured the same thing.

use std::collections::{BTreeMap, BTreeSet};

use kiln_proto::v1::Measurement;

use crate::{Refusal, Result};

/// With this many runs on each side, the variation between runs can be seen.
const RUNS_FOR_THEIR_OWN_SPREAD: usize = 3;

/// Each run's measurement, for A and for B.
type Runs = [Vec<Measurement>; 2];

#[derive(Default)]
pub(crate) struct Pairing {
    /// A's runs and B's, each pooled, and in one unit.
    pub pairs: Vec<[Measurement; 2]>,
    /// One run of each figure that only A has.
    pub missing: Vec<Measurement>,
    /// Likewise for B.
    pub new: Vec<Measurement>,
}

pub(crate) fn pair(runs: Runs, across_machines: bool) -> Result<Pairing> {
    let mut pairing = Pairing::default();
    for mut left in grouped(runs, |run| family(run, across_machines)).into_values() {
        // The same files in the same place, then changed files, and then moved ones.
        let mut found = take(&mut left, identity);
        found.extend(take(&mut left, command));
        found.extend(take(&mut left, |run| run.benchmark.clone()));
        found.extend(take(&mut left, |run| run.workload.clone()));
        if found.is_empty() {
            // Where each side has just one, as old/net.onnx and new/net.onnx, nothing else is meant.
            found = take(&mut left, |_| ());
        }
        for runs in found {
            pairing.pairs.push(pooled(runs)?);
        }
        let [missing, new] = left.map(distinct);
        refuse_namesakes(&missing, &new)?;
        pairing.missing.extend(missing);
        pairing.new.extend(new);
    }
    Ok(pairing)
}

/// The series, without the folder that its files came from.
fn family(run: &Measurement, across_machines: bool) -> [String; 3] {
    let name = match run.family.is_empty() {
        true => &run.benchmark,
        false => &run.family,
    };
    let machine = if across_machines {
        ""
    } else {
        &run.machine_class
    };
    [name, machine, &run.metric].map(str::to_owned)
}

fn identity(run: &Measurement) -> [String; 2] {
    [&run.benchmark, run.fingerprint()].map(str::to_owned)
}

/// For a tool, this leaves out what its inputs hold.
fn command(run: &Measurement) -> [String; 2] {
    [&run.benchmark, &run.workload].map(String::clone)
}

fn grouped<K: Ord>(runs: Runs, key: impl Fn(&Measurement) -> K) -> BTreeMap<K, Runs> {
    let mut groups = BTreeMap::<K, Runs>::new();
    for (side, runs) in runs.into_iter().enumerate() {
        for run in runs {
            groups.entry(key(&run)).or_default()[side].push(run);
        }
    }
    groups
}

/// Takes out the runs of each key for which both sides have only repeats of one thing.
fn take<K: Ord>(left: &mut Runs, key: fn(&Measurement) -> K) -> Vec<Runs> {
    let is_one = |runs: &Vec<Measurement>| {
        BTreeSet::from_iter(runs.iter().map(Measurement::fingerprint)).len() == 1
    };
    let groups = grouped(std::mem::take(left), key).into_values();
    let (found, rest): (Vec<_>, Vec<_>) = groups.partition(|group| group.iter().all(is_one));
    for [before, after] in rest {
        left[0].extend(before);
        left[1].extend(after);
    }
    found
}

fn distinct(runs: Vec<Measurement>) -> Vec<Measurement> {
    let runs = BTreeMap::from_iter(runs.into_iter().map(|run| (identity(&run), run)));
    runs.into_values().collect()
}

fn refuse_namesakes(before: &[Measurement], after: &[Measurement]) -> Result<()> {
    for name in before.iter().map(|run| &run.benchmark) {
        let count = |runs: &[Measurement]| runs.iter().filter(|run| run.benchmark == *name).count();
        if let (old, new @ 1..) = (count(before), count(after)) {
            return Err(Refusal(format!(
                "`{name}` names different files or commands, {old} in A and {new} in B, and nothing says which \
                 belong together; give each file by a path of its own, or each command its own --benchmark"
            )));
        }
    }
    Ok(())
}

/// One measurement for each side, in A's unit. Runs differ from each other by more than their samples
/// do, so where there are enough runs, each counts as one sample.
fn pooled(runs: Runs) -> Result<[Measurement; 2]> {
    let by_run = (runs.iter()).all(|side| side.len() >= RUNS_FOR_THEIR_OWN_SPREAD);
    let standard = runs[0].first().cloned().unwrap_or_default();
    let pool = |side: &Vec<Measurement>| {
        let mut samples = Vec::new();
        for run in side {
            let run = (run.in_unit_of(&standard)).ok_or_else(|| incomparable(&standard, run))?;
            samples.extend(if by_run {
                vec![run.median()]
            } else {
                run.samples
            });
        }
        Ok::<_, Refusal>(Measurement {
            unit: standard.unit.clone(),
            samples,
            ..side.first().cloned().unwrap_or_default()
        })
    };
    Ok([pool(&runs[0])?, pool(&runs[1])?])
}

pub(crate) fn incomparable(one: &Measurement, other: &Measurement) -> Refusal {
    let [first, second] = [one, other].map(|run| {
        let better = if run.higher_is_better {
            "higher"
        } else {
            "lower"
        };
        format!("in {:?} with {better} as better", run.unit)
    });
    Refusal(format!(
        "`{}` of `{}` is given {first}, and also {second}; report it in one way, or name the other metrics with --metric",
        one.metric, one.benchmark
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a run: its folder, its workload and its one sample, a character each.
    fn runs(words: &str) -> Vec<Measurement> {
        let run = |word: &str| Measurement {
            benchmark: format!("net in {}", &word[..1]),
            family: "net".into(),
            workload: word[1..2].into(),
            samples: vec![word[2..].parse().unwrap()],
            ..Measurement::default()
        };
        words.split(' ').map(run).collect()
    }

    /// The medians of each pair, and then those that are missing after `-` and new after `+`.
    fn outcome(before: &str, after: &str) -> String {
        let Pairing {
            pairs,
            missing,
            new,
        } = pair([before, after].map(runs), false).unwrap();
        let pairs = (pairs.iter()).map(|[old, new]| format!("{}>{}", old.median(), new.median()));
        let missing = missing.iter().map(|run| format!("-{}", run.median()));
        let new = new.iter().map(|run| format!("+{}", run.median()));
        Vec::from_iter(pairs.chain(missing).chain(new)).join(" ")
    }

    #[test]
    fn runs_are_paired_by_their_place_and_their_content() {
        for (case, before, after, expected) in [
            ("repeats", "ax1 ax2 ax3", "ax4 ax5 ax6", "2>5"),
            ("all changed", "ax1 by2", "aX3 bY4", "1>3 2>4"),
            ("one became another", "ax1 by2", "ay3 by4", "2>4 1>3"),
            ("twins parted", "ax1 bx2", "ax3 by4", "1>3 2>4"),
            ("one name", "ax1 ay2 az3", "aX7 ay5 az6", "2>5 3>6 1>7"),
            ("all moved", "ax1 by2", "cy4 dx3", "1>3 2>4"),
            ("alone", "ax1", "by2", "1>2"),
            ("replaced", "ax1 by2", "ax3 cz4", "1>3 -2 +4"),
            ("one name, one gone", "ax1 ay2", "ax3", "1>3 -2"),
        ] {
            assert_eq!(outcome(before, after), expected, "{case}");
        }
    }

    #[test]
    fn a_tools_runs_are_paired_by_their_inputs_and_then_by_their_command() {
        let medians = |sides: [&str; 2]| {
            // Here a word's first character is its command, and its second is its input.
            let as_tool = |run: Measurement| Measurement {
                benchmark: "net".into(),
                content: format!("{}{}", run.benchmark, run.workload),
                workload: run.benchmark.clone(),
                ..run
            };
            let sides = sides.map(|words| Vec::from_iter(runs(words).into_iter().map(as_tool)));
            let pairs = pair(sides, false).ok()?.pairs.into_iter();
            Some(Vec::from_iter(
                pairs.map(|pair| pair.map(|run| run.median())),
            ))
        };
        let expected = Some(vec![[1.0, 3.0], [2.0, 4.0]]);
        assert_eq!(medians(["ax1 ay2", "aY4 ax3"]), expected);
        assert_eq!(medians(["ax1 by2", "bY4 aX3"]), expected);
        assert_eq!(medians(["ax1 ay2", "aY4 aX3"]), None);
    }

    #[test]
    fn namesakes_that_have_all_changed_are_refused() {
        let refusal = pair(["ax1 ay2", "aX1 aY2"].map(runs), false).err().unwrap();
        assert!(refusal.to_string().contains("2 in A and 2 in B"));
    }
}
