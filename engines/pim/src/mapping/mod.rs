//! The convolution mapper: the ways to put a layer's weights on crossbars, and the choice among them.

mod block;
mod choose;
mod enumerate;
mod estimate;
mod latency;
mod layer;
mod part;

pub(crate) use block::Chunk;
pub(crate) use choose::{Choice, MappingGoal, MappingTable};
pub(crate) use estimate::{CrossbarMapping, Estimate};
pub(crate) use latency::LatencyGoal;
pub(crate) use layer::Layer;
pub(crate) use part::{Part, PartId};
