//! `a ? b : c`, whose result has the type that both branches convert to.

use hcl::edit::expr::UnaryOperator;

use super::{
    ExpressionError, Result,
    budget::STEP_BYTES,
    convert,
    error::caught,
    marks::{Influence, is_secret, secret_if},
    operators,
    syntax::Node,
    types::{self, annotated, type_of},
    walk::{Scope, Take},
};
use crate::value::{Entries, Type, Value};

impl Scope<'_> {
    pub fn conditional(&self, [condition, then, otherwise]: &[Node; 3]) -> Result<Value> {
        self.choose(self.condition(condition)?, [then, otherwise], |scope, node| scope.evaluate(node))
    }

    fn choose(
        &self,
        (holds, influence): (Option<bool>, Influence),
        [then, otherwise]: [&Node; 2],
        take: Take,
    ) -> Result<Value> {
        Influence { unknown: false, ..influence }.on(|| {
            let branch = |node, when| if holds == Some(when) { take(self, node) } else { self.stand_in(node) };
            let (then, otherwise) = (branch(then, true)?, branch(otherwise, false)?);
            let kinds = [&then, &otherwise].map(convert::kind);
            let mismatch = |secret| {
                let kinds = kinds.join(" and ");
                ExpressionError::new(format!("the results of a conditional have no common type: {kinds}"))
                    .secret_if(secret)
            };
            let common = common_type(&then, &otherwise);
            let common = common.ok_or_else(|| mismatch(is_secret(&then) || is_secret(&otherwise)))?;
            match holds {
                Some(holds) => {
                    let converted = caught(types::convert(if holds { then } else { otherwise }, &common))?;
                    converted.map_err(|error| mismatch(error.secret))
                }
                // The type has the attribute names of both.
                None => Ok(secret_if(then.has_secret() || otherwise.has_secret(), annotated(common, Value::Unknown))),
            }
        })
    }

    /// A branch that is not taken only lends its type, and may fail. What HCL can still tell of its type then counts.
    fn stand_in(&self, node: &Node) -> Result<Value> {
        self.budget.spend(STEP_BYTES)?;
        let for_type: Take = |scope, node| scope.stand_in(node);
        match node {
            Node::List(items) => items.iter().map(|item| self.stand_in(item)).collect::<Result<_>>().map(Value::List),
            Node::Object(pairs) => {
                let (mut entries, mut influence) = (Entries::new(), Influence::default());
                for (key, value) in pairs {
                    let Ok(Some(key)) = caught(self.key(key, &mut influence))? else { return Ok(Value::Unknown) };
                    entries.insert(key, self.stand_in(value)?);
                }
                influence.on(|| Ok(Value::Object(entries)))
            }
            Node::Conditional(parts) => {
                let condition = caught(self.condition(&parts[0]))?.unwrap_or_default();
                Ok(caught(self.choose(condition, [&parts[1], &parts[2]], for_type))?.unwrap_or(Value::Unknown))
            }
            Node::For(parts) => Ok(caught(self.for_expression(parts, for_type))?.unwrap_or(Value::Unknown)),
            Node::Traversal(root, accesses) => {
                let found = caught(self.traversal(root, accesses, true))?;
                self.budget.admit(found.unwrap_or(Value::Unknown))
            }
            _ => Ok(caught(self.evaluate(node))?.unwrap_or_else(|_| annotated(node.evident_type(), Value::Unknown))),
        }
    }
}

fn common_type(then: &Value, otherwise: &Value) -> Option<Type> {
    match (type_of(then), type_of(otherwise)) {
        (Type::Dynamic, other) if then.is_null() => Some(other),
        (other, Type::Dynamic) if otherwise.is_null() => Some(other),
        (Type::Dynamic, _) | (_, Type::Dynamic) => Some(Type::Dynamic),
        (then, otherwise) => types::unify([&then, &otherwise]),
    }
}

impl Node {
    /// The type that the syntax alone gives it, or for a tuple or an object its kind.
    pub(super) fn evident_type(&self) -> Type {
        match self {
            Self::List(_) => Type::list(Type::Dynamic),
            Self::Object(_) => Type::map(Type::Dynamic),
            Self::Template(_) => Type::String,
            Self::Unary(UnaryOperator::Neg, _) => Type::Number,
            Self::Unary(..) => Type::Bool,
            Self::Binary(operator, _) => operators::result_type(*operator),
            _ => Type::Dynamic,
        }
    }
}
