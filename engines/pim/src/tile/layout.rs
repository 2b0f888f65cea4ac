//! Cuts values into tiles: the buffers that tasks read and write, and that cores exchange.

use std::ops::Range;

use kiln_pim_model::graph::Shape;
use rustc_hash::FxHashMap;

use crate::id::id;
use crate::kernel::Address;
use crate::quantise::network::{Value, ValueId};

/// A value has at most this many bands of rows, which bounds the number of tasks.
pub(crate) const MOST_BANDS: usize = 256;

id!(TileId => Tile);

/// Some rows and channels of a value, at its full width.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Patch {
    pub rows: Range<usize>,
    pub channels: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Written whole by one task.
    Plain,
    /// Added to by any number of tasks, and read by one. Each core that adds keeps its own share,
    /// which starts at zero, and the reader's core adds the shares up.
    Sum,
    Constant {
        address: usize,
    },
    /// At `offset` in the region of input number `port`.
    Input {
        port: usize,
        offset: usize,
    },
    Output {
        port: usize,
        offset: usize,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Tile {
    pub bytes: usize,
    pub role: Role,
}

impl Tile {
    /// Whether any core can load it from global memory at any time.
    pub(crate) fn is_given(&self) -> bool {
        matches!(self.role, Role::Constant { .. } | Role::Input { .. })
    }
}

/// Some channels of a value. Its tiles have consecutive ids, one for each band of rows.
#[derive(Clone, Debug)]
struct Slice {
    channels: Range<usize>,
    first: TileId,
}

#[derive(Clone, Debug)]
pub(crate) struct ValueLayout {
    pub shape: Shape,
    pub element_bytes: usize,
    slices: Vec<Slice>,
}

impl ValueLayout {
    pub(crate) fn band_rows(shape: Shape) -> usize {
        shape.height.div_ceil(MOST_BANDS)
    }

    pub(crate) fn bands(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        pieces(0..self.shape.height, Self::band_rows(self.shape))
    }

    pub(crate) fn slices(&self) -> impl Iterator<Item = Range<usize>> {
        self.slices.iter().map(|slice| slice.channels.clone())
    }

    /// An element's address, and how many channels of its pixel lie from there on.
    pub(crate) fn locate(&self, y: usize, x: usize, channel: usize) -> (Address, usize) {
        let Slice { channels, first } = &self.slices[self
            .slices
            .partition_point(|slice| slice.channels.end <= channel)];
        let band = Self::band_rows(self.shape);
        let element = (y % band * self.shape.width + x) * channels.len() + channel - channels.start;
        (
            Address::of(TileId::new(first.index() + y / band)) + element * self.element_bytes,
            channels.end - channel,
        )
    }
}

#[derive(Default)]
pub(crate) struct Layout {
    pub tiles: Vec<Tile>,
    /// The start of global memory.
    pub constants: Vec<u8>,
    values: FxHashMap<ValueId, ValueLayout>,
    interned: FxHashMap<Vec<u8>, TileId>,
}

impl Layout {
    pub(crate) fn value(&self, value: ValueId) -> &ValueLayout {
        &self.values[&value]
    }

    /// Gives a value tiles of its own. `role` takes a tile's byte offset within its slice.
    pub(crate) fn add(
        &mut self,
        id: ValueId,
        value: &Value,
        slices: Vec<Range<usize>>,
        role: impl Fn(usize) -> Role,
    ) {
        let mut layout = ValueLayout {
            shape: value.shape,
            element_bytes: value.element.bytes(),
            slices: Vec::new(),
        };
        for channels in slices {
            let (first, row_bytes) = (
                TileId::new(self.tiles.len()),
                value.shape.width * channels.len() * layout.element_bytes,
            );
            let tile = |rows: Range<usize>| Tile {
                bytes: rows.len() * row_bytes,
                role: role(rows.start * row_bytes),
            };
            self.tiles.extend(layout.bands().map(tile));
            layout.slices.push(Slice { channels, first });
        }
        self.values.insert(id, layout);
    }

    /// Makes a value of the tiles of `inputs`, one after another along the channels.
    pub(crate) fn join(&mut self, id: ValueId, value: &Value, inputs: &[ValueId]) {
        let mut slices: Vec<Slice> = Vec::new();
        for slice in inputs.iter().flat_map(|input| &self.values[input].slices) {
            let start = slices.last().map_or(0, |last| last.channels.end);
            slices.push(Slice {
                channels: start..start + slice.channels.len(),
                first: slice.first,
            });
        }
        self.values.insert(
            id,
            ValueLayout {
                shape: value.shape,
                element_bytes: value.element.bytes(),
                slices,
            },
        );
    }

    pub(crate) fn constant(&mut self, bytes: Vec<u8>) -> TileId {
        *self.interned.entry(bytes).or_insert_with_key(|bytes| {
            self.tiles.push(Tile {
                bytes: bytes.len(),
                role: Role::Constant {
                    address: self.constants.len(),
                },
            });
            self.constants.extend(bytes);
            TileId::new(self.tiles.len() - 1)
        })
    }
}

/// `range` in pieces of `size`, of which the last may be shorter.
pub(crate) fn pieces(
    range: Range<usize>,
    size: usize,
) -> impl Iterator<Item = Range<usize>> + Clone {
    let end = range.end;
    range
        .step_by(size.max(1))
        .map(move |start| start..end.min(start + size.max(1)))
}
