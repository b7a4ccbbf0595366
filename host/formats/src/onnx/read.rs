//! From a model's bytes to a module: the header, graphs and functions.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use prost::Message;
use tensorcell_base::{Setting, message};
use tensorcell_ir::{
    Attribute, Def, Function, GraphId, Header, MAX_DEPTH, Module, Name, NameTable, Op, Opsets, Type, ValueId, Weight,
};

use super::external::ExternalFiles;
use super::memo::Memo;
use super::overloads::Overload;
use super::proto::{self, Preserved, ValueInfo, encoded};
use super::tensors::{self, Role};
use super::types::Declaration;
use super::wire::decode;
use crate::Problem;

pub struct Reader<'a, 'b> {
    pub module: Module,
    pub folder: &'a mut ExternalFiles<'b>,
    /// The names of each open graph, outermost first.
    scopes: Vec<NameTable>,
    /// By name, without the domain.
    pub operators: Memo<Op>,
    /// Those of other nodes, and those of `Constant` nodes, whose tensors stay in the file.
    pub attributes: [Memo<Attribute>; 2],
    types: Memo<Arc<Type>>,
    /// Before IR version 4, every weight is also listed as an input but is still a constant.
    lists_weights: bool,
}

pub fn model(bytes: &Bytes, folder: &mut ExternalFiles) -> Result<Module, Problem> {
    super::size_limits::check(bytes)?;
    let (model, unparsed) = decode::<proto::Model>(bytes).map_err(|_| undecodable(bytes))?;
    let Some(graph) = &model.graph else { return Err(undecodable(bytes)) };
    let ir_version = model.ir_version.unwrap_or(0);
    let mut opsets = opsets(&model.opsets)?;
    if opsets.0.is_empty() {
        if ir_version >= 3 {
            return Err(Problem::invalid("the model imports no operator set; the file may be cut short"));
        }
        opsets.0.push((Name::default(), 1));
    }
    let metadata = model.metadata.iter().map(metadata_entry).collect::<Result<_, _>>()?;
    let unparsed = unparsed.into();
    let preserved =
        Preserved { unparsed, ir_version, opsets: model.opsets, metadata: model.metadata, ..Preserved::default() };
    let module = Module::new(Header { opsets, functions: Vec::new(), metadata, extra: encoded(&preserved) });

    let mut reader = Reader {
        module,
        folder,
        scopes: Vec::new(),
        operators: Memo::default(),
        attributes: Default::default(),
        types: Memo::default(),
        lists_weights: (1..4).contains(&ir_version),
    };
    reader.graph(Module::MAIN, graph)?;
    for function in &model.functions {
        reader.function(function)?;
    }
    reader.module.verify()?;
    Ok(reader.module)
}

/// The error for a file that is not an ONNX model, with a guess at what it is instead.
fn undecodable(bytes: &[u8]) -> Problem {
    Problem::invalid(match bytes {
        [] => "the file is empty",
        _ if bytes.starts_with(b"version https://git-lfs") => "this is a Git LFS pointer; run `git lfs pull`",
        _ if bytes.starts_with(b"\0asm") => {
            return Problem::invalid(message![
                "this is WebAssembly, not an ONNX model; a plugin is for ",
                Setting::PluginFile
            ]);
        }
        _ if bytes.starts_with(b"PK") => "this is a zip archive, such as a checkpoint or .npz, not an ONNX model",
        [_, _, _, _, 0, 0, 0, 0, b'{', b'"', ..] | [b'G', b'G', b'U', b'F', ..] => {
            "this is a safetensors or GGUF file, which has weights but no graph; export the model to ONNX"
        }
        // Writers put the IR version first.
        [0x08, ..] => "the model is cut short or damaged: no graph can be read",
        _ => "not an ONNX model",
    })
}

fn opsets(entries: &[Bytes]) -> Result<Opsets, Problem> {
    let read = |entry: &Bytes| proto::Opset::decode(&entry[..]).map(|opset| (opset.domain.into(), opset.version));
    Ok(Opsets(entries.iter().map(read).collect::<Result<_, _>>()?))
}

pub fn metadata_entry(entry: &Bytes) -> Result<(Name, Name), Problem> {
    let entry = proto::Entry::decode(entry.clone())?;
    Ok((String::from_utf8_lossy(&entry.key).into(), String::from_utf8_lossy(&entry.value).into()))
}

pub fn text(name: &[u8]) -> Result<&str, Problem> {
    str::from_utf8(name).map_err(|_| Problem::invalid(format!("the name \"{}\" is not UTF-8", name.escape_ascii())))
}

pub fn too_deep() -> Problem {
    Problem::invalid(format!("subgraphs are nested more than {MAX_DEPTH} deep"))
}

impl Reader<'_, '_> {
    pub fn depth(&self) -> usize {
        self.scopes.len()
    }

    pub fn look_up(&self, name: &[u8]) -> Option<ValueId> {
        self.scopes.iter().rev().find_map(|scope| scope.get(&self.module, name))
    }

    fn local(&self, name: &str) -> Option<ValueId> {
        self.scopes.last()?.get(&self.module, name.as_bytes())
    }

    pub fn define(&mut self, value: ValueId) -> Result<(), Problem> {
        if self.scopes.last_mut().is_some_and(|scope| !scope.insert(&self.module, value)) {
            return Err(Problem::invalid(format!("value {:?} is defined twice", self.module[value].name)));
        }
        Ok(())
    }

