//! Settings as text, so that two processes can compare theirs.

use std::collections::{BTreeMap, BTreeSet};

/// Each setting's value, or the items of its list. Equal settings have equal text.
pub(crate) type Values = BTreeMap<String, BTreeSet<String>>;

pub(super) fn setting(
    name: &str,
    items: impl IntoIterator<Item = impl ToString>,
) -> (String, BTreeSet<String>) {
    let items = items.into_iter().map(|item| item.to_string());
    (name.to_owned(), items.collect())
}
