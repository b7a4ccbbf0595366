//! Writes the `ValueInfoProto` entries that declare a graph's inputs, outputs and intermediate values.
//!
//! An entry from the original file is matched to its value by name, and keeps its position and its unparsed fields.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use prost::Message;
use tensorcell_ir::{DType, Def, GraphId, Module, NameTable, Names, Type, ValueId};

use super::memo::Memo;
use super::proto::{Preserved, ValueInfo};
use super::types::Declaration;
use super::wire::decode;
use super::{in_interface, types};

pub struct ValueInfoWriter<'a> {
    pub module: &'a Module,
    pub names: &'a Names<'a>,
    pub graph: GraphId,
    pub preserved: &'a Preserved,
}

/// An entry from the original file.
struct Original<'a> {
    encoded: &'a Bytes,
    name: &'a str,
    ty: Option<Arc<Type>>,
}

impl<'a> Original<'a> {
    fn of(encoded: &'a Bytes) -> Self {
        Self::with_types(encoded, &mut Memo::default())
    }

    fn with_types(encoded: &'a Bytes, known: &mut Memo<Arc<Type>>) -> Self {
        let info = Declaration::decode(encoded).unwrap_or_default();
        Self { encoded, name: info.name, ty: info.declared(known).unwrap_or_default() }
    }

    fn unparsed(&self) -> Vec<u8> {
        decode::<ValueInfo>(self.encoded).unwrap_or_default().1
    }

    /// Whether its type is compatible with another entry that declares `ty`.
    fn is_compatible(&self, ty: Option<&Type>) -> bool {
        self.ty.as_ref().zip(ty).is_none_or(|(original, new)| original.agrees(new))
    }
}

impl ValueInfoWriter<'_> {
    fn declared(&self, value: ValueId) -> Option<&Type> {
        self.module[value].declared.as_deref()
    }

    /// The fields that were set on the value come last, and so override the original ones.
    fn entry(&self, value: ValueId, original: Option<&Original>) -> Bytes {
        let entry = self.typed_entry(value, original);
        let extra = &self.module[value].extra;
        if extra.is_empty() { entry } else { [&entry[..], extra].concat().into() }
    }

    fn needs_entry(&self, value: ValueId) -> bool {
        self.declared(value).is_some() || !self.module[value].extra.is_empty()
    }

    /// A value that never had an entry and declares nothing gets its inferred type.
    fn typed_entry(&self, value: ValueId, original: Option<&Original>) -> Bytes {
        let ty = match (self.declared(value), original) {
            (declared, Some(original)) if declared == original.ty.as_deref() => return original.encoded.clone(),
            (Some(declared), _) => types::write(declared),
            (None, _) => types::write(&self.inferred(value)),
        };
        let info = ValueInfo { name: self.names[value].to_string(), ty: Some(ty).filter(|ty| !ty.is_empty()) };
        [original.map(Original::unparsed).unwrap_or_default(), info.encode_to_vec()].concat().into()
    }

    /// Runtimes infer a subgraph's types if it declares none, but refuse a tensor without an element type. In a
    /// function, the types depend on the call.
    fn inferred(&self, value: ValueId) -> Type {
        let ty = &self.module[value].fact.ty;
        let lacks_dtype = ty.tensor().is_some_and(|tensor| tensor.dtype == DType::Undefined);
        let is_omitted = self.graph != Module::MAIN && (lacks_dtype || self.module.root_of(self.graph) != Module::MAIN);
        if is_omitted { Type::Unknown } else { ty.declarable() }
    }

    /// With `include_weights`, constants are listed among the inputs, as IR versions before 4 require.
    pub fn inputs(&self, include_weights: bool) -> Vec<Bytes> {
        let original: Vec<_> = self.preserved.inputs.iter().map(Original::of).collect();
        let positions: HashMap<&str, usize> =
            original.iter().enumerate().map(|(position, original)| (original.name, position)).collect();
        let position = |value: ValueId| positions.get(self.names[value].as_str()).copied();
        let mut inputs = self.module[self.graph].inputs.clone();
        if include_weights {
            let listed = |&value: &ValueId| !self.preserved.unlisted_weights || position(value).is_some();
            inputs.extend(self.module.weights(self.graph).filter(listed));
            inputs.sort_by_key(|&value| position(value).unwrap_or(usize::MAX));
            // The weights keep their places among the inputs, whose own order may have changed.
            let places = inputs.iter_mut().filter(|value| self.module[**value].def == Def::Input);
            places.zip(&self.module[self.graph].inputs).for_each(|(place, &input)| *place = input);
        }
        let entry = |value: ValueId| match position(value).map(|position| &original[position]) {
            Some(original)
                if self.module[value].def == Def::Constant
                    && original.is_compatible(Some(&self.module[value].fact.ty)) =>
            {
                original.encoded.clone()
            }
            original => self.entry(value, original),
        };
        inputs.into_iter().map(entry).collect()
    }

    pub fn outputs(&self) -> Vec<Bytes> {
        let entry = |(index, &value): (usize, &ValueId)| {
            let original = self
                .preserved
                .outputs
                .get(index)
                .map(Original::of)
                .filter(|original| original.name == self.names[value].as_str());
            let declared_elsewhere = self.module[value].def == Def::Input || self.module[value].graph != self.graph;
            match original {
                Some(original) if declared_elsewhere && original.is_compatible(self.declared(value)) => {
                    original.encoded.clone()
                }
                original => self.entry(value, original.as_ref()),
            }
        };
        self.module[self.graph].outputs.iter().enumerate().map(entry).collect()
    }

    /// The `value_info` entries. With `typed_interface`, inputs and outputs are left out, because they have their own.
    pub fn intermediates(&self, typed_interface: bool) -> Vec<Bytes> {
        let module = self.module;
        let values = || {
            let results = module.nodes(self.graph).flat_map(|node| module[node].outputs.iter().flatten().copied());
            module[self.graph].inputs.iter().copied().chain(module.weights(self.graph)).chain(results)
        };
        let covered = |value| typed_interface && in_interface(module, value);
        let mut written = HashSet::default();
        let mut entries = Vec::new();
        if !self.preserved.value_infos.is_empty() {
            let mut by_name = NameTable::with_capacity(values().count());
            values().for_each(|value| _ = by_name.insert(self.names, value));
            let mut types = Memo::default();
            for (encoded, &resolved) in self.preserved.value_infos.iter().zip(&self.preserved.resolved) {
                let original = Original::with_types(encoded, &mut types);
                let Some(value) = by_name.get(self.names, original.name.as_bytes()) else {
                    entries.extend((!resolved).then(|| encoded.clone()));
                    continue;
                };
                if covered(value) {
                    entries.extend(original.is_compatible(self.declared(value)).then(|| encoded.clone()));
                } else if resolved && (self.needs_entry(value) || original.ty.is_none()) {
                    entries.push(self.entry(value, Some(&original)));
                    written.insert(value);
                }
            }
        }
        let new = values().filter(|&value| self.needs_entry(value) && !covered(value));
        entries.extend(new.filter(|value| !written.contains(value)).map(|value| self.entry(value, None)));
        entries
    }
}
