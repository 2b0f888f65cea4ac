//! An object as a linker sees it: sections, which are kept or dropped whole, and what refers to
//! what.

use std::collections::HashMap;

use object::elf::{SHF_ALLOC, SHF_GNU_RETAIN, SHF_WRITE};
use object::{Endian, File, Object, ObjectComdat, ObjectSection, ObjectSymbol};
use object::{Relocation, RelocationKind, RelocationTarget, SectionFlags, SymbolKind, SymbolScope};

use crate::hash::Symbol;

/// With one of these before a function's name, a section belongs to that function.
const TABLES_OF_FUNCTIONS: [&str; 4] = [
    ".gcc_except_table.",
    ".rodata.",
    ".ARM.exidx.text.",
    ".ARM.extab.text.",
];
/// Sections that the linker keeps although nothing refers to them, by prefix.
const ALWAYS_KEPT: [&str; 6] = [".init", ".fini", ".preinit", ".ctors", ".dtors", ".note"];
/// A function's row in `.eh_frame_hdr`.
const UNWIND_INDEX_BYTES: u64 = 8;
/// A dynamic symbol without its name: its rows in the tables of symbols, hashes and versions.
const EXPORT_BYTES: u64 = 32;

#[derive(Default)]
pub struct Layout {
    /// By their numbers in the object. One that is not loaded is empty.
    pub(crate) sections: Vec<Section>,
    /// The section of each global symbol that the object defines.
    pub(crate) globals: HashMap<Symbol, usize>,
}

#[derive(Default)]
pub(crate) struct Section {
    /// In the program's file, with the tables of its functions.
    pub bytes: u64,
    /// Of the relocations that a position-independent program has for its addresses.
    pub relocation_bytes: u64,
    /// Of the dynamic symbols that a shared library has for it.
    pub export_bytes: u64,
    pub always_kept: bool,
    /// Of the sections with the same COMDAT in all objects, the linker keeps one object's.
    pub comdat: Option<Symbol>,
    pub uses: Vec<usize>,
    /// What it uses of other objects.
    pub imports: Vec<Symbol>,
    pub functions: Vec<Function>,
}

pub(crate) struct Function {
    pub name: Symbol,
    address: u64,
    /// With its tables, and of those alone.
    pub bytes: u64,
    pub table_bytes: u64,
}

impl Layout {
    /// An object that is not ELF is one section, of `text_bytes`.
    pub fn of(object: &[u8], text_bytes: u64) -> Self {
        let whole = || Self {
            sections: vec![Section {
                bytes: text_bytes,
                always_kept: true,
                ..Section::default()
            }],
            ..Self::default()
        };
        File::parse(object).map_or_else(|_| whole(), |file| Self::of_elf(&file))
    }

    fn of_elf(file: &File) -> Self {
        let mut layout = Self::default();
        let count = file.sections().count() + 1;
        layout.sections.resize_with(count, Section::default);
        let functions = layout.add_symbols(file);
        for comdat in file.comdats() {
            for member in comdat.sections() {
                if let Some(section) = layout.sections.get_mut(member.0) {
                    section.comdat = comdat.name_bytes().ok().map(Symbol::of);
                }
            }
        }
        for section in file.sections().filter(|section| has(section, SHF_ALLOC)) {
            match section.name().unwrap_or_default() {
                ".eh_frame" => layout.add_unwind_tables(file, &section),
                name => {
                    let mut owners = TABLES_OF_FUNCTIONS.iter();
                    let owner = owners.find_map(|start| functions.get(name.strip_prefix(start)?));
                    layout.add_section(file, &section, owner.copied());
                }
            }
        }
        layout
    }

