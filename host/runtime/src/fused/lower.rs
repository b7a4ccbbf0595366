//! Lowers a segment of a fused loop to one Cranelift function. Floats are `f32x4` vectors, and booleans are four-lane
//! masks.

use std::ops::Range;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32X4, I8, I8X16, I32, I32X4, I64};
use cranelift_codegen::ir::{AbiParam, Endianness, Function, Inst, InstBuilder, MemFlagsData, Signature, Type, Value};
use cranelift_codegen::isa::CallConv;
use tensorcell_ir::DType;
use tensorcell_ops::Primitive;

use super::{Loop, Source, Stream};
use crate::program::Program;

const LANES: usize = 4;
/// The unroll factor: vectors per iteration of the compiled loop.
const UNROLL: usize = 4;

/// The function of a [`CompiledSegment`](super::tiles::CompiledSegment).
pub(super) fn lower(fused: &Loop, program: &Program, members: Range<usize>, convention: CallConv) -> Function {
    let mut signature = Signature::new(convention);
    signature.params = vec![AbiParam::new(I64); 2];
    let mut function = Function::with_name_signature(Default::default(), signature);
    let [entry, body, exit] = [(); 3].map(|()| function.dfg.make_block());
    let [starts, len, index] = [entry, entry, body].map(|block| function.dfg.append_block_param(block, I64));

    let mut cursor = FuncCursor::new(&mut function);
    cursor.insert_block(entry);
    let zero = cursor.ins().iconst(I64, 0);
    let enter = cursor.ins().jump(body, &[zero.into()]);
    cursor.insert_block(body);
    let mut emitter =
        Emitter { cursor, enter, constants: Vec::new(), starts, index, bases: vec![None; fused.streams.len()] };

    let later = &fused.members[members.end..];
    let mut vectors = vec![None; fused.streams.len()];
    for lane in (0..UNROLL).map(|vector| vector * LANES) {
        for (vector, stream) in vectors.iter_mut().zip(&fused.streams) {
            if !stream.is_scalar() {
                *vector = None;
            }
        }
        for member in &fused.members[members.clone()] {
            let mut read = |number: usize| {
                *vectors[number].get_or_insert_with(|| emitter.load(number, &fused.streams[number], lane))
            };
            let operands = Vec::from_iter(member.operands.iter().map(|operand| operand.map(&mut read)));
            let primitive = program.steps[member.step].instance.primitive.expect("a segment has only primitives");
            let result = emitter.evaluate(primitive, &operands);
            let stream = &fused.streams[member.result];
            vectors[member.result] = Some(result);
            if matches!(stream.source, Source::Output { .. })
                || later.iter().any(|later| later.operands.contains(&Some(member.result)))
            {
                emitter.store(result, member.result, stream, lane);
            }
        }
    }

    let mut cursor = emitter.cursor;
    let next = cursor.ins().iadd_imm_u(index, (UNROLL * LANES) as i64);
    let more = cursor.ins().icmp(IntCC::UnsignedLessThan, next, len);
    cursor.ins().brif(more, body, &[next.into()], exit, &[]);
    cursor.insert_block(exit);
    cursor.ins().return_(&[]);
    function
}

struct Emitter<'a> {
    cursor: FuncCursor<'a>,
    /// The jump into the loop. Loop-invariant values are computed before it.
    enter: Inst,
    constants: Vec<(u32, Value)>,
    /// A pointer to the table of the streams' base addresses.
    starts: Value,
    /// Each stream's base address, once it has been loaded.
    bases: Vec<Option<Value>>,
    /// The index of the iteration's first element.
    index: Value,
}

/// Accesses that cannot trap, and need no alignment.
fn access() -> MemFlagsData {
    MemFlagsData::new().with_notrap()
}

