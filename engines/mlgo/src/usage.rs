//! What a program uses of each of its modules, and so what an object of that module costs it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::hash::Symbol;
use crate::layout::Layout;

/// What a link has shown about a program.
#[derive(Default)]
pub struct Linkage {
    pub(crate) mode: LinkMode,
    /// Every symbol that the linker kept.
    pub(crate) kept: HashSet<Symbol>,
    /// Those that other programs can use.
    pub(crate) exported: HashSet<Symbol>,
}

/// The default is for objects whose link is unknown: all of their code counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LinkMode {
    pub drops_unused: bool,
    pub exports_all: bool,
    pub fixed_address: bool,
}

/// The rest of the program, as one module sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    mode: LinkMode,
    /// The linker left the module in its archive.
    absent: bool,
    /// What others use of it.
    roots: BTreeSet<Symbol>,
    /// For each COMDAT that it has and others use too, how many others do.
    sharers: BTreeMap<Symbol, u32>,
}

/// An object's part of a program, in bytes. A COMDAT is shared equally by the modules that use it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cost {
    pub total: f64,
    /// Of each function that is kept. Data is only in the total.
    pub functions: HashMap<Symbol, f64>,
    /// The part of that which is their tables.
    pub tables: HashMap<Symbol, f64>,
}

/// Marks the sections that are reached from `start`, and passes on what they use of other objects.
fn mark(layout: &Layout, start: Vec<usize>, live: &mut [bool], mut import: impl FnMut(Symbol)) {
    let mut reached = start;
    while let Some(index) = reached.pop() {
        if !std::mem::replace(&mut live[index], true) {
            let section = &layout.sections[index];
            reached.extend(&section.uses);
            section.imports.iter().copied().for_each(&mut import);
        }
    }
}

impl Usage {
    /// For each module of a program. `in_archive` says whether the linker may have left one out.
    pub fn of_all(
        layouts: &[&Layout],
        in_archive: impl Fn(usize) -> bool,
        linkage: &Linkage,
    ) -> Vec<Self> {
        let new = |(module, layout): (usize, &&Layout)| {
            let own = |(name, &index): (_, &usize)| {
                layout.sections[index].comdat.is_none() && linkage.kept.contains(name)
            };
            Self {
                mode: linkage.mode,
                absent: in_archive(module) && !layout.globals.iter().any(own),
                ..Self::default()
            }
        };
        let mut marking = Marking::new(layouts, layouts.iter().enumerate().map(new).collect());
        marking.add_roots(linkage.exported.iter().copied().chain([Symbol::of("main")]));
        // Whatever else was kept is used by something that is no module, or named by a flag.
        let unexplained = (linkage.kept.iter().copied()).filter(|name| marking.is_unused(name));
        marking.add_roots(Vec::from_iter(unexplained));
        marking.finish()
    }

    /// The bytes that an object of the module adds to the program.
    pub fn bytes(&self, layout: &Layout) -> f64 {
        self.cost(layout).total
    }

    /// Whether the module is in the program at all.
    pub fn is_linked(&self) -> bool {
        !self.absent
    }

    /// Whether the program uses the same functions and data of the module in both.
    pub fn has_roots_of(&self, other: &Self) -> bool {
        !self.mode.drops_unused || self.roots == other.roots
    }

    fn start(&self, layout: &Layout) -> Vec<usize> {
        let sections = layout.sections.iter().enumerate();
        let kept = sections.filter(|(_, section)| {
            let exported = self.mode.exports_all && section.export_bytes > 0;
            !self.absent && (!self.mode.drops_unused || section.always_kept || exported)
        });
        let roots = (self.roots.iter()).filter_map(|root| layout.globals.get(root).copied());
        kept.map(|(index, _)| index).chain(roots).collect()
    }

    pub(crate) fn cost(&self, layout: &Layout) -> Cost {
        let (mut live, mut cost) = (vec![false; layout.sections.len()], Cost::default());
        mark(layout, self.start(layout), &mut live, |_| ());
        for (section, _) in layout.sections.iter().zip(live).filter(|(_, live)| *live) {
            let others = section.comdat.and_then(|name| self.sharers.get(&name));
            let share = 1.0 / f64::from(1 + others.unwrap_or(&0));
            let exports = section.export_bytes * u64::from(self.mode.exports_all);
            let relocations = section.relocation_bytes * u64::from(!self.mode.fixed_address);
            cost.total += share * (section.bytes + exports + relocations) as f64;
            for function in &section.functions {
                let bytes = function.bytes + exports / section.functions.len() as u64;
                cost.functions.insert(function.name, share * bytes as f64);
                cost.tables
                    .insert(function.name, share * function.table_bytes as f64);
            }
        }
        cost
    }
}

