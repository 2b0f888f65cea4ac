//! ONNX files of any content.

use kiln_pim_model::{Limits, Model, cases, evaluate, seeded_inputs};

use crate::invariants;

#[test]
fn onnx_models() {
    let limits = Limits {
        tensor_elements: 1 << 13,
        ..Limits::default()
    };
    let import = |bytes: &[u8]| Model::from_bytes("mutated", bytes.to_vec()).import(&limits);
    let samples = cases::all().into_iter().map(|case| case.bytes().to_vec());
    let samples = samples.filter(|bytes| bytes.len() < 5000 && import(bytes).is_ok());
    kiln_fuzz::check(&Vec::from_iter(samples), |bytes| {
        import(bytes).is_ok_and(|graph| {
            invariants::check(&graph);
            let values = evaluate(&graph, &seeded_inputs(&graph, 0));
            let sizes = graph.tensors.iter().map(|tensor| tensor.elements());
            assert!(values.iter().map(Vec::len).eq(sizes));
            true
        })
    });
}
