//! Commands, links, builds' lists of commands, clang's questions, policies and cached results, of any content.

use std::fs;
use std::path::Path;

use kiln_fuzz::{Folder, check, for_reader, reader_of};

use crate::channel::read_site;
use crate::sites::Sites;
use crate::{Bulk, Cause, Policy, Product, archive, extract, flags, link};

fn vets(command: &[u8]) -> bool {
    flags::check(&flags::split(command), &flags::Edits::default()).is_ok_and(|checked| {
        let acts = |word: &String| word.starts_with('@') || word.starts_with("-fpass-plugin");
        assert!(!checked.arguments().iter().any(acts), "{checked:?}");
        true
    })
}

fn links(arguments: &[u8]) -> bool {
    link::check(&flags::split(arguments), ["0/a.o"].into_iter()).is_ok_and(|checked| {
        let acts = |word: &String| word.starts_with('@') || word.starts_with("--plugin=");
        assert!(!checked.flags.iter().any(acts), "{checked:?}");
        true
    })
}

fn decides(policy: &[u8]) -> bool {
    let sites = Sites {
        features: vec!["cost_estimate".into()],
        values: vec![5],
        answers: Vec::new(),
    };
    Policy::parse(policy.to_vec())
        .map(|policy| policy.advisor(Default::default()).score(&sites))
        .is_ok()
}

fn has_sites(mut questions: &[u8]) -> bool {
    let mut sites = Sites::default();
    while let Ok(true) = read_site(&mut questions, &mut sites) {
        sites.answers.push(true);
    }
    assert_eq!(
        sites.values.len(),
        sites.iter().count() * sites.features.len()
    );
    !sites.answers.is_empty()
}

#[test]
fn clang_input_and_output() {
    let folder = Folder::default();
    let path = folder.path().join("archive");
    let mut writer = archive::Writer::create(&path).unwrap();
    let product = Product {
        bulk: Bulk {
            object: b"object".into(),
            ..Bulk::default()
        },
        ..Product::default()
    };
    writer.add("a".into(), Ok(product)).unwrap();
    writer
        .add("b".into(), Err(Cause::Crash.fault("why")))
        .unwrap();
    writer.finish().unwrap();
    let samples = [
        for_reader(
            0,
            "-cc1\0-triple\0x86_64\0-Oz\0-mllvm\0-inline-threshold=5\0-I\0x\0-fno-rtti\0",
        ),
        for_reader(
            0,
            "-Oz\0-Xclang\0-mllvm\0-Xclang\0-enable-misched\0-march=x86-64\0",
        ),
        for_reader(
            1,
            r#"[{"directory": "b", "file": "a.c", "command": "cc -c 'a.c' -o a.o"}]"#,
        ),
        for_reader(
            2,
            concat!(
                r#"{"features":[{"name":"a","type":"int64_t","shape":[1]}]}"#,
                "\n{\"observation\":0}\n12345678\n"
            ),
        ),
        for_reader(
            3,
            "-fuse-ld=lld 0/a.o -Wl,-z,now,--gc-sections -Xlinker -soname=a -lm -o a",
        ),
        for_reader(
            4,
            r#"{"format":"kiln-inlining-policy","version":1,"inputs":["cost_estimate"],"bias":0,
                "trees":[[[0,9,1,2],[0,1,0,0],[0,-1,0,0]]]}"#,
        ),
        for_reader(5, fs::read(&path).unwrap()),
    ];
    check(&samples, |input| match reader_of(input, 6) {
        (0, command) => vets(command),
        (1, list) => {
            extract::objects_of_commands(Path::new("c"), &String::from_utf8_lossy(list)).is_ok()
        }
        (2, questions) => has_sites(questions),
        (3, arguments) => links(arguments),
        (4, policy) => decides(policy),
        (_, stored) => archive::list(&folder.write("archive", stored)).is_ok_and(|entries| {
            for (_, entry) in entries {
                assert!(entry.bytes().unwrap().len() < stored.len());
                assert!(entry.bulk().map_or(0, |bulk| bulk.object.len()) < stored.len());
            }
            true
        }),
    });
}
