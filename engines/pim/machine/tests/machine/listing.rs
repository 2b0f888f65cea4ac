//! Program files: what is written for pimsim-nn, and all the forms that it reads.

use std::fs;
use std::io::Write;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use kiln_pim_machine::listing::{self, DEFAULT_MAX_BYTES, Listing, Quirk};
use serde_json::{Value, json};

use crate::assembly::{listing, program_json, read_listing, stream_json};

/// Every instruction, with every key that a simulator reads.
pub(crate) fn every_instruction() -> String {
    let vectors = "vvadd vvsub vvmul vvdmul vvmax vvsll vvsra vavg vrelu vtanh vsigm vmv vrsu vrsl";
    let vectors: String = vectors
        .split(' ')
        .map(|op| format!("{op} rd=1 rs1=2 rs2=3 len=4;"))
        .collect();
    format!(
        "sldi rd=1 imm=-2147483648; sadd rd=1 rs1=2 rs2=3; ssub rd=1 rs1=2 rs2=3;
         smul rd=1 rs1=2 rs2=3; saddi rd=1 rs1=2 imm=3; smuli rd=1 rs1=2 imm=3; setbw ibiw=8 obiw=32;
         mvmul rd=1 rs1=2 group=3 mbiw=8 relu=1; {vectors} ld rd=1 rs1=2 size=3; st rd=2 rs1=1 size=3;
         lldi rd=1 imm=255 len=3; lmv rd=1 rs1=2 len=3 size=3; send rd=1 rs1=1 core=2 size=3;
         recv rd=1 core=2 size=3; sync core=1 event_register=2; wait event_register=1 wait_value=2"
    )
}

fn gzip(listing: &Listing) -> Vec<u8> {
    let mut bytes = Vec::new();
    listing::write(&listing.program, &mut bytes).unwrap();
    bytes
}

#[test]
fn what_is_written_is_the_json_that_was_read() {
    // Long enough to be compressed in several pieces.
    let cores = [every_instruction(), "lldi rd=1 imm=2 len=3;".repeat(9000)];
    let read = listing(&cores, &[1, 4]);
    let bytes = gzip(&read);
    let written: Value = serde_json::from_reader(GzDecoder::new(&bytes[..])).unwrap();
    assert_eq!(written, program_json(&cores, &[1, 4]));
    assert_eq!(read_listing(bytes).unwrap(), read);
}

