//! Selected rows and their operators.

mod sums;
mod value;

use tensorcell_ir::{DType, Dim, Dims, Fact, Facts, Tensor, TensorType, Type};
pub use value::SelectedRows;

use crate::framework::call::one;
use crate::framework::dispatch::{Checker, Kind};
use crate::framework::error::{ensure, invalid};
use crate::framework::kernel::required_input;
use crate::operators::movement::position;
use crate::operators::ragged::{integers, take};
use crate::{Call, Kernel, Operator, Result, Threads, Value, cost};

const ROWS: Checker<Kind> = Kind::checker("selected_rows", |ty| matches!(ty, Type::SelectedRows(_)));

pub(crate) fn operators() -> Vec<Operator> {
    let same = |call: &Call<'_>| with_rows(call, 0, |_| one(call.input(0).ty.clone()));
    let dense = |call: &Call<'_>| with_rows(call, 0, |ty| one(ty.clone()));
    let operators = [
        Operator::general(schemas::SELECTED_ROWS_MAKE, make_rule, make),
        Operator::general(schemas::SELECTED_ROWS_LOOKUP, lookup_rule, lookup),
        Operator::general(schemas::SELECTED_ROWS_PARTS, parts_rule, parts),
        Operator::general(schemas::SELECTED_ROWS_MERGE, same, sums::merge),
        Operator::general(schemas::SELECTED_ROWS_TO_DENSE, dense, sums::to_dense),
        Operator::general(schemas::SELECTED_ROWS_ADD, add_rule, sums::add),
        Operator::target("Add", add_rule, |_| Kernel::general(sums::add))
            .when([(0, ROWS | Kind::TENSOR), (1, ROWS | Kind::TENSOR)]),
        Operator::target("Gather", gather_rule, |_| Kernel::general(sums::gather)).when([(0, ROWS), (1, Kind::TENSOR)]),
    ];
    operators.map(|operator| operator.any_kinds().with_cost(cost::linear)).into()
}

mod schemas {
    pub const SELECTED_ROWS_MAKE: &str = "ai.tensorcell.SelectedRowsMake 1; (indices, values, height) -> (rows)";
    pub const SELECTED_ROWS_LOOKUP: &str = "ai.tensorcell.SelectedRowsLookup 1; (table, ids) -> (rows)";
    pub const SELECTED_ROWS_PARTS: &str = "ai.tensorcell.SelectedRowsParts 1; (rows) -> (indices, values?)";
    pub const SELECTED_ROWS_MERGE: &str = "ai.tensorcell.SelectedRowsMerge 1; (rows) -> (merged)";
    pub const SELECTED_ROWS_TO_DENSE: &str = "ai.tensorcell.SelectedRowsToDense 1; (rows) -> (dense)";
    pub const SELECTED_ROWS_ADD: &str = "ai.tensorcell.SelectedRowsAdd 1; (dense, rows) -> (sum)";
}

/// Applies `rule` to the dense type of an input that must be selected rows, unless nothing is known of it.
fn with_rows(call: &Call<'_>, index: usize, rule: impl FnOnce(&TensorType) -> Result<Facts>) -> Result<Facts> {
    match &call.input(index).ty {
        Type::Unknown => Ok(Facts::new()),
        Type::SelectedRows(ty) => rule(ty),
        _ => Err(call.mismatch(index, "selected_rows(..)")),
    }
}

/// The type with `first` in place of its first axis.
fn with_first(dtype: DType, dims: Option<&[Dim]>, first: &[Dim]) -> TensorType {
    TensorType { dtype, dims: dims.map(|dims| first.iter().chain(dims.iter().skip(1)).cloned().collect::<Dims>()) }
}

