//! The model and its samples: quantising it, and judging what was made of it.

use std::path::Path;
use std::sync::OnceLock;

use kiln_pim_machine::bundle::Chain;
use kiln_pim_machine::samples;
use kiln_pim_model::graph::Host;

use crate::analog::{self, Analog};
use crate::error::Error;
use crate::evaluate::{self, Evaluator};
use crate::inputs::Inputs;
use crate::job::Job;
use crate::quantise::network::Network;
use crate::quantise::{Calibration, quantise};
use crate::report::{Findings, Origin};
use crate::request::{Evaluate, Event, Observer, Options, Request};
use crate::saved::Saved;
use crate::segment::with_early_outputs;
use crate::verify::Verifier;

pub(crate) struct Source<'a> {
    pub inputs: Inputs,
    calibration: OnceLock<Calibration>,
    options: &'a Options,
    observer: Observer<'a>,
}

impl<'a> Source<'a> {
    /// Pass 1, which is the `kiln-pim-model` crate.
    pub(crate) fn read(request: &'a Request, observer: Observer<'a>) -> Result<Self, Error> {
        request.check()?;
        observer(Event::progress("import", 0, 1));
        Ok(Self {
            inputs: Inputs::read(request)?,
            calibration: OnceLock::new(),
            options: &request.options,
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
            return Ok(Saved::read(path, graph)?.network);
        }
        (self.observer)(Event::progress("quantise", 0, 1));
        let network = quantise(
            graph,
            self.calibration()?,
            samples,
            *tolerable_error,
            self.options,
        );
        Ok(if self.options.segments.are_wanted() {
            with_early_outputs(network)
        } else {
            network
        })
    }

    /// Verifies the files that the job has written, and measures their accuracy on the device.
    pub(crate) fn check(
        &self,
        job: &Job,
        network: &Network,
        findings: &mut Findings,
    ) -> Result<(), Error> {
        let samples = self
            .inputs
            .verify
            .as_ref()
            .or(self.inputs.spot_check.as_ref());
        if samples.is_none() && job.options.evaluate.is_none() {
            return Ok(());
        }
        let chain = &Chain::read(job.out)?;
        self.verify(job, network, chain, findings)?;
        if let Some(reason) = findings
            .verification
            .as_ref()
            .and_then(|it| it.reason.clone())
        {
            return Err(Error::Verification(reason));
        }
        let on_device = || {
            (self.observer)(Event::progress("calibrate the device", 0, 1));
            job.timers
                .device_seconds
                .time(|| Analog::new(job.hardware(), chain, &self.inputs))
        };
        let analog = (!analog::is_exact(job.hardware(), network))
            .then(on_device)
            .transpose()?;
        let evaluator = Evaluator::new(&self.inputs, network, analog.as_ref());
        if let Some(analog) = &analog {
            findings.layers.add_device_errors(analog.first.spreads());
            let accuracy = samples.map(|it| {
                job.timers
                    .device_seconds
                    .time(|| evaluator.check(&it.samples))
            });
            findings.device.accuracy = accuracy.transpose()?;
        }
        self.evaluate(job, &evaluator, findings)
    }

    /// The findings have the check that failed, or else the one that was asked for.
    fn verify(
        &self,
        job: &Job,
        network: &Network,
        chain: &Chain,
        findings: &mut Findings,
    ) -> Result<(), Error> {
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
        let verifier = Verifier {
            model,
            graph,
            network,
            calibration: self.calibration()?,
            chain,
            host: &Host::new(chain.interface.clone(), &job.options.limits.model)?,
            target: &job.target,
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
        let verification = second
            .filter(|it| !it.passed)
            .unwrap_or(verdict.verification);
        findings.layers.add_errors(network, &verification.layers);
        findings.verification = Some(verification);
        Ok(())
    }

    fn evaluate(
        &self,
        job: &Job,
        evaluator: &Evaluator,
        findings: &mut Findings,
    ) -> Result<(), Error> {
        let (options, interface) = (job.options, &self.inputs.graph.host.interface);
        let _timing = job.timers.evaluation_seconds.start();
        let scores = match (&options.evaluate, &self.inputs.evaluation) {
            (Some(Evaluate::Parts { parts, .. }), _) => evaluate::join(parts, interface, job.out)?,
            (_, Some(set)) => {
                evaluator.run(set, 0..set.samples(), options, job.out, self.observer)?
            }
            _ => return Ok(()),
        };
        findings.evaluation = Some(scores.evaluation(interface));
        let failure = evaluate::failure(&scores, interface, options.error_limit());
        findings.warnings.extend(failure.clone());
        failure.map_or(Ok(()), |reason| Err(Error::Evaluation(reason)))
    }
}
