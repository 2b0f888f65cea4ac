//! Sample files as NumPy saves them. The bytes here are put together from the format's definition.

use std::fs;
use std::io::{Cursor, Write};

use kiln_pim_machine::samples::{self, DEFAULT_MAX_BYTES, Element, Port, Sample, SampleProblem};
use zip::write::SimpleFileOptions;

pub(crate) const IMAGE: Port = Port {
    name: "image",
    shape: &[1, 2, 3],
    element: Element::Float,
};
pub(crate) const GAIN: Port = Port {
    name: "gain",
    shape: &[1, 1],
    element: Element::Float,
};

pub(crate) fn npy(
    descr: &str,
    fortran: &str,
    shape: &str,
    data: impl IntoIterator<Item = u8>,
) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}, }}");
    let mut bytes = b"\x93NUMPY\x01\x00\x76\x00".to_vec();
    bytes.extend(format!("{header:117}\n").bytes().chain(data));
    bytes
}

/// float32 values from 0 up.
pub(crate) fn counting(shape: &str, count: u8) -> Vec<u8> {
    npy(
        "'<f4'",
        "False",
        shape,
        (0..count).flat_map(|it| f32::from(it).to_le_bytes()),
    )
}

pub(crate) fn npz(arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::DEFAULT.compression_method(zip::CompressionMethod::Deflated);
    for (name, bytes) in arrays {
        archive.start_file(*name, options).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn read_within(bytes: &[u8], ports: &[Port], limit: u64) -> Result<Vec<Sample>, SampleProblem> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    samples::read(file.path(), ports, limit).map_err(|error| error.problem)
}

fn read(bytes: &[u8], ports: &[Port]) -> Result<Vec<Sample>, SampleProblem> {
    read_within(bytes, ports, DEFAULT_MAX_BYTES)
}

fn images(count: u8) -> Vec<Sample> {
    let image = |n| vec![Vec::from_iter((6 * n..6 * n + 6).map(f32::from))];
    (0..count).map(image).collect()
}

#[test]
fn every_float_type_order_and_batch_form_gives_the_same_samples() {
    let fortran = [0_u8, 6, 3, 9, 1, 7, 4, 10, 2, 8, 5, 11].map(|it| f32::from(it).to_le_bytes());
    let halves = [0, 0x3c00, 0x4000, 0x4200, 0x4400, 0x4500].map(u16::to_le_bytes);
    let doubles = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0].map(f64::to_be_bytes);
    for (bytes, count) in [
        (counting("(2, 2, 3)", 12), 2),
        (counting("(2, 1, 2, 3)", 12), 2),
        (counting("(1, 2, 3)", 6), 1),
        (counting("(2, 3)", 6), 1),
        (npy("'<f4'", "True", "(2, 2, 3)", fortran.concat()), 2),
        (npy("'<f2'", "False", "(2, 3)", halves.concat()), 1),
        (npy("'>f8'", "False", "(2, 3)", doubles.concat()), 1),
        (npz(&[("x.npy", counting("(2, 2, 3)", 12))]), 2),
    ] {
        assert_eq!(read(&bytes, &[IMAGE]).unwrap(), images(count));
    }
}

#[test]
fn several_inputs_are_found_by_name_or_by_position() {
    let mut expected = images(2);
    expected[0].push(vec![0.0]);
    expected[1].push(vec![1.0]);
    for [image, gain] in [["image.npy", "gain.npy"], ["arr_0.npy", "arr_1.npy"]] {
        let bytes = npz(&[
            (gain, counting("(2, 1)", 2)),
            (image, counting("(2, 2, 3)", 12)),
        ]);
        assert_eq!(read(&bytes, &[IMAGE, GAIN]).unwrap(), expected);
    }
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    let with = |value: f64| {
        [[0.0; 7].as_slice(), &[value; 5]]
            .concat()
            .into_iter()
            .flat_map(f64::to_le_bytes)
    };
    for (bytes, words) in [
        (
            counting("(2, 7)", 14),
            "shape [2, 7], but input `image` needs [samples, 2, 3]",
        ),
        (counting("(4, 3, 2)", 24), "numpy.transpose"),
        (counting("(0, 2, 3)", 0), "at least one sample"),
        (counting("(3, 2, 3)", 17), "truncated"),
        (counting("(99999999999, 99999999999, 3)", 0), "damaged"),
        (counting("(999999999, 2, 3)", 0), "over the limit"),
        (
            npy("'|u1'", "False", "(2, 3)", [0; 6]),
            "holds uint8; normalise it",
        ),
        (npy("'|O'", "False", "(2, 3)", [0; 6]), "save it as float32"),
        (npy("[('a', '<f4')]", "False", "(2, 3)", [0; 24]), "records"),
        (
            npy("'<f8'", "False", "(2, 2, 3)", with(f64::NAN)),
            "element 1 of sample 1 is NaN",
        ),
        (npy("'<f8'", "False", "(2, 2, 3)", with(1e300)), "is inf"),
        (b"0.5,0.25\n".to_vec(), "not a NumPy file"),
        (npz(&[("model/data.pkl", Vec::new())]), "PyTorch"),
    ] {
        let problem = read(&bytes, &[IMAGE]).unwrap_err().to_string();
        assert!(problem.contains(words), "{problem}");
    }
    let pair = |name, gains| npz(&[("image.npy", counting("(2, 3)", 6)), (name, gains)]);
    for (bytes, words) in [
        (
            counting("(2, 3)", 6),
            "numpy.savez with the names `image`, `gain`",
        ),
        (
            pair("Gain.npy", counting("(1,)", 1)),
            "no array for input `gain`, only `image`, `Gain`",
        ),
        (
            pair("gain.npy", counting("(2, 1)", 2)),
            "1 samples of `image` but 2 of `gain`",
        ),
        (
            pair("gain.npy", counting("(2, 2)", 4)),
            "in `gain`, the array has the shape",
        ),
    ] {
        let problem = read(&bytes, &[IMAGE, GAIN]).unwrap_err().to_string();
        assert!(problem.contains(words), "{problem}");
    }
    let both = pair("gain.npy", counting("(1,)", 1));
    assert!(read_within(&both, &[IMAGE, GAIN], 28).is_ok());
    assert!(read_within(&both, &[IMAGE, GAIN], 27).is_err());
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let array = counting("(2, 3)", 6);
    for bytes in [npz(&[("image.npy", array.clone())]), array] {
        for end in 0..bytes.len() {
            assert!(read(&bytes[..end], &[IMAGE]).is_err(), "{end}");
        }
    }
}

#[test]
fn outputs_are_written_with_a_row_for_each_sample() {
    let file = tempfile::NamedTempFile::new().unwrap();
    samples::write(file.path(), &[IMAGE], &images(2)).unwrap();
    let bytes = fs::read(&file).unwrap();
    assert!(String::from_utf8_lossy(&bytes).contains("'shape': (2, 2, 3"));
    assert!(bytes.ends_with(&counting("", 12)[128..]));

    let pairs = vec![vec![vec![0.5; 6], vec![-2.0]]; 3];
    samples::write(file.path(), &[IMAGE, GAIN], &pairs).unwrap();
    assert_eq!(
        read(&fs::read(&file).unwrap(), &[IMAGE, GAIN]).unwrap(),
        pairs
    );
    assert!(samples::write(file.path(), &[IMAGE], &pairs).is_err());
}
