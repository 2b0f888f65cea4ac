use super::*;
use crate::fixture::Fixture;

const DIRECT: Routes = Routes {
    inbound: Route::Direct,
    internal: Route::Direct,
};

fn whole_network_on(cores: usize, check: impl Fn(&Tiling, Stage)) {
    let fixture = Fixture::new("tiny");
    let (chip, tiling) = (&fixture.chip(), &fixture.schedule().tiling);
    let scheduler = Scheduler {
        chip,
        transfer_costs: &TransferCosts::new(chip),
        tiling,
        memory: chip.memory,
    };
    check(
        tiling,
        scheduler
            .best_stage(0..tiling.units(), cores, DIRECT)
            .unwrap(),
    );
}

#[test]
fn a_stage_runs_each_task_once_after_its_inputs_and_one_at_a_time_on_a_core() {
    whole_network_on(4, |tiling, stage| {
        let (mut ends, mut free) = (vec![None; tiling.tasks.len()], vec![0; stage.cores]);
        for placement in &stage.placements {
            let reads = tiling.tasks[placement.task].reads.iter();
            let mut writers = reads.flat_map(|read| &tiling.uses(read.tile).writers);
            assert!(
                writers.all(|writer| ends[writer.index()].is_some_and(|end| end <= placement.ends))
            );
            assert!(
                std::mem::replace(&mut free[placement.core], placement.ends) <= placement.starts
            );
            assert_eq!(ends[placement.task.index()].replace(placement.ends), None);
        }
        assert!(ends.iter().all(Option::is_some));
    });
}

#[test]
fn four_cores_share_the_work_and_none_does_less_than_its_part() {
    whole_network_on(4, |tiling, stage| {
        let all = tiling.cycles(0..tiling.units());
        assert!(
            (all / 4..all * 3 / 4).contains(&stage.makespan),
            "{} of {all}",
            stage.makespan
        );
    });
}
