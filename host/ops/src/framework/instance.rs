//! A node bound to its kernel, and how to run one on owned values without a plan.

use std::sync::Arc;

use smallvec::SmallVec;
use tensorcell_base::cancel::{Cancelled, interruptible};
use tensorcell_ir::{Attributes, DType, Fact, Facts, Shape, Site, Tensor, element_count};

use crate::framework::error::invalid;
use crate::kernels::widen;
use crate::{Body, Error, Inputs, Kernel, Operator, Output, Registry, Result, Slab, Threads, Value, View};
use crate::{Call, Primitive, aligned, allocate};

/// An operator with one node's attributes and its kernel for them.
pub struct Instance {
    /// The operator.
    pub operator: Arc<Operator>,
    /// The kernel.
    pub kernel: Kernel,
    /// What the kernel computes, if that is simple enough to compile.
    pub primitive: Option<Primitive>,
    version: i64,
    attributes: Attributes,
    outputs: usize,
    /// The type of each packed input. Its data is not kept.
    packed: SmallVec<[(usize, Fact); 1]>,
}

impl Instance {
    /// Builds the kernel for a site, with packed weights in `slab`.
    pub fn new(registry: &Registry, site: &Site<'_>, slab: &Slab) -> Result<Self> {
        let unknown = || Error::Unsupported(format!("opset {} of this operator", site.version));
        let operator = registry.resolve(site)?.ok_or_else(unknown)?.clone();
        let kernel = operator.kernel(site, slab).or_else(|error| match error {
            Error::Unsupported(_) => widen::kernel(&operator, site, slab).ok_or(error),
            _ => Err(error),
        })?;
        let packed = kernel.packed.iter().filter_map(|&index| Some((index, site.inputs[index]?.ty.clone().into())));
        let primitive = operator.primitive(&Call { site: *site, slab });
        let Site { version, attributes, outputs, .. } = *site;
        Ok(Self {
            packed: packed.collect(),
            operator,
            kernel,
            primitive,
            version,
            attributes: attributes.clone(),
            outputs,
        })
    }

    /// How many outputs it computes.
    pub fn output_count(&self) -> usize {
        self.outputs
    }

    /// Applies the type rule to other facts than the kernel was built with. Returns one fact per output.
    pub fn infer(&self, inputs: &[Option<&Fact>]) -> Result<Facts> {
        let Self { operator, version, attributes, outputs, .. } = self;
        let mut inputs = SmallVec::<[_; 8]>::from_slice(inputs);
        self.packed.iter().for_each(|(index, fact)| inputs[*index] = Some(fact));
        let inputs = &inputs;
        let site = Site { op: &operator.op, version: *version, attributes, inputs, outputs: *outputs, module: None };
        let mut facts = operator.infer(&site)?;
        facts.resize(self.outputs, Fact::default());
        Ok(facts)
    }

    /// Like [`apply`](Self::apply), but a pure kernel stops in the middle if the thread's work is cancelled.
    pub fn apply_cancellably(
        &self,
        inputs: &[Option<Value>],
        threads: &dyn Threads,
        max_bytes: usize,
    ) -> Result<Result<Vec<Value>>, Cancelled> {
        let apply = || self.apply(inputs, threads, max_bytes);
        // An impure operator may call foreign code, such as a reader's iterator, which nothing may unwind through.
        if self.operator.is_pure() { interruptible(apply) } else { Ok(apply()) }
    }