#[test]
fn other_compilers_habits_are_accepted() {
    let text = "\u{feff}{\"core2\": [{\"op\": \"mvmul\", \"relu\": true, \"mbiw\": 8.0, \"note\": [1], \"offset\": 4},\r\n
        {\"op\": \"lmv\", \"len\": 9, \"offset\": {\"offset_select\": 1, \"offset_value\": -6}}],
        \"core0\": null, \"core3\": [], \"config\": {\"core_cnt\": 3, \"adc_count\": 2}}";
    let read = read_listing(text).unwrap();
    let shown = Vec::from_iter(
        read.program.cores[1]
            .instructions
            .iter()
            .map(ToString::to_string),
    );
    assert_eq!(
        shown,
        [
            "mvmul rd=0 rs1=0 group=0 mbiw=8 relu=1",
            "lmv rd=0 rs1=0 len=9"
        ]
    );
    let quirk = Quirk {
        instruction: 1,
        offset_select: 1,
        offset_value: -6,
        size: Some(0),
        ..Quirk::default()
    };
    assert_eq!(read.quirks, [vec![], vec![quirk]]);
}

#[test]
fn instructions_for_a_core_beyond_the_count_are_refused() {
    let mut program = program_json(&["lldi", "lldi"], &[]);
    program["config"]["core_cnt"] = 1.into();
    let refusal = read_listing(program.to_string()).unwrap_err().to_string();
    assert!(refusal.contains("core 1 has instructions, but `core_cnt` is 1"));
}

#[test]
fn a_folder_is_read_with_binary_files_before_json_ones() {
    let folder = tempfile::tempdir().unwrap();
    let put = |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
    let read = || Listing::read(folder.path(), DEFAULT_MAX_BYTES);
    let refusal = || read().unwrap_err().to_string();
    assert!(refusal().contains("has no config.json"));

    let records: [([u8; 4], [i32; 4], &str); 8] = [
        ([1, 5, 0, 0], [-7, 0, 0, 0], "sldi rd=5 imm=-7"),
        ([8, 0, 0, 0], [0, 8, 16, 0], "setbw ibiw=8 obiw=16"),
        (
            [9, 1, 2, 0],
            [8, 1, 3, 0],
            "mvmul rd=1 rs1=2 mbiw=8 relu=1 group=3",
        ),
        (
            [24, 1, 2, 0],
            [3, 1, 4, 9],
            r#"vrsl rd=1 rs1=2 rs2=3 len=9 offset={"offset_select":1,"offset_value":4}"#,
        ),
        ([28, 1, 2, 0], [0, 0, 0, 9], "lmv rd=1 rs1=2 len=9"),
        ([29, 2, 2, 0], [1, 0, 0, 9], "send rs1=2 core=1 size=9"),
        (
            [31, 0, 0, 0],
            [0, 4, 2, 0],
            "wait event_register=4 wait_value=2",
        ),
        ([32, 0, 0, 0], [1, 4, 0, 0], "sync core=1 event_register=4"),
    ];
    let mut binary = b"PIMB\x01\0\0\0\x08\0\0\0".to_vec();
    for (head, operands, _) in records {
        binary.extend(
            head.into_iter()
                .chain(operands.into_iter().flat_map(i32::to_le_bytes)),
        );
    }
    let cores = [
        records.map(|record| record.2).join(";"),
        every_instruction(),
    ];
    put(
        "config.json",
        program_json(&cores, &[2])["config"].to_string().as_bytes(),
    );
    put("core_0.json", b"[]");
    put("core_0.pim", &binary);
    assert!(refusal().contains("core_1.json is missing"));
    put("core_1.json", stream_json(&cores[1]).to_string().as_bytes());
    assert_eq!(read().unwrap(), listing(&cores, &[2]));

    put("core_0.pim", &binary[..60]);
    assert!(refusal().contains("core_0.pim: the file is truncated: it holds 2 of its 8"));
}

#[test]
fn a_bad_program_is_refused_with_its_place() {
    let of = |text: &str| program_json(&[text], &[]).to_string().into_bytes();
    let packed = gzip(&listing(&[every_instruction()], &[]));
    for (bytes, words) in [
        (
            of("lldi; jump"),
            "core 0, instruction 1: `jump` is not an instruction",
        ),
        (of("nop"), "cannot run `nop`"),
        (of("ld rd=-1"), "`rd` is -1, which is out of range"),
        (of("ld offset=4"), "`offset_select` is not a number"),
        (of("ld size=null"), "`size` is not a number at line 1"),
        (of("ld")[..30].to_vec(), "truncated"),
        (
            packed[..packed.len() - 9].to_vec(),
            "gzip file is truncated",
        ),
        (b"{\"chip_config\": {}}".to_vec(), "not a pimsim-nn program"),
        (b"\xff\xfe{\0".to_vec(), "UTF-8"),
        (
            json!({"config": {"core_cnt": 0}, "core0": []})
                .to_string()
                .into(),
            "no instructions",
        ),
    ] {
        let message = read_listing(bytes).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn the_limit_is_on_the_expanded_size() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let packed = gzip(&listing(&["lldi;".repeat(1000)], &[]));
    assert!(packed.len() < 5000);
    fs::write(&file, packed).unwrap();
    let message = Listing::read(file.path(), 5000).unwrap_err().to_string();
    assert!(
        message.contains("over the limit of 5000 bytes"),
        "{message}"
    );
}

#[test]
fn a_program_that_is_measured_before_it_is_read_arrives_whole() {
    let (file, program) = (
        tempfile::NamedTempFile::new().unwrap(),
        listing(&["lldi;lldi"], &[]),
    );
    let packed = gzip(&program);
    let mut blanks = GzEncoder::new(Vec::new(), Compression::fast());
    blanks.write_all(&[b' '; 1 << 20]).unwrap();
    let blanks = blanks.finish().unwrap().repeat(65);
    fs::write(&file, [&blanks[..], &packed].concat()).unwrap();
    assert_eq!(gzip(&Listing::read(file.path(), 66 << 20).unwrap()), packed);
    let refusal = Listing::read(file.path(), 65 << 20).unwrap_err();
    assert!(
        refusal.to_string().contains("raise max_program"),
        "{refusal}"
    );
}

#[test]
fn the_limit_is_on_all_of_a_folders_files_together() {
    let folder = tempfile::tempdir().unwrap();
    let put = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    put("config.json", r#"{"core_cnt": 2}"#);
    for name in ["core_0.json", "core_1.json"] {
        put(name, &format!("{:100}", "[]"));
    }
    Listing::read(folder.path(), 215).unwrap();
    let refusal = Listing::read(folder.path(), 214).unwrap_err().to_string();
    assert!(refusal.contains("over the limit of 214 bytes"), "{refusal}");
}

#[test]
fn a_value_is_taken_as_pimsim_nn_takes_it() {
    let odd = r#"lldi len=512.9 imm=0.0204; sldi imm=4294967297 len="x" core=null; vrelu rs2=-1 len=true; saddi imm=-2.7"#;
    assert_eq!(
        listing(&[odd], &[]),
        listing(
            &["lldi len=512; sldi imm=1; vrelu len=1; saddi imm=-2"],
            &[]
        )
    );
}

#[test]
fn binary_files_hold_the_program_and_a_core_without_work() {
    let all = every_instruction();
    let without_scalars = Vec::from_iter(
        all.split(';')
            .filter(|it| !it.trim().starts_with('s') || !it.contains("rs2")),
    );
    let mut program = listing(&["lldi", "lldi", &without_scalars.join(";")], &[1, 4]).program;
    program.cores.remove(1);
    let folder = tempfile::tempdir().unwrap();
    listing::write_folder(&program, &folder.path().join("pim")).unwrap();
    let mut read = Listing::read(&folder.path().join("pim"), DEFAULT_MAX_BYTES)
        .unwrap()
        .program;
    assert!(read.cores.remove(1).instructions.is_empty());
    assert_eq!(read, program);
}
