//! Limits on evaluation. They count work, not time, so expressions that pass once always do.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use super::{ExpressionError, Result, functions::Patterns};
use crate::value::{MAX_DEPTH, Number, Type, Value};

/// What a value weighs apart from its text. All amounts are in bytes made or read.
pub const VALUE_BYTES: usize = 32;
pub const STEP_BYTES: usize = 128;
const MAX_VALUE_BYTES: usize = 4 << 20;
const MAX_WORK_BYTES: usize = 64 << 20;
/// For trees, which come from the user's own files and not from a tenant of a shared server.
const GENEROUS_VALUE_BYTES: usize = 64 << 20;
const GENEROUS_WORK_BYTES: usize = 2 << 30;
/// What each part of a type weighs, apart from its name.
const TYPE_BYTES: usize = 8;
/// Arithmetic and printing take more than linear time in the digits.
const DIGIT_BYTES: usize = 4;

/// What the expressions of one object have taken so far. Clones count together.
#[derive(Clone, Default)]
pub struct Work(Arc<AtomicUsize>);

impl Work {
    /// Starts from the same amount, and counts apart from there.
    pub fn fork(&self) -> Self {
        Self(Arc::new(self.0.load(Relaxed).into()))
    }

    pub fn is_past_limit(&self) -> bool {
        self.0.load(Relaxed) > MAX_WORK_BYTES
    }
}

/// That of one evaluation.
pub struct Budget {
    work: Work,
    is_generous: bool,
    /// The regular expressions that are already paid for.
    pub patterns: Patterns,
}

impl Budget {
    pub fn new(work: &Work) -> Self {
        Self { work: work.clone(), is_generous: false, patterns: Patterns::default() }
    }

    pub fn generous() -> Self {
        Self { is_generous: true, ..Self::new(&Work::default()) }
    }

    pub fn spend(&self, bytes: usize) -> Result<()> {
        // The expressions of an object run one after another, so nothing comes between the load and the store.
        self.work.0.store(self.work.0.load(Relaxed).saturating_add(bytes), Relaxed);
        if self.is_generous && self.work.0.load(Relaxed) > GENEROUS_WORK_BYTES {
            return Err(ExpressionError::limit("the expression passes the limit on work".into()));
        }
        if !self.is_generous && self.work.is_past_limit() {
            let complaint = "the expression passes the limit on the work that those of one object may take together";
            return Err(ExpressionError::limit(complaint.into()));
        }
        Ok(())
    }

    /// Pays for a value that was made or copied.
    pub fn admit(&self, value: Value) -> Result<Value> {
        let bytes = weight(&value, 0)?;
        self.check_size(bytes)?;
        self.spend(bytes).map(|()| value)
    }

    /// Whatever can make much more than it was given asks this first.
    pub fn check_size(&self, bytes: usize) -> Result<()> {
        let most = if self.is_generous { GENEROUS_VALUE_BYTES } else { MAX_VALUE_BYTES };
        if bytes > most {
            return Err(ExpressionError::limit(format!("a value passes the limit of {} MiB", most >> 20)));
        }
        Ok(())
    }
}

pub fn check_depth(depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        return Err(ExpressionError::limit(format!("a value is nested deeper than the limit of {MAX_DEPTH} levels")));
    }
    Ok(())
}

/// The size of a value that sits at that depth.
pub fn weight(value: &Value, depth: usize) -> Result<usize> {
    check_depth(depth)?;
    let inside = match value {
        Value::Secret(inner) => return weight(inner, depth),
        Value::Dynamic(typed) => return Ok(type_weight(&typed.0, depth)? + weight(typed.1.bare(), depth)?),
        Value::String(text) => text.len(),
        Value::Number(Number::Finite(decimal)) => {
            let (digits, scale) = decimal.as_bigint_and_scale();
            (digits.bits() / 3 + scale.unsigned_abs()) as usize * DIGIT_BYTES
        }
        Value::List(items) | Value::Set(items) => {
            items.iter().map(|item| weight(item, depth + 1)).sum::<Result<_>>()?
        }
        Value::Map(entries) | Value::Object(entries) => {
            entries.iter().map(|(key, item)| Ok(key.len() + weight(item, depth + 1)?)).sum::<Result<_>>()?
        }
        _ => 0,
    };
    Ok(VALUE_BYTES + inside)
}

/// A null or an empty list can have a type of any size, so types count too.
pub fn type_weight(ty: &Type, depth: usize) -> Result<usize> {
    check_depth(depth)?;
    let inside = match ty {
        Type::Tuple(items) => items.iter().map(|item| type_weight(item, depth + 1)).sum::<Result<_>>()?,
        Type::Object(parts) => {
            parts.iter().map(|(name, part)| Ok(name.len() + type_weight(part, depth + 1)?)).sum::<Result<_>>()?
        }
        other => other.element().map_or(Ok(0), |item| type_weight(item, depth + 1))?,
    };
    Ok(TYPE_BYTES + inside)
}
