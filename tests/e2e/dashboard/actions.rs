//! An action reaches what the reader aimed at, and only once.

use std::time::Duration;

use fantoccini::actions::{InputSource, MOUSE_BUTTON_LEFT, MouseActions, PointerAction};
use kiln_pim_machine::target::{NOC_FILE, Target};
use kiln_proto::JobId;
use kiln_proto::v1::job_spec::Kind;
use kiln_proto::v1::*;
use serde_json::json;

use super::named;
use crate::rig::*;

const ENTER: &str = "\u{e007}";
/// As soon as `MOVED` holds, it notes which control a click would hit where `AIM` was.
const HIT_TEST: &str = "(() => {
  document.querySelector(AIM).scrollIntoView({ block: 'center' });
  const { x, y, width, height } = document.querySelector(AIM).getBoundingClientRect();
  new MutationObserver((_, observer) => {
    if (!(MOVED)) return;
    observer.disconnect();
    const hit = document.elementFromPoint(x + width / 2, y + height / 2);
    window.hit = hit.matches('button, input') ? hit.outerHTML : 'nothing';
  }).observe(document.body, { childList: true, subtree: true });
})()";

/// Newest first.
async fn states(farm: &Farm) -> Vec<JobState> {
    let jobs = farm.client.jobs(ListJobsRequest::default(), 99).await;
    jobs.unwrap().iter().map(Job::state).collect()
}

/// The page may start to hold a button between the look at it and the click. Then neither click
/// reaches any button, and they are made again, as a reader would make them.
async fn double_click(browser: &Browser, selector: &str, gap: Duration) {
    until(&format!("a click reaches {selector}"), async || {
        browser.value_of("sessionStorage.removeItem('click')").await;
        click_twice(browser, selector, gap).await;
        let hit = browser.value_of("sessionStorage.getItem('click')").await;
        hit.is_string()
    })
    .await;
}

/// Two clicks of the mouse at one place, whatever is there by the second.
async fn click_twice(browser: &Browser, selector: &str, gap: Duration) {
    let middle = format!(
        "(() => {{ const button = document.querySelector({selector:?}); button.scrollIntoView();
           const {{ x, y, width, height }} = button.getBoundingClientRect(), middle = [x + width / 2, y + height / 2];
           return document.elementFromPoint(...middle) === button ? middle : null; }})()"
    );
    let probe = async || serde_json::from_value::<[f64; 2]>(browser.value_of(&middle).await).ok();
    let [x, y] = eventually("the button takes clicks", probe).await;
    let button = MOUSE_BUTTON_LEFT;
    let steps = [
        PointerAction::MoveTo {
            duration: None,
            x,
            y,
        },
        PointerAction::Down { button },
        PointerAction::Up { button },
        PointerAction::Pause { duration: gap },
        PointerAction::Down { button },
        PointerAction::Up { button },
    ];
    let mouse = (steps.into_iter()).fold(MouseActions::new("mouse".into()), InputSource::then);
    browser.perform_actions(mouse).await.unwrap();
}

async fn job_shown(browser: &Browser) -> JobId {
    let id = "document.getElementById('status')?.dataset.job";
    let probe = async || browser.value_of(id).await.as_str()?.parse().ok();
    eventually("a job's page is open", probe).await
}

async fn pipeline_shown(farm: &Farm, browser: &Browser) -> PipelineSpec {
    let job = farm.job(job_shown(browser).await).await;
    match job.request.unwrap().spec.unwrap().kind {
        Some(Kind::Pipeline(spec)) => *spec,
        other => panic!("{other:?} is no pipeline"),
    }
}

#[tokio::test]
async fn going_back_never_moves_a_tick_to_another_job() {
    let farm = Farm::start().await;
    let mine = farm.submit(named("mine")).await;
    let browser = Browser::signed_in(&farm).await;
    browser.open("/jobs").await;
    // With a lock held, the browser loads the page again, as it does when it is short of memory.
    browser.value_of("navigator.locks.request('held', () => new Promise(() => {})) && addEventListener('unload', () => {})").await;
    browser.click("[name=job]").await;
    browser.click("td.name a").await;
    browser.until_shown("h1", "mine").await;
    farm.submit(named("theirs")).await;
    browser.back().await.unwrap();
    browser.until_shown("#jobs", "theirs").await;
    browser.click(&format!("[value='{mine}']")).await;
    browser.click("button[value=cancel]").await;
    browser.until_shown("[role=status]", "Cancelled: ").await;
    assert_eq!(states(&farm).await, [JobState::Queued, JobState::Cancelled]);
}

