//! How segments run, and the figures that the instruction set has nothing to say about.

use std::num::NonZeroUsize;

use serde::Serialize;

use crate::error::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chips {
    /// The fewest that hold the model.
    Auto,
    Exactly(NonZeroUsize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SegmentOptions {
    /// Each gets a segment, and they form a pipeline. One by default.
    pub chips: Chips,
    /// One chip runs the segments in turn, and its crossbars are written anew for each.
    pub reload: Option<Reload>,
    pub link: Link,
}

/// What carries values from one segment to the next.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Link {
    /// In GB/s, which is bytes in a ns.
    pub bandwidth: f64,
    pub latency_ns: f64,
    pub pj_per_byte: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Reload {
    /// For one row of one crossbar. A core writes one row at a time, and all cores write at once.
    pub row_write_ns: f64,
    pub row_write_pj: f64,
    /// The samples that go through a segment before the next is written.
    pub batch: NonZeroUsize,
}

const ONE_CHIP: Chips = Chips::Exactly(NonZeroUsize::MIN);

impl Default for SegmentOptions {
    fn default() -> Self {
        Self {
            chips: ONE_CHIP,
            reload: None,
            link: Link::default(),
        }
    }
}

impl Default for Link {
    fn default() -> Self {
        Self {
            bandwidth: 16.0,
            latency_ns: 1000.0,
            pj_per_byte: 40.0,
        }
    }
}

impl Default for Reload {
    fn default() -> Self {
        Self {
            row_write_ns: 1000.0,
            row_write_pj: 1000.0,
            batch: NonZeroUsize::MIN,
        }
    }
}

impl SegmentOptions {
    pub fn are_wanted(&self) -> bool {
        self.chips != ONE_CHIP || self.reload.is_some()
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let (link, reload) = (self.link, self.reload.unwrap_or_default());
        let figures = [
            ("--link-latency-ns", link.latency_ns),
            ("--link-pj-per-byte", link.pj_per_byte),
            ("--row-write-ns", reload.row_write_ns),
            ("--row-write-pj", reload.row_write_pj),
        ];
        let problem = match figures
            .into_iter()
            .find(|(_, it)| !(it.is_finite() && *it >= 0.0))
        {
            Some((flag, figure)) => format!("{flag} is {figure}; make it a number from 0 up"),
            None if !(link.bandwidth.is_finite() && link.bandwidth > 0.0) => {
                format!(
                    "--link-bandwidth is {}; make it a number of GB/s above 0",
                    link.bandwidth
                )
            }
            None if self.chips != ONE_CHIP && self.reload.is_some() => {
                "--reload is for one chip; leave out --chips or --reload".into()
            }
            None if link != Link::default() && !self.are_wanted() => {
                "the link's figures are for segments; give --chips or --reload, or leave them out"
                    .into()
            }
            None => return Ok(()),
        };
        Err(Error::Option(problem))
    }
}
