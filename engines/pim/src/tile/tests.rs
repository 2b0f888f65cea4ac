use std::collections::BTreeSet;

use super::*;
use crate::fixture::Fixture;
use crate::layout::{Cuts, Role, elements};

#[test]
fn boxes_cover_a_tensor_once_and_each_element_has_a_place_of_its_own() {
    let Fixture { network, .. } = Fixture::new("masked_attention_layer");
    let (id, value) = (network.inputs[0].1, &network.values[network.inputs[0].1]);
    let thirds = |&size: &usize| crate::layout::pieces(0..size, size.div_ceil(3)).collect();
    let cuts = Cuts(value.shape.iter().map(thirds).collect());
    assert_eq!(
        cuts.extents().iter().map(|it| elements(it)).sum::<usize>(),
        value.elements()
    );

    let mut layout = Layout::default();
    layout.add(id, value, cuts, |_| Role::Plain);
    let mut places = BTreeSet::new();
    for element in 0..value.elements() {
        let (address, run) = layout.value(id).locate(element);
        let crate::layout::Place::Tile(tile) = address.place else {
            panic!("{address:?}")
        };
        assert!(address.offset < layout.tiles[tile].bytes && places.insert((tile, address.offset)));
        assert_eq!(
            layout.value(id).locate(element + run - 1).0,
            address + (run - 1) * value.element.bytes()
        );
    }
}

#[test]
fn a_tile_is_written_before_it_is_read_and_sums_have_one_reader() {
    for name in ["tiny", "masked_attention_layer", "lstm_layer"] {
        let tiling = Fixture::new(name).schedule().tiling;
        for (tile, Uses { writers, readers }) in tiling.layout.tiles.iter().zip(&tiling.uses) {
            assert!(
                readers.is_empty() || writers.last() < readers.first(),
                "{name}"
            );
            match tile.role {
                Role::Constant { .. } | Role::Input { .. } => assert!(writers.is_empty()),
                Role::Output { .. } => assert_eq!((writers.len(), readers.len()), (1, 0)),
                Role::Plain => assert_eq!(writers.len(), readers.len().min(1)),
                Role::Sum => assert!(readers.len() <= 1),
            }
        }
    }
}

#[test]
fn joining_channels_moves_no_data() {
    let fixture = Fixture::new("concat_channels");
    let is_join =
        |node: &crate::quantise::network::Node| node.op.name() == "concat" && node.inputs.len() > 1;
    assert!(fixture.network.nodes.iter().any(is_join));
    assert!(
        !fixture
            .schedule()
            .tiling
            .tasks
            .iter()
            .any(|task| is_join(&fixture.network.nodes[task.node]))
    );
}
