//! Dynamic quantisation: `MatMul(a, w)` becomes `Cast(MatMulInteger(a8, w8)) * (a_scale * w_scale)`, with one scale
//! for each column of `w`. Runtimes fuse that form into one kernel.

use std::collections::HashMap;

use tensorcell_sdk::{ElementType, Graph, Result, Tensor, Value, op, opset, option};

/// In a narrower table, the scale of each row would eat much of what is saved.
const MIN_ROW: i64 = 16;

pub fn quantize(graph: Graph) -> Result {
    let version = opset("").unwrap_or(0);
    if version < 11 {
        return Err(format!("DynamicQuantizeLinear needs opset 11, but the model has {version}; export it anew").into());
    }
    // Without VNNI, two products of an unsigned and a signed byte are added in 16 bits: 2 * 255 * 64 just fits.
    let limit = if option("full-range") { 127. } else { 64. };
    let mut quantizer = Quantizer { graph, limit, made: HashMap::new() };
    for found in graph.matches("MatMul(a, t = &Transpose(w:const)) or MatMul(a, w:const) or Gemm(a, w:const, c?)") {
        let node = found.root();
        let is_one = |name| node.attribute(name).unwrap_or(1f32) == 1.;
        let is_set = |name| node.attribute(name).unwrap_or(0) != 0;
        let swaps = |_| found.node("t").attribute::<Vec<i64>>("perm").is_none_or(|perm| perm == [1, 0]);
        let a = found["a"];
        let w = found["w"];
        if is_one("alpha") && is_one("beta") && !is_set("transA") && !a.is_constant() && matrix(w).is_some() {
            let product = quantizer.product(a, w, is_set("transB") || found.get("t").is_some_and(swaps));
            found.replace_with(found.get("c").map_or(product, |c| product + c));
        }
    }
    for found in graph.matches("Gather(table:const, rows)").filter(|_| option("embeddings")) {
        let table = found["table"];
        let rows = found["rows"];
        let takes_rows = matches!(found.root().attribute("axis").unwrap_or(0), 0 | -2);
        if takes_rows && !rows.is_constant() && matrix(table).is_some_and(|[_, columns]| columns >= MIN_ROW) {
            let parts = quantizer.once(table, Role::Table, |this| this.weight(table, 1, 127.).to_vec());
            let [elements, scales] = [parts[0], parts[1]].map(|part| op("Gather", [part, rows]).add());
            found.replace_with(cast(elements, ElementType::F32) * scales);
        }
    }
    Ok(())
}

/// The shape of a float32 matrix that is not empty, and has no infinite element.
fn matrix(weight: Value) -> Option<[i64; 2]> {
    let shape = weight.fixed_shape()?.try_into().ok().filter(|_| weight.element_type() == ElementType::F32)?;
    weight.range().filter(|(least, most)| least.is_finite() && most.is_finite()).map(|_| shape)
}

fn cast(value: Value, to: ElementType) -> Value {
    op("Cast", [value]).with("to", i64::from(to.0)).add()
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    Activation,
    Weight { transposed: bool },
    Table,
}

struct Quantizer {
    graph: Graph,
    limit: f32,
    /// Elements, scale and zero point, so that a value with several readers is quantised once.
    made: HashMap<(Value, Role), Vec<Value>>,
}

impl Quantizer {
    fn once(&mut self, value: Value, role: Role, make: impl FnOnce(&Self) -> Vec<Value>) -> Vec<Value> {
        let parts = self.made.remove(&(value, role)).unwrap_or_else(|| make(self));
        self.made.insert((value, role), parts.clone());
        parts
    }

    fn product(&mut self, a: Value, w: Value, transposed: bool) -> Value {
        let a = self.once(a, Role::Activation, |_| op("DynamicQuantizeLinear", [a]).add_with_outputs(3));
        let w = self.once(w, Role::Weight { transposed }, |this| {
            let [elements, scales] = this.weight(w, transposed.into(), this.limit);
            let zero = this.graph.add_constant(&Tensor::from_bytes(ElementType::I8, &[], vec![0]));
            vec![if transposed { elements.transpose(&[1, 0]) } else { elements }, scales.reshape(&[-1]), zero]
        });
        cast(op("MatMulInteger", [a[0], w[0], a[2], w[2]]).add(), ElementType::F32) * (a[1] * w[1])
    }

    /// Elements from `-limit` to `limit`, and the scales that all along `axis` share.
    fn weight(&self, weight: Value, axis: i64, limit: f32) -> [Value; 2] {
        let reduce = |name| match opset("") {
            Some(18..) => op(name, [weight, self.graph.add_constant(&Tensor::i64(&[1], &[axis]))]).add(),
            _ => op(name, [weight]).with("axes", vec![axis]).add(),
        };
        let largest = op("Max", [reduce("ReduceMax"), -reduce("ReduceMin")]).add();
        let least_scale = self.graph.add_scalar(ElementType::F32, f32::MIN_POSITIVE.into());
        let scales = op("Max", [largest / limit, least_scale]).add();
        [cast(op("Round", [weight / scales]).add(), ElementType::I8), scales]
    }
}
