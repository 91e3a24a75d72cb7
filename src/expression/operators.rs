//! Arithmetic, comparison and negation.

use bigdecimal::{BigDecimal, Zero};
use hcl::edit::expr::{BinaryOperator, UnaryOperator};

use super::{
    Result, convert,
    error::fail,
    marks::{Influence, verdict},
    types::equal,
};
use crate::value::{Type, Value};

/// As many as a quotient has.
const FRACTION_DIGITS: u64 = 100;
/// The digits past these hold the error that quotients leave.
const SURE_DIGITS: u64 = 90;
/// A result whose sure digits end this early is taken to be exact, so that `1 / 3 * 3` is 1.
const EXACT_DIGITS: u64 = 80;

pub fn unary(operator: UnaryOperator, operand: &Value) -> Result<Value> {
    let ty = || if operator == UnaryOperator::Neg { Type::Number } else { Type::Bool };
    let result = Influence::of_outlines([operand]).on_typed(ty, || match operator {
        UnaryOperator::Neg => convert::from_decimal(-convert::decimal(operand)?),
        UnaryOperator::Not => Ok(Value::Bool(!convert::boolean(operand)?)),
    });
    result.map_err(|error| error.within(format_args!("operator {}", operator.as_str())))
}

/// Every operator but `&&` and `||`, which may not need both operands.
pub fn binary(operator: BinaryOperator, left: &Value, right: &Value) -> Result<Value> {
    // Comparing with null does not look inside the other operand.
    let looks_inside = !left.is_null() && !right.is_null();
    let influence = Influence::of_outlines([left, right])
        | Influence::of_secrets([left, right].into_iter().filter(|_| looks_inside));
    let result = influence.on_typed(
        || result_type(operator),
        || match operator {
            BinaryOperator::Eq => Ok(verdict(equal(left, right))),
            BinaryOperator::NotEq => Ok(verdict(equal(left, right).map(|same| !same))),
            _ => numeric(operator, convert::decimal(left)?, convert::decimal(right)?),
        },
    );
    result.map_err(|error| error.within(format_args!("operator {}", operator.as_str())))
}

pub fn result_type(operator: BinaryOperator) -> Type {
    use BinaryOperator::{Div, Minus, Mod, Mul, Plus};
    if matches!(operator, Plus | Minus | Mul | Div | Mod) { Type::Number } else { Type::Bool }
}

fn numeric(operator: BinaryOperator, left: BigDecimal, right: BigDecimal) -> Result<Value> {
    use BinaryOperator::{Div, Greater, GreaterEq, Less, LessEq, Minus, Mod, Mul, Plus};
    match operator {
        Less => Ok(Value::Bool(left < right)),
        LessEq => Ok(Value::Bool(left <= right)),
        Greater => Ok(Value::Bool(left > right)),
        GreaterEq => Ok(Value::Bool(left >= right)),
        Plus => rounded(left + right),
        Minus => rounded(left - right),
        Mul => rounded(left * right),
        Div | Mod if right.is_zero() => fail("division by zero"),
        Div => rounded(left / right),
        Mod => rounded(left % right),
        _ => fail("it does not apply to numbers"),
    }
}

pub fn rounded(exact: BigDecimal) -> Result<Value> {
    if exact.digits() <= SURE_DIGITS || exact.is_integer() {
        return convert::from_decimal(exact);
    }
    let sure = exact.with_prec(SURE_DIGITS).normalized();
    let is_exact = sure.digits() <= EXACT_DIGITS;
    convert::from_decimal(if is_exact { sure } else { exact.with_prec(FRACTION_DIGITS).normalized() })
}