#[tokio::test]
async fn enter_on_a_checkbox_sends_no_form() {
    let farm = Farm::start().await;
    farm.submit(named("mine")).await;
    let browser = Browser::signed_in(&farm).await;
    for (page, boxes) in [
        ("/jobs", "#all"),
        ("/jobs", "[name=job]"),
        ("/new", "[name=no_cache]"),
    ] {
        browser.open(page).await;
        browser
            .value_of("addEventListener('submit', () => { window.sent = true; }, true)")
            .await;
        browser.click(boxes).await;
        browser.type_in(boxes, ENTER).await;
        let state = format!("[document.querySelector({boxes:?}).checked, window.sent]");
        assert_eq!(
            browser.value_of(&state).await,
            json!([true, null]),
            "{boxes}"
        );
    }
    assert_eq!(states(&farm).await, [JobState::Queued]);
}

#[tokio::test]
async fn a_double_click_acts_once() {
    let farm = Farm::start().await;
    let browser = Browser::signed_in(&farm).await;
    let mut expected = Vec::new();
    for gap in [0, 40, 70, 150, 400].map(Duration::from_millis) {
        browser.open("/new").await;
        browser.type_in("[name=zoo]", "tiny").await;
        double_click(&browser, "button.primary", gap).await;
        let first = job_shown(&browser).await;
        double_click(&browser, "button[value=cancel]", gap).await;
        browser.until_shown("#state", "cancelled").await;
        assert_eq!(job_shown(&browser).await, first, "{gap:?}");
        double_click(&browser, "button[value=retry]", gap).await;
        browser.until_shown("#state", "queued").await;
        expected.extend([JobState::Queued, JobState::Cancelled]);
        assert_eq!(states(&farm).await, expected, "{gap:?}");
    }

    let _worker = ScriptedWorker::join(&farm.client).await;
    let gap = Duration::from_millis(300);
    browser.open("/workers").await;
    double_click(&browser, "button[name=drain]", gap).await;
    browser.until_shown("#workers", "drained").await;
    browser.open("/").await;
    double_click(&browser, "button[name=pause]", gap).await;
    browser.until_shown("#queues", "paused").await;
    assert!(farm.client.workers().await.unwrap()[0].draining);
    assert!(farm.client.queues().await.unwrap()[0].paused_at.is_some());
}

#[tokio::test]
async fn a_control_that_has_just_taken_another_s_place_takes_no_click() {
    let farm = Farm::start().await;
    let id = farm.submit(named("mine")).await;
    let browser = Browser::signed_in(&farm).await;
    let aim = async |page: &str, control: &str, moved: &str| {
        browser.open(page).await;
        let script = HIT_TEST.replace("AIM", &format!("{control:?}"));
        browser.value_of(&script.replace("MOVED", moved)).await;
    };
    let hit = async || {
        let probe = async || {
            browser
                .value_of("window.hit")
                .await
                .as_str()
                .map(str::to_owned)
        };
        eventually("the page changes", probe).await
    };
    aim(
        "/jobs",
        "[name=job]",
        "document.querySelectorAll('[name=job]').length > 1",
    )
    .await;
    farm.submit(named("theirs")).await;
    assert_eq!(hit().await, "nothing");

    aim(
        &format!("/jobs/{id}"),
        "[value=cancel]",
        "document.querySelector('[value=retry]')",
    )
    .await;
    farm.client.cancel(id).await.unwrap();
    assert_eq!(hit().await, "nothing");

    aim(
        "/",
        "[name=pause]",
        "document.querySelector('[name=resume]')",
    )
    .await;
    browser
        .value_of("document.querySelector('[name=pause]').focus()")
        .await;
    farm.client.pause_queue("default").await.unwrap();
    assert_eq!(hit().await, "nothing");
    let beside = "document.activeElement === document.querySelector('[name=resume]').parentElement";
    assert_eq!(browser.value_of(beside).await, true);
}

#[tokio::test]
async fn a_job_has_one_retry_at_a_time_by_any_route() {
    let farm = Farm::start().await;
    let (http, id) = (farm.http(), farm.submit(endless()).await);
    farm.client.cancel(id).await.unwrap();
    let path = format!("/api/v1/jobs/{id}/retry");
    let (one, other) = tokio::join!(farm.client.retry(id), farm.client.retry(id));
    let first = one.unwrap();
    assert_eq!(other.unwrap(), first);
    assert_eq!(
        http.post(&path, "").await.json(200)["job_id"],
        first.to_string()
    );
    let form = http
        .post("/jobs", format!("action=retry&from=job&job={id}"))
        .await;
    assert_eq!(form.header("location"), format!("/jobs/{first}"));

    farm.client.cancel(first).await.unwrap();
    assert_ne!(
        http.post(&path, "").await.json(201)["job_id"],
        first.to_string()
    );
    assert_eq!(states(&farm).await.len(), 3);
}

