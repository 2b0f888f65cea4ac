//! YAML, whose aliases can make a small file stand for a huge one.

use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Error, Options};

use crate::SyntaxError;

pub(crate) fn options() -> Options {
    let mut options = Options::default();
    options.strict_booleans = true;
    options.with_snippet = false;
    if let Some(budget) = &mut options.budget {
        // It would refuse one anchor that a hundred rows use.
        budget.enforce_alias_anchor_ratio = false;
    }
    options
}

pub(crate) fn value_of(text: &str) -> Result<Value, SyntaxError> {
    serde_saphyr::from_str_with_options(text, options()).map_err(|error: Error| {
        match error.budget_breach() {
            Some(BudgetBreach::Nodes { nodes }) => SyntaxError::TooManyNodes { limit: nodes - 1 },
            _ => SyntaxError::Yaml(error.into()),
        }
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use crate::{Format, parse};

    #[test]
    fn an_anchor_may_be_used_often_and_an_error_after_it_has_its_line() {
        type Rows = BTreeMap<String, Vec<u8>>;
        let text = format!("a: [&one 1{}]\n", ", *one".repeat(500));
        assert_eq!(parse::<Rows>(&text, Format::Yaml).unwrap()["a"], [1; 501]);
        let problem = parse::<Rows>(&(text + "b: [x]"), Format::Yaml).unwrap_err();
        assert!(problem.to_string().starts_with("line 2: "), "{problem}");
    }
}