    /// Runs the kernel into fresh outputs. Dense ones may take at most `max_bytes` together.
    /// Packed inputs may be left out.
    pub fn apply(&self, inputs: &[Option<Value>], threads: &dyn Threads, max_bytes: usize) -> Result<Vec<Value>> {
        let facts: SmallVec<[_; 4]> = inputs.iter().map(|input| input.as_ref().map(Value::fact)).collect();
        let facts = self.infer(&facts.iter().map(Option::as_ref).collect::<SmallVec<[_; 4]>>())?;
        let run = match &self.kernel.body {
            Body::Dense(run) => run,
            Body::General(run) => {
                for fact in &facts {
                    if dense_size(fact)?.is_some_and(|(_, bytes)| bytes > max_bytes) {
                        return Err(Error::TooLarge(fact.ty.to_string()));
                    }
                }
                let results = run(inputs, threads)?;
                return results.iter().try_for_each(|result| result.check_size(max_bytes)).map(|()| results);
            }
            Body::Nested | Body::Formula(_) => return Err(Error::Unsupported("a subgraph outside a session".into())),
            Body::Known => {
                let known = |fact: &Fact| fact.to_tensor().map(Value::from).ok_or_else(|| undetermined(fact));
                return facts.iter().map(known).collect();
            }
            Body::View => {
                let input = inputs.first().and_then(Option::as_ref).ok_or_else(|| invalid!("its input is missing"))?;
                return Ok(vec![match facts[0].shape() {
                    Some(shape) => input.tensor()?.reshaped(&shape)?.into(),
                    None if facts[0].ty.tensor().is_none() => input.clone(),
                    None => return Err(undetermined(&facts[0])),
                }]);
            }
        };

        let mut tensors = SmallVec::<[_; 4]>::new();
        for (index, input) in inputs.iter().enumerate() {
            let readable = |tensor: &Tensor| match tensor.dtype() {
                DType::String => Err(Error::Unsupported("element type string".into())),
                _ => aligned(tensor),
            };
            let input = input.as_ref().filter(|_| !self.kernel.packed.contains(&index));
            tensors.push(input.map(|input| readable(input.tensor()?)).transpose()?);
        }
        let views: SmallVec<[_; 4]> = tensors.iter().map(|tensor| tensor.as_ref().map(View::from)).collect();

        let mut buffers = SmallVec::<[_; 1]>::new();
        let mut left = max_bytes;
        for fact in &facts {
            let (shape, bytes) = dense_size(fact)?.ok_or_else(|| undetermined(fact))?;
            left = left.checked_sub(bytes).ok_or_else(|| Error::TooLarge(fact.ty.to_string()))?;
            buffers.push((fact.dtype(), shape, allocate(bytes)?));
        }
        if left < max_bytes {
            let outputs = buffers.iter_mut().map(|(dtype, shape, bytes)| Output { dtype: *dtype, shape, bytes });
            run(Inputs(&views), &mut outputs.collect::<SmallVec<[_; 1]>>(), threads)?;
        }
        let finish =
            |(dtype, shape, bytes): (_, Shape, bytes::BytesMut)| Tensor::from_bytes(dtype, &shape, bytes.freeze());
        buffers.into_iter().map(|buffer| Ok(finish(buffer)?.into())).collect()
    }
}

/// Applies an operator of the newest opset to tensors, for kernels that are made of others.
pub(crate) fn compute(
    name: &str,
    attributes: &Attributes,
    inputs: impl IntoIterator<Item = Tensor>,
    outputs: usize,
    threads: &dyn Threads,
) -> Result<Vec<Tensor>> {
    let values = Vec::from_iter(inputs.into_iter().map(|tensor| Some(Value::from(tensor))));
    let facts = Vec::from_iter(values.iter().flatten().map(Value::fact));
    let inputs = &Vec::from_iter(facts.iter().map(Some));
    let site = Site { op: &name.into(), version: crate::NEWEST_OPSET, attributes, inputs, outputs, module: None };
    let results = Instance::new(Registry::standard(), &site, &Slab::default())?.apply(&values, threads, usize::MAX)?;
    results.iter().map(|result| result.tensor().cloned()).collect()
}

fn undetermined(fact: &Fact) -> Error {
    match fact.dtype() {
        DType::String => Error::Unsupported("element type string".into()),
        _ => invalid!("its result would have type {}, which no tensor has", fact.ty),
    }
}

/// The shape and size in bytes of a tensor of numbers, if the fact fixes them.
pub fn dense_size(fact: &Fact) -> Result<Option<(Shape, usize)>> {
    let Some(shape) = fact.shape().filter(|_| fact.dtype().bits() > 0) else { return Ok(None) };
    let bytes = element_count(&shape).and_then(|count| fact.dtype().bytes_for(count));
    Ok(Some((shape, bytes.ok_or_else(|| Error::TooLarge(fact.ty.to_string()))?)))
}
