//! Whatever the list shows of a job finds it.

use kiln_proto::v1::*;

use super::{fail_next, listed, named, texts};
use crate::rig::*;

async fn search(browser: &Browser, text: &str) -> Vec<String> {
    browser.open("/jobs").await;
    browser.type_in("[name=search]", &format!("{text}\n")).await;
    let has_loaded = "location.search.includes('search=') && document.readyState === 'complete'";
    until("the search is done", async || {
        browser.value_of(has_loaded).await == true
    })
    .await;
    listed(browser, "#jobs").await
}

#[tokio::test]
async fn a_job_is_found_by_its_name_short_id_labels_kind_or_failure() {
    let farm = Farm::start().await;
    let worker = ScriptedWorker::join(&farm.client).await;
    farm.submit(named("broken")).await;
    fail_next(&worker, "\u{1b}[31mSegmentation\u{1b}[0m fault in conv_3").await;
    farm.submit(named("parent")).await;
    let labels = [("row".into(), "q".into())].into();
    let fan_out = Some(FanOut {
        children: vec![JobRequest {
            labels,
            ..named("child")
        }],
        continuation: empty().spec,
        ..FanOut::default()
    });
    let outcome = Outcome {
        fan_out,
        ..Outcome::default()
    };
    assert!(worker.complete(&worker.claim_one().await, outcome).await);
    fail_next(&worker, "not one JSON object").await;
    for (name, key, value) in [
        ("one", "seed", "1"),
        ("ten", "seed", "10"),
        ("lr=0.1", "note", "two words"),
        ("%'\\", "other", "1"),
    ] {
        let labels = [(key.into(), value.into())].into();
        farm.submit(JobRequest {
            labels,
            ..named(name)
        })
        .await;
    }
    let net = farm.run("bench model zoo:tiny --name net --detach --json");
    let net = net.await.ok().json()["id"].take();
    let net = net.as_str().unwrap();
    let id = farm.submit(named("")).await.to_string();
    let browser = Browser::signed_in(&farm).await;
    browser.open("/jobs").await;
    let unnamed = listed(&browser, "#jobs").await.remove(0);
    assert!(
        texts(&browser, ".chip")
            .await
            .contains(&"note=two words".into())
    );
    for (text, expected) in [
        (unnamed.as_str(), &[unnamed.as_str()][..]),
        (unnamed.trim_start_matches("noop "), &[&unnamed]),
        (&id[..23], &[&unnamed]),
        (&format!("net {net}"), &["net"]),
        (&format!("{net} model"), &["net"]),
        (&format!("{net} pipeline"), &[]),
        (&format!("ten {net}"), &[]),
        ("row=q", &["child"]),
        ("json object", &["child"]),
        ("seed=1", &["one"]),
        ("seed=10 te", &["ten"]),
        ("note=two words", &["lr=0.1"]),
        ("lr=0.1", &["lr=0.1"]),
        ("odel", &["net"]),
        ("mod net", &["net"]),
        ("segmentation FAULT", &["broken"]),
        ("conv_3", &["broken"]),
        ("%'\\", &["%'\\"]),
        ("%%%", &[]),
    ] {
        assert_eq!(search(&browser, text).await, expected, "{text}");
    }

    browser.open("/jobs").await;
    browser.type_in("[name=search]", "ten").await;
    browser.click("#states a[href$=waiting]").await;
    browser.until_shown("[aria-current=true]", "waiting").await;
    assert_eq!(listed(&browser, "#jobs").await, ["ten"]);
}
