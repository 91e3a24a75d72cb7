//! Arithmetic, comparison and negation.

use bigdecimal::{BigDecimal, Zero};
use hcl::edit::expr::{BinaryOperator, UnaryOperator};

use super::{Result, convert, error::fail, marks::Influence, types::equal};
use crate::value::{Type, Value};

/// A quotient has 100 digits. Rounding what is made from it to fewer lets `1 / 3 * 3` be 1.
const FRACTION_DIGITS: u64 = 96;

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
    let influence = if left.is_null() || right.is_null() {
        Influence::of_outlines([left, right])
    } else {
        Influence::of_contents([left, right])
    };
    use BinaryOperator::{Div, Minus, Mod, Mul, Plus};
    let ty = || if matches!(operator, Plus | Minus | Mul | Div | Mod) { Type::Number } else { Type::Bool };
    let result = influence.on_typed(ty, || match operator {
        BinaryOperator::Eq => Ok(Value::Bool(equal(left, right))),
        BinaryOperator::NotEq => Ok(Value::Bool(!equal(left, right))),
        _ => numeric(operator, convert::decimal(left)?, convert::decimal(right)?),
    });
    result.map_err(|error| error.within(format_args!("operator {}", operator.as_str())))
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
        Div => convert::from_decimal(left / right),
        Mod => rounded(left % right),
        _ => fail("it does not apply to numbers"),
    }
}

pub fn rounded(exact: BigDecimal) -> Result<Value> {
    let too_long = exact.digits() > FRACTION_DIGITS && !exact.is_integer();
    convert::from_decimal(if too_long { exact.with_prec(FRACTION_DIGITS).normalized() } else { exact })
}
