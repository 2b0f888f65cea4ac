//! Puts tasks in one dependency order, in which cutting costs little traffic.
//!
//! Layers come by depth. Light work on a large value stays beside the heavy work that makes it
//! (a rescale, a pool) or else beside the work that uses it. Such a cluster is a unit, and a
//! schedule never cuts one.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use super::tasks::Draft;
use crate::kernel::CodeSummary;
use crate::layout::{Role, Tile};
use crate::quantise::network::{Network, NodeId, Op, ValueId};

/// When one task readies more strips of a node than this, as a mean over an image readies all its
/// rows, they are too many for one unit, and each leads its own.
const MOST_FOLLOWERS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Grouping {
    /// Each task leads a unit.
    Leads,
    /// A task joins the unit that completes its inputs.
    Follows,
    /// A task joins the first unit that needs it.
    Precedes,
}

/// Drafts by index. Those that no output depends on are left out.
pub(crate) struct Unit {
    /// The rank of the leader's node among nodes.
    pub rank: usize,
    pub leader: usize,
    pub members: Vec<usize>,
}

pub(crate) fn units(
    network: &Network,
    tiles: &[Tile],
    drafts: &[Draft],
    codes: &[CodeSummary],
) -> Vec<Unit> {
    let (groupings, depths) = groupings(network);
    let grouping = |draft: usize| groupings[drafts[draft].node.index()];
    let (mut writers, mut readers) = (vec![Vec::new(); tiles.len()], vec![Vec::new(); tiles.len()]);
    let useful = useful(tiles, codes);
    for &draft in &useful {
        codes[draft]
            .writes
            .iter()
            .for_each(|tile| writers[tile.index()].push(draft));
        codes[draft]
            .reads
            .iter()
            .for_each(|tile| readers[tile.index()].push(draft));
    }
    let predecessors = |draft: usize| {
        codes[draft]
            .reads
            .iter()
            .flat_map(|tile| &writers[tile.index()])
            .copied()
    };
    let finishes_sums = |draft: usize| {
        codes[draft]
            .reads
            .iter()
            .any(|it| tiles[it.index()].role == Role::Sum)
    };
    let mut awaited: Vec<usize> = (0..drafts.len())
        .map(|draft| predecessors(draft).count())
        .collect();

    let mut leaders: Vec<usize> = useful
        .into_iter()
        .filter(|&draft| grouping(draft) != Grouping::Precedes)
        .collect();
    leaders.sort_by_key(|&draft| depths[drafts[draft].node.index()]);
    let mut placed = vec![false; drafts.len()];
    let mut units: Vec<Unit> = Vec::new();
    for leader in leaders {
        if placed[leader] {
            continue;
        }
        // Drafts are in dependency order, so taking the lowest first respects it.
        let mut due: BinaryHeap<Reverse<usize>> =
            predecessors(leader).chain([leader]).map(Reverse).collect();
        let mut members = Vec::new();
        while let Some(Reverse(draft)) = due.pop() {
            if std::mem::replace(&mut placed[draft], true) {
                continue;
            }
            members.push(draft);
            let mut ready = Vec::new();
            for &reader in codes[draft]
                .writes
                .iter()
                .flat_map(|tile| &readers[tile.index()])
            {
                awaited[reader] -= 1;
                if awaited[reader] == 0 && grouping(reader) == Grouping::Follows {
                    ready.push(reader);
                }
            }
            ready.sort_unstable();
            for same in ready.chunk_by(|&a, &b| drafts[a].node == drafts[b].node) {
                let strips = BTreeSet::from_iter(same.iter().map(|&it| drafts[it].strip));
                if strips.len() <= MOST_FOLLOWERS || same.iter().any(|&it| finishes_sums(it)) {
                    due.extend(same.iter().copied().map(Reverse));
                }
            }
        }
        let rank = units.last().map_or(0, |last| {
            last.rank + usize::from(drafts[last.leader].node != drafts[leader].node)
        });
        units.push(Unit {
            rank,
            leader,
            members,
        });
    }
    units
}

fn useful(tiles: &[Tile], codes: &[CodeSummary]) -> Vec<usize> {
    let mut needed: Vec<bool> = tiles
        .iter()
        .map(|tile| matches!(tile.role, Role::Output { .. }))
        .collect();
    let mut useful = Vec::new();
    for (draft, code) in codes.iter().enumerate().rev() {
        if code.writes.iter().any(|tile| needed[tile.index()]) {
            code.reads
                .iter()
                .for_each(|tile| needed[tile.index()] = true);
            useful.push(draft);
        }
    }
    useful.reverse();
    useful
}

/// Each node's grouping, and the number of leading nodes on its longest path from an input.
fn groupings(network: &Network) -> (Vec<Grouping>, Vec<usize>) {
    let mut readers: Vec<Vec<NodeId>> = vec![Vec::new(); network.values.len()];
    for id in network.node_ids() {
        network.nodes[id]
            .inputs
            .iter()
            .for_each(|input| readers[input.source.index()].push(id));
    }
    let (mut groupings, mut depths): (Vec<Grouping>, Vec<usize>) = (Vec::new(), Vec::new());
    for node in &network.nodes {
        let depth = |value: &ValueId| {
            network.values[*value]
                .producer
                .map_or(0, |producer| depths[producer.index()])
        };
        let inputs = node.inputs.iter().map(|input| &input.source);
        let deepest = inputs.clone().map(depth).max().unwrap_or(0);
        let is_conv = |reader: &NodeId| network.conv(*reader).is_some();
        // A value that convolutions read must travel to them anyway.
        let stays = |value: &ValueId| {
            network.values[*value].producer.is_some() && !readers[value.index()].iter().any(is_conv)
        };
        let own_readers = &readers[node.output.index()];
        let grouping = match node.op {
            Op::Conv(_) => Grouping::Leads,
            // Each task needs all of the second operand, which had better be ready before.
            Op::MatMul if depth(&node.inputs[1].source) == deepest => Grouping::Leads,
            Op::Concat { .. } => Grouping::Follows,
            _ if own_readers.is_empty() => Grouping::Follows,
            _ if inputs
                .clone()
                .any(|input| depth(input) == deepest && stays(input)) =>
            {
                Grouping::Follows
            }
            _ if own_readers.iter().all(is_conv) => Grouping::Precedes,
            _ => Grouping::Leads,
        };
        groupings.push(grouping);
        depths.push(deepest + usize::from(grouping == Grouping::Leads));
    }
    (groupings, depths)
}
