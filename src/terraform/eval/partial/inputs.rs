//! The variables of a Module's instance, in which its `resource` inputs stay holes.
//!
//! A child that reads such an input itself is a reader of that object like any other: it is ordered after it, and is
//! forecast and listed when that is replaced.

use super::{Evaluator, Result, Scope, Source, nodes::access};
use crate::{
    expression::{
        Expression,
        tree::{Access, Node},
    },
    terraform::InstanceFacts,
    value::{Step, Value},
};

/// Its variable in a hole.
pub fn input_marker(name: &str) -> String {
    format!("input#{name}")
}

fn part_of<'v>(value: &'v mut Value, path: &[Step]) -> Option<&'v mut Value> {
    path.iter().try_fold(value, |value, step| match (value, step) {
        (Value::List(items), Step::Index(index)) => items.get_mut(*index),
        (Value::Object(entries) | Value::Map(entries), _) => entries.get_mut(step.text()?),
        _ => None,
    })
}

impl Evaluator<'_> {
    /// `None` if neither the Module nor the instance sets it.
    pub fn instance_variable(&mut self, instance: &InstanceFacts, name: &str) -> Result<Option<Value>> {
        let Some(value) = instance.variables.get(name) else { return Ok(None) };
        let mut value = self.with_holes(value.clone());
        let own = instance.expressions.iter().filter(|(path, _)| path.first().and_then(Step::text) == Some(name));
        for (path, expression) in own.clone() {
            let Some(part) = part_of(&mut value, &path[1..]) else { continue };
            let mut sources = expression.variables();
            sources.retain(|name| instance.inputs.get(name).is_some_and(|(_, object)| object.is_some()));
            if sources.is_empty() {
                continue;
            }
            let has_additions = own.clone().any(|(other, _)| other.len() > path.len() && other.starts_with(path));
            *part = if instance.pins_inputs || has_additions {
                let read = Vec::from_iter(sources.iter().map(|name| self.input(name, instance)));
                let all = [&*part].into_iter().chain(&read).map(|it| self.node(it));
                self.open(access(Node::List(all.collect()), Access::Index(Node::Literal(Value::Number(0u64.into())))))
            } else {
                self.over_inputs(expression, instance)?
            };
        }
        Ok(Some(value))
    }

    fn over_inputs(&mut self, expression: &Expression, instance: &InstanceFacts) -> Result<Value> {
        let mut scope = Scope::default().sealed();
        for name in expression.variables() {
            scope = scope.with(&name, self.input(&name, instance).into());
        }
        Ok(Value::clone(&*self.evaluate(expression.root(), &scope)?))
    }

    fn input(&mut self, name: &str, instance: &InstanceFacts) -> Value {
        match instance.inputs.get(name) {
            Some((view, Some(_))) => {
                self.sources.insert(input_marker(name), Source::Input(view.clone()));
                let hole = self.open(Node::Variable(input_marker(name)));
                self.make_certain(&hole);
                hole
            }
            found => self.with_holes(found.map(|(value, _)| value.clone()).unwrap_or_default()),
        }
    }

    /// In a local plan, an input may have parts that only the apply gives.
    fn with_holes(&mut self, value: Value) -> Value {
        match value {
            _ if value.is_known() => value,
            _ if value.is_unknown() && value.has_secret() => self.unknown().secret(),
            _ if value.is_unknown() => self.unknown(),
            _ => value.map_children(|child| self.with_holes(child)),
        }
    }

    /// Whether the value depends on inputs of the instance, and on nothing else that is left for later.
    pub fn reads_only_inputs(&self, value: &Value) -> bool {
        let names = if value.is_known() { Default::default() } else { super::free_variables(&self.node(value)) };
        !names.is_empty() && names.iter().all(|name| matches!(self.sources.get(name), Some(Source::Input(_))))
    }
}
