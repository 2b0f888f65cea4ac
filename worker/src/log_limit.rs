//! Holds an attempt's log to its limits. Of one that is too long, the start and the end are kept.

use std::collections::VecDeque;

use kiln_proto::v1::LogLevel;

pub(crate) const MAX_LINE_BYTES: usize = 8 << 10;

/// With the line that tells of the gap, these make 100,000 lines and 16 MiB.
const HEAD: Amount = Amount {
    lines: 97_999,
    bytes: (15 << 20) - MAX_LINE_BYTES,
};
const TAIL: Amount = Amount {
    lines: 2000,
    bytes: 1 << 20,
};

pub(crate) type Line = (LogLevel, String);

#[derive(Clone, Copy, Default)]
struct Amount {
    lines: usize,
    bytes: usize,
}

impl Amount {
    fn with(self, text: &str) -> Self {
        Self {
            lines: self.lines + 1,
            bytes: self.bytes + text.len(),
        }
    }

    fn fits(self, limit: Self) -> bool {
        self.lines <= limit.lines && self.bytes <= limit.bytes
    }
}

#[derive(Default)]
pub(crate) struct LogLimit {
    head: Amount,
    /// The latest lines, once the head is full.
    tail: VecDeque<Line>,
    tail_bytes: usize,
    dropped: u64,
}

impl LogLimit {
    /// Returns the lines that can be sent now. Text that is too long for one line makes several.
    pub(crate) fn admit(&mut self, level: LogLevel, text: &str) -> Vec<Line> {
        // Postgres cannot store NUL, and what is counted must be what is stored.
        let text = text.replace('\0', "\u{fffd}");
        let (mut rest, mut admitted) = (text.as_str(), Vec::new());
        loop {
            let line;
            (line, rest) = rest.split_at(rest.floor_char_boundary(MAX_LINE_BYTES));
            if self.tail.is_empty() && self.head.with(line).fits(HEAD) {
                self.head = self.head.with(line);
                admitted.push((level, line.to_owned()));
            } else {
                self.hold_back(level, line);
            }
            if rest.is_empty() {
                return admitted;
            }
        }
    }

    fn hold_back(&mut self, level: LogLevel, line: &str) {
        self.tail_bytes += line.len();
        self.tail.push_back((level, line.to_owned()));
        while (self.tail.len() > TAIL.lines || self.tail_bytes > TAIL.bytes)
            && let Some((_, oldest)) = self.tail.pop_front()
        {
            self.tail_bytes -= oldest.len();
            self.dropped += 1;
        }
    }

    /// The lines that were held back until the attempt ended.
    pub(crate) fn finish(self) -> impl Iterator<Item = Line> {
        let gap = format!(
            "the log is too long, so {} lines are left out here",
            self.dropped
        );
        let gap = (self.dropped > 0).then_some((LogLevel::Warning, gap));
        gap.into_iter().chain(self.tail)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(texts: impl Iterator<Item = String>) -> Vec<String> {
        let mut limit = LogLimit::default();
        let mut lines: Vec<_> = texts
            .flat_map(|it| limit.admit(LogLevel::Info, &it))
            .collect();
        lines.extend(limit.finish());
        lines.into_iter().map(|(_, text)| text).collect()
    }

    #[test]
    fn a_flood_of_lines_keeps_its_start_and_its_end_and_counts_the_rest() {
        let lines = stored((1..=150_000).map(|number| number.to_string()));
        assert_eq!(lines.len(), 100_000);
        let gap = "the log is too long, so 50001 lines are left out here";
        assert_eq!(lines[97_998..98_001], ["97999", gap, "148001"]);
        assert_eq!(lines[99_999], "150000");
    }

    #[test]
    fn nul_bytes_count_as_they_are_stored() {
        let flood = std::iter::repeat_n("\0".repeat(MAX_LINE_BYTES), 3000);
        let lines = stored(flood.chain(["last".into()]));
        let bytes: usize = lines.iter().map(String::len).sum();
        assert!((15 << 20..=16 << 20).contains(&bytes), "{bytes}");
        assert!(
            lines
                .iter()
                .all(|line| line.len() <= MAX_LINE_BYTES && !line.contains('\0'))
        );
        assert_eq!(lines.last().unwrap(), "last");
    }

    #[test]
    fn a_long_or_empty_line_loses_nothing() {
        let long = "é".repeat(MAX_LINE_BYTES) + "end";
        assert_eq!(stored([long.clone()].into_iter()).concat(), long);
        assert_eq!(stored([String::new()].into_iter()), [""]);
    }
}
