//! How a trace is shared out, cached, and held to one clang.

use kiln_proto::v1::job_spec::Kind;
use kiln_proto::v1::{FailureClass, Job, JobRequest, ListJobsRequest, Manifest, TraceSpec};
use prost::Message;

use super::*;

/// Sixty tiny modules, with two large ones in their midst.
fn write_mixed_corpus(sandbox: &Sandbox) {
    let padding = |n| {
        "\n".repeat(
            [(20, 200_000), (40, 400_000)]
                .iter()
                .find(|large| large.0 == n)
                .map_or(0, |large| large.1),
        )
    };
    let codes: Vec<_> = (0..62)
        .map(|n| (format!("m{n}"), calling(n) + &padding(n)))
        .collect();
    let modules: Vec<_> = codes
        .iter()
        .map(|(name, code)| (&**name, &**code, ""))
        .collect();
    sandbox.write_corpus(&modules);
}

/// Traces, and returns the children in the order that they started.
async fn children_of_trace(farm: &Farm, flags: &str) -> Vec<Job> {
    let job = trace(farm, &format!("--json {flags}")).await.ok().json();
    let filter = ListJobsRequest {
        parent_id: job["id"].as_str().unwrap().into(),
        ..ListJobsRequest::default()
    };
    let mut children = Vec::new();
    for child in farm.client.jobs(filter, 1000).await.unwrap() {
        children.push(farm.job(child.id.parse().unwrap()).await);
    }
    children.sort_by_key(|child| {
        child.attempts[0]
            .started_at
            .map(|at| (at.seconds, at.nanos))
    });
    children
}

fn names(jobs: &[Job]) -> Vec<&str> {
    jobs.iter()
        .map(|job| &*job.request.as_ref().unwrap().name)
        .collect()
}

#[tokio::test]
async fn large_modules_go_first_tiny_ones_share_and_each_is_cached_by_itself() {
    let (farm, worker) = farm_with_worker("--slots 1").await;
    write_mixed_corpus(&farm);
    let children = children_of_trace(&farm, "").await;
    assert_eq!(names(&children)[..2], ["m40", "m20"]);
    assert!(children.len() < 10, "{:?}", names(&children));
    let records = fs::read(farm.path("out")).unwrap();

    // The cache is the farm's, and not that worker's.
    drop(worker);
    let _other = farm
        .worker(&format!(
            "{} --slots 3 --work-dir other",
            clang_flag("clang-22")
        ))
        .await;
    assert_eq!(children_of_trace(&farm, "").await, []);
    assert_eq!(fs::read(farm.path("out")).unwrap(), records);
    assert_eq!(children_of_trace(&farm, "--sampling_rate 0.5").await, []);

    let lanes = children_of_trace(&farm, "--no-cache --num_workers 2").await;
    assert_eq!(
        (lanes.len(), &report(&farm)["totals"]["cached"]),
        (2, &json!(0))
    );
    assert_eq!(fs::read(farm.path("out")).unwrap(), records);

    let before = column(&report(&farm)["modules"], "object_sha256");
    farm.write("corpus/m7.bc", calling(700));
    assert_eq!(names(&children_of_trace(&farm, "").await), ["m7"]);
    farm.write(
        "corpus/m8.cmd",
        "-cc1\0-emit-obj\0-Oz\0-ffunction-sections\0",
    );
    assert_eq!(names(&children_of_trace(&farm, "").await), ["m8"]);
    let after = column(&report(&farm)["modules"], "object_sha256");
    assert!((0..62).filter(|&n| before[n] != after[n]).eq([7, 8]));
    assert_eq!(report(&farm)["totals"]["cached"], 61);
}

#[tokio::test]
async fn one_clang_does_the_whole_trace_and_never_takes_another_s_results() {
    let farm = Farm::start().await;
    write_mixed_corpus(&farm);
    let mut workers = Vec::new();
    for clang in ["clang-16", "clang-19", "clang-22"] {
        let flags = format!(
            "{} --slots 1 --worker-name {clang} --labels name={clang}",
            clang_flag(clang)
        );
        workers.push(farm.worker(&flags).await);
    }
    assert_contains(workers[0].printed(), "no interactive inliner channel");
    let children = children_of_trace(&farm, "").await;
    let chosen = &children[0].attempts[0].worker_name;
    assert!(
        children
            .iter()
            .all(|child| child.attempts[0].worker_name == *chosen)
    );
    assert_contains(
        &report(&farm)["clang"],
        &chosen.replace("clang-", "version "),
    );

    let other = if chosen == "clang-19" {
        "clang-22"
    } else {
        "clang-19"
    };
    trace(
        &farm,
        &format!("--module_filter m1$ --require-label name={other}"),
    )
    .await
    .ok();
    assert_eq!(report(&farm)["totals"]["cached"], 0);
}