#[tokio::test]
async fn a_job_is_retried_although_a_user_has_taken_the_key_of_its_retry() {
    let farm = Farm::start().await;
    let id = farm.submit(endless()).await;
    farm.client.cancel(id).await.unwrap();
    let other = JobRequest {
        idempotency_key: format!("retry-{id}-1"),
        ..empty()
    };
    farm.submit(other).await;
    let retry = farm.job(farm.client.retry(id).await.unwrap()).await;
    assert_eq!(retry.spec::<NoopSpec>(), farm.job(id).await.spec());
}

#[tokio::test]
async fn starting_again_after_a_lost_answer_makes_no_second_job() {
    let farm = Farm::start().await;
    let browser = Browser::signed_in(&farm).await;
    browser.open("/new").await;
    let lose_one_answer = "(() => { const { send } = XMLHttpRequest.prototype;
        XMLHttpRequest.prototype.send = function (body) {
          XMLHttpRequest.prototype.send = send;
          this.onload = this.onerror;
          send.call(this, body);
        }; })()";
    browser.value_of(lose_one_answer).await;
    browser.type_in("[name=zoo]", "tiny").await;
    browser.click("button.primary").await;
    browser.until_shown("#refusal", "broke off").await;
    browser.click("button.primary").await;
    browser.until_shown("h1", "tiny on mesh64").await;
    assert_eq!(states(&farm).await, [JobState::Queued]);
}

#[tokio::test]
async fn a_config_that_names_a_noc_file_runs_with_that_table_or_not_at_all() {
    let farm = Farm::start().await;
    let (target, mut table) = (Target::builtin("mesh64").unwrap(), Vec::new());
    target.write_noc(&mut table).unwrap();
    let config = farm.write("chip.json", target.config_json().to_string());
    let noc = farm.write(NOC_FILE, &table);
    let browser = Browser::signed_in(&farm).await;
    browser.open("/new").await;
    browser.type_in("[name=zoo]", "tiny").await;
    browser
        .type_in("[name=config]", config.to_str().unwrap())
        .await;
    browser.click("button.primary").await;
    browser
        .until_shown("#refusal", "names the NoC file noc.json")
        .await;
    assert_eq!(states(&farm).await, []);

    browser.type_in("[name=noc]", noc.to_str().unwrap()).await;
    browser.click("button.primary").await;
    let spec = pipeline_shown(&farm, &browser).await;
    let Some(pipeline_spec::Target::TargetFiles(files)) = spec.target else {
        panic!("it has no files for its target");
    };
    let digest = kiln_proto::Digest::of(table).to_string();
    assert_eq!(files.noc.unwrap().blob.unwrap().sha256, digest);
}

#[tokio::test]
async fn a_model_file_without_samples_is_not_given_seeded_ones() {
    let farm = Farm::start().await;
    let model = farm.write(
        "net.onnx",
        kiln_pim_model::zoo::model("tiny").unwrap().bytes(),
    );
    let browser = Browser::signed_in(&farm).await;
    browser.open("/new").await;
    browser
        .type_in("[name=model]", model.to_str().unwrap())
        .await;
    browser.click("button.primary").await;
    let spec = pipeline_shown(&farm, &browser).await;
    assert_eq!((spec.calibration, spec.verify), (None, None));
}

#[tokio::test]
async fn the_form_sends_the_compilers_options_that_are_filled_in() {
    let farm = Farm::start().await;
    let browser = Browser::signed_in(&farm).await;
    browser.open("/new").await;
    for (name, keys) in [
        ("zoo", "tiny"),
        ("stages", "2"),
        ("objective", "latency"),
        ("max_latency", "2.5"),
        ("selection_margin", "0.25"),
        ("transfers", "direct"),
    ] {
        browser.type_in(&format!("[name={name}]"), keys).await;
    }
    browser.click("[name=dump_ir]").await;
    browser.click("button.primary").await;
    let expected = PipelineOptions {
        stages: Some(2),
        objective: Objective::Latency.into(),
        max_latency: "0.0025s".parse().ok(),
        selection_margin: Some(0.25),
        transfers: Transfers::Direct.into(),
        dump_ir: true,
        ..PipelineOptions::default()
    };
    let spec = pipeline_shown(&farm, &browser).await;
    assert_eq!(spec.options, Some(expected));
}
