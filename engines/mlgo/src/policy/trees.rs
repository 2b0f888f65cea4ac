//! Kiln's own kind of policy, boosted decision trees, and its file.

use serde::{Deserialize, Serialize};

use super::PolicyError;
use super::inputs::{FROM_CLANG, INLINE_FUNCTIONS, INPUTS, Inputs, UNWIND_TABLES};

const FORMAT: &str = "kiln-inlining-policy";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Trees {
    format: String,
    version: u32,
    inputs: Vec<String>,
    /// The score is this and a leaf of each tree.
    bias: f32,
    trees: Vec<Vec<Node>>,
    /// Those of clang's features that the file named, by their places among the inputs.
    #[serde(skip)]
    needed: Vec<usize>,
}

/// An input, a value, and the nodes to go on to if the input is below that value and if it is not.
/// A leaf goes on to node 0, and its value is its score.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Node(usize, f32, usize, usize);

#[derive(Deserialize)]
struct Header {
    format: String,
    version: u32,
}

impl Trees {
    pub(crate) fn of(booster: &forust_ml::GradientBooster) -> Self {
        // Fewer digits make a smaller file, which each compile reads.
        let short = |score: f64| ((score * 1e4).round() / 1e4) as f32;
        let tree = |tree: &forust_ml::tree::Tree| {
            let nodes = tree.nodes.iter().map(|node| match node.is_leaf {
                true => Node(0, short(node.weight_value.into()), 0, 0),
                false => Node(
                    node.split_feature,
                    (node.split_value as f32).clamp(f32::MIN, f32::MAX),
                    node.left_child,
                    node.right_child,
                ),
            });
            nodes.collect()
        };
        Self {
            format: FORMAT.to_owned(),
            version: VERSION,
            inputs: INPUTS.map(str::to_owned).into(),
            bias: short(booster.base_score),
            trees: booster.trees.iter().map(tree).collect(),
            needed: (0..FROM_CLANG).collect(),
        }
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self, PolicyError> {
        let text = kiln_config_reader::decode(bytes).unwrap_or_default();
        let refuse = |cause: &dyn std::fmt::Display| match serde_json::from_str(&text) {
            Ok(Header { format, version }) if format == FORMAT && version > VERSION => PolicyError(
                format!("it has version {version} of the format; use a newer Kiln"),
            ),
            _ => PolicyError(format!(
                "it is neither a policy from `kiln train` nor a TFLite model: {cause}"
            )),
        };
        let mut policy: Self = serde_json::from_str(&text).map_err(|error| refuse(&error))?;
        if (policy.format.as_str(), policy.version) != (FORMAT, VERSION) {
            return Err(refuse(&"its format is another"));
        }
        let places = policy.inputs.iter().map(|name| {
            let place = INPUTS.iter().position(|known| known == name);
            place.ok_or_else(|| PolicyError(format!("it needs {name:?}, which Kiln does not know")))
        });
        let places: Vec<_> = places.collect::<Result<_, _>>()?;
        for tree in &mut policy.trees {
            let count = tree.len();
            for (index, Node(input, _, below, other)) in tree.iter_mut().enumerate() {
                let onward = [*below, *other].map(|next| (index + 1..count).contains(&next));
                match places.get(*input) {
                    _ if *below == 0 => {}
                    Some(&place) if onward == [true; 2] => *input = place,
                    _ => return Err(refuse(&"a tree is damaged")),
                }
            }
        }
        policy.needed = Vec::from_iter(places.into_iter().filter(|&place| place < FROM_CLANG));
        policy.inputs = INPUTS.map(str::to_owned).into();
        Ok(policy)
    }

    pub(super) fn shifted(mut self, by: f64) -> Self {
        let leaf = |score| Node(0, score, 0, 0);
        let tests = [
            Node(INLINE_FUNCTIONS, 1.0, 2, 1),
            Node(UNWIND_TABLES, 1.0, 2, 3),
        ];
        self.trees
            .push([tests, [leaf(0.0), leaf(by as f32)]].concat());
        self
    }

    /// Those of clang that it needs.
    pub(super) fn features(&self) -> Vec<&str> {
        self.needed.iter().map(|&place| INPUTS[place]).collect()
    }

    pub(super) fn score(&self, inputs: &Inputs) -> f32 {
        let leaf = |tree: &Vec<Node>| {
            let mut node = tree.first()?;
            while let &Node(input, value, below @ 1.., other) = node {
                node = &tree[if inputs[input] < value { below } else { other }];
            }
            Some(node.1)
        };
        self.bias + self.trees.iter().filter_map(leaf).sum::<f32>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(version: u32, input: &str, tree: &str) -> Result<Trees, PolicyError> {
        let fields = format!(r#""version": {version}, "inputs": ["{input}"], "trees": [{tree}]"#);
        Trees::parse(
            format!("\u{feff}{{\"format\": \"{FORMAT}\", \"bias\": 0.5, {fields}}}").as_bytes(),
        )
    }

    #[test]
    fn a_file_names_its_inputs_and_one_that_could_loop_is_refused() {
        let tree = "[[0, 3, 1, 2], [0, 1, 0, 0], [0, -2, 0, 0]]";
        let policy = parse(1, "callee_users", tree).unwrap();
        let score = |users| {
            policy.score(&INPUTS.map(|name| if name == "callee_users" { users } else { 9.0 }))
        };
        assert_eq!([score(2.0), score(3.0)], [1.5, -1.5]);
        assert_eq!(policy.features(), ["callee_users"]);
        for (version, input, tree, part) in [
            (2, "callee_users", tree, "newer Kiln"),
            (1, "mood", tree, "mood"),
            (1, "callee_users", "[[0, 3, 1, 0], [0, 1, 0, 0]]", "damaged"),
            (1, "callee_users", "[[1, 3, 1, 1], [0, 1, 0, 0]]", "damaged"),
        ] {
            let message = parse(version, input, tree).err().unwrap().to_string();
            assert!(message.contains(part), "{message}");
        }
    }

    #[test]
    fn the_built_in_policy_is_read() {
        assert!(crate::Policy::built_in().needs("cost_estimate"));
    }
}
