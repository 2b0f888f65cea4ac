//! Each disk that Kiln writes to, really full: the error is clear, and nothing acknowledged is lost.

use std::fs;
use std::time::Duration;

use kiln_client::LocalBlob;
use kiln_proto::v1::AttemptOutcome::Succeeded;
use kiln_proto::v1::*;

use crate::rig::*;

const FULL: &str = "No space left on device";

async fn farm_with(disk: &SmallDisk, folder: &str, flags: &str) -> Farm {
    let sandbox = Sandbox::new().await;
    disk.back(&sandbox.path(folder));
    Farm::inside(sandbox, flags).await
}

fn writing(text: &str) -> JobRequest {
    noop(|spec| spec.output = text.into())
}

async fn output_of(farm: &Farm, job: &Job) -> String {
    farm.run(&format!("get {} --out got", job.id)).await.ok();
    farm.read("got/output.txt")
}

#[tokio::test]
async fn a_full_store_refuses_new_files_and_keeps_the_old() {
    SmallDisk::of(4, async |disk| {
        let farm = farm_with(&disk, "home/store", "").await;
        let _worker = farm.worker("").await;
        let earlier = farm.run_job(writing("earlier")).await;
        disk.fill();

        let input = [LocalBlob::read(&farm.write("input", "new")).unwrap()];
        let impatient = farm.client.clone().with_retry_timeout(Duration::ZERO);
        assert_contains(impatient.upload(&input).await.unwrap_err(), FULL);
        farm.write("job.toml", "[noop]\noutput = 'later'");
        let refused = farm.run("submit job.toml --max-attempts 1 --json").await;
        let refused = refused.fails(1, &["cannot store the result", FULL]).json();
        assert_eq!(output_of(&farm, &earlier).await, "earlier");

        disk.make_room();
        assert_eq!(farm.client.upload(&input).await.unwrap(), 3);
        let id = refused["id"].as_str().unwrap().parse().unwrap();
        let again = farm.ended(farm.client.retry(id).await.unwrap()).await;
        assert_eq!(output_of(&farm, &again).await, "later");
    })
    .await;
}

#[tokio::test]
async fn a_full_output_folder_gets_no_part_of_a_file_and_the_result_can_be_fetched_later() {
    SmallDisk::of(1, async |disk| {
        let farm = farm_with(&disk, "out", "").await;
        let _worker = farm.worker("").await;
        farm.write("job.toml", "[noop]\noutput = 'old'");
        farm.run("submit job.toml --out out").await.ok();
        farm.write("job.toml", "[noop]\noutput = 'new'");
        disk.fill();

        let run = farm.run("submit job.toml --out out").await;
        let run = run.fails(2, &["out/output.txt", FULL, "`kiln get "]);
        let names = fs::read_dir(farm.path("out"))
            .unwrap()
            .map(|it| it.unwrap().file_name());
        assert_eq!(
            Vec::from_iter(names.filter(|name| name != kiln_output::MANIFEST)),
            ["output.txt"]
        );
        assert_eq!(farm.read("out/output.txt"), "old");

        disk.make_room();
        let advice = run.stderr.split('`').nth(1).unwrap();
        let command = advice.replace("kiln ", "").replace("DIR", "out");
        farm.run(&command).await.ok();
        assert_eq!(farm.read("out/output.txt"), "new");
    })
    .await;
}

#[tokio::test]
async fn a_full_database_refuses_submits_and_keeps_those_it_acknowledged() {
    SmallDisk::of(128, async |disk| {
        let mut farm = farm_with(&disk, "postgres", "").await;
        let impatient = farm.client.clone().with_retry_timeout(Duration::ZERO);
        let mut acknowledged = impatient.submit_all(vec![empty(); 10]).await.unwrap();
        disk.fill();
        let refusal = loop {
            assert!(acknowledged.len() < 10_000, "the disk never ran out");
            match impatient.submit_all(vec![empty(); 3]).await {
                Ok(submissions) => acknowledged.extend(submissions),
                Err(error) => break error,
            }
        };
        assert_contains(refusal, FULL);
        // A worker that meets the full database must outlast it.
        let _worker = farm.spawn("worker");
        until("the worker has tried to join", async || {
            let log = farm.server.as_ref().unwrap().printed();
            log.matches(FULL).count() > 1 || farm.client.workers().await.unwrap().len() == 1
        })
        .await;

        let postgres = farm.postgres.take().unwrap();
        farm.crash_postgres(postgres);
        disk.make_room();
        farm.postgres = Some(farm.start_postgres().await);
        for submission in &acknowledged {
            let job = farm.ended(submission.job_id.parse().unwrap()).await;
            assert_eq!(outcomes(&job).last(), Some(&Succeeded));
        }
        let all = farm.client.jobs(ListJobsRequest::default(), usize::MAX);
        assert_eq!(all.await.unwrap().len(), acknowledged.len());
    })
    .await;
}

#[tokio::test]
async fn the_embedded_stack_names_a_full_disk_and_keeps_its_jobs() {
    SmallDisk::of(128, async |disk| {
        let sandbox = Sandbox::new().await;
        disk.back(&sandbox.path("home"));
        sandbox.write("job.toml", "[noop]");
        let job = sandbox.run("submit job.toml --json").await.ok().json();
        // Emptied, the logs free no room for the cause to be written in.
        sandbox.write("home/stack/stack.log", "");
        sandbox.write("home/stack/postgres/log", "");
        disk.fill();
        let refused = sandbox.run("submit job.toml").await;
        refused.fails(3, &["is full; make room", "KILN_HOME"]);

        disk.make_room();
        let jobs = sandbox.run("jobs list --json").await.ok().json();
        assert_eq!((&jobs[0]["id"], jobs.get(1)), (&job["id"], None));
    })
    .await;
}
