//! The walk over an expression's tree.

use hcl::edit::expr::BinaryOperator;

use super::{
    ExpressionError, Result,
    budget::{Budget, STEP_BYTES},
    convert,
    error::caught,
    marks::{Influence, is_secret, secret_if},
    operators,
    syntax::Node,
};
use crate::value::{Entries, Value};

/// The variables at a point of the walk: those of the innermost loop or the inputs, then those further out.
pub struct Scope<'a> {
    variables: &'a Entries,
    outer: Option<&'a Scope<'a>>,
    pub budget: &'a Budget,
}

impl<'a> Scope<'a> {
    pub fn new(variables: &'a Entries, budget: &'a Budget) -> Self {
        Self { variables, outer: None, budget }
    }

    pub fn with(&'a self, variables: &'a Entries) -> Self {
        Self { variables, outer: Some(self), budget: self.budget }
    }

    pub fn variable(&self, name: &str) -> Result<&'a Value> {
        let mut scopes = std::iter::successors(Some(self), |scope| scope.outer);
        let found = scopes.find_map(|scope| scope.variables.get(name));
        found.ok_or_else(|| ExpressionError::new(format!("there is no input named {name}")))
    }

    pub fn evaluate(&self, node: &Node) -> Result<Value> {
        self.budget.spend(STEP_BYTES)?;
        let value = match node {
            Node::Literal(value) => Ok(value.clone()),
            Node::Variable(name) => self.variable(name).cloned(),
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
            Node::Traversal(root, accesses) => self.traversal(root, accesses),
            Node::For(parts) => self.for_expression(parts),
            Node::Call { function, arguments, expand_last } => function.call(self, arguments, *expand_last),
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

    /// `&&` and `||`. Either operand that is `decisive` settles the result, even if the other fails or is unknown.
    fn logical(&self, decisive: bool, operands: &[Node; 2]) -> Result<Value> {
        let (mut secret, mut unknown, mut failure) = (false, false, None);
        for operand in operands {
            match caught(self.condition(operand))? {
                Ok((holds, influence)) if holds == Some(decisive) => {
                    return Ok(secret_if(secret || influence.secret, Value::Bool(decisive)));
                }
                Ok((_, influence)) => (secret, unknown) = (secret || influence.secret, unknown || influence.unknown),
                Err(error) => {
                    secret |= error.secret;
                    failure.get_or_insert(error);
                }
            }
        }
        Influence { secret, unknown }.on(|| failure.map_or(Ok(Value::Bool(!decisive)), Err))
    }

    fn conditional(&self, [condition, then, otherwise]: &[Node; 3]) -> Result<Value> {
        let (holds, influence) = self.condition(condition)?;
        influence.on(|| {
            let (taken, other) = if holds == Some(true) { (then, otherwise) } else { (otherwise, then) };
            let taken = self.evaluate(taken)?;
            // The other branch only lends its type, and may fail.
            let Ok(other) = caught(self.evaluate(other))? else { return Ok(taken) };
            let Some(common) = convert::common_type([&taken, &other]) else {
                let kinds = [&taken, &other].map(convert::kind).join(" and ");
                let error = ExpressionError::new(format!("the results of a conditional have no common type: {kinds}"));
                return Err(error.secret_if(is_secret(&taken) || is_secret(&other)));
            };
            Ok(convert::to_type(taken, &common))
        })
    }
}
