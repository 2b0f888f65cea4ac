//! Choosing a project in the browser.

use super::*;

#[tokio::test]
async fn the_pages_stay_in_the_chosen_project_and_the_form_submits_there() {
    let farm = Farm::start().await;
    let vision = member(&farm, "submitter", "vision").await;
    let named = |name: &str| JobRequest {
        name: name.into(),
        ..empty()
    };
    vision.submit(named("ours")).await.unwrap();
    farm.submit(named("theirs")).await;
    let browser = Browser::signed_in(&farm).await;
    browser.click("#project summary").await;
    browser.click("#project a[href$=vision]").await;
    browser.until_shown("#project summary", "vision").await;
    browser.click("nav a[href^='/jobs']").await;
    let list = browser.until_shown("#jobs", "ours").await;
    assert!(
        list.contains("submitter-of-vision") && !list.contains("theirs"),
        "{list}"
    );

    browser.click("#jobs td.name a").await;
    browser.until_shown("h1", "ours").await;
    browser.until_shown("#project summary", "vision").await;

    browser.click("nav a[href^='/new']").await;
    browser.until_shown("h1", "New pipeline").await;
    let model = farm.sample("model.onnx", 100);
    browser
        .type_in("[name=model]", model.path.to_str().unwrap())
        .await;
    browser.click("#pipeline button.primary").await;
    browser.until_shown("#job-project", "vision").await;
    vision
        .download(model.blob, &farm.path("back"))
        .await
        .unwrap();
    let default = farm.client.in_project(Some(Default::default()));
    assert_eq!(
        code(default.download(model.blob, &farm.path("none")).await),
        Code::NotFound
    );

    browser.open("/benchmarks").await;
    browser.until_shown("#project summary", "default").await;

    browser.open("/new").await;
    assert_eq!(
        browser
            .value_of("document.querySelector('[name=project]').validity.valueMissing")
            .await,
        true
    );
}

#[tokio::test]
async fn a_retry_link_does_not_tell_that_another_projects_job_exists() {
    let farm = Farm::start().await;
    let theirs = farm.submit(empty()).await;
    let vision = member(&farm, "submitter", "vision").await;
    let probe = JobRequest {
        idempotency_key: format!("retry-{theirs}-1"),
        ..empty()
    };
    let path = format!("/jobs/{}", vision.submit(probe).await.unwrap());
    let link = format!("/jobs/{theirs}");
    assert_contains(farm.http().get(&path).await.text, &link);
    let viewer = farm.http_with_role("viewer --project vision").await;
    let page = viewer.get(&path).await.text;
    assert!(page.contains("job removed") && !page.contains(&link));
}
