//! Replies that a gRPC client takes with its default limit of 4 MiB.

use kiln_proto::v1::*;

use crate::rig::*;

const LIMIT: usize = 4 << 20;

#[tokio::test]
async fn pages_of_logs_and_jobs_stay_under_a_default_client_s_limit() {
    let farm = Farm::start().await;
    let worker = ScriptedWorker::join(&farm.client).await;
    let mut service = farm.client.job_service().max_decoding_message_size(LIMIT);
    let (file, mut ids) = (farm.sample("a", 1), Vec::new());
    round_trip(&farm.client, &file).await;
    for mebibytes in [1, 1, 5, 1, 1, 1] {
        ids.push(farm.submit(empty()).await);
        let job = worker.claim_one().await;
        // The coordinator stores each NUL as three bytes.
        for line in (1..=200).filter(|_| ids.len() == 1) {
            assert!(worker.log(&job, line, &"\0".repeat(8 << 10)).await);
        }
        let files =
            (0..4000 * mebibytes).map(|number| File::new(format!("{number:0200}"), file.blob));
        let result = JobResult {
            files: files.collect(),
            summary_json: "{}".into(),
            ..JobResult::default()
        };
        assert!(worker.complete(&job, result.into()).await);
    }

    let (mut request, mut omitted) = (ListJobsRequest::default(), Vec::new());
    while omitted.len() < ids.len() {
        let page = service
            .list_jobs(request.clone())
            .await
            .unwrap()
            .into_inner();
        omitted.extend(page.jobs.iter().map(|job| job.result_omitted));
        request.page_token = page.next_page_token;
    }
    assert_eq!(omitted, [false, false, false, true, false, false]);
    let whole = farm
        .client
        .jobs(ListJobsRequest::default(), 10)
        .await
        .unwrap();
    assert_eq!(whole[3].result.as_ref().unwrap().files.len(), 20_000);

    let watch = WatchJobRequest {
        job_id: ids[0].to_string(),
        ..WatchJobRequest::default()
    };
    let (mut updates, mut lines) = (service.watch_job(watch).await.unwrap().into_inner(), 0);
    while let Some(update) = updates.message().await.unwrap() {
        lines += update.lines.len();
    }
    assert_eq!(
        (lines, farm.client.log(ids[0]).await.unwrap().len()),
        (200, 200)
    );
}
