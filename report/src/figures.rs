//! Numbers as people read them.

/// With its thousands set apart.
pub fn count(value: u64) -> String {
    let digits = value.to_string();
    let groups = digits.as_bytes().rchunks(3).rev();
    Vec::from_iter(groups.map(String::from_utf8_lossy)).join(",")
}

/// Such as `1 stage` or `2 stages`.
pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// To three significant digits, such as `0.25` or `12.5k`.
pub fn short(value: f64) -> String {
    let scales = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    let scale = scales
        .into_iter()
        .find(|(scale, _)| value.abs() >= *scale * 0.9995);
    let (scale, suffix) = scale.unwrap_or((1.0, ""));
    digits(value / scale) + suffix
}

/// To four figures, or to a whole number if that has more.
pub fn rounded(value: f64) -> String {
    let places = if value == 0.0 {
        0.0
    } else {
        3.0 - value.abs().log10().floor()
    };
    format!("{value:.0$}", places.clamp(0.0, 12.0) as usize)
}

/// From a minute up, in its two largest units.
pub fn seconds(value: f64) -> String {
    let (whole, long) = (
        value.round() as u64,
        [(86_400, "d"), (3600, "h"), (60, "min"), (1, "s")],
    );
    if let Some(&[(large, unit), (small, lesser)]) = long.windows(2).find(|pair| whole >= pair[0].0)
    {
        return match whole % large / small {
            0 => format!("{} {unit}", whole / large),
            rest => format!("{} {unit} {rest} {lesser}", whole / large),
        };
    }
    let units = [
        (0.9995, 1.0, "s"),
        (0.9995e-3, 1e-3, "ms"),
        (f64::MIN_POSITIVE, 1e-6, "µs"),
    ];
    match units.into_iter().find(|(from, _, _)| value >= *from) {
        Some((_, scale, unit)) => format!("{} {unit}", digits(value / scale)),
        None => "0 s".into(),
    }
}

/// A time to four digits, in the unit that suits it.
pub fn duration(ns: f64) -> String {
    in_units(ns, ["ns", "µs", "ms", "s"])
}

/// An energy to four digits, in the unit that suits it.
pub fn energy(pj: f64) -> String {
    in_units(pj, ["pJ", "nJ", "µJ", "mJ"])
}

/// A power to four digits, in the unit that suits it.
pub fn power(watts: f64) -> String {
    in_units(watts * 1e6, ["µW", "mW", "W", "kW"])
}

pub fn area(mm2: f64) -> String {
    format!("{} mm²", three_digits(mm2))
}

/// A throughput as a whole number, or to three digits if that has fewer.
pub fn rate(samples_per_second: f64) -> String {
    digits(samples_per_second)
}

/// `value` is in the first unit, and each is a thousand times the one before.
fn in_units(value: f64, [least, larger @ ..]: [&str; 4]) -> String {
    let (scale, unit) = ([1e3, 1e6, 1e9].into_iter().zip(larger))
        .rfind(|&(scale, _)| value >= scale)
        .unwrap_or((1.0, least));
    let value = value / scale;
    let decimals = [100.0, 10.0]
        .into_iter()
        .take_while(|&limit| value < limit)
        .count()
        + 1;
    format!("{value:.decimals$} {unit}")
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// A change as a share of what it changed from, which is infinite if that was 0.
pub fn change(share: f64) -> String {
    match share {
        f64::INFINITY => "up from 0".into(),
        f64::NEG_INFINITY => "down from 0".into(),
        _ => format!("{:+.1}%", 100.0 * share),
    }
}

/// A share of right answers, where half a point matters.
pub fn score(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// To three significant digits, such as `0.250`, or as a whole number if that has more.
pub fn three_digits(value: f64) -> String {
    if value == 0.0 {
        return "0".into();
    }
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 12.0) as usize;
    format!("{value:.decimals$}")
}

/// [`three_digits`] without the zeros that end a fraction.
fn digits(value: f64) -> String {
    let text = three_digits(value);
    match text.contains('.') {
        false => text,
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_well_at_the_edges_of_their_units() {
        assert_eq!([0, 999, 1_234_567].map(count), ["0", "999", "1,234,567"]);
        assert_eq!(
            [0.0, 0.25, 100.0, 999.9, 12_540.0].map(short),
            ["0", "0.25", "100", "1k", "12.5k"]
        );
        assert_eq!(
            [0.0, 2.5e-5, 0.99999, 90.0, 7200.0].map(seconds),
            ["0 s", "25 µs", "1 s", "1 min 30 s", "2 h"]
        );
        assert_eq!(
            [12.0, 28_900.0, 1.5e6, 2e12].map(energy),
            ["12.00 pJ", "28.90 nJ", "1.500 µJ", "2000.0 mJ"]
        );
        assert_eq!([0.25, 23_519.4].map(rate), ["0.25", "23519"]);
        assert_eq!(
            [0.25, -2.594, 290.4].map(three_digits),
            ["0.250", "-2.59", "290"]
        );
    }
}
