//! The dashboard, in a real browser.

mod actions;
mod finding;
mod freshness;
mod guards;
mod history;
mod pipelines;
mod presentation;
mod retries;
mod waiting;

use std::fs;

use kiln_pim_model::zoo;
use kiln_proto::v1::*;

use crate::rig::*;

fn named(name: &str) -> JobRequest {
    JobRequest {
        name: name.into(),
        ..endless()
    }
}

/// Fails the job that `worker` gets next.
async fn fail_next(worker: &ScriptedWorker, message: &str) {
    let failure = Failure::new(FailureClass::BadInput, message);
    assert!(
        worker
            .complete(&worker.claim_one().await, failure.into())
            .await
    );
}

/// The text of each element that `selector` finds.
async fn texts(browser: &Browser, selector: &str) -> Vec<String> {
    let script =
        format!("[...document.querySelectorAll({selector:?})].map((it) => it.textContent.trim())");
    serde_json::from_value(browser.value_of(&script).await).unwrap()
}

/// The names in the table of jobs in `part`.
async fn listed(browser: &Browser, part: &str) -> Vec<String> {
    texts(browser, &format!("{part} td.name > a")).await
}

#[tokio::test]
async fn a_model_goes_from_the_form_to_a_report_and_a_download() {
    let farm = Farm::start().await;
    let browser = Browser::start(&farm).await;
    browser.open("/new").await;
    browser.type_in("[name=token]", "kiln_wrong\n").await;
    browser
        .until_shown("[role=alert]", "unknown, expired or revoked")
        .await;
    browser
        .type_in("[name=token]", &format!("{}\n", farm.token))
        .await;
    browser.until_shown("h1", "New pipeline").await;

    browser.click("button.primary").await;
    browser
        .until_shown("#refusal", "Choose one .onnx file")
        .await;
    let model = farm.write("my net.onnx", zoo::model("tiny").unwrap().bytes());
    browser
        .type_in("[name=model]", model.to_str().unwrap())
        .await;
    farm.python(
        "
import numpy as np, onnx
dims = onnx.load('my net.onnx').graph.input[0].type.tensor_type.shape.dim
shape, random = [16] + [dim.dim_value for dim in dims[1:]], np.random.default_rng(0)
np.save('x.npy', (random.normal(size=shape) + random.normal(size=shape[:2] + [1, 1])).astype('f4'))",
    );
    let samples = farm.path("x.npy");
    browser
        .type_in("[name=calibration]", samples.to_str().unwrap())
        .await;
    browser.click("button.primary").await;
    browser.until_shown("h1", "my net.onnx on mesh64").await;
    browser
        .until_shown(".alert", "No worker is connected")
        .await;

    browser.value_of("window.sameLoad = true").await;
    let _worker = farm.worker("").await;
    browser.until_shown("#state", "succeeded").await;
    browser.until_shown("#log", "candidate").await;
    assert_eq!(browser.value_of("window.sameLoad").await, true);
    browser.enter_report(1000).await;
    browser
        .until_shown("h2", "One period in the steady state")
        .await;
    browser
        .until_shown("p", "equals the integer reference bit for bit")
        .await;
    browser.enter_parent_frame().await.unwrap();

    browser.click(".files a[href$='program%2Ejson%2Egz']").await;
    let saved = async || {
        fs::read(farm.path("downloads/program.json.gz"))
            .ok()
            .filter(|bytes| !bytes.is_empty())
    };
    let saved = eventually("the file is saved", saved).await;
    let id = browser
        .value_of("document.getElementById('status').dataset.job")
        .await;
    farm.run(&format!("get {} --out out", id.as_str().unwrap()))
        .await
        .ok();
    assert!(saved == fs::read(farm.path("out/program.json.gz")).unwrap());

    browser.click("header button").await;
    browser.until_shown("h1", "Sign in").await;
    browser.open("/jobs").await;
    browser.until_shown("h1", "Sign in").await;
}