    /// Returns each function's section and address.
    fn add_symbols<'a>(&mut self, file: &File<'a>) -> HashMap<&'a str, (usize, u64)> {
        let mut functions = HashMap::new();
        for symbol in file.symbols() {
            let (Some(index), Ok(name)) = (symbol.section_index(), symbol.name()) else {
                continue;
            };
            let Some(section) = self.sections.get_mut(index.0) else {
                continue;
            };
            if symbol.is_global() {
                self.globals.insert(Symbol::of(name), index.0);
            }
            if symbol.scope() == SymbolScope::Dynamic {
                section.export_bytes += EXPORT_BYTES + name.len() as u64;
            }
            if symbol.kind() == SymbolKind::Text {
                functions.insert(name, (index.0, symbol.address()));
                section.functions.push(Function {
                    name: Symbol::of(name),
                    address: symbol.address(),
                    bytes: symbol.size(),
                    table_bytes: 0,
                });
            }
        }
        functions
    }

    fn add_section(&mut self, file: &File, section: &object::Section, owner: Option<(usize, u64)>) {
        let (own, name) = (section.index().0, section.name().unwrap_or_default());
        let stored = section.file_range().map_or(0, |(_, bytes)| bytes);
        let bytes = stored.next_multiple_of(section.align().clamp(1, 64));
        match owner {
            Some(function) => self.add_to_function(function, bytes),
            None => self.sections[own].bytes += bytes,
        }
        // A name that could be a C identifier is reached through `__start_` and `__stop_`.
        self.sections[own].always_kept = has(section, SHF_GNU_RETAIN)
            || !name.starts_with('.')
            || ALWAYS_KEPT.iter().any(|start| name.starts_with(start));
        let index = owner.map_or(own, |(index, _)| index);
        let address_bits = if file.is_64() { 64 } else { 32 };
        for (_, relocation) in section.relocations() {
            self.add_use(file, index, &relocation);
            let is_address =
                relocation.kind() == RelocationKind::Absolute && relocation.size() == address_bits;
            if is_address && has(section, SHF_WRITE) {
                self.sections[index].relocation_bytes += 3 * u64::from(address_bits / 8);
            }
        }
    }

    /// The linker keeps a record of `.eh_frame` if it keeps the function that the record points to
    /// after its length and its id.
    fn add_unwind_tables(&mut self, file: &File, section: &object::Section) {
        let data = section.data().unwrap_or_default();
        let word = |at: u64| {
            let bytes = data.get(at as usize..)?.first_chunk()?;
            Some(u64::from(file.endianness().read_u32(*bytes)))
        };
        let mut relocations = Vec::from_iter(section.relocations());
        relocations.sort_by_key(|&(offset, _)| offset);
        let (mut rest, mut start) = (relocations.as_slice(), 0);
        while let Some(length @ 1..) = word(start) {
            let end = start + 4 + length;
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|&(offset, _)| offset < end));
            let first = own.first().filter(|&&(offset, _)| offset == start + 8);
            if let Some(function) = first.and_then(|(_, first)| target(file, first)) {
                self.add_to_function(function, end - start + UNWIND_INDEX_BYTES);
                (own.iter()).for_each(|(_, other)| self.add_use(file, function.0, other));
            }
            start = end;
        }
    }

    /// Its aliases grow too.
    fn add_to_function(&mut self, (index, address): (usize, u64), bytes: u64) {
        let section = &mut self.sections[index];
        section.bytes += bytes;
        let functions = section.functions.iter_mut();
        for function in functions.filter(|function| function.address == address) {
            function.bytes += bytes;
            function.table_bytes += bytes;
        }
    }

    fn add_use(&mut self, file: &File, index: usize, relocation: &Relocation) {
        let section = &mut self.sections[index];
        match (target(file, relocation), symbol(file, relocation)) {
            (Some((used, _)), _) => section.uses.push(used),
            (None, Some(symbol)) => section.imports.extend(symbol.name_bytes().map(Symbol::of)),
            (None, None) => {}
        }
    }
}

pub(crate) fn has(section: &object::Section, flag: u32) -> bool {
    matches!(section.flags(), SectionFlags::Elf { sh_flags } if sh_flags & u64::from(flag) != 0)
}

pub(crate) fn symbol<'a, 'b>(
    file: &'b File<'a>,
    relocation: &Relocation,
) -> Option<object::Symbol<'a, 'b>> {
    match relocation.target() {
        RelocationTarget::Symbol(index) => file.symbol_by_index(index).ok(),
        _ => None,
    }
}

/// The section and address that a relocation points to, if they are in this object.
fn target(file: &File, relocation: &Relocation) -> Option<(usize, u64)> {
    let symbol = symbol(file, relocation)?;
    let section = file.section_by_index(symbol.section_index()?).ok()?;
    let address = symbol.address().wrapping_add_signed(relocation.addend());
    Some((section.index().0, address))
}
