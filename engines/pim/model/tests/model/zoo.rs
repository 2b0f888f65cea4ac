//! The built-in networks are the real architectures, and behave well enough to prove something.

use kiln_pim_model::graph::Op;
use kiln_pim_model::{Limits, evaluate, seeded_inputs, zoo};

fn rms(values: impl ExactSizeIterator<Item = f32>) -> f32 {
    let count = values.len() as f32;
    (values.map(|it| it * it).sum::<f32>() / count).sqrt()
}

#[test]
fn they_have_the_published_parameter_counts() {
    // torchvision's ResNet-18 has 4,800 more, as a batch norm has two for each channel.
    for (name, published) in [
        ("resnet18", 11_689_512 - 4800),
        ("squeezenet1_1", 1_235_496),
    ] {
        let graph = zoo::model(name)
            .unwrap()
            .import(&Limits::default())
            .unwrap();
        let parameters = graph.nodes.iter().map(|node| match &node.op {
            Op::Conv(conv) => conv.weights.len() + conv.bias.len(),
            _ => 0,
        });
        assert_eq!(parameters.sum::<usize>(), published, "{name}");
    }
    assert!(zoo::model("resnet19").is_none());
}

#[test]
fn activations_stay_near_one_and_depend_on_the_input() {
    for name in zoo::NAMES {
        let model = zoo::model(name).unwrap();
        assert!(model.bytes() == zoo::model(name).unwrap().bytes());
        let graph = model.import(&Limits::default()).unwrap();
        let [first, second] = [0, 1].map(|seed| evaluate(&graph, &seeded_inputs(&graph, seed)));
        let tensors = graph.tensors.iter().zip(&first).zip(&second);
        for ((tensor, a), b) in tensors.filter(|((tensor, _), _)| tensor.in_onnx.is_some()) {
            let size = rms(a.iter().copied());
            let change = rms(a.iter().zip(b).map(|(a, b)| a - b));
            assert!((0.2..5.0).contains(&size), "{name} {}: {size}", tensor.name);
            assert!(change > 0.2 * size, "{name} {}: {change}", tensor.name);
        }
    }
}
