//! Markdown for a pull request or a CI summary, in which users' text stays text.

/// Text that is shown as it is, on one line.
pub fn inert(text: &str) -> String {
    let escape = |c: char| match c {
        '\\' | '|' | '`' | '*' | '_' | '[' | '<' | '&' | '~' | '$' => format!("\\{c}"),
        // A backslash would not keep GitHub from notifying a person, or linking an issue.
        '@' | '#' => format!("{c}&#8203;"),
        _ if c.is_control() => " ".to_owned(),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect()
}

pub fn table<'a>(titles: &[&str], rows: impl Iterator<Item = Vec<&'a str>>) -> String {
    let line = |cells: &[&str]| {
        let cells = Vec::from_iter(cells.iter().copied().map(inert));
        format!("| {} |\n", cells.join(" | "))
    };
    let head = line(titles) + &line(&vec!["---"; titles.len()]);
    rows.fold(head, |text, row| text + &line(&row))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cell_cannot_end_its_row_or_notify_anyone() {
        let table = super::table(&["a"], [vec!["x|<b>\n@all #1"]].into_iter());
        assert_eq!(
            table,
            "| a |\n| --- |\n| x\\|\\<b> @&#8203;all #&#8203;1 |\n"
        );
    }
}
