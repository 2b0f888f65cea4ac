//! The table as JUnit XML, with a test case for each row.

use maud::{PreEscaped, html};

use super::{Table, Verdict};

pub(crate) fn render(table: &Table) -> String {
    let (all, cancelled) = (table.rows.len(), table.count(Verdict::Cancelled));
    let skipped = table.count(Verdict::ExpectedFailure);
    let failures = all - table.count(Verdict::Passed) - cancelled - skipped;
    let document = html! {
        (PreEscaped("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"))
        testsuites {
            testsuite name=(table.title) tests=(all) failures=(failures) errors=(cancelled) skipped=(skipped) {
                @for row in &table.rows {
                    "\n"
                    testcase classname=(table.title) name=(table.name(row)) time=(format!("{:.3}", row.seconds)) {
                        @match row.verdict {
                            Verdict::Passed => {}
                            // As pytest reports one.
                            Verdict::ExpectedFailure => skipped message={ "failed as expected: " (row.detail) } {},
                            Verdict::Cancelled => error type="cancelled" message=(row.detail) {},
                            verdict => failure type=(verdict.words()) message=(row.detail) { (row.detail) },
                        }
                        system-out { "job " (row.job) " on " (row.route()) }
                    }
                }
            }
        }
        "\n"
    };
    // XML cannot hold these, even escaped, and a program's colours are made of them.
    let forbidden = |c: char| c.is_control() && c != '\n' || matches!(c, '\u{fffe}' | '\u{ffff}');
    document.into_string().replace(forbidden, " ")
}
