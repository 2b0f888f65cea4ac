//! Models in segments: on several chips, or in turn on one.

use std::fs;

use kiln_pim::{Chips, Executable, Link, REPORT_PAGE, Reload, Request, Samples};
use kiln_pim_machine::bundle::SEGMENTS_FILE;
use kiln_pim_model::builder::Builder;
use kiln_pim_model::cases;
use serde_json::json;

use crate::chips::{Chip, SMALL};
use crate::harness::{SampleFile, count, rows, run, run_model, tiny};

/// The tiny network needs more than one of these.
const CRAMPED: Chip = Chip {
    cores: 2,
    crossbars: 4,
    ..SMALL
};

fn on(chips: Chips, chip: Chip) -> Request {
    let mut request = tiny(chip.target());
    (
        request.options.segments.chips,
        request.options.evaluation_budget,
    ) = (chips, count(8));
    request
}

#[test]
fn a_refusal_for_size_says_how_many_chips_do_and_they_give_one_large_chips_outputs() {
    let samples = SampleFile::new(5, &[1, 3, 16, 16], |_, draw| draw);
    let with_samples = |request| Request {
        verify: Some(Samples::File(samples.path())),
        ..request
    };
    let refusal = run(&tiny(CRAMPED.target())).refusal();
    let chained = run(&with_samples(on(Chips::Auto, CRAMPED)));
    let summary = chained.result.as_ref().unwrap();
    let computed = summary.computed.as_ref().unwrap();
    assert!(
        computed.chips > 1 && refusal.contains(&format!("--chips {} or --reload", computed.chips))
    );
    assert!(
        summary.verification.as_ref().unwrap().bit_exact && summary.simulated.interval_ns.is_none()
    );
    assert_eq!(
        chained.bytes("outputs.npy"),
        run(&with_samples(tiny(SMALL.target()))).bytes("outputs.npy")
    );

    let report = chained.report();
    let simulated = |index: usize| {
        chained.json(&format!("segment-{index}/pipeline_selection.json"))["simulated_interval_ns"]
            .as_f64()
            .unwrap()
    };
    assert_eq!(report["segments"][1]["simulated_interval_ns"], simulated(1));
    assert_eq!(
        report["computed"]["interval_ns"],
        (0..computed.chips).map(simulated).fold(0.0, f64::max)
    );
    assert!(
        chained
            .text(REPORT_PAGE)
            .contains("Computed from the settings")
    );

    let (folder, out) = (chained.folder.path(), chained.folder.path().join("y.npy"));
    Executable::open(folder)
        .unwrap()
        .run(&samples.path(), &out, &mut || false)
        .unwrap();
    assert_eq!(rows(&out, &[1, 10]), chained.rows("outputs.npy", &[1, 10]));
    let first = Executable::open(&folder.join("segment-0")).unwrap();
    assert_eq!(
        first
            .run(&samples.path(), &folder.join("part"), &mut || false)
            .unwrap(),
        5
    );

    let mut layout = chained.json(SEGMENTS_FILE);
    layout["segments"][1]["inputs"][0] = json!(9999);
    fs::write(folder.join(SEGMENTS_FILE), layout.to_string()).unwrap();
    let damaged = Executable::open(folder).err().unwrap().to_string();
    assert!(
        damaged.contains("segments.json: its wires do not suit"),
        "{damaged}"
    );
}

#[test]
fn a_batch_shares_the_time_of_reloading() {
    let interval = |batch| {
        let mut request = tiny(CRAMPED.target());
        request.options.segments.reload = Some(Reload {
            batch: count(batch),
            ..Reload::default()
        });
        let computed = run(&request).result.unwrap().computed.unwrap();
        assert!(computed.chips == 1 && computed.segments > 1 && computed.write_ns > 0.0);
        computed.interval_ns
    };
    assert!(interval(64) < interval(1) / 2.0);
}

/// Each has a prefix, a final step, several ports or values that skip a segment.
#[test]
fn every_operator_is_exact_when_it_is_cut_in_three() {
    let mut cut = 0;
    for model in cases::all() {
        let mut request = on(
            Chips::Exactly(count(3)),
            Chip {
                memory: 1 << 20,
                cores: 24,
                ..SMALL
            },
        );
        (request.options.evaluation_budget, request.options.max_error) =
            (count(1), Some(f64::INFINITY));
        match run_model(&model, request).result {
            Err(kiln_pim::Error::SegmentCount { most: ..3, .. }) => {}
            result => {
                let exact = result.map(|it| it.verification.map(|it| it.bit_exact));
                assert!(
                    matches!(exact, Ok(Some(true))),
                    "{}: {exact:?}",
                    model.name()
                );
                cut += 1;
            }
        }
    }
    assert!(cut > 30, "{cut}");
}

#[test]
fn what_cannot_be_done_or_would_be_ignored_is_refused() {
    let refusal = |chip, change: fn(&mut Request)| {
        let mut request = on(Chips::Auto, chip);
        change(&mut request);
        run(&request).refusal()
    };
    let one_crossbar = Chip {
        cores: 1,
        crossbars: 1,
        ..SMALL
    };
    for (found, wanted) in [
        (
            refusal(one_crossbar, |_| {}),
            "a segment holds whole layers",
        ),
        (
            refusal(CRAMPED, |it| {
                it.options.segments.chips = Chips::Exactly(count(200))
            }),
            "can use at most",
        ),
        (
            refusal(CRAMPED, |it| {
                it.options.segments.reload = Some(Reload::default())
            }),
            "--reload is for one chip",
        ),
        (
            refusal(CRAMPED, |it| it.options.segments.link.bandwidth = 0.0),
            "GB/s above 0",
        ),
        (
            refusal(SMALL, |it| {
                it.options.segments.chips = Chips::Exactly(count(1));
                it.options.segments.link = Link {
                    latency_ns: 5.0,
                    ..Link::default()
                };
            }),
            "give --chips or --reload",
        ),
    ] {
        assert!(found.contains(wanted), "{found}");
    }
}

#[test]
fn an_early_output_leaves_from_its_own_segment() {
    let mut net = Builder::new("cache", 17);
    let mut value = net.input("x", &[1, 16, 4, 4]);
    for layer in 0..4 {
        let weights = net.weights(&[16, 16, 1, 1]);
        let sums = net.apply("Conv", &[&value, &weights]);
        value = net.apply("Relu", &[&sums]);
        if layer != 1 && layer != 2 {
            net.output(&value);
        }
    }
    let outcome = run_model(&net.finish(), on(Chips::Exactly(count(2)), SMALL));
    let layout = outcome.json(SEGMENTS_FILE);
    let first = layout["segments"][0]["outputs"].as_array().unwrap();
    assert!(first.contains(&layout["outputs"][0]), "{layout}");
    assert_eq!(layout["segments"][1]["inputs"].as_array().unwrap().len(), 1);
}
