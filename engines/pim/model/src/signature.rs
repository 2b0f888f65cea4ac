//! The inputs that a model declares, and the sizes that a user gives to their open dimensions.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use kiln_pim_machine::bundle::Input;
use kiln_pim_machine::samples::Element;

use crate::error::{Result, refuse};
use crate::onnx::{self, element};
use crate::{ErrorKind, ImportError};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Size {
    Fixed(usize),
    /// By its name in the file or, if it has none, as `INPUT:AXIS`.
    Open(String),
}

#[derive(Clone, Debug)]
pub struct DeclaredInput {
    pub name: String,
    pub dims: Vec<Size>,
    pub element: Element,
}

/// Each input that is not a weight.
pub(crate) fn declared(graph: &onnx::Graph) -> Result<Vec<DeclaredInput>> {
    let mut seen: HashSet<&str> = graph.initializer.iter().map(|it| &*it.name).collect();
    let inputs = graph.input.iter().filter(|it| seen.insert(&it.name));
    let inputs = Vec::from_iter(inputs.map(declared_input));
    ImportError::of_all(inputs.iter().filter_map(|it| it.clone().err()).collect())?;
    inputs.into_iter().collect()
}

fn declared_input(input: &onnx::ValueInfo) -> Result<DeclaredInput> {
    let name = input.name.clone();
    let Some(tensor) = input.tensor() else {
        refuse!(Unsupported, "input `{name}` is not a tensor");
    };
    let element = match tensor.element {
        code if element::is_float(code) => Element::Float,
        element::UINT8 => Element::Uint8,
        element::INT8 => Element::Int8,
        element::BOOL => Element::Bool,
        code if element::range(code).is_some() => Element::Integer,
        code => refuse!(
            Unsupported,
            "input `{name}` has the element type {}; export the model with float, integer or \
             boolean inputs",
            element::name(code)
        ),
    };
    let Some(shape) = &tensor.shape else {
        refuse!(
            Unsupported,
            "input `{name}` has no shape; export the model with one"
        );
    };
    let size = |(axis, dim): (usize, &onnx::Dimension)| match (dim.value, dim.symbol.as_deref()) {
        (Some(size @ 1..), _) => Size::Fixed(size as usize),
        (_, None | Some("" | "?")) => Size::Open(format!("{name}:{axis}")),
        (_, Some(symbol)) => Size::Open(symbol.to_owned()),
    };
    Ok(DeclaredInput {
        dims: shape.dim.iter().enumerate().map(size).collect(),
        name,
        element,
    })
}

impl DeclaredInput {
    /// Adds to `dims` the open sizes that an array of samples of this shape shows. Sizes that are
    /// there already stay, and so does an open batch: the array's first axis counts samples.
    pub fn learn_dims(&self, samples: &[usize], dims: &mut BTreeMap<String, usize>) {
        let has_own_batch = samples.len() == self.dims.len() + 1;
        let axes = self.dims.iter().skip(usize::from(!has_own_batch));
        for (size, &found) in axes.rev().zip(samples.iter().rev()) {
            if let (Size::Open(name), 1..) = (size, found) {
                dims.entry(name.clone()).or_insert(found);
            }
        }
    }
}

/// The inputs with every size fixed, and what is wrong with `dims`. An open batch is 1, and so is
/// a size that is missing, so that import can go on and find what else is in the way.
pub(crate) fn fixed(
    inputs: Vec<DeclaredInput>,
    dims: &BTreeMap<String, usize>,
) -> (Vec<Input>, Vec<ImportError>) {
    let open = |size: &Size| match size {
        Size::Open(name) => Some(name.clone()),
        Size::Fixed(_) => None,
    };
    let sizes = inputs.iter().flat_map(|input| &input.dims);
    let names: BTreeSet<String> = sizes.filter_map(open).collect();
    let batches = inputs.iter().filter_map(|input| open(input.dims.first()?));
    let batches: BTreeSet<String> = batches.collect();

    let mut problems = Vec::new();
    for name in dims.keys().filter(|name| !names.contains(*name)) {
        problems.push(format!(
            "no input has a dimension `{name}`; leave it out of --dim"
        ));
    }
    for name in names
        .difference(&batches)
        .filter(|it| !dims.contains_key(*it))
    {
        problems.push(format!(
            "the dimension `{name}` of the inputs is open; give samples, or its size with --dim {name}=N"
        ));
    }
    let size = |size: &Size| match size {
        Size::Fixed(size) => *size,
        Size::Open(name) => dims.get(name).copied().unwrap_or(1),
    };
    let inputs = inputs.into_iter().map(|input| Input {
        shape: input.dims.iter().map(size).collect(),
        name: input.name,
        element: input.element,
    });
    let error = |message| ImportError::new(ErrorKind::Unsupported, message);
    (inputs.collect(), problems.into_iter().map(error).collect())
}
