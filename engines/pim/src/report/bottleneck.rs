//! Says in words what sets the winner's interval, or its latency if that is the objective.

use super::Winner;
use super::timeline::Activity;
use crate::cost::Leg;
use crate::realise::Step;
use crate::request::Objective;

/// Above this share of the interval, global memory's port is what cores wait for.
const SATURATED: f64 = 0.85;
const NAMED_NODES: usize = 3;

pub(crate) fn in_words(winner: &Winner, objective: Objective) -> String {
    match objective {
        Objective::Latency => of_latency(winner),
        _ => of_interval(winner),
    }
}

fn of_latency(winner: &Winner) -> String {
    let (cost, latency) = (winner.cost, winner.cost.latency as f64);
    let [crossbar, vector] = [Activity::Crossbar, Activity::Vector]
        .map(|activity| 100.0 * computing(winner, &cost.critical_path, activity) / latency);
    format!(
        "The critical path spends {crossbar:.0}% on mvmuls and adding their results, {vector:.0}% on other vector work and {:.0}% moving data. \
         The chip's {} cores are {:.0}% busy on average, and global memory's one port {:.0}%.",
        (100.0 - crossbar - vector).max(0.0),
        winner.chip.cores,
        100.0 * cost.busy.iter().sum::<u64>() as f64 / (latency * winner.chip.cores as f64),
        100.0 * cost.port_busy as f64 / latency,
    )
}

fn of_interval(winner: &Winner) -> String {
    let Winner {
        chip,
        schedule,
        cost,
        ..
    } = *winner;
    let busy = cost.busy.iter().sum::<u64>() as f64 / (cost.interval * chip.cores as f64);
    let overall = format!(
        "The chip's {} cores are {:.0}% busy on average.",
        chip.cores,
        100.0 * busy
    );
    let port = cost.port_busy as f64 / cost.interval;
    if port >= SATURATED {
        return format!(
            "Global memory sets the interval: its one port is {:.0}% busy. {overall}",
            100.0 * port
        );
    }

    let shares = cost.stage_contributions(schedule);
    let stage = (0..shares.len())
        .max_by(|&a, &b| shares[a].total_cmp(&shares[b]))
        .unwrap_or(0);
    let nodes = winner.nodes_of(&schedule.stages[stage]);
    let mut names = nodes
        .iter()
        .take(NAMED_NODES)
        .map(|name| format!("`{name}`"))
        .collect::<Vec<_>>()
        .join(", ");
    if nodes.len() > NAMED_NODES {
        names += &format!(" and {} more", nodes.len() - NAMED_NODES);
    }
    let [crossbar, vector] = [Activity::Crossbar, Activity::Vector].map(|activity| {
        100.0 * computing(winner, &cost.critical_cycle, activity)
            / cost.critical_samples as f64
            / cost.interval
    });
    format!(
        "Stage {stage} ({names}) holds {:.0}% of the critical cycle, which spends {crossbar:.0}% on mvmuls and adding their results, \
         {vector:.0}% on other vector work and {:.0}% moving data. {overall}",
        100.0 * shares[stage] / cost.interval,
        (100.0 - crossbar - vector).max(0.0),
    )
}

/// The cycles that some legs spend in tasks of one kind.
fn computing(winner: &Winner, legs: &[Leg], activity: Activity) -> f64 {
    let steps = legs
        .iter()
        .flat_map(|leg| &winner.realised.cores[leg.core].steps[leg.steps.clone()]);
    let cycles = steps
        .filter(|&&step| winner.describe(step).0 == activity)
        .map(|step| match *step {
            Step::Run(task) => winner.schedule.tiling.tasks[task].cycles,
            Step::Clear(tile) => winner.chip.clear(winner.schedule.tiling.tile(tile).bytes),
            _ => 0,
        });
    cycles.sum::<u64>() as f64
}
