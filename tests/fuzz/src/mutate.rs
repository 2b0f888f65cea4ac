//! Small changes to a file, of the kinds that editors, broken copies and careless programs make.

use std::ops::Range;

use fastrand::Rng;

const NUMBERS: [&str; 12] = [
    "0",
    "1",
    "-1",
    "0.5",
    "255",
    "65536",
    "2147483648",
    "4294967295",
    "9223372036854775807",
    "18446744073709551616",
    "1e308",
    "nan",
];
const MARKS: &[u8] = b"\0\n\r\t \"'\\,:=.-*&[]{}()<>\x7f\x80\xff";

pub(crate) fn one_of(samples: &[Vec<u8>], random: &mut Rng) -> Vec<u8> {
    let mut bytes = random.choice(samples).unwrap().clone();
    for _ in 0..random.usize(1..=3) {
        let (part, at) = (piece(&bytes, random), random.usize(..=bytes.len()));
        let one = at..bytes.len().min(at + 1);
        let (gone, new) = match random.u8(..8) {
            0 => (one, vec![random.u8(..)]),
            1 => (one, vec![*random.choice(MARKS).unwrap()]),
            2 => (part, Vec::new()),
            3 => (at..at, bytes[part].repeat(random.usize(1..200))),
            4 => (at..bytes.len(), Vec::new()),
            5 => {
                let other = random.choice(samples).unwrap();
                (part, other[piece(other, random)].to_vec())
            }
            _ => (
                number_after(&bytes, at),
                random.choice(NUMBERS).unwrap().into(),
            ),
        };
        bytes.splice(gone, new);
    }
    bytes
}

fn piece(bytes: &[u8], random: &mut Rng) -> Range<usize> {
    let start = random.usize(..=bytes.len());
    start..bytes.len().min(start + random.usize(1..32))
}

fn number_after(bytes: &[u8], at: usize) -> Range<usize> {
    let run = |from: usize, digits: bool| {
        let rest = bytes[from..].iter();
        from + rest
            .take_while(|byte| byte.is_ascii_digit() == digits)
            .count()
    };
    let start = run(at, false);
    start..run(start, true)
}