impl Emitter<'_> {
    fn before_loop(&mut self, emit: impl FnOnce(&mut Self) -> Value) -> Value {
        let position = self.cursor.position();
        self.cursor.goto_inst(self.enter);
        let value = emit(self);
        self.cursor.set_position(position);
        value
    }

    fn constant(&mut self, value: f32) -> Value {
        if let Some(&(_, vector)) = self.constants.iter().find(|(bits, _)| *bits == value.to_bits()) {
            return vector;
        }
        let vector = self.before_loop(|this| {
            let scalar = this.cursor.ins().f32const(value);
            this.cursor.ins().splat(F32X4, scalar)
        });
        self.constants.push((value.to_bits(), vector));
        vector
    }

    fn bitcast(&mut self, ty: Type, value: Value) -> Value {
        self.cursor.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), value)
    }

    fn base(&mut self, number: usize) -> Value {
        let load = |this: &mut Self| this.cursor.ins().load(I64, access(), this.starts, 8 * number as i32);
        let base = self.bases[number].unwrap_or_else(|| self.before_loop(load));
        *self.bases[number].insert(base)
    }

    /// The address of the iteration's first element in a stream.
    fn address(&mut self, number: usize, stream: &Stream) -> Value {
        let base = self.base(number);
        let shift = self.cursor.ins().iconst(I8, i64::from(stream.width().ilog2()));
        let offset = self.cursor.ins().ishl(self.index, shift);
        self.cursor.ins().iadd(base, offset)
    }

    fn load(&mut self, number: usize, stream: &Stream, lane: usize) -> Value {
        let is_float = stream.dtype == DType::F32;
        if stream.is_scalar() {
            let base = self.base(number);
            return self.before_loop(|this| {
                let ins = this.cursor.ins();
                let bits = if is_float { ins.load(I32, access(), base, 0) } else { ins.uload8(I32, access(), base, 0) };
                let bits = this.cursor.ins().splat(I32X4, bits);
                if is_float { this.bitcast(F32X4, bits) } else { this.nonzero(bits) }
            });
        }
        let address = self.address(number, stream);
        let offset = (lane * stream.width()) as i32;
        if is_float {
            return self.cursor.ins().load(F32X4, access(), address, offset);
        }
        let bytes = self.cursor.ins().load(I32, access(), address, offset);
        let bytes = self.cursor.ins().scalar_to_vector(I32X4, bytes);
        let bytes = self.bitcast(I8X16, bytes);
        let halves = self.cursor.ins().uwiden_low(bytes);
        let words = self.cursor.ins().uwiden_low(halves);
        self.nonzero(words)
    }

    fn nonzero(&mut self, words: Value) -> Value {
        let zero = self.cursor.ins().iconst(I32, 0);
        let zero = self.cursor.ins().splat(I32X4, zero);
        self.cursor.ins().icmp(IntCC::SignedGreaterThan, words, zero)
    }

    fn store(&mut self, mut value: Value, number: usize, stream: &Stream, lane: usize) {
        if stream.dtype == DType::Bool {
            let halves = self.cursor.ins().snarrow(value, value);
            let bytes = self.cursor.ins().snarrow(halves, halves);
            let ones = self.cursor.ins().iabs(bytes);
            let words = self.bitcast(I32X4, ones);
            value = self.cursor.ins().extractlane(words, 0);
        }
        let address = self.address(number, stream);
        self.cursor.ins().store(access(), value, address, (lane * stream.width()) as i32);
    }

    fn select(&mut self, mask: Value, yes: Value, no: Value) -> Value {
        let mask = self.bitcast(self.cursor.func.dfg.value_type(yes), mask);
        self.cursor.ins().bitselect(mask, yes, no)
    }

    /// `if a < b { yes } else { no }`
    fn if_less(&mut self, [a, b]: [Value; 2], yes: Value, no: Value) -> Value {
        let mask = self.cursor.ins().fcmp(FloatCC::LessThan, a, b);
        self.select(mask, yes, no)
    }

    fn clip(&mut self, x: Value, low: Option<Value>, high: Option<Value>) -> Value {
        let x = low.map_or(x, |low| self.if_less([x, low], low, x));
        high.map_or(x, |high| self.if_less([high, x], high, x))
    }

    fn evaluate(&mut self, primitive: Primitive, operands: &[Option<Value>]) -> Value {
        let given = |index: usize| operands.get(index).copied().flatten();
        let operand = |index: usize| given(index).expect("the signature has been checked");
        let x = operand(0);
        match primitive {
            Primitive::Add | Primitive::Multiply | Primitive::Larger | Primitive::Smaller => {
                operands[1..].iter().flatten().fold(x, |a, &b| self.combine(primitive, a, b))
            }
            Primitive::Subtract => self.cursor.ins().fsub(x, operand(1)),
            Primitive::Divide => self.cursor.ins().fdiv(x, operand(1)),
            Primitive::Power(exponent) => (1..exponent).fold(x, |power, _| self.cursor.ins().fmul(power, x)),
            Primitive::Negate => self.cursor.ins().fneg(x),
            Primitive::Magnitude => self.cursor.ins().fabs(x),
            Primitive::Root => self.cursor.ins().sqrt(x),
            Primitive::Floor => self.cursor.ins().floor(x),
            Primitive::Ceiling => self.cursor.ins().ceil(x),
            Primitive::Round => self.cursor.ins().nearest(x),
            Primitive::Reciprocal => {
                let one = self.constant(1.0);
                self.cursor.ins().fdiv(one, x)
            }
            Primitive::Relu => {
                let zero = self.constant(0.0);
                self.clip(x, Some(zero), None)
            }
            Primitive::Leaky(slope) => {
                let zero = self.constant(0.0);
                let slope = slope.map_or_else(|| operand(1), |slope| self.constant(slope));
                let scaled = self.cursor.ins().fmul(x, slope);
                self.if_less([x, zero], scaled, x)
            }
            Primitive::Clip => {
                let low = given(1).unwrap_or_else(|| self.constant(f32::MIN));
                let high = given(2).unwrap_or_else(|| self.constant(f32::MAX));
                self.clip(x, Some(low), Some(high))
            }
            Primitive::Equal => self.cursor.ins().fcmp(FloatCC::Equal, x, operand(1)),
            Primitive::Less => self.cursor.ins().fcmp(FloatCC::LessThan, x, operand(1)),
            Primitive::LessOrEqual => self.cursor.ins().fcmp(FloatCC::LessThanOrEqual, x, operand(1)),
            Primitive::Greater => self.cursor.ins().fcmp(FloatCC::LessThan, operand(1), x),
            Primitive::GreaterOrEqual => self.cursor.ins().fcmp(FloatCC::LessThanOrEqual, operand(1), x),
            Primitive::IsNan => self.cursor.ins().fcmp(FloatCC::Unordered, x, x),
            Primitive::And => self.cursor.ins().band(x, operand(1)),
            Primitive::Or => self.cursor.ins().bor(x, operand(1)),
            Primitive::Xor => self.cursor.ins().bxor(x, operand(1)),
            Primitive::Not => self.cursor.ins().bnot(x),
            Primitive::Choose => self.select(x, operand(1), operand(2)),
            Primitive::ToFloat => {
                let mask = self.bitcast(F32X4, x);
                let one = self.constant(1.0);
                self.cursor.ins().band(mask, one)
            }
            Primitive::ToBool => {
                let zero = self.constant(0.0);
                self.cursor.ins().fcmp(FloatCC::NotEqual, x, zero)
            }
        }
    }

    /// Two operands of a primitive that takes any number.
    fn combine(&mut self, primitive: Primitive, a: Value, b: Value) -> Value {
        let (one, other) = match primitive {
            Primitive::Add => return self.cursor.ins().fadd(a, b),
            Primitive::Multiply => return self.cursor.ins().fmul(a, b),
            Primitive::Larger => (self.if_less([b, a], a, b), self.if_less([a, b], b, a)),
            _ => (self.if_less([a, b], a, b), self.if_less([b, a], b, a)),
        };
        self.cursor.ins().bor(one, other)
    }
}