/// The linker's garbage collection, over all modules.
struct Marking<'a> {
    layouts: &'a [&'a Layout],
    usages: Vec<Usage>,
    live: Vec<Vec<bool>>,
    /// The first module that defines each symbol.
    owners: HashMap<Symbol, usize>,
}

impl<'a> Marking<'a> {
    fn new(layouts: &'a [&'a Layout], usages: Vec<Usage>) -> Self {
        let (mut owners, mut live, mut imports) = (HashMap::new(), Vec::new(), Vec::new());
        for (module, (layout, usage)) in layouts.iter().zip(&usages).enumerate() {
            for &name in layout.globals.keys().filter(|_| !usage.absent) {
                owners.entry(name).or_insert(module);
            }
            let mut own = vec![false; layout.sections.len()];
            mark(layout, usage.start(layout), &mut own, |name| {
                imports.push(name)
            });
            live.push(own);
        }
        let mut marking = Self {
            layouts,
            usages,
            live,
            owners,
        };
        marking.add_roots(imports);
        marking
    }

    fn add_roots(&mut self, roots: impl IntoIterator<Item = Symbol>) {
        let mut roots = Vec::from_iter(roots);
        while let Some(name) = roots.pop() {
            let Some(&module) = self.owners.get(&name) else {
                continue;
            };
            if self.usages[module].roots.insert(name) {
                let (layout, live) = (self.layouts[module], &mut self.live[module]);
                mark(layout, vec![layout.globals[&name]], live, |name| {
                    roots.push(name)
                });
            }
        }
    }

    /// Of a COMDAT, another module's copy may be the one in use.
    fn is_unused(&self, name: &Symbol) -> bool {
        self.owners.get(name).is_some_and(|&module| {
            let index = self.layouts[module].globals[name];
            !self.live[module][index] && self.layouts[module].sections[index].comdat.is_none()
        })
    }

    fn finish(mut self) -> Vec<Usage> {
        let comdats = |module: usize| {
            let sections = self.layouts[module].sections.iter().zip(&self.live[module]);
            sections.filter_map(|(section, &live)| Some((section.comdat?, live)))
        };
        let used = |module| {
            comdats(module)
                .filter(|&(_, live)| live)
                .map(|(name, _)| name)
        };
        let used: Vec<HashSet<_>> = (0..self.layouts.len())
            .map(|at| used(at).collect())
            .collect();
        let mut users = HashMap::<Symbol, u32>::new();
        (used.iter().flatten()).for_each(|&name| *users.entry(name).or_default() += 1);
        for (module, usage) in self.usages.iter_mut().enumerate() {
            let others = comdats(module).filter_map(|(name, _)| {
                let others = users.get(&name)? - u32::from(used[module].contains(&name));
                (others > 0).then_some((name, others))
            });
            usage.sharers = others.collect();
        }
        self.usages
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::Section;

    /// A section for each function: its name, bytes and callees. A name with `<` is a template's.
    fn object(functions: &[(&str, u64, &[&str])]) -> Layout {
        let place = |name: &&str| functions.iter().position(|(own, ..)| own == name);
        let section = |&(name, bytes, callees): &(&str, u64, &[&str])| Section {
            bytes,
            comdat: name.contains('<').then(|| Symbol::of(name)),
            uses: callees.iter().filter_map(place).collect(),
            imports: callees
                .iter()
                .filter(|it| place(it).is_none())
                .map(Symbol::of)
                .collect(),
            ..Section::default()
        };
        Layout {
            sections: functions.iter().map(section).collect(),
            globals: functions
                .iter()
                .map(|(name, ..)| Symbol::of(name))
                .zip(0..)
                .collect(),
        }
    }

    #[test]
    fn a_template_counts_once_and_dropped_code_not_at_all() {
        let layouts = [
            object(&[("main", 1, &["used", "t<>"]), ("t<>", 100, &[])]),
            object(&[
                ("used", 2, &["t<>"]),
                ("t<>", 100, &[]),
                ("dead", 4, &["spare"]),
                ("hook", 8, &[]),
            ]),
            object(&[("spare", 16, &["t<>"]), ("t<>", 100, &[])]),
        ];
        let bytes = |linkage: &Linkage, archived: bool| {
            let usages =
                Usage::of_all(&Vec::from_iter(&layouts), |at| archived && at == 2, linkage);
            Vec::from_iter(
                usages
                    .iter()
                    .zip(&layouts)
                    .map(|(usage, it)| usage.bytes(it).round()),
            )
        };
        let mut linkage = Linkage::default();
        assert_eq!(bytes(&linkage, false), [34.0, 47.0, 49.0]);
        assert_eq!(bytes(&linkage, true), [51.0, 64.0, 0.0]);
        linkage.mode.drops_unused = true;
        // No module uses `hook`, so something else in the link does.
        linkage.kept = ["main", "used", "t<>", "hook"].map(Symbol::of).into();
        assert_eq!(bytes(&linkage, false), [51.0, 60.0, 0.0]);
    }
}
