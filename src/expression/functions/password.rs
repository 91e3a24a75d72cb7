//! `bcrypt`, with the salt as an argument so that it is a pure function.

use bcrypt::Version;

use super::Arguments;
use crate::{
    expression::{ExpressionError, Result, error::fail},
    value::Value,
};

const MAX_PASSWORD_BYTES: usize = 72;
/// Go takes this in place of a cost below the least.
const DEFAULT_COST: u32 = 10;

/// Takes the text, the cost, and 16 bytes of salt in hex.
pub fn hash(args: &Arguments) -> Result<Value> {
    let password = args.text(0)?;
    let cost = match args.integer(1)? {
        ..4 => DEFAULT_COST,
        cost @ 4..=31 => cost as u32,
        _ => return fail("the cost must be at most 31"),
    };
    if password.len() > MAX_PASSWORD_BYTES {
        return fail(format!("the text is longer than {MAX_PASSWORD_BYTES} bytes"));
    }
    let mut salt = [0; 16];
    hex::decode_to_slice(args.text(2)?, &mut salt)
        .map_err(|_| ExpressionError::new("the salt is not 16 bytes in hex"))?;
    let parts =
        bcrypt::hash_with_salt(password, cost, salt).map_err(|_| ExpressionError::new("the text has no hash"))?;
    Ok(Value::String(parts.format_for_version(Version::TwoA)))
}
