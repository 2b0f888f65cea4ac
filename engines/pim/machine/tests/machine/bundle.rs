//! Bundles on disk, and the host's side of their regions.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use kiln_pim_machine::bundle::{
    Bundle, FILES, FinalOperation, FinalStep, LAYOUT_FILE, MEMORY_FILE, PROGRAM_FILE, Region,
    WEIGHTS_FILE,
};

use crate::assembly::{COLUMNS, ROWS, bundle, program_json, region};

fn example() -> Bundle {
    let mut example = bundle(&["mvmul mbiw=8", "lldi len=1", "lmv len=2 size=2"]);
    example.program.cores[2].core.0 = 7;
    Arc::make_mut(&mut example.matrices[1][0]).weights.reverse();
    example.interface.outputs[0].steps =
        vec![FinalStep::over(&[1, 64], 1..2, FinalOperation::Softmax)];
    example.interface.prefix = Some(Arc::from(*b"an ONNX model"));
    example.outputs[0].scales = vec![1.0e-9 / 3.0];
    example
}

fn written(bundle: &Bundle) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    bundle.write(folder.path()).unwrap();
    folder
}

#[test]
fn a_bundle_reads_back_with_its_replicas_shared() {
    let folder = written(&example());
    let read = Bundle::read(folder.path()).unwrap();
    assert_eq!(read, example());
    assert!(Arc::ptr_eq(&read.matrices[0][0], &read.matrices[2][0]));
    let weights = fs::read(folder.path().join(WEIGHTS_FILE)).unwrap();
    assert_eq!(weights.len(), 2 * ROWS * COLUMNS);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), FILES.len());
}

#[test]
fn equal_bundles_give_equal_bytes_however_they_share_matrices() {
    let mut unshared = example();
    Arc::make_mut(&mut unshared.matrices[2][0]);
    let folders = [written(&example()), written(&unshared)];
    for name in FILES {
        let [a, b] = folders
            .each_ref()
            .map(|it| fs::read(it.path().join(name)).unwrap());
        assert_eq!(a, b, "{name}");
    }
}

#[test]
fn a_damaged_file_is_named() {
    let refusal = |name: &str, damage: &dyn Fn(&Path)| {
        let folder = written(&example());
        damage(&folder.path().join(name));
        let message = Bundle::read(folder.path()).unwrap_err().to_string();
        assert!(message.contains(name), "{message}");
        message
    };
    let halve = |file: &Path| {
        let bytes = fs::read(file).unwrap();
        fs::write(file, &bytes[..bytes.len() / 2]).unwrap();
    };
    for name in FILES {
        refusal(name, &|file| fs::remove_file(file).unwrap());
        refusal(name, &halve);
    }
    assert!(refusal(MEMORY_FILE, &halve).contains("32 bytes, but layout.json calls for 64"));
    for (old, new, words) in [
        (
            "\"version\": 2",
            "\"version\": 3",
            "this Kiln reads versions 1 to 2",
        ),
        ("\"core\": 7", "\"core\": 6", "not those of program.json.gz"),
        (
            "\"address\": 128",
            "\"address\": 127",
            "region `in` would run into region `out`",
        ),
        (
            "\"address\": 128",
            "\"address\": 961",
            "the end of global memory",
        ),
        ("\"extent\": 64", "\"extent\": 63", "output `out`"),
        ("0.1", "0.0", "positive scale"),
    ] {
        let edit = |file: &Path| {
            fs::write(file, fs::read_to_string(file).unwrap().replace(old, new)).unwrap();
        };
        assert!(refusal(LAYOUT_FILE, &edit).contains(words), "{words}");
    }
    let foreign = program_json(&["sld"], &[2]).to_string();
    assert!(refusal(PROGRAM_FILE, &|file| fs::write(file, &foreign).unwrap()).contains("`sld`"));
}

/// Two channels of 1 x 3 pixels.
fn planes() -> Region {
    Region {
        shape: vec![1, 2, 1, 3],
        strides: vec![6, 1, 6, 2],
        scale_shape: vec![1, 2, 1, 1],
        scales: vec![0.5, 2.0],
        offsets: vec![0.0, 100.0],
        ..region("planes", 0)
    }
}

#[test]
fn the_host_interleaves_channels_rounds_and_saturates() {
    let values = [1.0, -1.25, 99.0, 104.0, 105.0, -999.0];
    let stored = planes().quantise(&values);
    assert_eq!(stored, [2, 2, -3, 3, 127, -128]);
    assert_eq!(
        planes().dequantise(&stored),
        [1.0, -1.5, 63.5, 104.0, 106.0, -156.0]
    );

    let wide = Region {
        bits: 16,
        ..planes()
    };
    let (stored, bytes) = (wide.quantise(&values), wide.encode(&[198, -550]));
    assert_eq!(stored, [2, 2, -3, 3, 198, -550]);
    assert_eq!(
        (&*bytes, &*wide.decode(&bytes)),
        (&[198, 0, 218, 253][..], &[198, -550][..])
    );
}

/// What the host makes of an array of 2 x 3.
fn finished(axis: usize, operation: FinalOperation, values: [f32; 6]) -> Vec<f32> {
    let mut interface = example().interface;
    interface.outputs[0].steps = vec![FinalStep::over(&[2, 3], axis..axis + 1, operation)];
    interface.finish(&[values.to_vec()]).concat()
}

#[test]
fn softmax_covers_only_its_axis() {
    let softmax = |axis, powers: [f32; 6]| {
        let shares = finished(
            axis,
            FinalOperation::Softmax,
            powers.map(|it| it * 3_f32.ln()),
        );
        Vec::from_iter(shares.iter().map(|it| (it * 100.0).round()))
    };
    assert_eq!(
        softmax(0, [0.0, 2.0, 127.0, 1.0, 0.0, 127.0]),
        [25.0, 90.0, 50.0, 75.0, 10.0, 50.0]
    );
    assert_eq!(
        softmax(1, [0.0, 0.0, 1.0, 1.0, 0.0, 0.0]),
        [20.0, 20.0, 60.0, 60.0, 20.0, 20.0]
    );
}

#[test]
fn a_ranking_gives_values_or_places_and_breaks_ties_as_it_is_told() {
    let top = |k, largest, prefer_last, indices| {
        let operation = FinalOperation::Top {
            k,
            largest,
            prefer_last,
            indices,
        };
        finished(1, operation, [5.0, 9.0, 9.0, 3.0, 1.0, 2.0])
    };
    assert_eq!(top(1, true, false, true), [1.0, 0.0]);
    assert_eq!(top(1, true, true, true), [2.0, 0.0]);
    assert_eq!(top(2, false, false, false), [5.0, 9.0, 1.0, 2.0]);
}