#[tokio::test]
async fn jobs_are_found_cancelled_and_retried_and_workers_drained() {
    let farm = Farm::start().await;
    let browser = Browser::signed_in(&farm).await;
    browser.open("/jobs").await;
    browser.until_shown(".empty", "No jobs yet").await;
    let [first, _, other] = [
        farm.submit(named("nightly a")).await,
        farm.submit(named("nightly b")).await,
        farm.submit(named("release")).await,
    ];
    browser.until_shown("#jobs", "release").await;
    browser.type_in("[name=search]", "night\n").await;
    until("the filter is in the URL", async || {
        browser
            .current_url()
            .await
            .unwrap()
            .as_str()
            .contains("search=night")
    })
    .await;
    browser.click("#all").await;
    browser.click("button[value=cancel]").await;
    browser.until_shown("[role=status]", "Cancelled: 2").await;
    assert_eq!(farm.job(first).await.state(), JobState::Cancelled);
    assert_eq!(farm.job(other).await.state(), JobState::Queued);
    browser.click("#all").await;
    browser.click("button[value=retry]").await;
    browser
        .until_shown("[role=status]", "Submitted again: 2")
        .await;

    let _worker = farm
        .worker("--worker-name w1 --slots 4 --labels rack=a4")
        .await;
    browser.open(&format!("/jobs/{other}")).await;
    browser.until_shown("#state", "running").await;
    browser.click("button[value=cancel]").await;
    browser.until_shown("#attempts", "cancelled").await;
    browser.click("button[value=retry]").await;
    browser.until_shown("#state", "running").await;
    assert!(
        !browser
            .current_url()
            .await
            .unwrap()
            .path()
            .contains(&other.to_string())
    );

    browser.open("/workers").await;
    assert_contains(
        browser.until_shown("#workers", "3 of 4 slots").await,
        "rack=a4",
    );
    browser.click("button[name=drain]").await;
    browser.until_shown("#workers", "draining").await;
    browser.open("/").await;
    browser.click("button[name=pause]").await;
    browser.until_shown("#queues", "paused").await;
}

#[tokio::test]
async fn names_and_logs_stay_text_and_an_uploaded_page_runs_no_script() {
    const TAG: &str = "<script>window.ran = true</script><img src=x onerror='window.ran = true'>";
    let farm = Farm::start().await;
    let labels = [("who".to_owned(), TAG.to_owned())].into();
    let id = farm
        .submit(JobRequest {
            name: TAG.into(),
            labels,
            ..empty()
        })
        .await;
    let worker = ScriptedWorker::join(&farm.client).await;
    let job = worker.claim_one().await;
    worker.log(&job, 1, TAG).await;
    let page =
        kiln_client::LocalBlob::read(&farm.write("page", format!("<h1>Mine</h1>{TAG}"))).unwrap();
    farm.client
        .upload(std::slice::from_ref(&page))
        .await
        .unwrap();
    let files = vec![File::new("report.html", page.blob)];
    let outcome = Outcome {
        result: Some(JobResult {
            files,
            warnings: vec![TAG.into()],
            ..JobResult::default()
        }),
        ..Failure::new(FailureClass::BadInput, TAG).into()
    };
    assert!(worker.complete(&job, outcome).await);

    let browser = Browser::signed_in(&farm).await;
    let injected = "window.ran || document.querySelector('main img, main script:not([src])')";
    for (page, place) in [
        ("/", "#failures"),
        ("/jobs", "#jobs"),
        (&format!("/jobs/{id}"), "#log"),
    ] {
        browser.open(page).await;
        browser.until_shown(place, TAG).await;
        assert!(browser.value_of(injected).await.is_null(), "{page}");
    }
    browser.until_shown("h1", TAG).await;
    browser.open(&format!("/jobs/{id}/report")).await;
    browser.until_shown("h1", "Mine").await;
    assert_eq!(
        browser.value_of("[window.ran, origin]").await,
        serde_json::json!([null, "null"])
    );
}
