//! The sizes of a component's types. One may name another twice, so a few bytes can stand for a million parts, which
//! the validator and the compiler visit at every use.

use std::collections::HashMap;

use wasmparser::{
    ComponentAlias, ComponentDefinedType as Defined, ComponentExternalKind, ComponentOuterAliasKind, ComponentType,
    ComponentTypeDeclaration, ComponentTypeRef, ComponentValType, InstanceTypeDeclaration, TypeBounds,
};

#[derive(Default)]
pub(super) struct Types<'a> {
    /// The parts of each type, in each open component or type.
    pub scopes: Vec<Vec<u64>>,
    /// The largest type that any instance exports under each name.
    exported: HashMap<&'a str, u64>,
    pub largest: u64,
    /// Definitions, those within others included.
    pub declared: u64,
}

impl<'a> Types<'a> {
    fn at(&self, outwards: u32, index: u32) -> u64 {
        let scope = self.scopes.iter().nth_back(outwards as usize);
        scope.and_then(|scope| scope.get(index as usize)).map_or(1, |&parts| parts)
    }

    fn push(&mut self, parts: u64) {
        // Far past any limit, and far from overflow.
        let parts = parts.min(1 << 32);
        self.largest = self.largest.max(parts);
        self.declared += 1;
        self.scopes.last_mut().into_iter().for_each(|scope| scope.push(parts));
    }

    fn sum(&self, parts: impl IntoIterator<Item = Option<ComponentValType>>) -> u64 {
        let size = |part| if let Some(ComponentValType::Type(index)) = part { self.at(0, index) } else { 1 };
        1 + parts.into_iter().map(size).sum::<u64>()
    }

    pub fn define(&mut self, ty: &ComponentType<'a>) {
        let parts = match ty {
            ComponentType::Defined(defined) => match defined {
                Defined::Record(fields) => self.sum(fields.iter().map(|field| Some(field.1))),
                Defined::Variant(cases) => self.sum(cases.iter().map(|case| case.ty)),
                Defined::Tuple(items) => self.sum(items.iter().copied().map(Some)),
                &(Defined::List(item) | Defined::FixedLengthList(item, _) | Defined::Option(item)) => {
                    self.sum([Some(item)])
                }
                &Defined::Map(key, value) => self.sum([Some(key), Some(value)]),
                &Defined::Result { ok, err } => self.sum([ok, err]),
                &(Defined::Future(item) | Defined::Stream(item)) => self.sum([item]),
                Defined::Flags(names) | Defined::Enum(names) => 1 + names.len() as u64 / 16,
                Defined::Primitive(_) | Defined::Own(_) | Defined::Borrow(_) => 1,
            },
            ComponentType::Func(func) => self.sum(func.params.iter().map(|it| Some(it.1)).chain([func.result])),
            ComponentType::Component(declarations) => self.declare(declarations.iter().cloned()),
            ComponentType::Instance(declarations) => self.declare(declarations.iter().cloned().map(|it| match it {
                InstanceTypeDeclaration::CoreType(ty) => ComponentTypeDeclaration::CoreType(ty),
                InstanceTypeDeclaration::Type(ty) => ComponentTypeDeclaration::Type(ty),
                InstanceTypeDeclaration::Alias(alias) => ComponentTypeDeclaration::Alias(alias),
                InstanceTypeDeclaration::Export { name, ty } => ComponentTypeDeclaration::Export { name, ty },
            })),
            ComponentType::Resource { .. } => 1,
        };
        self.push(parts);
    }

    fn declare(&mut self, declarations: impl Iterator<Item = ComponentTypeDeclaration<'a>>) -> u64 {
        self.scopes.push(Vec::new());
        let mut parts = 1;
        for declaration in declarations {
            match declaration {
                ComponentTypeDeclaration::CoreType(_) => {}
                ComponentTypeDeclaration::Type(ty) => self.define(&ty),
                ComponentTypeDeclaration::Alias(alias) => self.alias(&alias),
                ComponentTypeDeclaration::Export { name, ty } => parts += self.item(name.name, ty),
                ComponentTypeDeclaration::Import(import) => parts += self.item(import.name.name, import.ty),
            }
        }
        self.scopes.pop();
        parts
    }

    pub fn alias(&mut self, alias: &ComponentAlias) {
        match *alias {
            ComponentAlias::Outer { kind: ComponentOuterAliasKind::Type, count, index } => {
                self.push(self.at(count, index));
            }
            ComponentAlias::InstanceExport { kind: ComponentExternalKind::Type, name, .. } => {
                self.push(self.exported.get(name).map_or(1, |&parts| parts));
            }
            _ => {}
        }
    }

    /// Notes that an instance may export a type under this name, and returns the type's number of parts.
    pub fn name(&mut self, name: &'a str, index: u32) -> u64 {
        let parts = self.at(0, index);
        self.exported.entry(name).and_modify(|known| *known = parts.max(*known)).or_insert(parts);
        parts
    }

    /// Records an import or an export, and returns its number of parts.
    pub fn item(&mut self, name: &'a str, ty: ComponentTypeRef) -> u64 {
        match ty {
            ComponentTypeRef::Type(bounds) => {
                let parts = if let TypeBounds::Eq(index) = bounds { self.name(name, index) } else { 1 };
                self.push(parts);
                parts
            }
            ComponentTypeRef::Func(index) | ComponentTypeRef::Instance(index) | ComponentTypeRef::Component(index) => {
                self.at(0, index)
            }
            ComponentTypeRef::Module(_) | ComponentTypeRef::Value(_) => 1,
        }
    }
}
