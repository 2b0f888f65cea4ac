//! The IR after each pass that makes one, as text. Its form may change between releases.

use kiln_pim_model::graph::{self, Graph, View};

use crate::kernel::Kernel;
use crate::quantise::network::Op;
use crate::report::Winner;
use crate::tile::{Access, Task};

/// A segment has no imported graph of its own.
pub(crate) fn dumps(
    graph: Option<&Graph>,
    winner: &Winner,
) -> impl Iterator<Item = (&'static str, String)> {
    let dumps = [
        ("ir-quantise.txt", quantised(winner)),
        ("ir-tile.txt", tiled(winner)),
        ("ir-schedule.txt", scheduled(winner)),
        ("ir-realise.txt", realised(winner)),
    ];
    let first = graph.map(|graph| ("ir-import.txt", imported(graph)));
    first.into_iter().chain(dumps).map(|(name, lines)| {
        (
            name,
            lines.join(
                "
",
            ) + "
",
        )
    })
}

/// A value's number, and how it is read unless that is as it lies.
fn operand(number: usize, view: &View, shape: &[usize]) -> String {
    match view.is_identity(shape) {
        true => format!("%{number}"),
        false => format!(
            "%{number}{:?} by {:?} from {}",
            view.dims, view.strides, view.offset
        ),
    }
}

fn imported(graph: &Graph) -> Vec<String> {
    let line = |node: &graph::Node| {
        let detail = match &node.op {
            graph::Op::Conv(conv) => format!(" {:?} groups {}", conv.windows, conv.groups),
            graph::Op::Pool(_, windows) => format!(" {windows:?}"),
            graph::Op::Clip { min, max } => format!(" {min}..{max}"),
            graph::Op::Function(function) => format!(" {function:?}"),
            _ => String::new(),
        };
        let inputs = (node.inputs.iter())
            .map(|it| operand(it.source.index(), &it.view, graph.shape(it.source)));
        format!(
            "%{}: {:?} = {}{detail} of {}  # {}",
            node.output.index(),
            graph.shape(node.output),
            node.op.name(),
            Vec::from_iter(inputs).join(", "),
            node.name
        )
    };
    graph.nodes.iter().map(line).collect()
}

fn quantised(Winner { network, .. }: &Winner) -> Vec<String> {
    let lines = network.nodes.iter().map(|node| {
        let value = &network.values[node.output];
        let detail = match &node.op {
            Op::Elementwise(program) if !program.steps.is_empty() => {
                format!(" in {} steps", program.steps.len())
            }
            _ => String::new(),
        };
        let inputs = (node.inputs.iter())
            .map(|it| operand(it.source.index(), &it.view, network.shape(it.source)));
        format!(
            "%{}: {:?} {:?} = {}{detail} of {}  # {}",
            node.output.index(),
            value.shape,
            value.element,
            node.op.name(),
            Vec::from_iter(inputs).join(", "),
            node.name
        )
    });
    lines.collect()
}

fn tiled(
    Winner {
        schedule, network, ..
    }: &Winner,
) -> Vec<String> {
    let tiling = &schedule.tiling;
    let parts = tiling.parts.iter().enumerate().map(|(index, part)| {
        let (block, outputs) = (&part.block, part.outputs.iter().map(|(_, channels)| channels).collect::<Vec<_>>());
        format!(
            "part {index}: block {}x{}x{} in {}x{} steps, chunks {:?}, outputs {outputs:?}, groups {:?}  # {}",
            block.rows.positions.len(), block.columns.positions.len(), block.depth, block.rows.steps, block.columns.steps,
            part.chunk_range, part.groups, network.nodes[part.outputs[0].0].name,
        )
    });
    let tiles = tiling
        .layout
        .tiles
        .iter()
        .enumerate()
        .map(|(index, tile)| format!("tile {index}: {} bytes, {:?}", tile.bytes, tile.role));
    let task = |(index, task): (usize, &Task)| {
        let numbers = |accesses: &[Access]| {
            accesses
                .iter()
                .map(|access| access.tile.index())
                .collect::<Vec<_>>()
        };
        let node = &network.nodes[task.node];
        let work = match &task.kernel {
            Kernel::Crossbar {
                part,
                image,
                rows,
                columns,
            } => format!(
                "part {} image {image} steps {rows:?} x {columns:?}",
                part.index()
            ),
            Kernel::Vector { extent, .. } => format!("{} {extent:?}", node.op.name()),
        };
        format!(
            "task {index}: {work}, {} cycles, reads {:?}, writes {:?}  # {}",
            task.cycles,
            numbers(&task.reads),
            numbers(&task.writes),
            node.name
        )
    };
    parts
        .chain(tiles)
        .chain(tiling.tasks.iter().enumerate().map(task))
        .collect()
}

fn scheduled(Winner { schedule, .. }: &Winner) -> Vec<String> {
    let mut lines = Vec::new();
    for (index, stage) in schedule.stages.iter().enumerate() {
        lines.push(format!(
            "stage {index}: {} cores, {:?}, {} cycles, hands on {} tiles",
            stage.cores,
            stage.routes,
            stage.makespan,
            stage.keepers.len()
        ));
        lines.extend(stage.placements.iter().map(|it| {
            format!(
                "  {}..{}: task {} on core {}",
                it.starts,
                it.ends,
                it.task.index(),
                it.core
            )
        }));
    }
    lines
}

fn realised(Winner { realised, .. }: &Winner) -> Vec<String> {
    let mut lines = Vec::new();
    for (index, core) in realised.cores.iter().enumerate() {
        lines.push(format!(
            "core {index}, placed at {}: at most {} bytes live",
            core.id.0, core.peak_bytes
        ));
        lines.extend(core.steps.iter().map(|step| format!("  {step:?}")));
    }
    lines
}
