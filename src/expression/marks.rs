//! Secret marks and unknowns during an evaluation.

use std::ops::{BitOr, BitOrAssign};

use super::types::{annotated, is_set};
use crate::value::{Type, Value};

/// Whether the value as a whole is secret, as opposed to something inside it.
pub fn is_secret(value: &Value) -> bool {
    matches!(value, Value::Secret(_))
}

/// Unlike [`Value::secret`] this marks a null too, because a secret may have chosen it.
pub fn secret_if(secret: bool, value: Value) -> Value {
    if secret && !is_secret(&value) { Value::Secret(Box::new(value)) } else { value }
}

/// A bool, if it is known.
pub fn verdict(holds: Option<bool>) -> Value {
    holds.map_or_else(|| annotated(Type::Bool, Value::Unknown), Value::Bool)
}

/// A result as the rest of the program expects it, with no marks on nulls.
pub fn settled(value: Value) -> Value {
    match value {
        Value::Dynamic(typed) if typed.0 == Type::Dynamic && typed.1.is_null() => Value::Null,
        other => other.map_children(settled),
    }
}

/// Whether even the outline of the value is unknown. An unknown in a set leaves its size and order open.
pub fn is_pending(value: &Value) -> bool {
    value.is_unknown() || is_set(value) && !value.is_known()
}

/// What the values that steer a computation, such as conditions and keys, mean for its result.
#[derive(Clone, Copy, Default)]
pub struct Influence {
    pub secret: bool,
    pub unknown: bool,
}

impl BitOr for Influence {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self { secret: self.secret || other.secret, unknown: self.unknown || other.unknown }
    }
}

impl BitOrAssign for Influence {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

impl Influence {
    /// Of values whose outline is read, but not what is inside them.
    pub fn of_outlines<'a>(values: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut influence = Self::default();
        values.into_iter().for_each(|value| influence.note(value));
        influence
    }

    /// Of values that are read in full.
    pub fn of_contents<'a>(values: impl IntoIterator<Item = &'a Value>) -> Self {
        values.into_iter().fold(Self::default(), |so_far, value| Self {
            secret: so_far.secret || value.has_secret(),
            unknown: so_far.unknown || !value.is_known(),
        })
    }

    /// Of values that are read in full, by a computation that deals with their unknowns itself.
    pub fn of_secrets<'a>(values: impl IntoIterator<Item = &'a Value>) -> Self {
        Self { secret: values.into_iter().any(Value::has_secret), unknown: false }
    }

    pub fn note(&mut self, value: &Value) {
        self.secret |= is_secret(value);
        self.unknown |= is_pending(value);
    }

    /// Computes a result unless it is unknown, and marks it or its failure.
    pub fn on(self, compute: impl FnOnce() -> super::Result<Value>) -> super::Result<Value> {
        self.on_typed(|| Type::Dynamic, compute)
    }

    /// The same for a result whose type is known even when it is not.
    pub fn on_typed(
        self,
        ty: impl FnOnce() -> Type,
        compute: impl FnOnce() -> super::Result<Value>,
    ) -> super::Result<Value> {
        let result = if self.unknown { Ok(annotated(ty(), Value::Unknown)) } else { compute() };
        result.map(|value| secret_if(self.secret, value)).map_err(|error| error.secret_if(self.secret))
    }
}
