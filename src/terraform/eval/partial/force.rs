//! Filling holes from the facts, where a value decides what there is at all: a count, a key, a path.

use hcl::edit::expr::BinaryOperator;

use super::{
    Evaluator, Failure, Result, Scope, Term, gathered,
    holes::failure,
    nodes::{access, attribute, call, free_variables, rewritten, text},
};
use crate::{
    expression::{
        tree::{Access, Node},
        types::type_of,
    },
    statefile::address::Mode,
    terraform::{Planned, Purpose, config::syntax::Item},
    value::{Type, Value},
};

/// The variable of [`Source::Apply`].
pub const APPLY_MARKER: &str = "apply#";

/// What a variable in a hole stands for.
#[derive(Clone)]
pub enum Source {
    Instance(usize),
    /// An input that is unknown in a plan, and has the key `begun` in an apply.
    Apply,
    /// The value of an ephemeral variable. It is kept behind a name so that it shows where it would be stored.
    Ephemeral(Value),
    /// The result of a function such as `uuid()`. A plan that knew it would have another id in every run.
    Impure(Value),
    /// A `resource` input of a Module's instance, with its view.
    Input(Value),
}

impl<'a> Evaluator<'a> {
    pub fn held_back(&mut self, source: Source, ty: Type) -> Value {
        let name = format!("value#{}", self.sources.len());
        self.sources.insert(name.clone(), source);
        self.typed(Node::Variable(name), ty)
    }

    pub fn ephemeral(&mut self, value: Value) -> Value {
        match value {
            _ if value.is_known() => {
                let ty = type_of(&value);
                self.held_back(Source::Ephemeral(value.secret()), ty)
            }
            _ if value.is_unknown() => {
                // An expression may have the secret among its literals, so it is made to read an ephemeral value.
                let mark = self.ephemeral(Value::Null);
                let both = Node::List(vec![call("sensitive", vec![self.node(&value)]), self.node(&mark)]);
                self.typed(access(both, Access::Index(Node::Literal(Value::Number(0u64.into())))), type_of(&value))
            }
            _ => value.map_children(|child| self.ephemeral(child)),
        }
    }

    /// The result of a function that was given these arguments forced, which takes the mark off.
    pub fn ephemeral_like(&mut self, arguments: &[Term], result: Term) -> Term {
        let is_marked = arguments.iter().any(|term| !term.is_known() && self.is_ephemeral(&self.node(term)));
        if is_marked { self.ephemeral(Value::clone(&result)).into() } else { result }
    }

    pub fn is_ephemeral(&self, node: &Node) -> bool {
        free_variables(node).iter().any(|name| match self.sources.get(name) {
            Some(Source::Instance(instance)) => self.instances[*instance].address.mode == Mode::Ephemeral,
            source => matches!(source, Some(Source::Ephemeral(_))),
        })
    }

    /// The expression as a manifest can have it, with no source but inputs.
    pub fn released(&self, node: &Node) -> Node {
        rewritten(node, &mut |name| match self.sources.get(name)? {
            Source::Ephemeral(value) => Some(Node::Literal(value.clone())),
            Source::Impure(value) => {
                let begun = attribute(Node::Variable(APPLY_MARKER.into()), "begun");
                let is_applying = Node::Binary(BinaryOperator::NotEq, Box::new([begun, text("")]));
                Some(Node::Conditional(Box::new([is_applying, Node::Literal(value.clone()), text("")])))
            }
            Source::Instance(_) | Source::Apply | Source::Input(_) => None,
        })
    }

    pub fn forced_argument(&mut self, item: &Item, scope: &Scope) -> Result<Value> {
        let term = self.argument(item, scope)?;
        self.force(&term).map_err(|failure| failure.at(item))
    }

    /// The value as far as a plan knows it. Its unknowns are no holes, so it is only to be looked at.
    pub fn force(&mut self, value: &Value) -> Result<Value> {
        if value.is_known() { Ok(value.clone()) } else { self.force_node(&self.node(value)) }
    }

    pub fn force_node(&mut self, node: &Node) -> Result<Value> {
        let scope = gathered(free_variables(node).into_iter().map(|name| Ok((name.clone(), self.fact(&name)?))))?;
        self.spend(scope.iter().map(|(_, value)| self.weight(value)).sum())?;
        node.evaluate(&scope.into_iter().collect()).map_err(|error| failure(&error, || node.clone()))
    }

    fn fact(&mut self, name: &str) -> Result<Value> {
        let instance = match self.sources.get(name) {
            Some(Source::Instance(instance)) => *instance,
            Some(Source::Ephemeral(value) | Source::Input(value)) => return Ok(value.clone()),
            Some(Source::Apply | Source::Impure(_)) => return Ok(Value::Unknown),
            None => {
                self.has_forced_loop = true;
                return Ok(Value::Unknown);
            }
        };
        let view = match self.instances[instance].address.mode {
            Mode::Managed => self.planned(instance)?.map(|planned| planned.view.clone()),
            Mode::Data => self.reading(instance)?.map(|view| Value::clone(&view)),
            Mode::Ephemeral => None,
        };
        Ok(view.unwrap_or_else(|| self.block_of(instance).typed.block().unknown_view()))
    }

    /// `None` in a validation, which plans nothing.
    pub fn planned(&mut self, instance: usize) -> Result<Option<&'a Planned>> {
        match self.facts.plans.get(&*self.instances[instance].name) {
            None if self.facts.purpose != Purpose::Validate => {
                self.wants.plans.insert(instance);
                Err(Failure::Pending)
            }
            planned => Ok(planned),
        }
    }
}
