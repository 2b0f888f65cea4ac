//! Files that are not whole models, weights in other files, and weights of other types.

use std::fs;
use std::path::{Path, PathBuf};

use kiln_pim_model::builder::Builder;
use kiln_pim_model::{ErrorKind, Limits, Model, cases, evaluate, external_files, import};

/// A protobuf field of under 128 bytes.
fn field(number: u8, content: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, content.len() as u8], content].concat()
}

/// `x * w`, where `w` is two elements of this ONNX type, given by the rest of a tensor's fields.
fn scaling_model(data_type: u8, data: &[u8]) -> Vec<u8> {
    let mut net = Builder::new("scaling", 13);
    let input = net.input("x", &[1, 2]);
    let output = net.apply("Mul", &[&input, "w"]);
    net.output(&output);
    // Protobuf merges a second graph field into the first.
    let tensor = [&[0x08, 2, 0x10, data_type], &*field(8, b"w"), data].concat();
    [net.finish().bytes(), &field(7, &field(5, &tensor))].concat()
}

fn factors(model: &Model) -> Vec<f32> {
    let graph = model.import(&Limits::default()).unwrap();
    evaluate(&graph, &[vec![1.0; 2]]).swap_remove(1)
}

/// Writes `net/model.onnx`, whose weights are at offset 3 of `location`, and `net/data/w.bin`.
fn with_external_data(root: &Path, location: &str) -> PathBuf {
    let entry = |key: &str, value: &str| {
        field(
            13,
            &[field(1, key.as_bytes()), field(2, value.as_bytes())].concat(),
        )
    };
    let data = [
        entry("location", location),
        entry("offset", "3"),
        vec![14 << 3, 1],
    ]
    .concat();
    fs::create_dir_all(root.join("net/data")).unwrap();
    let weights = [1.5_f32, -2.0].map(f32::to_le_bytes).concat();
    fs::write(root.join("net/data/w.bin"), [b"pad", &*weights].concat()).unwrap();
    fs::write(root.join("net/model.onnx"), scaling_model(1, &data)).unwrap();
    root.join("net/model.onnx")
}

#[test]
fn weights_may_be_raw_or_listed_in_any_float_type() {
    let raw = |bytes: &[u8]| field(9, bytes);
    for (data_type, data) in [
        (1, field(4, &[1.5_f32, -2.0].map(f32::to_le_bytes).concat())),
        (10, raw(&[0x00, 0x3e, 0x00, 0xc0])),
        (10, field(5, &[0x80, 0x7c, 0x80, 0x80, 0x03])),
        (16, raw(&[0xc0, 0x3f, 0x00, 0xc0])),
        (11, raw(&[1.5_f64, -2.0].map(f64::to_le_bytes).concat())),
    ] {
        let model = Model::from_bytes("typed", scaling_model(data_type, &data));
        assert_eq!(factors(&model), [1.5, -2.0], "{data_type}");
    }
    let strings = Model::from_bytes("typed", scaling_model(8, &[])).import(&Limits::default());
    assert!(strings.unwrap_err().message.contains("element type string"));
}

#[test]
fn external_data_is_listed_read_and_counted() {
    let root = tempfile::tempdir().unwrap();
    let path = with_external_data(root.path(), "./data/w.bin");
    let limits = Limits::default();
    assert_eq!(
        external_files(&path, &limits).unwrap(),
        [Path::new("data/w.bin")]
    );
    let model = Model::open(&path, &limits).unwrap();
    assert_eq!(factors(&model), [1.5, -2.0]);

    let model_bytes = model.bytes().len() as u64 + 10;
    let tight = import(
        &path,
        &Limits {
            model_bytes,
            ..limits
        },
    );
    assert_eq!(tight.unwrap_err().kind, ErrorKind::Limit);
    fs::write(root.path().join("net/data/w.bin"), [0; 10]).unwrap();
    assert_eq!(
        import(&path, &limits).unwrap_err().kind,
        ErrorKind::Truncated
    );
    fs::remove_file(root.path().join("net/data/w.bin")).unwrap();
    let missing = external_files(&path, &limits).unwrap_err();
    assert!(
        missing.message.contains("`data/w.bin` cannot be read"),
        "{missing}"
    );
}

#[test]
fn external_data_stays_within_the_models_folder() {
    let root = tempfile::tempdir().unwrap();
    let outside = root.path().join("other.bin");
    fs::write(&outside, [0; 11]).unwrap();
    with_external_data(root.path(), "");
    std::os::unix::fs::symlink(&outside, root.path().join("net/link.bin")).unwrap();
    for location in ["../other.bin", "data/../../other.bin", "/w.bin", "link.bin"] {
        let path = with_external_data(root.path(), location);
        let limits = Limits::default();
        for error in [
            import(&path, &limits).unwrap_err(),
            external_files(&path, &limits).unwrap_err(),
        ] {
            assert!(
                error.message.contains("leads outside the model's folder"),
                "{error}"
            );
        }
    }
}

#[test]
fn a_model_in_the_hugging_face_cache_has_its_files_among_the_blobs() {
    let root = tempfile::tempdir().unwrap();
    let repository = root.path().join("models--team--net");
    let [blobs, snapshot] = ["blobs", "snapshots/abc/onnx"].map(|it| repository.join(it));
    with_external_data(root.path(), "model.onnx_data");
    [&blobs, &snapshot]
        .iter()
        .for_each(|folder| fs::create_dir_all(folder).unwrap());
    for (file, blob, name) in [
        ("model.onnx", "11", "model.onnx"),
        ("data/w.bin", "22", "model.onnx_data"),
    ] {
        fs::rename(root.path().join("net").join(file), blobs.join(blob)).unwrap();
        std::os::unix::fs::symlink(format!("../../../blobs/{blob}"), snapshot.join(name)).unwrap();
    }
    let model = Model::open(&snapshot.join("model.onnx"), &Limits::default()).unwrap();
    assert_eq!(factors(&model), [1.5, -2.0]);
}

#[test]
fn a_model_cut_anywhere_is_called_truncated() {
    let model = cases::named("gemm").unwrap();
    for end in 2..model.bytes().len() {
        let cut = Model::from_bytes("cut", model.bytes()[..end].to_vec());
        let error = cut.import(&Limits::default()).unwrap_err();
        assert!(error.message.contains("truncated"), "{end}: {error}");
    }
}

#[test]
fn other_files_are_told_apart() {
    for (bytes, words) in [
        (&b""[..], "it is empty"),
        (
            b"version https://git-lfs.github.com/spec/v1\n",
            "git lfs pull",
        ),
        (b"PK\x03\x04\x00\x00", "checkpoint"),
        (b"<!DOCTYPE html>", "web page"),
        (b"{\"chip_config\": {}}", "export the network to ONNX"),
    ] {
        let error = Model::from_bytes("m.onnx", bytes.to_vec())
            .import(&Limits::default())
            .unwrap_err();
        assert_eq!(error.kind, ErrorKind::NotOnnx);
        assert!(
            error
                .to_string()
                .starts_with("m.onnx: the file is not an ONNX model")
        );
        assert!(error.message.contains(words), "{error}");
    }
    let folder = tempfile::tempdir().unwrap();
    for path in [folder.path(), &folder.path().join("absent.onnx")] {
        assert_eq!(
            import(path, &Limits::default()).unwrap_err().kind,
            ErrorKind::Unreadable
        );
    }
}
