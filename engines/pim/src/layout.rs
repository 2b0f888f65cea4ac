//! Cuts values into tiles: the buffers that tasks read and write, and that cores exchange.
//!
//! A value is cut along any of its axes, and each tile is one box of the grid that results. A tile
//! holds its elements in row-major order.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::id::id;
use crate::quantise::network::{Element, Value, ValueId};

/// An axis is cut into at most this many bands of rows, which bounds the number of tasks.
pub(crate) const MOST_BANDS: usize = 256;
/// Nor is a value cut into more bands than this over all its axes.
const MOST_BANDS_IN_ALL: usize = 4096;
/// A sequence is cut into at least this many bands, if each then has a row.
const FEWEST_SEQUENCE_BANDS: usize = 16;
/// Its bands have up to this many rows. Single rows would make tasks that are mostly overhead.
const SEQUENCE_BAND: usize = 8;

id!(TileId => Tile);

/// A range of each axis of a value.
pub(crate) type Extent = Vec<Range<usize>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Written whole by one task.
    Plain,
    /// Added to by any number of tasks, and read by one. Each core that adds keeps its own share,
    /// which starts at zero, and the reader's core adds the shares up.
    Sum,
    /// Global memory has `stored` bytes of it. If those are not all, the core unpacks them.
    Constant {
        address: usize,
        stored: usize,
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
pub(crate) struct Tile {
    pub bytes: usize,
    pub role: Role,
}

impl Tile {
    /// Whether any core can load it from global memory at any time.
    pub(crate) fn is_given(&self) -> bool {
        matches!(self.role, Role::Constant { .. } | Role::Input { .. })
    }

    /// What a load or store of it moves.
    pub(crate) fn stored_bytes(&self) -> usize {
        match self.role {
            Role::Constant { stored, .. } => stored,
            _ => self.bytes,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    Tile(TileId),
    /// Memory that a task has to itself while it runs.
    Scratch,
}

/// A byte of local memory, before the allocator has placed its buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub place: Place,
    pub offset: usize,
}

impl Address {
    pub(crate) fn of(tile: TileId) -> Self {
        Self {
            place: Place::Tile(tile),
            offset: 0,
        }
    }
}

impl std::ops::Add<usize> for Address {
    type Output = Self;

    fn add(self, bytes: usize) -> Self {
        Self {
            offset: self.offset + bytes,
            ..self
        }
    }
}

/// For each axis, the ranges that it is cut into.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Cuts(pub Vec<Vec<Range<usize>>>);

impl Cuts {
    /// Bands of whole rows, which lie one after another in the value. An image's bands have its
    /// full width.
    pub(crate) fn bands(shape: &[usize]) -> Self {
        let leading = &shape[..shape.len() - 1];
        let mut rows = match *leading {
            [_, height, width @ (2..)] => width * height.div_ceil(MOST_BANDS),
            _ => sequence_band(
                leading
                    .iter()
                    .rfind(|&&size| size > 1)
                    .copied()
                    .unwrap_or(1),
            ),
        };
        rows = rows.max(
            leading
                .iter()
                .product::<usize>()
                .div_ceil(MOST_BANDS_IN_ALL),
        );
        let mut cuts = vec![pieces(0..shape[leading.len()], usize::MAX).collect()];
        for &size in leading.iter().rev() {
            cuts.push(pieces(0..size, rows).collect());
            rows = (rows / size).max(1);
        }
        cuts.reverse();
        Self(cuts)
    }

    pub(crate) fn channels(&self) -> &[Range<usize>] {
        &self.0[self.0.len() - 1]
    }

    pub(crate) fn with_channels(mut self, slices: Vec<Range<usize>>) -> Self {
        self.0.splice(self.0.len() - 1.., [slices]);
        self
    }

    /// The most rows that a tile has.
    pub(crate) fn rows(&self) -> usize {
        let longest = |axis: &Vec<Range<usize>>| axis.iter().map(Range::len).max().unwrap_or(1);
        self.0[..self.0.len() - 1].iter().map(longest).product()
    }

    /// Cuts the channels further, into slices of at most `widest`.
    pub(crate) fn narrowed(self, widest: usize) -> Self {
        let even = |it: &Range<usize>| {
            pieces(
                it.clone(),
                it.len().div_ceil(it.len().div_ceil(widest.max(1))),
            )
        };
        let slices = self.channels().iter().flat_map(even).collect();
        self.with_channels(slices)
    }

    /// Every tile's box, in row-major order.
    pub(crate) fn extents(&self) -> Vec<Extent> {
        self.0.iter().fold(vec![Vec::new()], |outer, axis| {
            let within = |outer: Extent| {
                axis.iter()
                    .map(move |range| [&*outer, std::slice::from_ref(range)].concat())
            };
            outer.into_iter().flat_map(within).collect()
        })
    }
}

/// The rows in each band of a sequence of this length.
pub(crate) fn sequence_band(length: usize) -> usize {
    let usual = (length / FEWEST_SEQUENCE_BANDS).clamp(1, SEQUENCE_BAND);
    usual.max(length.div_ceil(MOST_BANDS))
}

#[derive(Clone, Debug)]
pub(crate) struct ValueLayout {
    pub shape: Vec<usize>,
    pub element: Element,
    pub cuts: Cuts,
    /// In the order of [`Cuts::extents`].
    tiles: Vec<TileId>,
    /// For each axis and index, which of the axis's ranges holds it.
    piece_at: Vec<Vec<u32>>,
}

impl ValueLayout {
    fn new(value: &Value, cuts: Cuts, tiles: Vec<TileId>) -> Self {
        let numbered = |axis: &Vec<Range<usize>>| {
            let runs = axis
                .iter()
                .zip(0..)
                .map(|(range, piece)| std::iter::repeat_n(piece, range.len()));
            runs.flatten().collect()
        };
        Self {
            shape: value.shape.clone(),
            element: value.element,
            piece_at: cuts.0.iter().map(numbered).collect(),
            cuts,
            tiles,
        }
    }

    /// The address of the element with this row-major number, and how many of the value's elements
    /// lie one after another from there.
    pub(crate) fn locate(&self, mut element: usize) -> (Address, usize) {
        let (mut tile, mut tiles_within) = (0, 1);
        let (mut offset, mut elements_within) = (0, 1);
        let (mut run, mut is_whole) = (1, true);
        for axis in (0..self.shape.len()).rev() {
            let (size, ranges) = (self.shape[axis], &self.cuts.0[axis]);
            if size == 1 {
                continue;
            }
            let index = element % size;
            element /= size;
            let piece = self.piece_at[axis][index] as usize;
            let range = &ranges[piece];
            if is_whole {
                run += (range.end - index - 1) * elements_within;
                is_whole = ranges.len() == 1;
            }
            tile += piece * tiles_within;
            tiles_within *= ranges.len();
            offset += (index - range.start) * elements_within;
            elements_within *= range.len();
        }
        (
            Address::of(self.tiles[tile]) + offset * self.element.bytes(),
            run,
        )
    }

    /// The address of the first element of a box.
    pub(crate) fn start(&self, extent: &[Range<usize>]) -> Address {
        self.locate(first_element(extent, &self.shape)).0
    }
}

fn first_element(extent: &[Range<usize>], shape: &[usize]) -> usize {
    extent
        .iter()
        .zip(shape)
        .fold(0, |outer, (range, size)| outer * size + range.start)
}

pub(crate) fn elements(extent: &[Range<usize>]) -> usize {
    extent.iter().map(Range::len).product()
}

/// A constant operand: a pattern, over and over for so many bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Repeated {
    pub pattern: Vec<u8>,
    pub bytes: usize,
}

#[derive(Default)]
pub(crate) struct Layout {
    pub tiles: Vec<Tile>,
    /// The start of global memory.
    pub constants: Vec<u8>,
    values: FxHashMap<ValueId, ValueLayout>,
    /// The constant tiles of which global memory has only the patterns.
    pub packed: FxHashMap<TileId, Vec<Repeated>>,
    interned: FxHashMap<Vec<Repeated>, TileId>,
}

impl Layout {
    pub(crate) fn value(&self, value: ValueId) -> &ValueLayout {
        &self.values[&value]
    }

    /// Gives a value tiles of its own. `role` takes the byte offset of a tile's first element.
    pub(crate) fn add(
        &mut self,
        id: ValueId,
        value: &Value,
        cuts: Cuts,
        role: impl Fn(usize) -> Role,
    ) {
        let (first, size) = (self.tiles.len(), value.element.bytes());
        self.tiles.extend(cuts.extents().iter().map(|extent| Tile {
            bytes: elements(extent) * size,
            role: role(first_element(extent, &value.shape) * size),
        }));
        let tiles = (first..self.tiles.len()).map(TileId::new).collect();
        self.values.insert(id, ValueLayout::new(value, cuts, tiles));
    }

    /// Makes a value of the tiles of `inputs`, one after another along `axis`, if they are cut
    /// alike along the others.
    pub(crate) fn join(
        &mut self,
        id: ValueId,
        value: &Value,
        inputs: &[ValueId],
        axis: usize,
    ) -> bool {
        let parts = Vec::from_iter(inputs.iter().map(|input| &self.values[input]));
        let mut cuts = parts[0].cuts.clone();
        let is_alike = |part: &&ValueLayout| {
            (0..cuts.0.len()).all(|at| at == axis || part.cuts.0[at] == cuts.0[at])
        };
        if !parts.iter().all(is_alike) {
            return false;
        }
        cuts.0[axis].clear();
        for range in parts.iter().flat_map(|part| &part.cuts.0[axis]) {
            let start = cuts.0[axis].last().map_or(0, |last| last.end);
            cuts.0[axis].push(start..start + range.len());
        }
        let tiles = Vec::from_iter(parts.iter().map(|part| &*part.tiles));
        let tiles =
            kiln_pim_model::graph::concat(&tiles, cuts.0[..axis].iter().map(Vec::len).product());
        self.values.insert(id, ValueLayout::new(value, cuts, tiles));
        true
    }

    /// A tile with the operands end to end, if there are any.
    pub(crate) fn constant(&mut self, operands: Vec<Repeated>) -> Option<TileId> {
        let entry = self
            .interned
            .entry(Some(operands).filter(|it| !it.is_empty())?);
        Some(*entry.or_insert_with_key(|operands| {
            let (tile, address) = (TileId::new(self.tiles.len()), self.constants.len());
            let bytes = operands.iter().map(|it| it.bytes).sum();
            let packs = 2 * operands.iter().map(|it| it.pattern.len()).sum::<usize>() <= bytes;
            for Repeated { pattern, bytes } in operands {
                let stored = if packs { pattern.len() } else { *bytes };
                self.constants.extend(pattern.iter().cycle().take(stored));
            }
            self.packed.extend(packs.then(|| (tile, operands.clone())));
            let stored = self.constants.len() - address;
            self.tiles.push(Tile {
                bytes,
                role: Role::Constant { address, stored },
            });
            tile
        }))
    }
}

/// `range` in pieces of `size`, of which the last may be shorter.
pub(crate) fn pieces(
    range: Range<usize>,
    size: usize,
) -> impl Iterator<Item = Range<usize>> + Clone {
    let (end, size) = (range.end, size.max(1));
    range
        .step_by(size)
        .map(move |start| start..end.min(start.saturating_add(size)))
}
