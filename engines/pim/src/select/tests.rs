use super::*;

fn costed(interval: f64, alternative: f64) -> Facts {
    Facts {
        figures: Some([interval, alternative]),
        simulated: None,
        too_slow: None,
        convergence_proved: Some(true),
        lowering_supported: Some(true),
    }
}

fn out_of(resource: Resource) -> Diagnostic {
    Diagnostic::limit(resource, "core 3", 20, 10)
}

fn bug(message: &str) -> Diagnostic {
    Diagnostic {
        resource: None,
        message: message.to_owned(),
    }
}

fn winner(candidates: &[Facts], margin: f64) -> usize {
    select(candidates, margin, |_| Ok(())).outcome.unwrap().0
}

fn history<T>(selection: &Selection<T>) -> Vec<(usize, AttemptStatus)> {
    selection
        .attempts
        .iter()
        .map(|attempt| (attempt.candidate, attempt.status))
        .collect()
}

/// Two candidates, of which the faster is the second and fails.
fn second_fails(failure: impl Fn() -> Failure) -> Selection<()> {
    select(&[costed(100.0, 100.0), costed(50.0, 50.0)], 0.01, |index| {
        if index == 1 { Err(failure()) } else { Ok(()) }
    })
}

#[test]
fn no_candidate_is_an_error() {
    assert_eq!(
        select(&[], 0.01, |_| Ok(())).outcome,
        Err(Refusal::NoCandidates)
    );
}

#[test]
fn a_single_candidate_is_lowered_without_comparison() {
    let unknown = Facts {
        figures: None,
        convergence_proved: None,
        lowering_supported: None,
        ..costed(1.0, 1.0)
    };
    let selection = select(&[unknown], 0.01, |_| Ok("program"));
    assert_eq!(selection.outcome, Ok((0, "program")));
    assert!(selection.comparison_skipped);
    assert!(!select(&[costed(1.0, 1.0); 2], 0.01, |_| Ok(())).comparison_skipped);
}

#[test]
fn one_ineligible_candidate_stops_the_comparison() {
    let slow = costed(900.0, 900.0);
    for ineligible in [
        Facts {
            figures: None,
            ..slow
        },
        Facts {
            convergence_proved: Some(false),
            ..slow
        },
        Facts {
            convergence_proved: None,
            ..slow
        },
        Facts {
            lowering_supported: Some(false),
            ..slow
        },
        Facts {
            lowering_supported: None,
            ..slow
        },
    ] {
        let selection = select(&[costed(1.0, 1.0), ineligible], 0.01, |_| Ok(()));
        assert!(matches!(
            selection.outcome,
            Err(Refusal::IncompleteCosts(1, _))
        ));
        assert!(selection.attempts.is_empty());
    }
}

#[test]
fn a_later_candidate_must_win_by_the_margin() {
    assert_eq!(winner(&[costed(100.0, 100.0), costed(99.5, 99.5)], 0.01), 0);
    assert_eq!(winner(&[costed(100.0, 100.0), costed(99.0, 99.0)], 0.01), 1);
    assert_eq!(
        winner(
            &[costed(100.0, 100.0), costed(99.5, 99.5), costed(98.9, 98.9)],
            0.01
        ),
        2
    );
    assert_eq!(winner(&[costed(100.0, 100.0), costed(95.0, 95.0)], 0.1), 0);
    assert_eq!(
        winner(&[costed(100.0, 100.0), costed(100.0, 100.0)], 0.0),
        0
    );
}

#[test]
fn a_later_candidate_must_win_under_both_tie_orders() {
    assert_eq!(winner(&[costed(100.0, 100.0), costed(80.0, 99.5)], 0.01), 0);
    assert_eq!(winner(&[costed(100.0, 100.0), costed(99.5, 80.0)], 0.01), 0);
}

#[test]
fn a_resource_limit_drops_the_winner_and_selects_again() {
    use Resource::*;
    for resource in [
        LocalMemory,
        GlobalMemory,
        Crossbars,
        EventRegisters,
        Instructions,
    ] {
        let selection = second_fails(|| Failure::Lowering(vec![out_of(resource)]));
        assert_eq!(selection.outcome, Ok((0, ())));
        assert_eq!(
            history(&selection),
            [
                (1, AttemptStatus::ResourceLimit),
                (0, AttemptStatus::Lowered)
            ]
        );
    }
}

#[test]
fn one_other_error_among_limits_stops_at_once() {
    let mixed = || {
        Failure::Lowering(
            std::iter::repeat_n(out_of(Resource::Crossbars), 20)
                .chain([bug("bad group")])
                .collect(),
        )
    };
    let selection = second_fails(mixed);
    assert_eq!(
        selection.outcome,
        Err(Refusal::LoweringFailed(1, "bad group".to_owned()))
    );
    assert_eq!(
        history(&selection),
        [(1, AttemptStatus::SystemicOrUnclassifiedError)]
    );
}

#[test]
fn a_failure_without_a_diagnostic_stops_at_once() {
    let selection = second_fails(|| Failure::Lowering(Vec::new()));
    assert_eq!(
        history(&selection),
        [(1, AttemptStatus::SystemicOrUnclassifiedError)]
    );
}

#[test]
fn a_failed_realisation_stops_at_once() {
    let selection = second_fails(|| Failure::Realisation(crate::cost::Deadlock.into()));
    assert_eq!(history(&selection), [(1, AttemptStatus::RealizationFailed)]);
}

#[test]
fn when_all_hit_limits_each_reason_is_listed() {
    let resources = [Resource::LocalMemory, Resource::Crossbars];
    let lower = |index: usize| Err::<(), _>(Failure::Lowering(vec![out_of(resources[index])]));
    let refusal = select(&[costed(100.0, 100.0), costed(50.0, 50.0)], 0.01, lower)
        .outcome
        .unwrap_err()
        .to_string();
    assert!(
        refusal.contains("candidate 0: core 3 needs 20 bytes of local memory, and the limit is 10")
    );
    assert!(refusal.contains("candidate 1: core 3 needs 20 crossbars"));
}

#[test]
fn an_attempt_keeps_eight_diagnostics_of_2048_characters() {
    let selection = second_fails(|| Failure::Lowering(vec![bug(&"é".repeat(5000)); 30]));
    let lengths: Vec<usize> = selection.attempts[0]
        .diagnostics
        .iter()
        .map(|message| message.chars().count())
        .collect();
    assert_eq!(lengths, [2048; 8]);
}

#[test]
fn a_candidate_that_is_too_slow_is_not_compared() {
    let slow = |interval, ns| Facts {
        too_slow: Some(ns),
        ..costed(interval, interval)
    };
    assert_eq!(
        winner(&[costed(9.0, 9.0), slow(1.0, 70.0), costed(5.0, 5.0)], 0.01),
        2
    );
    let refusal = select(&[slow(1.0, 70.0), slow(2.0, 60.0)], 0.01, |_| Ok(())).outcome;
    assert_eq!(refusal, Err(Refusal::TooSlow { lowest_ns: 60.0 }));
}

#[test]
fn simulated_figures_overrule_predictions() {
    let tried = |predicted, ns| Facts {
        simulated: Some(ns),
        ..costed(predicted, predicted)
    };
    assert_eq!(
        winner(&[tried(1.0, 9.0), tried(2.0, 8.0), costed(3.0, 3.0)], 0.01),
        1
    );
}
