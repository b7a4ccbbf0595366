//! Counts what components instantiate and link. The compiler goes through a nested one again for each of its instances,
//! so all is counted as often as it is instantiated.

use wasmparser::{
    BinaryReaderError, ComponentAlias, ComponentExternalKind as Kind, ComponentInstance, ComponentOuterAliasKind,
    ComponentTypeRef, Instance, Payload, TypeBounds,
};

use super::types::Types;

/// What one instance of a module or a component amounts to.
#[derive(Clone, Copy, Default)]
pub(super) struct Expanded {
    pub instances: u64,
    /// Types, imports, exports, aliases, arguments and adapted functions.
    pub items: u64,
    /// About the bytes that the host makes or copies.
    pub bytes: u64,
}

impl Expanded {
    /// One that is handed around as a value. No toolchain does that, and its size would depend on where it is used.
    const UNKNOWN: Self = Self { instances: u32::MAX as u64, items: 0, bytes: 0 };

    fn instantiate(&mut self, other: Option<Self>) {
        let other = other.unwrap_or_default();
        self.instances += 1 + other.instances;
        self.items += other.items;
        self.bytes += other.bytes;
    }
}

#[derive(Default)]
pub(super) struct Component {
    pub own: Expanded,
    pub modules: Vec<Expanded>,
    /// Each with how many instances it exports, at any depth, if each that it imports is just one.
    pub components: Vec<(Expanded, u64)>,
    pub exported: u64,
    /// How many instances each instance is made of. The compiler copies them all wherever it is used.
    pub instances: Vec<u64>,
}

impl Component {
    fn members(&self, kind: Kind, index: u32) -> u64 {
        self.instances.get(index as usize).filter(|_| kind == Kind::Instance).map_or(0, |&count| count)
    }

    /// Records what an import, an alias or an export adds to those of its kind.
    fn introduce(&mut self, kind: Kind, members: u64) {
        match kind {
            Kind::Module => self.modules.push(Expanded::UNKNOWN),
            Kind::Component => self.components.push((Expanded::UNKNOWN, 0)),
            Kind::Instance => self.instances.push(members.clamp(1, u32::MAX.into())),
            _ => {}
        }
    }

    pub fn add<'a>(&mut self, payload: &Payload<'a>, types: &mut Types<'a>) -> Result<(), BinaryReaderError> {
        let declared = types.declared;
        match payload {
            Payload::ComponentTypeSection(section) => section.clone().into_iter().try_for_each(|ty| {
                types.define(&ty?);
                Ok::<_, BinaryReaderError>(())
            })?,
            Payload::CoreTypeSection(section) => self.own.items += section.range().len() as u64,
            Payload::ComponentCanonicalSection(section) => self.own.items += 4 * u64::from(section.count()),
            Payload::ComponentImportSection(section) => {
                for import in section.clone() {
                    let import = import?;
                    self.own.items += 1;
                    types.item(import.name.name, import.ty);
                    self.introduce(import.ty.kind(), 1);
                }
            }
            Payload::ComponentAliasSection(section) => {
                for alias in section.clone() {
                    let alias = alias?;
                    self.own.items += 1;
                    types.alias(&alias);
                    match alias {
                        ComponentAlias::InstanceExport { kind, instance_index, .. } => {
                            self.introduce(kind, self.members(Kind::Instance, instance_index).saturating_sub(1));
                        }
                        ComponentAlias::Outer { kind: ComponentOuterAliasKind::CoreModule, .. } => {
                            self.introduce(Kind::Module, 0);
                        }
                        ComponentAlias::Outer { kind: ComponentOuterAliasKind::Component, .. } => {
                            self.introduce(Kind::Component, 0);
                        }
                        _ => {}
                    }
                }
            }
            Payload::ComponentExportSection(section) => {
                for export in section.clone() {
                    let export = export?;
                    let members = self.members(export.kind, export.index);
                    self.own.items += 1;
                    self.exported += members;
                    if export.kind == Kind::Type {
                        types.item(export.name.name, ComponentTypeRef::Type(TypeBounds::Eq(export.index)));
                    }
                    self.introduce(export.kind, members);
                }
            }
            Payload::InstanceSection(section) => {
                for instance in section.clone() {
                    match instance? {
                        Instance::Instantiate { module_index, args } => {
                            self.own.items += args.len() as u64;
                            self.own.instantiate(self.modules.get(module_index as usize).copied());
                        }
                        Instance::FromExports(exports) => self.own.items += 1 + exports.len() as u64,
                    }
                }
            }
            Payload::ComponentInstanceSection(section) => {
                for instance in section.clone() {
                    let members = match instance? {
                        ComponentInstance::Instantiate { component_index, args } => {
                            let found = self.components.get(component_index as usize).copied();
                            self.own.items += args.len() as u64;
                            self.own.instantiate(found.map(|(expanded, _)| expanded));
                            let largest = args.iter().map(|arg| self.members(arg.kind, arg.index)).fold(1, u64::max);
                            found.map_or(0, |(_, exported)| exported.saturating_mul(largest))
                        }
                        ComponentInstance::FromExports(exports) => {
                            self.own.items += 1 + exports.len() as u64;
                            for export in exports.iter().filter(|export| export.kind == Kind::Type) {
                                types.name(export.name.name, export.index);
                            }
                            exports.iter().map(|export| self.members(export.kind, export.index)).sum()
                        }
                    };
                    self.introduce(Kind::Instance, members.saturating_add(1));
                }
            }
            _ => return Ok(()),
        }
        self.own.items += 1 + types.declared - declared;
        self.own.bytes += payload.as_section().map_or(0, |(_, range)| 32 * range.len() as u64);
        Ok(())
    }
}