    /// Makes room for this many nodes, and for their results and this many inputs and constants.
    fn open_scope(&mut self, nodes: usize, leaves: usize) {
        self.module.reserve(nodes, nodes + leaves);
        self.scopes.push(NameTable::with_capacity(nodes + leaves));
    }

    pub fn graph(&mut self, id: GraphId, message: &Bytes) -> Result<(), Problem> {
        if self.depth() > MAX_DEPTH {
            return Err(too_deep());
        }
        let (mut graph, unparsed) = decode::<proto::Graph>(message)?;
        self.open_scope(graph.nodes.len(), graph.inputs.len() + graph.weights.len());
        let unlisted_weights = self.inputs_and_weights(id, &graph)?;
        self.nodes(id, &std::mem::take(&mut graph.nodes))?;
        for output in &graph.outputs {
            let info = ValueInfo::decode(output.clone())?;
            let value = self.output(id, &info.name)?;
            if self.module[value].graph == id && self.module[value].def != Def::Input {
                self.module.declare(value, info.declared()?);
            }
        }
        let resolved = self.value_infos(&graph.value_infos, true)?;
        let proto::Graph { name, inputs, outputs, value_infos, .. } = graph;
        let preserved = Preserved {
            unparsed: unparsed.into(),
            inputs,
            outputs,
            value_infos,
            resolved,
            unlisted_weights,
            ..Preserved::default()
        };
        self.module.label_graph(id, name.into(), encoded(&preserved));
        self.scopes.pop();
        Ok(())
    }

    /// Returns whether some weight is missing among the inputs.
    fn inputs_and_weights(&mut self, id: GraphId, graph: &proto::Graph) -> Result<bool, Problem> {
        let mut weights: Vec<(Name, Weight)> = Vec::new();
        for message in &graph.weights {
            let (name, tensor) = tensors::read(message, Role::Weight, self.folder)?;
            weights.push((name, tensor.into()));
        }
        for message in &graph.sparse_weights {
            let (name, sparse) = tensors::read_sparse(message, Role::Weight, self.folder)?;
            weights.push((name, Weight::Sparse(sparse)));
        }
        let mut listed: HashMap<Name, bool> = weights.iter().map(|(name, _)| (name.clone(), false)).collect();
        for input in &graph.inputs {
            let info = ValueInfo::decode(input.clone())?;
            match listed.get_mut(info.name.as_str()) {
                Some(listed) if self.lists_weights => *listed = true,
                _ => {
                    let input = self.module.push_input(id, info.name.as_str().into(), info.declared()?);
                    self.define(input)?;
                }
            }
        }
        for (name, weight) in weights {
            match self.local(&name).filter(|&input| self.module[input].weight.is_none()) {
                Some(input) => self.module.push_default(input, weight),
                None => {
                    let constant = self.module.push_constant(id, name, weight);
                    self.define(constant)?;
                }
            }
        }
        Ok(listed.values().any(|listed| !listed))
    }

    fn output(&mut self, graph: GraphId, name: &str) -> Result<ValueId, Problem> {
        let value = self
            .look_up(name.as_bytes())
            .ok_or_else(|| Problem::invalid(format!("nothing computes output {name:?}")))?;
        self.module.push_output(graph, value);
        Ok(value)
    }

    /// Declares the types of values, and returns for each entry whether its name resolved to a value. With
    /// `typed_interface` (graphs, but not functions), inputs and outputs already have their types.
    fn value_infos(&mut self, value_infos: &[Bytes], typed_interface: bool) -> Result<Vec<bool>, Problem> {
        let mut resolved = Vec::with_capacity(value_infos.len());
        for info in value_infos {
            let info = Declaration::decode(info)?;
            let value = self.local(info.name);
            resolved.push(value.is_some());
            if let Some(value) = value.filter(|&value| !(typed_interface && super::in_interface(&self.module, value))) {
                self.module.declare_shared(value, info.declared(&mut self.types)?);
            }
        }
        Ok(resolved)
    }

    fn function(&mut self, message: &Bytes) -> Result<(), Problem> {
        let (function, unparsed) = decode::<proto::Function>(message)?;
        let op = Overload::of_function(&unparsed).qualify(Op::new(&function.domain, &function.name));
        let body = self.module.push_graph();
        let resolved = self.body(body, &function).map_err(|problem| problem.within(format_args!("function {op}")))?;
        let opsets = opsets(&function.opsets)?;
        let defaults = self.attributes(&function.defaults)?;
        let parameters = function.parameters.into_iter().map(Name::from).collect();
        let preserved = Preserved {
            unparsed: unparsed.into(),
            opsets: function.opsets,
            value_infos: function.value_infos,
            resolved,
            ..Preserved::default()
        };
        self.module.header.functions.push(Function {
            op,
            body,
            parameters,
            defaults,
            opsets,
            extra: encoded(&preserved),
        });
        Ok(())
    }

    fn body(&mut self, body: GraphId, function: &proto::Function) -> Result<Vec<bool>, Problem> {
        self.open_scope(function.nodes.len(), function.inputs.len());
        for name in &function.inputs {
            let input = self.module.push_input(body, name.into(), None);
            self.define(input)?;
        }
        self.nodes(body, &function.nodes)?;
        for name in &function.outputs {
            self.output(body, name)?;
        }
        let resolved = self.value_infos(&function.value_infos, false)?;
        self.scopes.pop();
        Ok(resolved)
    }
}
