//! Functions of numbers.

use bigdecimal::{BigDecimal, RoundingMode, Signed, Zero, num_bigint::BigInt, num_bigint::Sign};

use super::{Arguments, Function, MANY, computing, float};
use crate::{
    expression::{ExpressionError, Result, convert, error::fail, operators, types},
    value::{Number, Type, Value},
};

pub const FUNCTIONS: &[Function] = &[
    computing("abs", 1, 1, |args| convert::from_decimal(args.decimal(0)?.abs())),
    computing("ceil", 1, 1, |args| convert::from_decimal(args.decimal(0)?.with_scale_round(0, RoundingMode::Ceiling))),
    computing("floor", 1, 1, |args| convert::from_decimal(args.decimal(0)?.with_scale_round(0, RoundingMode::Floor))),
    computing("log", 2, 2, |args| with_floats(args, float::log)),
    computing("max", 1, MANY, |args| pick(args, Ord::max)),
    computing("min", 1, MANY, |args| pick(args, Ord::min)),
    computing("parseint", 2, 2, parse_integer),
    computing("pow", 2, 2, |args| with_floats(args, float::pow)),
    computing("range", 1, 3, range),
    computing("signum", 1, 1, |args| Ok(Value::Number(args.integer(0)?.signum().into()))),
    computing("sum", 1, 1, sum),
];

/// Terraform's own limit.
const MAX_RANGE: usize = 1024;
const MAX_PARSED_DIGITS: usize = 4000;

fn pick(args: &Arguments, better: fn(BigDecimal, BigDecimal) -> BigDecimal) -> Result<Value> {
    convert::from_decimal(args.read_from(0, convert::decimal)?.into_iter().reduce(better).unwrap_or_default())
}

/// For what Terraform, too, computes with 64-bit floats.
fn with_floats(args: &Arguments, compute: fn(f64, f64) -> f64) -> Result<Value> {
    // Through text, because the crate's own conversion does not always give the nearest float.
    let operand = |index| args.decimal(index).map(|number| number.to_string().parse().ok());
    let operands = operand(0)?.zip(operand(1)?);
    let result = operands.map(|(left, right)| compute(left, right)).filter(|result| result.is_finite());
    let number = result.and_then(|result| Number::from_f64(result).ok());
    number.map(Value::Number).ok_or_else(|| ExpressionError::new("the result is not a finite number"))
}

fn parse_integer(args: &Arguments) -> Result<Value> {
    let text = args.read(0, |value| value.as_str().ok_or_else(|| convert::mismatch("a string", value)))?;
    let base @ 2..=62 = args.integer(1)? else { return fail("the base must be from 2 to 62") };
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    // Beyond base 36, capitals are digits of their own.
    let worth = |digit: char| Some(digit.to_digit(36)? as u8 + if base > 36 && digit.is_uppercase() { 26 } else { 0 });
    let digits = Some(digits).filter(|digits| (1..=MAX_PARSED_DIGITS).contains(&digits.len()));
    let digits: Option<Vec<u8>> = digits.and_then(|digits| digits.chars().map(worth).collect());
    let sign = if text.starts_with('-') { Sign::Minus } else { Sign::Plus };
    match digits.and_then(|digits| BigInt::from_radix_be(sign, &digits, base as u32)) {
        Some(integer) => convert::from_decimal(integer.into()),
        None => Err(ExpressionError::new("not a whole number in that base").quoting(text)),
    }
}

fn range(args: &Arguments) -> Result<Value> {
    let mut numbers = args.read_from(0, convert::decimal)?;
    if numbers.len() == 1 {
        numbers.insert(0, BigDecimal::zero());
    }
    let (start, end) = (&numbers[0], &numbers[1]);
    let step = numbers.get(2).cloned().unwrap_or_else(|| if end < start { -1 } else { 1 }.into());
    if step.is_zero() && start != end || ((end - start) * &step).is_negative() {
        return fail("the step does not lead from the start to the end");
    }
    let endless = std::iter::successors(Some(start.clone()), |number| Some(number + &step));
    let within = endless.take_while(|number| if step.is_negative() { number > end } else { number < end });
    let items = within.take(MAX_RANGE + 1).map(|number| args.budget.admit(convert::from_decimal(number)?));
    match items.collect::<Result<Vec<_>>>()? {
        items if items.len() > MAX_RANGE => fail(format!("the result passes the limit of {MAX_RANGE} numbers")),
        items => Ok(types::list(Type::Number, items)),
    }
}

fn sum(args: &Arguments) -> Result<Value> {
    match args.items(0)? {
        [] => fail("the list is empty"),
        items => operators::rounded(items.iter().map(convert::decimal).sum::<Result<_>>()?),
    }
}
