//! Runs the commands of `docs/tutorial.md`.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::rig::*;

const TUTORIAL: &str = include_str!("../../docs/tutorial.md");

#[tokio::test]
async fn the_tutorial_goes_from_an_exported_model_to_a_chip_by_trading_adc_bits_and_area_for_accuracy()
 {
    let farm = Farm::start().await;
    let _worker = farm.worker("").await;
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/digits");
    for name in [
        "digits.onnx",
        "chip.json",
        "small.json",
        "sweep.toml",
        "device.toml",
        "pcm.toml",
    ] {
        farm.write(name, fs::read(folder.join(name)).unwrap());
    }
    assert_contains(TUTORIAL, &farm.read("sweep.toml"));

    let mut said = String::new();
    for command in TUTORIAL.lines().filter_map(|line| line.strip_prefix("$ ")) {
        match command.split_once(' ').unwrap() {
            ("cd", "examples/digits") => {}
            ("python3", "samples.py") => {
                farm.python(include_str!("../../examples/digits/samples.py"))
            }
            ("kiln", line) => said += &farm.run(line).await.ok().stdout,
            _ => panic!("the tutorial has the unknown command {command}"),
        }
    }

    let json = |name| serde_json::from_str::<Value>(&farm.read(name)).unwrap();
    let number = |value: &Value| value.as_f64().unwrap();
    let table = json("sweep/sweep.json");
    let by_bits = &table["points"].as_array().unwrap()[..5];
    assert!(by_bits.is_sorted_by(|a, b| number(&a["area_mm2"]) < number(&b["area_mm2"])));
    assert!(number(&by_bits[0]["accuracy"]) + 0.1 < number(&by_bits[4]["accuracy"]));
    // ADCs whose ranges ignored the errors of earlier layers would leave 4 bits at chance.
    assert!(number(&by_bits[1]["accuracy"]) > 0.17);
    assert!(number(&by_bits[4]["accuracy"]) + 0.02 > number(&by_bits[4]["ideal_accuracy"]));

    let least = table["summary"]["smallest_chip"].as_str().unwrap();
    assert_contains(TUTORIAL, least);
    assert_contains(&said, least);
    let chip = table["chips"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["meets"] == true)
        .unwrap();
    let chosen = json("chosen/pipeline_selection.json");
    assert_eq!(chosen["area_mm2"], chip["area_mm2"]);
    assert_eq!(chosen["evaluation"]["top1"], chip["digits.onnx accuracy"]);
    assert_contains(
        farm.read(&format!("sweep/points/{}.html", chip["digits.onnx point"])),
        "adc_bits = ",
    );
    assert_eq!(
        json("pcm/pipeline_selection.json")["evaluation"]["seeds"],
        5
    );
}
