//! A module's decisions as a `tf.train.SequenceExample`, in the form that MLGO trains on.

use std::collections::BTreeMap;

use prost::Message;

use crate::sites::Sites;

#[derive(Message)]
struct SequenceExample {
    #[prost(message, required, tag = "2")]
    feature_lists: FeatureLists,
}

#[derive(Message)]
struct FeatureLists {
    /// Each is an encoded [`FeatureList`], so that only one is ever held as messages.
    #[prost(btree_map = "string, bytes", tag = "1")]
    lists: BTreeMap<String, Vec<u8>>,
}

#[derive(Message)]
struct FeatureList {
    #[prost(message, repeated, tag = "1")]
    steps: Vec<Feature>,
}

#[derive(Clone, Message)]
struct Feature {
    #[prost(message, optional, tag = "2")]
    floats: Option<Floats>,
    #[prost(message, optional, tag = "3")]
    integers: Option<Integers>,
}

#[derive(Clone, Message)]
struct Floats {
    #[prost(float, repeated, tag = "1")]
    values: Vec<f32>,
}

#[derive(Clone, Message)]
struct Integers {
    #[prost(int64, repeated, tag = "1")]
    values: Vec<i64>,
}

fn integers(values: impl Iterator<Item = i64>) -> Vec<u8> {
    let step = |value| Feature {
        floats: None,
        integers: Some(Integers {
            values: vec![value],
        }),
    };
    let steps = values.map(step).collect();
    FeatureList { steps }.encode_to_vec()
}

/// MLGO's reward: the share of the default's size that was saved.
pub(crate) fn reward(size: u64, default_size: u64) -> f64 {
    1.0 - (size as f64 + 0.01) / (default_size as f64 + 0.01)
}

pub(crate) fn encode(sites: &Sites, reward: f64) -> Vec<u8> {
    let column = |(index, name): (usize, &String)| {
        let values = sites.values.iter().skip(index);
        (
            name.clone(),
            integers(values.step_by(sites.features.len()).copied()),
        )
    };
    let mut lists: BTreeMap<_, _> = sites.features.iter().enumerate().map(column).collect();
    let answers = sites.answers.iter().copied().map(i64::from);
    lists.insert("inlining_decision".into(), integers(answers));
    let step = Feature {
        floats: Some(Floats {
            values: vec![reward as f32],
        }),
        integers: None,
    };
    let steps = vec![step; sites.answers.len()];
    lists.insert("reward".into(), FeatureList { steps }.encode_to_vec());
    let feature_lists = FeatureLists { lists };
    SequenceExample { feature_lists }.encode_to_vec()
}
