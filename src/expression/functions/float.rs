//! Logarithms and powers in the steps that Go takes, because the system's differ in the last digit.
//!
//! That digit decides a result such as `floor(log(243, 3))`.

use std::f64::consts::FRAC_1_SQRT_2;

/// The natural logarithm of 2, in two parts.
const LN_2: [f64; 2] = [f64::from_bits(0x3fe6_2e42_fee0_0000), f64::from_bits(0x3dea_39ef_3579_3c76)];
/// The coefficients of the polynomial in fdlibm's `log`.
const SERIES: [u64; 7] = [
    0x3fe5_5555_5555_5593,
    0x3fd9_9999_9997_fa04,
    0x3fd2_4924_9422_9359,
    0x3fcc_71c5_1d8e_78af,
    0x3fc7_4664_96cb_03de,
    0x3fc3_9a09_d078_c69f,
    0x3fc2_f112_df3e_5244,
];

pub fn log(number: f64, base: f64) -> f64 {
    ln(number) / ln(base)
}

fn ln(number: f64) -> f64 {
    if !number.is_normal() || number < 0.0 {
        return number.ln();
    }
    let bits = number.to_bits();
    let (fraction, exponent) = (f64::from_bits(bits & ((1 << 52) - 1) | (1022 << 52)), (bits >> 52) as f64 - 1022.0);
    let (f, k) =
        if fraction < FRAC_1_SQRT_2 { (fraction * 2.0 - 1.0, exponent - 1.0) } else { (fraction - 1.0, exponent) };
    let [l1, l2, l3, l4, l5, l6, l7] = SERIES.map(f64::from_bits);
    let s = f / (2.0 + f);
    let (s2, half_square) = (s * s, 0.5 * f * f);
    let s4 = s2 * s2;
    let rest = s2 * (l1 + s4 * (l3 + s4 * (l5 + s4 * l7))) + s4 * (l2 + s4 * (l4 + s4 * l6));
    k * LN_2[0] - ((half_square - (s * (half_square + rest) + k * LN_2[1])) - f)
}

pub fn pow(base: f64, exponent: f64) -> f64 {
    let size = exponent.abs();
    let whole = if size.fract() > 0.5 { size.ceil() } else { size.trunc() };
    let mut result = match size - whole {
        0.0 => 1.0,
        _ if size == 0.5 => base.sqrt(),
        fraction => (fraction * ln(base)).exp(),
    };
    let (mut square, mut left) = (base, whole as u64);
    while left > 0 {
        result *= if left % 2 == 1 { square } else { 1.0 };
        (square, left) = (square * square, left / 2);
    }
    match result {
        _ if !result.is_normal() || whole >= u64::MAX as f64 => base.powf(exponent),
        _ if exponent < 0.0 => 1.0 / result,
        _ => result,
    }
}
