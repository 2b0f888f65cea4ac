//! The model and its samples: quantising it, and judging what was made of it.

use std::path::Path;
use std::sync::OnceLock;

use kiln_pim_machine::bundle::Chain;
use kiln_pim_machine::samples;
use kiln_pim_model::graph::Host;

use crate::error::Error;
use crate::evaluate::{self, Evaluator};
use crate::inputs::Inputs;
use crate::job::Job;
use crate::quantise::network::Network;
use crate::quantise::{Calibration, quantise};
use crate::report::{Findings, Origin};
use crate::request::{DEFAULT_MAX_ERROR, Evaluate, Event, Observer, Request};
use crate::saved::load_network;
use crate::segment::with_early_outputs;
use crate::verify::Verifier;

pub(crate) struct Source<'a> {
    pub inputs: Inputs,
    calibration: OnceLock<Calibration>,
    has_segments: bool,
    observer: Observer<'a>,
}

impl<'a> Source<'a> {
    /// Pass 1, which is the `kiln-pim-model` crate.
    pub(crate) fn read(request: &Request, observer: Observer<'a>) -> Result<Self, Error> {
        request.check()?;
        observer(Event::progress("import", 0, 1));
        Ok(Self {
            inputs: Inputs::read(request)?,
            calibration: OnceLock::new(),
            has_segments: request.options.segments.are_wanted(),
            observer,
        })
    }

    pub(crate) fn origin(&self) -> Origin {
        Origin {
            model: self.inputs.model.name().to_owned(),
            calibration: self.inputs.calibration_source,
            timing_study: self.inputs.timing_study,
        }
    }

    fn calibration(&self) -> Result<&Calibration, Error> {
        if let Some(known) = self.calibration.get() {
            return Ok(known);
        }
        let measured = Calibration::measure(&self.inputs.graph, &self.inputs.calibration)?;
        Ok(self.calibration.get_or_init(|| measured))
    }

    /// Pass 2, unless an earlier step of the job has `saved` its result.
    pub(crate) fn quantise(&self, saved: Option<&Path>) -> Result<Network, Error> {
        let Inputs {
            graph,
            calibration: samples,
            tolerable_error,
            ..
        } = &self.inputs;
        if let Some(path) = saved {
            return load_network(path, graph);
        }
        (self.observer)(Event::progress("quantise", 0, 1));
        let network = quantise(graph, self.calibration()?, samples, *tolerable_error);
        Ok(if self.has_segments {
            with_early_outputs(network)
        } else {
            network
        })
    }

    /// Verifies the files that the job has written, and evaluates the network.
    pub(crate) fn check(
        &self,
        job: &Job,
        network: &Network,
        findings: &mut Findings,
    ) -> Result<(), Error> {
        self.verify(job, network, findings)?;
        match findings
            .verification
            .as_ref()
            .and_then(|it| it.reason.clone())
        {
            Some(reason) => Err(Error::Verification(reason)),
            None => self.evaluate(job, network, findings),
        }
    }

    /// The findings have the check that failed, or else the one that was asked for.
    fn verify(&self, job: &Job, network: &Network, findings: &mut Findings) -> Result<(), Error> {
        let Inputs {
            model,
            graph,
            verify,
            spot_check,
            ..
        } = &self.inputs;
        if verify.is_none() && spot_check.is_none() {
            return Ok(());
        }
        (self.observer)(Event::progress("verify", 0, 1));
        let _timing = job.timers.verification_seconds.start();
        let chain = &Chain::read(job.out)?;
        let verifier = Verifier {
            model,
            graph,
            network,
            calibration: self.calibration()?,
            chain,
            host: &Host::new(chain.interface.clone(), &job.options.limits.model)?,
            target: job.target,
        };
        let spot_check = (spot_check.as_ref())
            .map(|check| verifier.with_extremes(check, &self.inputs.calibration))
            .transpose()?;
        let mut checks = verify.iter().chain(&spot_check);
        let verdict = verifier.verify(checks.next().expect("there is one or the other"))?;
        if let Some(outputs) = verdict.outputs.as_ref().filter(|_| verify.is_some()) {
            let ports = graph.host.interface.output_ports();
            let path = job
                .out
                .join(format!("outputs.{}", samples::extension(ports.len())));
            samples::write(&path, &ports, outputs)
                .map_err(|source| Error::Write { path, source })?;
        }
        findings.warnings.extend(verdict.warnings);
        let second = checks.next().filter(|_| verdict.verification.passed);
        let second = second.map(|check| verifier.verify(check)).transpose()?;
        let second = second.map(|verdict| verdict.verification);
        findings.verification = Some(
            second
                .filter(|it| !it.passed)
                .unwrap_or(verdict.verification),
        );
        Ok(())
    }

    fn evaluate(&self, job: &Job, network: &Network, findings: &mut Findings) -> Result<(), Error> {
        let (options, interface) = (job.options, &network.interface);
        let _timing = job.timers.evaluation_seconds.start();
        let tally = match (&options.evaluate, &self.inputs.evaluation) {
            (Some(Evaluate::Parts { parts, .. }), _) => evaluate::join(parts, interface, job.out)?,
            (_, Some(set)) => {
                let (evaluator, all) = (Evaluator::new(&self.inputs, network), 0..set.samples());
                evaluator.run(
                    set,
                    all,
                    options.limits.sample_bytes,
                    job.out,
                    self.observer,
                )?
            }
            _ => return Ok(()),
        };
        findings.evaluation = Some(tally.evaluation());
        let failure = evaluate::failure(
            &tally,
            interface,
            options.max_error.unwrap_or(DEFAULT_MAX_ERROR),
        );
        findings.warnings.extend(failure.clone());
        failure.map_or(Ok(()), |reason| Err(Error::Evaluation(reason)))
    }
}