#[tokio::test]
async fn a_rebuilt_clang_never_passes_for_the_old_one() {
    let farm = Farm::start().await;
    farm.write_corpus(&[("a", &calling(1), "")]);
    let real = installed("clang-22");
    // With conda's, the wrapper's clang is not under /usr.
    let prefix = real.canonicalize().unwrap();
    let prefix = prefix.ancestors().nth(2).unwrap().display();
    let flags = format!("--tools clang=./clang --tool-reads {prefix}");
    let build =
        |flag| farm.write_script("clang", &format!("exec {} \"$@\" {flag}", real.display()));
    build("");
    let _old = farm.worker(&flags).await;
    trace(&farm, "").await.ok();
    let before = report(&farm)["modules"][0]["object_sha256"].take();

    build("-ffunction-sections");
    trace(&farm, "")
        .await
        .fails(2, &["clang has changed", "restart the worker"]);
    let _new = farm.worker(&format!("{flags} --labels build=new")).await;
    trace(&farm, "--require-label build=new").await.ok();
    assert_ne!(report(&farm)["modules"][0]["object_sha256"], before);
}

#[tokio::test]
async fn a_manifest_that_lies_about_a_module_cannot_corrupt_the_cache() {
    let (farm, _worker) = farm_with_worker("").await;
    farm.write_corpus(&[("a", &calling(1), ""), ("b", &calling(2), "")]);
    let id = trace(&farm, "--json").await.ok().json()["id"].take();
    let honest = farm
        .read("out.report.json")
        .replace("\"cached\": false", "\"cached\": true");
    let job = farm.job(id.as_str().unwrap().parse().unwrap()).await;
    let Some(Kind::Trace(spec)) = job.request.unwrap().spec.unwrap().kind else {
        panic!("it is not a trace");
    };
    let mut corpus = spec.corpus.unwrap();
    let (blob, path) = (
        kiln_proto::BlobRef::parse(corpus.manifest.as_ref()).unwrap(),
        farm.path("manifest"),
    );
    farm.client.download(blob, &path).await.unwrap();
    let mut manifest = Manifest::decode(&*fs::read(&path).unwrap()).unwrap();
    manifest.modules[0].sha256 = manifest.modules[1].sha256.clone();
    manifest.modules.truncate(1);
    let mut inputs = kiln_client::Inputs::default();
    corpus.manifest = Some(inputs.add_bytes(manifest.encode_to_vec()).into());
    corpus.modules = 1;
    inputs.upload(&farm.client).await.unwrap();

    let forged = JobRequest {
        no_cache: true,
        ..JobRequest::new(TraceSpec {
            corpus: Some(corpus),
            ..*spec
        })
    };
    let failure = farm.run_job(forged).await.failure.unwrap();
    assert_eq!(failure.class(), FailureClass::Deterministic);
    assert_contains(failure.message, "does not match its packs");
    trace(&farm, "").await.ok();
    assert_eq!(
        report(&farm)["modules"],
        serde_json::from_str::<Value>(&honest).unwrap()["modules"]
    );
}

#[tokio::test]
async fn a_worker_needs_no_temporary_folder_besides_its_own() {
    let mut farm = Farm::start().await;
    farm.write_corpus(&[("a", &calling(1), "")]);
    farm.variables.push(("TMPDIR", "/nowhere".into()));
    let _worker = farm.worker(&clang_flag("clang-22")).await;
    farm.variables.pop();
    let workers = farm.client.workers().await.unwrap();
    let offer = workers[0].capabilities.as_ref().unwrap();
    assert!(offer.engines.contains_key("trace"), "{offer:?}");
    trace(&farm, "").await.ok();
}

#[tokio::test]
async fn a_record_over_the_coordinators_limit_is_not_made_again() {
    let farm = Farm::with_flags("--max-blob 2KiB").await;
    let _worker = farm.worker(&clang_flag("clang-22")).await;
    farm.write_corpus(&[("a", &calling(1), "")]);
    trace(&farm, "")
        .await
        .fails(2, &["the result's", "max_blob"]);
}
