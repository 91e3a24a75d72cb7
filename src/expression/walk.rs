//! The walk over an expression's tree.

use hcl::edit::expr::BinaryOperator;

use super::{
    ExpressionError, Result,
    budget::{Budget, STEP_BYTES},
    convert,
    error::{caught, fail},
    marks::{Influence, secret_if},
    operators,
    syntax::Node,
    types,
};
use crate::value::{Entries, Type, Value};

pub type Adopt = fn(Value) -> Value;
/// How the parts of an expression are evaluated: in earnest, or only for their types.
pub type Take = fn(&Scope, &Node) -> Result<Value>;

/// The variables at a point of the walk: those of the innermost loop or the inputs, then those further out.
pub struct Scope<'a> {
    variables: &'a Entries,
    outer: Option<&'a Scope<'a>>,
    /// Whether the variables are views, which have fewer types than the evaluator's own values.
    has_views: bool,
    pub budget: &'a Budget,
}

impl<'a> Scope<'a> {
    pub fn new(variables: &'a Entries, budget: &'a Budget) -> Self {
        Self { variables, outer: None, has_views: false, budget }
    }

    pub fn of_views(variables: &'a Entries, budget: &'a Budget) -> Self {
        Self { has_views: true, ..Self::new(variables, budget) }
    }

    pub fn with(&'a self, variables: &'a Entries) -> Self {
        Self { variables, outer: Some(self), has_views: false, budget: self.budget }
    }

    /// Also returns what gives a copy of the value, or of a part of it, the evaluator's form.
    pub fn variable(&self, name: &str) -> Result<(&'a Value, Adopt)> {
        let mut scopes = std::iter::successors(Some(self), |scope| scope.outer);
        let found = scopes.find_map(|scope| {
            let adopt: Adopt = if scope.has_views { types::from_view } else { types::normal };
            Some((scope.variables.get(name)?, adopt))
        });
        found.ok_or_else(|| ExpressionError::new(format!("there is no input named {name}")))
    }

    pub fn evaluate(&self, node: &Node) -> Result<Value> {
        self.budget.spend(STEP_BYTES)?;
        let value = match node {
            Node::Literal(value) => Ok(types::normal(value.clone())),
            Node::Variable(name) => self.variable(name).map(|(value, adopt)| adopt(value.clone())),
            Node::List(items) => self.evaluate_all(items).map(Value::List),
            Node::Object(entries) => self.object(entries),
            Node::Template(parts) => self.template(parts),
            Node::Unary(operator, operand) => operators::unary(*operator, &self.evaluate(operand)?),
            Node::Binary(BinaryOperator::And, operands) => self.logical(false, operands),
            Node::Binary(BinaryOperator::Or, operands) => self.logical(true, operands),
            Node::Binary(operator, operands) => {
                operators::binary(*operator, &self.evaluate(&operands[0])?, &self.evaluate(&operands[1])?)
            }
            Node::Conditional(parts) => self.conditional(parts),
            Node::Traversal(root, accesses) => self.traversal(root, accesses, false),
            Node::For(parts) => self.for_expression(parts, |scope, node| scope.evaluate(node)),
            Node::Call { function, arguments, expand_last } => function.call(self, arguments, *expand_last),
            Node::Convert(inner, constraint) => {
                constraint.apply(self.evaluate(inner)?, self.budget).map_err(|error| error.within("convert()"))
            }
            Node::ProviderCall { provider, name, .. } => {
                fail(format!("provider::{provider}::{name}() is not available here"))
            }
        };
        self.budget.admit(value?)
    }

    pub fn evaluate_all(&self, nodes: &[Node]) -> Result<Vec<Value>> {
        nodes.iter().map(|node| self.evaluate(node)).collect()
    }

    /// Whether a condition holds, if that is known.
    pub fn condition(&self, node: &Node) -> Result<(Option<bool>, Influence)> {
        let value = self.evaluate(node)?;
        let holds = (!value.is_unknown()).then(|| convert::boolean(&value)).transpose();
        Ok((holds.map_err(|error| error.within(node.described("a condition")))?, Influence::of_outlines([&value])))
    }

    /// The text of an object's key, if it is known.
    pub fn key(&self, node: &Node, influence: &mut Influence) -> Result<Option<String>> {
        let key = self.evaluate(node)?;
        influence.note(&key);
        (!key.is_unknown()).then(|| convert::text(&key)).transpose().map_err(|error| error.within("a key"))
    }

    fn object(&self, nodes: &[(Node, Node)]) -> Result<Value> {
        let mut influence = Influence::default();
        let mut entries = Entries::new();
        for (key, value) in nodes {
            let (key, value) = (self.key(key, &mut influence)?, self.evaluate(value)?);
            entries.extend(key.map(|key| (key, value)));
        }
        influence.on(|| Ok(Value::Object(entries)))
    }

    /// `&&` and `||`. Either operand that is `decisive` settles the result, even if the other fails, is null or is
    /// unknown, but not if it is something other than a bool. To `&&` a null is false.
    fn logical(&self, decisive: bool, operands: &[Node; 2]) -> Result<Value> {
        let (mut influence, mut is_settled, mut failure) = (Influence::default(), false, None);
        for operand in operands {
            let placed = |error: ExpressionError| error.within(operand.described("a condition"));
            let holds = match caught(self.evaluate(operand))? {
                Ok(value) => {
                    influence.note(&value);
                    let flag = types::convert(value, &Type::Bool)
                        .map_err(|error| placed(error.secret_if(influence.secret)))?;
                    let flag = if flag.is_null() && !decisive { Value::Bool(false) } else { flag };
                    (!flag.is_unknown()).then(|| convert::boolean(&flag)).transpose().map_err(placed)
                }
                Err(error) if types::convertible(&operand.evident_type(), &Type::Bool) => Err(error),
                Err(error) => return Err(error.secret_if(influence.secret)),
            };
            is_settled |= matches!(holds, Ok(Some(flag)) if flag == decisive);
            influence.secret |= holds.as_ref().is_err_and(|error| error.secret);
            failure = failure.or(holds.err());
        }
        if is_settled {
            return Ok(secret_if(influence.secret, Value::Bool(decisive)));
        }
        influence.on_typed(|| Type::Bool, || failure.map_or(Ok(Value::Bool(!decisive)), Err))
    }
}
