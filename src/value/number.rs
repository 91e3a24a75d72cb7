//! Exact decimal numbers.

use std::{fmt, str::FromStr};

use bigdecimal::{BigDecimal, ToPrimitive};

/// Bounds on the digits and the exponent of a parsed number: `1e999999999` must not fill memory.
const MAX_DIGITS: usize = 1024;
const MAX_EXPONENT: u64 = 1024;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Number {
    NegativeInfinity,
    Finite(BigDecimal),
    Infinity,
}

#[derive(Debug, thiserror::Error)]
#[error("not a number of at most {MAX_DIGITS} digits")]
pub struct NotANumber;

impl Number {
    /// A float stands for its shortest decimal text, so the float 0.1 equals "0.1".
    pub fn from_f64(float: f64) -> Result<Self, NotANumber> {
        match float {
            f64::INFINITY => Ok(Self::Infinity),
            f64::NEG_INFINITY => Ok(Self::NegativeInfinity),
            _ if float.fract() == 0.0 && float.abs() < 1e19 => Ok(Self::Finite(BigDecimal::from(float as i128))),
            _ => format!("{float:e}").parse(),
        }
    }

    /// Whether the text is a number to Terraform, whatever its size. BigDecimal also reads `1_000` and `.-1`.
    pub fn is_decimal(text: &str) -> bool {
        // A float has the same syntax, and the words for infinity and NaN.
        text.ends_with(|c: char| c.is_ascii_digit() || c == '.') && text.parse::<f64>().is_ok()
    }

    pub fn finite(&self) -> Option<&BigDecimal> {
        match self {
            Self::Finite(decimal) => Some(decimal),
            _ => None,
        }
    }

    pub fn as_i64(&self) -> Option<i64> {
        self.finite().filter(|decimal| decimal.is_integer())?.to_i64()
    }

    /// The float that has exactly this value, bit for bit, if there is one.
    pub fn as_exact_f64(&self) -> Option<f64> {
        match self {
            Self::Infinity => Some(f64::INFINITY),
            Self::NegativeInfinity => Some(f64::NEG_INFINITY),
            Self::Finite(decimal) => self
                .as_printable_f64()
                .filter(|float| BigDecimal::try_from(*float).is_ok_and(|exact| exact == *decimal)),
        }
    }

    /// The float that prints as this number, if there is one.
    pub fn as_printable_f64(&self) -> Option<f64> {
        let float = self.finite()?.to_string().parse().ok()?;
        Self::from_f64(float).is_ok_and(|back| back == *self).then_some(float)
    }
}

impl From<i64> for Number {
    fn from(integer: i64) -> Self {
        Self::Finite(integer.into())
    }
}

impl From<u64> for Number {
    fn from(integer: u64) -> Self {
        Self::Finite(integer.into())
    }
}

impl FromStr for Number {
    type Err = NotANumber;

    fn from_str(text: &str) -> Result<Self, NotANumber> {
        if text.len() > MAX_DIGITS || !Self::is_decimal(text) {
            return Err(NotANumber);
        }
        let decimal: BigDecimal = text.parse().map_err(|_| NotANumber)?;
        let in_range = decimal.fractional_digit_count().unsigned_abs() <= MAX_EXPONENT;
        in_range.then_some(Self::Finite(decimal)).ok_or(NotANumber)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Finite(decimal) => decimal.normalized().write_plain_string(f),
            Self::Infinity => f.write_str("+Inf"),
            Self::NegativeInfinity => f.write_str("-Inf"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_plain_and_exact() {
        for (input, shown) in [
            ("9007199254740993", "9007199254740993"),
            ("1.50", "1.5"),
            ("1e3", "1000"),
            ("-0", "0"),
            ("1e-7", "0.0000001"),
        ] {
            assert_eq!(input.parse::<Number>().unwrap().to_string(), shown);
        }
    }

    #[test]
    fn a_float_equals_its_shortest_text() {
        assert_eq!(Number::from_f64(0.1).unwrap(), "0.1".parse().unwrap());
        assert_eq!(Number::from_f64(0.1).unwrap().as_exact_f64(), None);
        assert_eq!(Number::from_f64(0.5).unwrap().as_exact_f64(), Some(0.5));
        assert_eq!(Number::from_f64(2f64.powi(63)).unwrap().to_string(), "9223372036854775808");
    }

    #[test]
    fn nonsense_and_huge_numbers_are_refused() {
        for text in ["", "x", "1_000", ".-1", "inf", "1e999999999", "1e-999999999", "NaN"] {
            assert!(text.parse::<Number>().is_err(), "{text}");
        }
    }
}
