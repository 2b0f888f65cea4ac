//! Which samples set the scales, which are run, and what is delivered without any.

use kiln_pim::{REPORT_PAGE, Request, Samples};
use kiln_pim_machine::bundle::{PROGRAM_FILE, WEIGHTS_FILE};
use serde_json::{Value, json};

use crate::accuracy::{DIMS, cancelling, lossy, plain, request};
use crate::harness::{FILES, Outcome, SampleFile, run, run_model};

fn program_files(outcome: &Outcome) -> Vec<&'static str> {
    FILES.into_iter().filter(|file| outcome.has(file)).collect()
}

#[test]
fn without_samples_a_model_from_a_file_gets_a_timing_study() {
    let study = run_model(&plain(), request(None, None));
    assert!(study.result.as_ref().unwrap().simulated.interval_ns > Some(0.0));
    assert_eq!(program_files(&study), [PROGRAM_FILE]);
    let report = study.report();
    assert_eq!(
        (&report["timing_study"], &report["verification"]),
        (&true.into(), &Value::Null)
    );
    assert!(study.text(REPORT_PAGE).contains("A timing study"));

    let mut seeded = request(None, None);
    seeded.options.seeded_calibration = true;
    for outcome in [run_model(&plain(), seeded), run(&request(None, None))] {
        assert_eq!(program_files(&outcome), FILES);
        assert_eq!(outcome.report()["calibration"]["source"], "seeded");
    }

    let mut limited = request(None, None);
    limited.options.max_error = Some(0.1);
    assert!(
        run_model(&plain(), limited)
            .refusal()
            .contains("no samples to judge")
    );
}

#[test]
fn the_samples_to_verify_on_set_the_scales_when_there_are_no_others() {
    let pixels = SampleFile::new(16, DIMS, |_, draw| 128.0 + 127.0 * draw);
    let alone = run_model(&plain(), request(None, Some(&pixels)));
    let both = run_model(&plain(), request(Some(&pixels), Some(&pixels)));
    assert!(!alone.verified().verification.as_ref().unwrap().held_out);
    assert_eq!(
        alone.report()["calibration"],
        json!({"source": "file", "samples": 16})
    );
    for file in FILES {
        assert!(alone.bytes(file) == both.bytes(file), "{file}");
    }

    let mut on_noise = request(None, Some(&pixels));
    on_noise.options.seeded_calibration = true;
    assert!(
        run_model(&plain(), on_noise)
            .inaccuracy()
            .contains("saturates")
    );
}

#[test]
fn some_of_the_calibration_samples_are_always_run_and_judged() {
    let [many, one] = [100, 1].map(|count| SampleFile::new(count, DIMS, |_, draw| draw));
    let good = run_model(&plain(), request(Some(&many), None));
    assert_eq!(good.verified().verification.as_ref().unwrap().samples, 64);
    assert!(!good.has("outputs.npy"));
    run_model(&lossy(), request(Some(&many), None)).inaccuracy();

    // One sample to verify on cannot show a lost channel, and does not stand in for the rest.
    let mut gains = [0.0; 8];
    gains[3] = 1.0;
    let outcome = run_model(&cancelling(gains), request(Some(&many), Some(&one)));
    assert!(outcome.inaccuracy().contains("channel 3"));
}

#[test]
fn seeded_inputs_do_not_judge_the_accuracy_of_scales_from_real_ones() {
    let pixels = SampleFile::new(16, DIMS, |_, draw| 1000.0 * draw);
    let mut request = request(Some(&pixels), None);
    request.verify = Some(Samples::Seeded(8));
    let outcome = run_model(&plain(), request);
    assert_eq!(
        outcome.verified().verification.as_ref().unwrap().max_error,
        None
    );
}

#[test]
fn samples_that_are_all_zeros_are_refused() {
    let [zeros, good] = [0.0, 1.0].map(|size| SampleFile::new(4, DIMS, |_, draw| size * draw));
    for (calibration, verify) in [
        (Some(&zeros), None),
        (None, Some(&zeros)),
        (Some(&good), Some(&zeros)),
    ] {
        let refusal = run_model(&plain(), request(calibration, verify)).refusal();
        assert!(refusal.contains("all zeros"), "{refusal}");
    }
}

#[test]
fn a_program_without_its_synchronisation_gets_no_weights() {
    let samples = SampleFile::new(4, DIMS, |_, draw| draw);
    let mut request = request(Some(&samples), None);
    request.options.sync_ablation = true;
    let outcome = run_model(&plain(), request);
    assert!(outcome.result.as_ref().unwrap().timing_study);
    assert!(outcome.has(PROGRAM_FILE) && !outcome.has(WEIGHTS_FILE));
}

#[test]
fn the_library_never_replaces_its_samples_or_mixes_two_runs() {
    let verifying = |verify| Request {
        verify,
        ..request(None, None)
    };
    let first = run(&verifying(Some(Samples::Seeded(2))));
    let (out, samples) = (first.folder.path(), first.folder.path().join("outputs.npy"));
    let again = |request: &Request| kiln_pim::run(request, out, &|_| {});
    assert!(first.has("outputs.npy"));
    again(&verifying(None)).unwrap();
    assert!(!first.has("outputs.npy") && first.has("weights.bin"));

    let mine = SampleFile::new(2, &[3, 16, 16], |_, draw| draw);
    std::fs::copy(mine.path(), &samples).unwrap();
    let refusal = again(&verifying(Some(Samples::File(samples.clone())))).unwrap_err();
    assert!(
        refusal.to_string().contains("one of the inputs"),
        "{refusal}"
    );
    assert_eq!(
        std::fs::read(samples).unwrap(),
        std::fs::read(mine.path()).unwrap()
    );
}
