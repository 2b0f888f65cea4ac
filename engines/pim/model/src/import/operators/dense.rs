//! Gemm and MatMul.

use crate::error::{Result, refuse};
use crate::import::array::Array;
use crate::import::call::Call;
use crate::import::lowering::Lowering;
use crate::import::value::Value;

pub(crate) fn gemm(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let (a, b) = (call.input(0)?, call.input(1)?);
    if a.dims().is_empty() || b.dims().len() != 2 {
        let (a, b) = (a.dims(), b.dims());
        refuse!(Invalid, "it needs rows and a matrix, not {a:?} and {b:?}");
    }
    let a = if call.flag("transA") && a.dims().len() > 1 {
        cx.flip(a)?
    } else {
        a.clone()
    };
    let b = if call.flag("transB") {
        b.clone()
    } else {
        cx.flip(b)?
    };
    let product = match *a.dims() {
        [depth] => cx
            .rows_by_rows(&a.reshaped(vec![1, depth]), &b)?
            .reshaped(vec![b.dims()[0]]),
        _ => cx.rows_by_rows(&a, &b)?,
    };
    let mut terms = vec![(&product, Array::scalar(call.float("alpha", 1.0)))];
    terms.extend(
        call.optional(2)
            .map(|c| (c, Array::scalar(call.float("beta", 1.0)))),
    );
    cx.linear(&terms)
}

pub(crate) fn mat_mul(cx: &mut Lowering, call: &Call) -> Result<Value> {
    cx.mat_mul(call.input(0)?, call.input(1)?)
}
