//! Percentages as people write them.

use std::str::FromStr;

/// A fraction that is written as in `10%`.
#[derive(Clone, Copy, Debug)]
pub struct Percent(pub f64);

impl FromStr for Percent {
    type Err = &'static str;

    /// A bare 0.1 could mean either of two things.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let number = text.strip_suffix('%').or((text == "0").then_some(text));
        let number = number.and_then(|number| number.trim().parse::<f64>().ok());
        let number = number.filter(|number| number.is_finite() && *number >= 0.0);
        number
            .map(|number| Self(number / 100.0))
            .ok_or("write it with a percent sign, as in 10%")
    }
}
