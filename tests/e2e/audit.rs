//! The audit log.

use kiln_proto::v1::ListAuditEventsRequest;
use serde_json::Value;

use crate::rig::*;

fn lines(events: &Value) -> Vec<String> {
    let line = |event: &Value| {
        ["actor", "action"]
            .map(|key| event[key].as_str().unwrap())
            .join(": ")
    };
    events.as_array().unwrap().iter().rev().map(line).collect()
}

#[tokio::test]
async fn each_action_is_recorded_once_with_its_actor_by_whichever_route() {
    let farm = Farm::start().await;
    let ops = farm.token_with_role("admin --name ops").await;
    let run = async |line: &str| {
        farm.run(&format!("{line} --token {ops} --json"))
            .await
            .ok()
            .json()
    };
    let http = farm
        .stranger()
        .with("authorization", format!("Bearer {ops}"));
    let made = run("token create --role admin --project vision --name lead").await;
    let lead = made["token"].as_str().unwrap();
    let vision = kiln_client::Client::lazy(farm.client.address(), lead).unwrap();
    let (own, other) = (
        vision.submit(empty()).await.unwrap(),
        farm.submit(empty()).await,
    );
    for _ in 0..2 {
        vision.cancel(own).await.unwrap();
        http.post("/jobs", format!("action=cancel&job={other}"))
            .await;
        http.post("/api/v1/queues/default/pause", "").await;
    }
    run("queues resume default").await;
    let _worker = farm.worker("--worker-name rack --pool small").await;
    for line in [
        "workers drain rack",
        "workers resume rack",
        "pools remove small",
        "gc --dry-run",
        "gc",
        "projects limit vision --max-queued-jobs 5",
    ] {
        run(line).await;
    }
    vision.pause_queue("default").await.unwrap_err();
    let seen_by_lead = farm
        .run(&format!("audit --json --token {lead}"))
        .await
        .ok()
        .json();
    run(&format!("token revoke {}", made["id"].as_str().unwrap())).await;

    let all = run("audit").await;
    assert_eq!(lines(&all)[0], "database user kiln: create_token");
    assert_eq!(
        lines(&all)[2..],
        [
            "ops: create_project",
            "ops: create_token",
            "lead: cancel_job",
            "ops: cancel_job",
            "ops: pause_queue",
            "ops: resume_queue",
            "ops: drain_worker",
            "ops: resume_worker",
            "ops: remove_pool",
            "ops: collect_garbage",
            "ops: limit_project",
            "ops: revoke_token",
        ]
    );
    assert_eq!(
        [&all[0]["target"], &all[0]["detail"]],
        [&made["id"], &"lead (vision:admin)".into()]
    );
    assert!(!all.to_string().contains(lead));
    assert_eq!(
        lines(&seen_by_lead),
        [
            "ops: create_project",
            "ops: create_token",
            "lead: cancel_job",
            "ops: limit_project"
        ]
    );
    let found = run("audit --action cancel-job --actor lead").await;
    assert_eq!(
        corpus::column(&found, "target"),
        serde_json::json!([own.to_string()])
    );
    assert_contains(
        http.get("/audit").await.text,
        "drain worker</td><td class=\"text name\">rack",
    );

    let (mut filter, mut paged) = (
        ListAuditEventsRequest {
            page_size: 7,
            ..Default::default()
        },
        Vec::new(),
    );
    for _ in 0..2 {
        let page = farm
            .client
            .audit_service()
            .list_audit_events(filter.clone())
            .await
            .unwrap()
            .into_inner();
        filter.page_token = page.next_page_token;
        paged.extend(page.events.into_iter().map(|event| event.target));
    }
    assert_eq!(
        (Value::from(paged), &*filter.page_token),
        (corpus::column(&all, "target"), "")
    );
}

#[tokio::test]
async fn an_action_that_cannot_be_recorded_does_not_happen() {
    let farm = Farm::start().await;
    let id = farm.submit(empty()).await;
    farm.execute_sql("ALTER TABLE audit_events ADD CHECK (false) NOT VALID")
        .await;
    farm.client.cancel(id).await.unwrap_err();
    farm.client.pause_queue("default").await.unwrap_err();
    let _worker = farm.worker("").await;
    assert_eq!(
        farm.ended(id).await.state(),
        kiln_proto::v1::JobState::Succeeded
    );
}
