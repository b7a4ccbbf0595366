//! The cost of a core module besides its functions. The compiler turns most initializers into one more function.

use wasmparser::{BinaryReaderError, ConstExpr, ElementItems, ElementKind, Operator, Payload, TableInit, TypeRef};

use super::code::{PER_BLOCK, PER_OPERAND};
use super::{Cost, KB};

/// Up to this size a table is filled while it is compiled, and not by code.
const MAX_PREFILLED: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct Module {
    pub globals: u64,
    /// The cost of the function that initializes an instance.
    pub initializer_cost: Cost,
    /// The cost of its types and tables. It is weighted up, since their memory is held until compilation ends.
    pub other_cost: Cost,
    /// About the bytes that the host makes or copies for each instance.
    pub instance_bytes: u64,
    /// How many entries of each table can be prefilled.
    tables: Vec<u64>,
}

impl Module {
    pub fn add(&mut self, payload: &Payload) -> Result<(), BinaryReaderError> {
        let bytes = payload.as_section().map_or(0, |(_, range)| range.len() as u64);
        self.instance_bytes += match payload {
            Payload::CustomSection(_) | Payload::CodeSectionStart { .. } => 0,
            Payload::DataSection(_) => bytes,
            _ => 32 * bytes,
        };
        match payload {
            // Each signature has a trampoline.
            Payload::TypeSection(types) => self.other_cost += u64::from(types.count()) * 500 * KB + bytes * PER_OPERAND,
            Payload::ImportSection(imports) => {
                for import in imports.clone().into_imports() {
                    match import?.ty {
                        TypeRef::Table(_) => self.tables.push(0),
                        TypeRef::Global(_) => self.globals += 1,
                        _ => {}
                    }
                }
            }
            Payload::TableSection(tables) => {
                for table in tables.clone() {
                    let (ty, init) = table.map(|table| (table.ty, table.init))?;
                    let is_plain = matches!(init, TableInit::RefNull) && ty.element_type.is_func_ref();
                    self.tables.push(if is_plain { ty.initial.min(MAX_PREFILLED) } else { 0 });
                    self.other_cost += KB * ty.initial.min(MAX_PREFILLED);
                }
            }
            Payload::GlobalSection(globals) => {
                self.globals += u64::from(globals.count());
                for global in globals.clone() {
                    self.initializer_cost += expression_cost(&global?.init_expr);
                }
            }
            Payload::ElementSection(segments) => {
                // The first active segment that needs code makes all later ones need it.
                let mut prefills = true;
                for segment in segments.clone() {
                    let segment = segment?;
                    let (count, are_functions) = match segment.items {
                        ElementItems::Functions(items) => (u64::from(items.count()), true),
                        ElementItems::Expressions(..) => (segment.range.len() as u64, false),
                    };
                    self.initializer_cost += match segment.kind {
                        ElementKind::Declared => 0,
                        ElementKind::Passive => 4 * PER_BLOCK + count * 4 * KB,
                        ElementKind::Active { table_index, offset_expr } => {
                            let room = self.tables.get(table_index.unwrap_or(0) as usize).copied().unwrap_or(0);
                            prefills &= are_functions && constant(&offset_expr).is_some_and(|at| at + count <= room);
                            if prefills { 0 } else { expression_cost(&offset_expr) + (4 + 2 * count) * PER_BLOCK }
                        }
                    };
                }
            }
            Payload::DataSection(segments) => {
                for segment in segments.clone() {
                    if let wasmparser::DataKind::Active { offset_expr, .. } = segment?.kind {
                        self.initializer_cost += 5 * PER_BLOCK + expression_cost(&offset_expr);
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}

fn constant(expression: &ConstExpr) -> Option<u64> {
    let mut operators = expression.get_operators_reader();
    match (operators.read().ok()?, operators.read().ok()?) {
        (Operator::I32Const { value }, Operator::End) => Some(value.cast_unsigned().into()),
        _ => None,
    }
}

fn expression_cost(expression: &ConstExpr) -> Cost {
    let bytes = expression.get_binary_reader().bytes_remaining() as u64;
    if constant(expression).is_some() { 0 } else { 2 * PER_BLOCK + bytes * KB }
}
