//! Accuracy on many samples, whole or in parts, and running a delivered folder.

use std::path::Path;

use kiln_pim::{Evaluate, Executable, REPORT_PAGE, Request, SampleSet, TALLY_FILE};
use kiln_pim_machine::samples::{self, Port};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::accuracy::{DIMS, dense, plain, request};
use crate::harness::{Outcome, SampleFile, rows, run, run_model};

fn uniform(count: usize) -> SampleFile {
    SampleFile::new(count, DIMS, |_, draw| draw)
}

fn labels(values: &[f32], row: &[usize]) -> NamedTempFile {
    let file = NamedTempFile::new().expect("a temporary file");
    let rows = Vec::from_iter(
        values
            .chunks(row.iter().product())
            .map(|it| vec![it.to_vec()]),
    );
    samples::write(file.path(), &[Port::floats("labels", row)], &rows)
        .expect("the labels are written");
    file
}

fn set(shards: &[&SampleFile], labels: Option<&NamedTempFile>) -> SampleSet {
    SampleSet {
        shards: shards.iter().map(|shard| shard.path()).collect(),
        labels: labels.map(|file| file.path().to_owned()),
    }
}

fn evaluating(mut request: Request, set: SampleSet) -> Request {
    request.options.evaluate = Some(Evaluate::Samples(set));
    request
}

fn top(row: &[f32]) -> usize {
    (0..row.len())
        .max_by(|&a, &b| row[a].total_cmp(&row[b]))
        .expect("a row")
}

#[test]
fn the_evaluation_has_the_programs_own_outputs_and_counts_their_classes() {
    let (calibration, first, second) = (uniform(32), uniform(40), uniform(20));
    let classes = Vec::from_iter((0..92).map(|nth| (nth % 8) as f32));
    let file = labels(&classes, &[1]);
    let shards = set(&[&first, &calibration, &second], Some(&file));
    let outcome = run_model(
        &plain(),
        evaluating(request(Some(&calibration), Some(&first)), shards),
    );

    let found = outcome.rows("evaluation.npy", DIMS);
    assert_eq!(found[..40], outcome.rows("outputs.npy", DIMS));
    let correct = found
        .iter()
        .zip(&classes)
        .filter(|(row, class)| top(row) == **class as usize);
    let evaluation = outcome.verified().evaluation.clone().unwrap();
    assert_eq!(evaluation.top1, Some(correct.count() as f64 / 92.0));
    assert_eq!(
        (evaluation.samples, evaluation.calibration_samples),
        (92, 32)
    );
    assert!(evaluation.agreement > Some(0.9) && evaluation.cosine_min > Some(0.995));
    assert_eq!(outcome.report()["evaluation"], json!(evaluation));
    let top1 = format!("{:.1}%", 100.0 * evaluation.top1.unwrap());
    assert!(outcome.text(REPORT_PAGE).contains(&top1));
    assert!(
        outcome
            .text(REPORT_PAGE)
            .contains("of which calibration saw 32")
    );
}

#[test]
fn labels_that_do_not_fit_are_refused_with_their_file_and_the_cause() {
    let (calibration, samples) = (uniform(32), uniform(4));
    for (values, row, words) in [
        (&[0.0; 3][..], 1, "3 labels for 4 samples"),
        (
            &[0.0, 8.0, 1.0, 1.0],
            1,
            "sample 1 has the label 8, but the model's 8 classes",
        ),
        (&[0.0, 0.0, -1.0, 1.0], 1, "sample 2 has the label -1"),
        (&[0.0, 0.5, 1.0, 1.0], 1, "whole numbers"),
        (&[0.0; 32], 8, "not one-hot"),
    ] {
        let file = labels(values, &[row]);
        let request = evaluating(
            request(Some(&calibration), None),
            set(&[&samples], Some(&file)),
        );
        let refusal = run_model(&plain(), request).refusal();
        assert!(
            refusal.starts_with(file.path().to_str().unwrap()) && refusal.contains(words),
            "{refusal}"
        );
    }
}

#[test]
fn an_evaluation_needs_scales_and_fails_if_they_do_not_suit_its_samples() {
    let (calibration, larger) = (
        uniform(32),
        SampleFile::new(50, DIMS, |_, draw| 20.0 * draw),
    );
    let with = |calibration| {
        run_model(
            &plain(),
            evaluating(request(calibration, None), set(&[&larger], None)),
        )
    };
    assert!(with(None).refusal().contains("give --calibration"));
    let outcome = with(Some(&calibration));
    assert!(
        outcome
            .result
            .as_ref()
            .unwrap_err()
            .to_string()
            .starts_with("evaluation failed")
    );
    assert_eq!(outcome.report()["evaluation"]["samples"], 50);
}

#[test]
fn parts_add_up_to_the_whole() {
    let (calibration, shards, folder) = (
        uniform(32),
        [uniform(5000), uniform(4000)],
        tempfile::tempdir().unwrap(),
    );
    let file = labels(&Vec::from_iter((0..9000).map(|nth| (nth % 7) as f32)), &[1]);
    let (model, network) = (
        folder.path().join("model.onnx"),
        folder.path().join("network"),
    );
    std::fs::write(&model, dense(1.0, [2.0; 8], [1.0; 8], 0.0).bytes()).unwrap();
    let mut plain = Request {
        model: kiln_pim::Model::File(model),
        ..request(Some(&calibration), None)
    };
    let whole = evaluating(plain.clone(), set(&[&shards[0], &shards[1]], Some(&file)));

    let split = kiln_pim::split_evaluation(&whole, &network, &|_| {})
        .unwrap()
        .unwrap();
    assert_eq!(
        (split.shards, &split.parts),
        (vec![0..5000, 5000..9000], &vec![0..4500, 4500..9000])
    );
    let part = |(nth, wanted): (usize, _)| {
        let (out, set) = (
            folder.path().join(nth.to_string()),
            set(&[&shards[0], &shards[1]][..=nth], Some(&file)),
        );
        std::fs::create_dir(&out).unwrap();
        kiln_pim::evaluate_part(&plain, &network, (&set, 0), wanted, &out, &|_| {}).unwrap();
        ["evaluation.npy", TALLY_FILE].map(|name| out.join(name))
    };
    let parts = split.parts.into_iter().enumerate().map(part).collect();
    plain.options.evaluate = Some(Evaluate::Parts { network, parts });

    let (joined, whole) = (run(&plain), run(&whole));
    for name in ["evaluation.npy", "weights.bin", "layout.json"] {
        assert!(joined.bytes(name) == whole.bytes(name), "{name}");
    }
    let shares = |outcome: &Outcome| {
        let it = outcome
            .verified()
            .evaluation
            .clone()
            .expect("an evaluation");
        (
            it.samples,
            [it.top1, it.top5, it.float_top1, it.agreement, it.cosine_min],
        )
    };
    assert_eq!(shares(&joined), shares(&whole));
}

#[test]
fn a_delivered_folder_gives_what_verification_gave_and_a_timing_study_is_refused() {
    let (samples, out) = (uniform(21), NamedTempFile::new().unwrap());
    let outcome = run_model(&plain(), request(None, Some(&samples)));
    let open = |folder: &Path| Executable::open(folder);
    let count = open(outcome.folder.path())
        .unwrap()
        .run(&samples.path(), out.path(), &mut || false);
    assert_eq!(count.unwrap(), 21);
    assert_eq!(rows(out.path(), DIMS), outcome.rows("outputs.npy", DIMS));

    let study = run_model(&plain(), request(None, None));
    assert!(
        open(study.folder.path())
            .err()
            .unwrap()
            .to_string()
            .contains("timing study")
    );
}
