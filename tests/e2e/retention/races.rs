//! Retention beside uploads, submits and cache hits.

use std::cell::Cell;

use kiln_proto::v1::*;
use sqlx::Connection;

use super::{cacheable, let_files_age, submit_reading};
use crate::rig::*;

#[tokio::test]
async fn a_file_that_is_taken_up_after_the_scan_found_it_unused_is_spared() {
    let farm = Farm::start().await;
    let files = [farm.sample("wanted", 10), farm.sample("unwanted", 10)];
    farm.client.upload(&files).await.unwrap();
    let_files_age(&farm).await;

    // The run gets through its scan, and then waits for this lock before it can delete.
    let mut session = farm.database_session().await;
    let mut barrier = session.begin().await.unwrap();
    sqlx::raw_sql("LOCK loose_objects IN SHARE MODE")
        .execute(&mut *barrier)
        .await
        .unwrap();
    let run = farm.spawn("gc --json");
    farm.until_blocked(1).await;
    submit_reading(&farm, "wanted").await;
    barrier.rollback().await.unwrap();

    assert_eq!(run.finish().await.ok().json()["files"], 1);
    assert_eq!(files.map(|file| farm.stored_files(file.blob).len()), [1, 0]);
}

#[tokio::test]
async fn an_old_file_that_two_calls_take_up_at_once_is_there_for_both() {
    let farm = Farm::start().await;
    let file = [farm.sample("in", 10)];
    farm.client.upload(&file).await.unwrap();
    let_files_age(&farm).await;

    let mut session = farm.database_session().await;
    let mut first = session.begin().await.unwrap();
    sqlx::raw_sql("UPDATE blobs SET touched_at = now()")
        .execute(&mut *first)
        .await
        .unwrap();
    let (sent, ()) = tokio::join!(farm.client.upload(&file), async {
        farm.until_blocked(1).await;
        first.commit().await.unwrap();
    });
    assert_eq!(sent.unwrap(), 0);
}

#[tokio::test]
async fn runs_side_by_side_never_take_the_file_of_a_cache_hit_or_an_upload() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    let (done, collected) = (Cell::new(false), Cell::new(0));
    let collect = async || {
        let request = CollectGarbageRequest {
            keep_cache: millis(150),
            ..Default::default()
        };
        while !done.get() {
            let found = farm.client.collect_garbage(request).await.unwrap();
            collected.set(collected.get() + found.files + found.cache_entries);
        }
    };
    let work = async {
        let file = farm.sample("in", 1000);
        for round in 0..30 {
            // Nothing is in use at this moment, and whatever the round takes up is due to go.
            let_files_age(&farm).await;
            round_trip(&farm.client, &file).await;
            let job = farm
                .run_job(cacheable(&format!("result {}", round % 2)))
                .await;
            farm.client
                .download_result(&job, &farm.path("out"))
                .await
                .unwrap();
            farm.execute_sql("DELETE FROM ended_jobs").await;
        }
        done.set(true);
    };
    tokio::join!(collect(), collect(), work);
    assert!(collected.get() > 0);
}
