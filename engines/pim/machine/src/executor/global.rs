//! Global memory: constants, the host's regions, and the scratch space between them.
//!
//! The host keeps pace with every core, so each pass sees its own copy of the input and output
//! regions. All passes share the rest.

use std::ops::Range;

use super::clock::{Clock, Stamp};
use super::shared::SharedMemory;
use super::{ExecutionError, Frame, Space, Violation};
use crate::bundle::{Bundle, Region};

#[derive(Clone, Copy)]
enum Zone {
    Constants,
    Input(usize),
    Output,
    Scratch,
}

pub(crate) struct GlobalMemory<'a> {
    bundle: &'a Bundle,
    samples: &'a [Frame],
    /// Everything but scratch space, by address.
    zones: Vec<(Range<u64>, Zone)>,
    scratch: SharedMemory,
    /// For each pass.
    outputs: Vec<SharedMemory>,
}

fn extent(region: &Region) -> Range<u64> {
    region.address..region.address.saturating_add(region.bytes() as u64)
}

impl<'a> GlobalMemory<'a> {
    pub(crate) fn new(bundle: &'a Bundle, samples: &'a [Frame], passes: usize) -> Self {
        let mut zones = vec![(0..bundle.constants.len() as u64, Zone::Constants)];
        zones.extend(bundle.inputs.iter().map(extent).zip((0..).map(Zone::Input)));
        zones.extend(bundle.outputs.iter().map(|it| (extent(it), Zone::Output)));
        zones.sort_by_key(|(range, _)| range.end);
        Self {
            bundle,
            samples,
            zones,
            scratch: SharedMemory::default(),
            outputs: (0..passes).map(|_| SharedMemory::default()).collect(),
        }
    }

    /// Appends `bytes` from `address` to `into`.
    pub(crate) fn load(
        &mut self,
        address: u64,
        bytes: u64,
        by: Stamp,
        clock: &Clock,
        into: &mut Vec<u8>,
    ) -> Result<(), Violation> {
        let mut rest = self.range(address, bytes)?;
        while let Some((piece, zone)) = self.take_piece(&mut rest) {
            let within = |base: u64| (piece.start - base) as usize..(piece.end - base) as usize;
            match zone {
                Zone::Constants => into.extend_from_slice(&self.bundle.constants[within(0)]),
                Zone::Input(index) => {
                    let input = &self.samples[by.site.pass % self.samples.len()][index];
                    let values = &input[within(self.bundle.inputs[index].address)];
                    into.extend(values);
                }
                Zone::Output => self.outputs[by.site.pass].read(piece, by, clock, into)?,
                Zone::Scratch => self.scratch.read(piece, by, clock, into)?,
            }
        }
        Ok(())
    }

    pub(crate) fn store(
        &mut self,
        address: u64,
        bytes: &[u8],
        by: Stamp,
        clock: &Clock,
    ) -> Result<(), Violation> {
        let mut rest = self.range(address, bytes.len() as u64)?;
        while let Some((piece, zone)) = self.take_piece(&mut rest) {
            let memory = match zone {
                Zone::Output => &mut self.outputs[by.site.pass],
                Zone::Scratch => &mut self.scratch,
                Zone::Constants | Zone::Input(_) => {
                    let address = piece.start;
                    return Err(Violation::ReadOnly { address });
                }
            };
            let bytes = &bytes[(piece.start - address) as usize..(piece.end - address) as usize];
            memory.write(piece.start, bytes, by, clock)?;
        }
        Ok(())
    }

    /// What each pass stored.
    pub(crate) fn outputs(&self) -> Result<Vec<Frame>, ExecutionError> {
        let frame = |(pass, memory): (usize, &SharedMemory)| {
            let output = |region: &Region| {
                let missing = |address| ExecutionError::MissingOutput {
                    output: region.name.clone(),
                    pass,
                    offset: address - region.address,
                };
                memory.contents(extent(region)).map_err(missing)
            };
            self.bundle.outputs.iter().map(output).collect()
        };
        self.outputs.iter().enumerate().map(frame).collect()
    }

    fn range(&self, address: u64, bytes: u64) -> Result<Range<u64>, Violation> {
        let size = self.bundle.global_memory_bytes;
        match address.checked_add(bytes) {
            Some(end) if end <= size => Ok(address..end),
            _ => Err(Violation::OutOfRange {
                space: Space::Global,
                address: address.into(),
                bytes,
                size,
            }),
        }
    }

    /// Takes as much from the front of `rest` as lies in one zone.
    fn take_piece(&self, rest: &mut Range<u64>) -> Option<(Range<u64>, Zone)> {
        let next = self.zones.partition_point(|(it, _)| it.end <= rest.start);
        let (end, zone) = match self.zones.get(next) {
            Some((range, zone)) if range.start <= rest.start => (range.end, *zone),
            Some((range, _)) => (range.start, Zone::Scratch),
            None => (rest.end, Zone::Scratch),
        };
        let piece = rest.start..end.min(rest.end);
        rest.start = piece.end;
        (!piece.is_empty()).then_some((piece, zone))
    }
}
