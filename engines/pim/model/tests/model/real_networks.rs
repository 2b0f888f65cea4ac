//! Networks as PyTorch exports them, against tract and against ONNX Runtime's saved outputs.

use std::path::{Path, PathBuf};

use kiln_pim_model::{Limits, Model, evaluate};

use crate::against_tract::{assert_close, check};

fn floats(path: &Path) -> Vec<f32> {
    let file = std::io::BufReader::new(std::fs::File::open(path).unwrap());
    npyz::NpyFile::new(file).unwrap().into_vec().unwrap()
}

#[test]
fn four_networks_give_onnx_runtimes_logits_on_every_photograph() {
    let data =
        std::env::var_os("KILN_TEST_DATA").expect("KILN_TEST_DATA must name the data folder");
    let folder = PathBuf::from(data).join("models");
    let photos = floats(&folder.join("photos.npy"));
    for name in ["resnet18", "squeezenet1_1", "googlenet", "mobilenet_v2"] {
        let model = Model::open(&folder.join(format!("{name}.onnx")), &Limits::default()).unwrap();
        check(&model);
        let graph = model.import(&Limits::default()).unwrap();
        let logits = photos
            .chunks(graph.inputs[0].view.elements())
            .flat_map(|photo| {
                let tensors = evaluate(&graph, &graph.feed(&vec![photo.to_vec()]).unwrap());
                graph.results(&tensors).concat()
            });
        let truth = floats(&folder.join(format!("{name}.logits.npy")));
        assert_close(&Vec::from_iter(logits), &truth, name);
    }
}