fn make_rule(call: &Call<'_>) -> Result<Facts> {
    let count = call.index_vector(0)?;
    let values = call.with_rows(1)?;
    let differs = values.dims().is_some_and(|dims| dims[0].differs(&count));
    ensure!(!differs, "indices of type {} need as many rows, but the values are {}", call.input(0).ty, values.ty);
    call.expect_type(2, &TensorType::unranked(DType::Undefined).into())?;
    let height = call.scalar(2, "height")?.unwrap_or(Dim::Unknown);
    ensure!(height.known().is_none_or(|height| height >= 0), "its height must not be negative, but is {height}");
    one(Type::SelectedRows(with_first(values.dtype(), values.dims(), &[height])))
}

fn make(inputs: &[Option<Value>], _: &dyn Threads) -> Result<Vec<Value>> {
    let height =
        required_input(inputs, 2)?.tensor()?.to_i64s().and_then(|height| usize::try_from(*height.first()?).ok());
    let height = height.ok_or_else(|| invalid!("its height must be one integer that is not negative"))?;
    Ok(vec![
        SelectedRows::new(required_input(inputs, 0)?.tensor()?, required_input(inputs, 1)?.tensor()?.clone(), height)?
            .into(),
    ])
}

fn lookup_rule(call: &Call<'_>) -> Result<Facts> {
    let (table, _) = (call.with_rows(0)?, call.index_vector(1)?);
    one(Type::SelectedRows(TensorType { dtype: table.dtype(), dims: table.dims().map(Dims::from) }))
}

fn lookup(inputs: &[Option<Value>], threads: &dyn Threads) -> Result<Vec<Value>> {
    let table: &Tensor = required_input(inputs, 0)?.tensor()?;
    let ids = required_input(inputs, 1)?.tensor()?;
    let height = table.shape()[0];
    let indices = integers(ids, "its ids")?.into_iter().map(|id| position(id, height)).collect::<Result<_>>()?;
    Ok(vec![SelectedRows { indices, values: take(table, ids.clone(), threads)?, height }.into()])
}

fn parts_rule(call: &Call<'_>) -> Result<Facts> {
    with_rows(call, 0, |ty| {
        let values = with_first(ty.dtype, ty.dims.as_deref(), &[Dim::Unknown]);
        Ok([Fact::tensor(DType::I64, [Dim::Unknown]), values.into()].into_iter().take(call.outputs).collect())
    })
}

fn parts(inputs: &[Option<Value>], _: &dyn Threads) -> Result<Vec<Value>> {
    let rows = required_input(inputs, 0)?.selected_rows()?;
    Ok(vec![rows.index_tensor().into(), rows.values.clone().into()])
}

/// The sum is selected rows if both operands are, and otherwise dense.
fn add_rule(call: &Call<'_>) -> Result<Facts> {
    let a = &call.input(0).ty;
    let b = &call.input(1).ty;
    let tall = |ty: &Type| if let Type::SelectedRows(ty) = ty { ty.clone().into() } else { ty.clone() };
    let fits = |ty: &Type| matches!(ty, Type::Unknown | Type::Tensor(_) | Type::SelectedRows(_));
    let agree = fits(a) && fits(b) && tall(a).agrees(&tall(b));
    ensure!(agree, "{a} and {b} cannot be added: they must have one shape and element type");
    match (a, b) {
        (Type::Tensor(_), Type::Tensor(_)) => Err(call.mismatch(1, "selected_rows(..)")),
        (dense @ Type::Tensor(_), _) | (_, dense @ Type::Tensor(_)) => one(dense.clone()),
        (Type::SelectedRows(_), Type::SelectedRows(_)) => one(a.clone()),
        _ => Ok(Facts::new()),
    }
}

fn gather_rule(call: &Call<'_>) -> Result<Facts> {
    call.require_integer(1)?;
    ensure!(call.int("axis")?.unwrap_or(0) == 0, "it picks whole rows of {}, so its axis must be 0", call.input(0).ty);
    with_rows(call, 0, |ty| {
        let ids = call.input(1).dims();
        one(with_first(ty.dtype, ids.and(ty.dims.as_deref()), ids.unwrap_or_default()))
    })
}
