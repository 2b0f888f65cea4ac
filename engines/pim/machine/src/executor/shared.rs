//! Memory that several cores read and write, with a check that the program orders their accesses.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use super::clock::{Clock, Stamp};
use super::{Space, Violation};

/// Holds only what has been written, as disjoint spans by their first address.
#[derive(Default)]
pub(crate) struct SharedMemory(BTreeMap<u64, ByteRun>);

/// Bytes that have the same history.
#[derive(Clone)]
struct ByteRun {
    end: u64,
    /// All that the store wrote, from address `origin`.
    data: Rc<[u8]>,
    origin: u64,
    write: Stamp,
    /// The reads since, less those that a later one is known to follow.
    reads: Vec<Stamp>,
}

impl ByteRun {
    fn bytes(&self, start: u64) -> &[u8] {
        &self.data[(start - self.origin) as usize..(self.end - self.origin) as usize]
    }
}

impl SharedMemory {
    /// Appends the bytes in `range` to `into`.
    pub(crate) fn read(
        &mut self,
        range: Range<u64>,
        reader: Stamp,
        clock: &Clock,
        into: &mut Vec<u8>,
    ) -> Result<(), Violation> {
        self.isolate(&range);
        let mut next = range.start;
        for (&start, span) in self.0.range_mut(range.clone()) {
            if start != next {
                break;
            }
            check_order(&span.write, clock, start)?;
            span.reads.retain(|read| !clock.follows(read));
            span.reads.push(reader);
            into.extend_from_slice(span.bytes(start));
            next = span.end;
        }
        if next < range.end {
            let (space, address) = (Space::Global, next);
            return Err(Violation::Unwritten { space, address });
        }
        Ok(())
    }

    pub(crate) fn write(
        &mut self,
        address: u64,
        bytes: &[u8],
        writer: Stamp,
        clock: &Clock,
    ) -> Result<(), Violation> {
        let range = address..address + bytes.len() as u64;
        self.isolate(&range);
        for (start, old) in self.0.extract_if(range.clone(), |_, _| true) {
            for earlier in old.reads.iter().chain([&old.write]) {
                check_order(earlier, clock, start)?;
            }
        }
        let span = ByteRun {
            end: range.end,
            data: bytes.into(),
            origin: address,
            write: writer,
            reads: Vec::new(),
        };
        self.0.insert(address, span);
        Ok(())
    }

    /// What the host finds in `range` once the cores have stopped, or the first unwritten address.
    /// No span may cross the range's ends.
    pub(crate) fn contents(&self, range: Range<u64>) -> Result<Vec<u8>, u64> {
        let mut bytes = Vec::new();
        let mut next = range.start;
        while next < range.end {
            let span = self.0.get(&next).ok_or(next)?;
            bytes.extend(span.bytes(next));
            next = span.end;
        }
        Ok(bytes)
    }

    /// Splits spans so that each lies wholly inside or outside `range`.
    fn isolate(&mut self, range: &Range<u64>) {
        for cut in [range.start, range.end] {
            if let Some((_, span)) = self.0.range_mut(..cut).next_back()
                && span.end > cut
            {
                let tail = span.clone();
                span.end = cut;
                self.0.insert(cut, tail);
            }
        }
    }
}

fn check_order(earlier: &Stamp, clock: &Clock, address: u64) -> Result<(), Violation> {
    if clock.follows(earlier) {
        return Ok(());
    }
    let other = earlier.site;
    Err(Violation::Race { address, other })
}
