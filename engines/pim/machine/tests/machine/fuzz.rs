//! Targets, programs, bundles and samples of any content.

use std::fs;

use kiln_fuzz::{Folder, check, for_reader, reader_of};
use kiln_pim_machine::bundle::{Bundle, LAYOUT_FILE};
use kiln_pim_machine::listing::{self, Listing};
use kiln_pim_machine::samples;
use kiln_pim_machine::simulator::{Mode, Options, simulate_listing};
use kiln_pim_machine::target::{Target, TargetFile};

use crate::assembly::{bundle, chip, listing, program_json};
use crate::listing::every_instruction;
use crate::samples::{GAIN, IMAGE, counting, npy, npz};

const TALKERS: [&str; 2] = [
    "setbw ibiw=8 obiw=8; sldi rd=2 imm=64; ld rd=2 rs1=0 size=8; mvmul rd=2 rs1=2 group=0 mbiw=8;
     send rd=2 rs1=2 core=1 size=8; sync core=1 event_register=1",
    "setbw ibiw=8 obiw=8; recv rd=0 core=0 size=8; wait event_register=1 wait_value=1;
     vrelu rd=0 rs1=0 len=8; st rd=2 rs1=0 size=8",
];

fn times_sanely_if_at_all(listing: &Listing, target: &Target) {
    for mode in [Mode::OnePass, Mode::Repeat] {
        let options = Options {
            event_budget: 2000,
            ..Options::new(mode)
        };
        if let Ok(report) = simulate_listing(listing, target, &options) {
            assert!((0.0..f64::INFINITY).contains(&report.timing.ns()));
        }
    }
}

#[test]
fn targets() {
    let mut good = [format!("{:#}", chip().config_json()).into(), Vec::new()];
    chip().write_noc(&mut good[1]).unwrap();
    let samples = [for_reader(0, &good[0]), for_reader(1, &good[1])];
    let program = listing(&TALKERS, &[1]);
    let parse = |files: [&[u8]; 2]| {
        let [config, noc] = files.map(|bytes| TargetFile { name: "f", bytes });
        Target::parse(config, noc).map(|loaded| loaded.target)
    };
    check(&samples, |input| {
        let (which, content) = reader_of(input, 2);
        let mut files = good.each_ref().map(Vec::as_slice);
        files[usize::from(which)] = content;
        parse(files).is_ok_and(|target| {
            times_sanely_if_at_all(&program, &target);
            let config = target.config_json();
            let again = parse([config.to_string().as_bytes(), files[1]]).unwrap();
            assert_eq!(again.cores(), target.cores());
            true
        })
    });
}

#[test]
fn programs() {
    let (folder, target) = (Folder::default(), chip());
    bundle(&["mvmul mbiw=8", "lldi len=1"])
        .write(folder.path())
        .unwrap();
    let samples = [
        for_reader(0, program_json(&TALKERS, &[1]).to_string()),
        for_reader(0, program_json(&[every_instruction()], &[1]).to_string()),
        for_reader(1, fs::read(folder.path().join(LAYOUT_FILE)).unwrap()),
    ];
    let read = |bytes: &[u8]| Listing::read(&folder.write("mutated", bytes), 1 << 20);
    check(&samples, |input| match reader_of(input, 2) {
        (0, program) => read(program).is_ok_and(|listing| {
            times_sanely_if_at_all(&listing, &target);
            let mut written = Vec::new();
            listing::write(&listing.program, &mut written).unwrap();
            if listing.program.check(&target).is_ok() && !listing.program.cores.is_empty() {
                assert_eq!(read(&written).unwrap().program, listing.program);
            }
            true
        }),
        (_, layout) => {
            folder.write(LAYOUT_FILE, layout);
            Bundle::read(folder.path()).is_ok()
        }
    });
}

#[test]
fn sample_files() {
    let (image, gain) = (counting("(2, 2, 3)", 12), counting("(2, 1)", 2));
    let good = [
        for_reader(0, &image),
        for_reader(0, npy("'>f2'", "True", "(2, 1, 2, 3)", [0; 24])),
        for_reader(1, npz(&[("image.npy", image), ("gain.npy", gain)])),
    ];
    let folder = Folder::default();
    check(&good, |input| {
        let (last, content) = reader_of(input, 2);
        let ports = &[IMAGE, GAIN][..=last.into()];
        samples::read(&folder.write("mutated", content), ports, 1 << 20).is_ok_and(|read| {
            let path = folder.path().join("again");
            samples::write(&path, ports, &read).unwrap();
            assert_eq!(samples::read(&path, ports, 1 << 20).unwrap(), read);
            true
        })
    });
}
