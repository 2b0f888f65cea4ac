//! Converting between units of one quantity, such as `ms` and `s`, or `MiB/s` and `GB/s`.

const SYMBOLS: [&str; 7] = ["s", "B", "bit", "J", "W", "Hz", "FLOP"];

const PREFIXES: [(&str, f64); 15] = [
    ("p", 1e-12),
    ("n", 1e-9),
    ("u", 1e-6),
    ("\u{b5}", 1e-6),
    ("\u{3bc}", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("K", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("Ki", 1024.0),
    ("Mi", (1_u64 << 20) as f64),
    ("Gi", (1_u64 << 30) as f64),
    ("Ti", (1_u64 << 40) as f64),
];

/// In the singular.
const WORDS: [(&str, &str, f64); 10] = [
    ("nanosecond", "s", 1e-9),
    ("microsecond", "s", 1e-6),
    ("millisecond", "s", 1e-3),
    ("sec", "s", 1.0),
    ("second", "s", 1.0),
    ("min", "s", 60.0),
    ("minute", "s", 60.0),
    ("h", "s", 3600.0),
    ("hour", "s", 3600.0),
    ("byte", "B", 1.0),
];

/// What a number in the unit `from` is multiplied by to be in `to`, if they measure one quantity.
pub(crate) fn factor(from: &str, to: &str) -> Option<f64> {
    let ((from, from_size), (to, to_size)) = (parse(from), parse(to));
    (from == to).then_some(from_size / to_size)
}

/// The base units between its slashes, and its size in those.
fn parse(unit: &str) -> (Vec<&str>, f64) {
    let (bases, sizes): (Vec<_>, Vec<_>) = unit.split('/').map(|part| base(part.trim())).unzip();
    let size = sizes.into_iter().reduce(|above, below| above / below);
    (bases, size.unwrap_or(1.0))
}

/// A unit that is not known is its own base.
fn base(unit: &str) -> (&str, f64) {
    let singular = unit.strip_suffix('s').unwrap_or(unit);
    if let Some(&(_, symbol, size)) = WORDS.iter().find(|word| word.0 == singular) {
        return (symbol, size);
    }
    let prefixed = PREFIXES.iter().find_map(|&(prefix, size)| {
        let symbol = unit.strip_prefix(prefix)?;
        SYMBOLS.contains(&symbol).then_some((symbol, size))
    });
    prefixed.unwrap_or((unit, 1.0))
}

#[cfg(test)]
mod tests {
    use super::factor;

    #[test]
    fn units_of_one_quantity_convert() {
        for (from, to, expected) in [
            ("s", "ms", 1000.0),
            ("us", "µs", 1.0),
            ("min", "seconds", 60.0),
            ("MiB", "bytes", 1_048_576.0),
            ("GB/s", "MB/ms", 1.0),
            ("tokens/min", "tokens/s", 1.0 / 60.0),
            ("ms/token", "s/token", 0.001),
            ("nJ", "pJ", 1000.0),
            ("", "", 1.0),
        ] {
            let found = factor(from, to).unwrap();
            assert!((found / expected - 1.0).abs() < 1e-12, "{from}: {found}");
        }
    }

    #[test]
    fn other_units_do_not() {
        for (from, to) in [
            ("ms", ""),
            ("ms", "cycles"),
            ("MB", "Mbit"),
            ("s", "1/s"),
            ("rows/s", "steps/s"),
        ] {
            assert_eq!(factor(from, to), None, "{from}");
        }
    }
}
