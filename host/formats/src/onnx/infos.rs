//! Writes the entries that declare a graph's inputs, outputs and other values.
//!
//! An entry that was read is matched to its value by name, and keeps its place and whatever else it held.

use bytes::Bytes;
use foldhash::HashMap;
use prost::Message;
use tensorcell_ir::{Def, GraphId, Module, Names, Type, ValueId};

use super::proto::{Info, Notes};
use super::wire::decode;
use super::{in_interface, types};

pub struct Infos<'a> {
    pub module: &'a Module,
    pub names: &'a Names,
    pub graph: GraphId,
    pub notes: &'a Notes,
}

/// An entry as it was read.
struct Old<'a> {
    encoded: &'a Bytes,
    name: String,
    ty: Option<Type>,
    rest: Vec<u8>,
}

impl<'a> Old<'a> {
    fn of(encoded: &'a Bytes) -> Self {
        let (info, rest) = decode::<Info>(encoded).unwrap_or_default();
        Self { encoded, ty: info.declared().unwrap_or_default(), name: info.name, rest }
    }

    /// Whether it can stand beside another entry that declares `ty`.
    fn fits(&self, ty: Option<&Type>) -> bool {
        self.ty.as_ref().zip(ty).is_none_or(|(old, new)| old.agrees(new))
    }
}

impl Infos<'_> {
    fn declared(&self, value: ValueId) -> Option<&Type> {
        self.module[value].declared.as_deref()
    }

    /// A value that never had an entry and declares nothing gets its inferred type.
    fn entry(&self, value: ValueId, old: Option<&Old>) -> Bytes {
        let ty = match (self.declared(value), old) {
            (declared, Some(old)) if declared == old.ty.as_ref() => return old.encoded.clone(),
            (Some(declared), _) => types::write(declared),
            (None, _) => types::write(&self.module[value].fact.ty.declarable()),
        };
        let info = Info { name: self.names[value].to_string(), ty: Some(ty).filter(|ty| !ty.is_empty()) };
        [old.map_or(&[][..], |old| &old.rest), &info.encode_to_vec()].concat().into()
    }

    /// With `weights_too`, constants are listed among the inputs, as versions before 4 demand.
    pub fn inputs(&self, weights_too: bool) -> Vec<Bytes> {
        let old: Vec<_> = self.notes.inputs.iter().map(Old::of).collect();
        let places: HashMap<&str, usize> = old.iter().enumerate().map(|(place, old)| (&*old.name, place)).collect();
        let place = |value: ValueId| places.get(self.names[value].as_str()).copied();
        let mut inputs = self.module[self.graph].inputs.clone();
        if weights_too {
            let listed = |&value: &ValueId| !self.notes.unlisted_weights || place(value).is_some();
            inputs.extend(self.module.weights(self.graph).filter(listed));
            inputs.sort_by_key(|&value| place(value).unwrap_or(usize::MAX));
        }
        let entry = |value: ValueId| match place(value).map(|place| &old[place]) {
            Some(old) if self.module[value].def == Def::Constant && old.fits(Some(&self.module[value].fact.ty)) => {
                old.encoded.clone()
            }
            old => self.entry(value, old),
        };
        inputs.into_iter().map(entry).collect()
    }

    pub fn outputs(&self) -> Vec<Bytes> {
        let entry = |(index, &value): (usize, &ValueId)| {
            let old = self.notes.outputs.get(index).map(Old::of).filter(|old| old.name == self.names[value]);
            let declared_elsewhere = self.module[value].def == Def::Input || self.module[value].graph != self.graph;
            match old {
                Some(old) if declared_elsewhere && old.fits(self.declared(value)) => old.encoded.clone(),
                old => self.entry(value, old.as_ref()),
            }
        };
        self.module[self.graph].outputs.iter().enumerate().map(entry).collect()
    }

    /// With `typed_interface`, inputs and outputs have entries of their own, and need none here.
    pub fn others(&self, typed_interface: bool) -> Vec<Bytes> {
        let module = self.module;
        let results = module.nodes(self.graph).flat_map(|node| module[node].outputs.iter().flatten().copied());
        let values = module[self.graph].inputs.iter().copied().chain(module.weights(self.graph)).chain(results);
        let covered = |value| typed_interface && in_interface(module, value);
        let mut unwritten: Vec<_> = values.map(Some).collect();
        let mut entries = Vec::new();
        if !self.notes.infos.is_empty() {
            let named = |(place, &value): (usize, &ValueId)| (self.names[value].as_str(), (place, value));
            let by_name: HashMap<_, _> = unwritten.iter().flatten().enumerate().map(named).collect();
            for (old, &bound) in self.notes.infos.iter().map(Old::of).zip(&self.notes.bound) {
                let Some(&(place, value)) = by_name.get(old.name.as_str()) else {
                    entries.extend((!bound).then(|| old.encoded.clone()));
                    continue;
                };
                if covered(value) {
                    entries.extend(old.fits(self.declared(value)).then(|| old.encoded.clone()));
                } else if bound && (self.declared(value).is_some() || old.ty.is_none()) {
                    entries.push(self.entry(value, Some(&old)));
                    unwritten[place] = None;
                }
            }
        }
        let new = unwritten.into_iter().flatten().filter(|&value| self.declared(value).is_some() && !covered(value));
        entries.extend(new.map(|value| self.entry(value, None)));
        entries
    }
}
