//! The IR after each pass that makes one, as text. Its form may change between releases.

use kiln_pim_model::graph::{self, Graph, Shape};

use crate::kernel::Kernel;
use crate::report::Winner;
use crate::tile::{Access, Task};

pub(crate) fn dumps(graph: &Graph, winner: &Winner) -> [(&'static str, String); 5] {
    let dumps = [
        ("ir-import.txt", imported(graph)),
        ("ir-quantise.txt", quantised(winner)),
        ("ir-tile.txt", tiled(winner)),
        ("ir-schedule.txt", scheduled(winner)),
        ("ir-realise.txt", realised(winner)),
    ];
    dumps.map(|(name, lines)| (name, lines.join("\n") + "\n"))
}

fn extent(shape: Shape) -> String {
    format!("{}x{}x{}", shape.height, shape.width, shape.channels)
}

fn imported(graph: &Graph) -> Vec<String> {
    let line = |node: &graph::Node| {
        let op = match &node.op {
            graph::Op::Conv(conv) => format!(
                "Conv {:?} {:?} groups {}",
                conv.rows, conv.columns, conv.groups
            ),
            graph::Op::AveragePool { rows, columns, .. } => {
                format!("AveragePool {rows:?} {columns:?}")
            }
            graph::Op::Linear { .. } => "Linear".to_owned(),
            graph::Op::Rearrange(_) => "Rearrange".to_owned(),
            small => format!("{small:?}"),
        };
        let inputs: Vec<_> = node.inputs.iter().map(|input| input.index()).collect();
        format!(
            "tensor {}: {} = {op} of {inputs:?}  # {}",
            node.output.index(),
            extent(graph.shape(node.output)),
            node.name
        )
    };
    graph.nodes.iter().map(line).collect()
}

fn quantised(Winner { network, .. }: &Winner) -> Vec<String> {
    let lines = network.nodes.iter().map(|node| {
        let (value, inputs) = (
            &network.values[node.output],
            node.inputs
                .iter()
                .map(|input| input.index())
                .collect::<Vec<_>>(),
        );
        format!(
            "value {}: {} {:?} = {} of {inputs:?}  # {}",
            node.output.index(),
            extent(value.shape),
            value.element,
            node.op.name(),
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
                rows,
                columns,
            } => format!("part {} steps {rows:?} x {columns:?}", part.index()),
            Kernel::Vector { patch, .. } => format!(
                "{} rows {:?} channels {:?}",
                node.op.name(),
                patch.rows,
                patch.channels
            ),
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
