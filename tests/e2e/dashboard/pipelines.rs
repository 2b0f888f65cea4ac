//! The pages of pipelines and sweeps, as a reader follows them.

use kiln_pim_model::builder::Builder;
use reqwest::Method;

use crate::rig::*;

const WIDTH_OVER: &str =
    "document.documentElement.scrollWidth - document.documentElement.clientWidth";

#[tokio::test]
async fn a_failed_job_is_edited_and_sent_again_and_its_files_come_as_one_download() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    let mut model = Builder::new("long", 17);
    let (x, weights) = (model.input("x", &[1, 16]), model.weights(&[16, 8]));
    let y = model
        .node("MatMul", &[&x, &weights])
        .named(&"layer".repeat(40))
        .output();
    model.output(&y);
    farm.write("m.onnx", model.finish().bytes());
    farm.write("cells.toml", "adc.bits = 5");
    farm.python("import numpy as np; np.save('x.npy', np.random.default_rng(0).normal(size=(32, 16)).astype('f4'))");
    let browser = Browser::signed_in(&farm).await;
    let choose = async |field: &str, name| {
        browser
            .type_in(
                &format!("[name={field}]"),
                farm.path(name).to_str().unwrap(),
            )
            .await
    };
    browser.open("/new").await;
    choose("model", "m.onnx").await;
    choose("model", "x.npy").await;
    choose("device", "cells.toml").await;
    browser.type_in("[name=max_error]", "0.5").await;
    browser.click("button.primary").await;
    browser
        .until_shown("#refusal", "x.npy is no part of a model")
        .await;
    browser.click("[aria-label='Remove x.npy']").await;
    browser.click("button.primary").await;
    browser
        .until_shown(".alert", "“Max error” has no samples to judge")
        .await;

    browser.click("#edit").await;
    browser.until_shown("#device-files", "cells.toml").await;
    until("the form is filled in", async || {
        browser
            .value_of("document.querySelector('[name=max_error]').value")
            .await
            == "0.5"
    })
    .await;
    choose("calibration", "x.npy").await;
    browser.click("button.primary").await;
    browser.until_shown("#state", "succeeded").await;
    browser.until_shown("#archive", "Download all").await;

    let page = browser.current_url().await.unwrap().path().to_owned();
    let archive = farm
        .http()
        .request(Method::GET, &format!("{page}/files.zip"))
        .send()
        .await
        .unwrap();
    farm.write("all.zip", archive.bytes().await.unwrap());
    farm.python("import zipfile; zipfile.ZipFile('all.zip').extractall('all')");
    farm.run("run all --inputs x.npy --out y.npy").await.ok();

    browser.set_window_size(380, 800).await.unwrap();
    browser.open(&format!("{page}/report")).await;
    browser
        .until_shown(
            "p",
            "ADCs of 5 bits, with calibrated ranges. Device: cells.toml",
        )
        .await;
    browser
        .value_of("document.querySelectorAll('details').forEach((it) => { it.open = true; })")
        .await;
    assert_eq!(browser.value_of(WIDTH_OVER).await, 0);
    let smallest = "Math.min(...[...document.querySelectorAll('svg text')].map((it) => it.getBoundingClientRect().height))";
    assert!(browser.value_of(smallest).await.as_f64() >= Some(9.0));
    assert!(
        !browser
            .value_of("document.body.innerText")
            .await
            .as_str()
            .unwrap()
            .contains('`')
    );
}

#[tokio::test]
async fn a_sweeps_points_lead_to_their_reports_and_can_be_compared() {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    farm.write("s.toml", "models = 'zoo:tiny'\ntarget = 'mesh64'\ncores = [1, 4, 8]\ncrossbars_per_core = 3\nevaluation_budget = 4");
    let job = farm.run("sweep s.toml --out out --json").await.ok().json();
    let id = job["id"].as_str().unwrap();
    let browser = Browser::signed_in(&farm).await;
    browser.open(&format!("/jobs/{id}")).await;
    browser.until_shown("#children .state", "refused").await;
    browser.enter_report(700).await;
    browser.click("td a[href='points/2.html']").await;
    browser.enter_parent_frame().await.unwrap();
    browser
        .until_shown("h1", "on mesh64 with cores = 4, crossbars_per_core = 3")
        .await;

    browser.open(&format!("/jobs?parent={id}")).await;
    browser.click("#all").await;
    browser.click("#compare").await;
    browser
        .until_shown(".alert", "has no compiled pipeline")
        .await;
    assert_contains(browser.until_shown("#comparison", "Area").await, "x)");
}
