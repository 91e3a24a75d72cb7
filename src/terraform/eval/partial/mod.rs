//! Partial evaluation: computes what the files alone decide, and leaves an expression for the rest.
//!
//! In what is left, a variable is either the address of a resource or data source, or that of a loop. The latter have a
//! `#` and a number in their names, so that inlining one expression into another captures nothing.

mod access;
mod calls;
mod files;
mod loops;
mod names;
mod nodes;
mod print;
mod shapes;
mod term;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};

pub use files::EXTERNAL;
use hcl::edit::expr::BinaryOperator;
pub use loops::Iteration;
pub use nodes::{call, free_variables, names_in};
pub use print::{Printer, unused_name};
pub use shapes::respelled;
pub use term::Term;

use crate::{
    expression::tree::{Node, Part},
    source::{Location, SourceError},
    terraform::{
        Environment,
        config::{module::Module, providers::Typed, syntax::Item},
    },
    value::{Entries, Value},
};

const MAX_DEPTH: usize = 1000;
/// In units of [`Term::weight`].
const MAX_TERM_WEIGHT: usize = 200_000;
const MAX_WORK: usize = 30_000_000;

pub enum Failure {
    /// `try` may catch it. The expression fails in the same way, for a branch that may never be taken.
    Value {
        message: String,
        replay: Box<Node>,
        is_secret: bool,
    },
    Refused(String),
    /// The fault is in another argument.
    Elsewhere(SourceError),
}

type Result<T, E = Failure> = std::result::Result<T, E>;

impl From<SourceError> for Failure {
    fn from(error: SourceError) -> Self {
        Self::Elsewhere(error)
    }
}

impl Failure {
    pub fn at_location(self, location: &Location) -> SourceError {
        match self {
            Self::Value { message, .. } | Self::Refused(message) => location.error(message),
            Self::Elsewhere(error) => error,
        }
    }

    pub fn at(self, item: &Item) -> SourceError {
        match self {
            Self::Value { message, .. } | Self::Refused(message) => item.error(message),
            Self::Elsewhere(error) => error,
        }
    }
}

/// The names that loops, `count`, `for_each` and `dynamic` bind.
#[derive(Clone, Default)]
pub struct Scope<'a> {
    bound: BTreeMap<String, Term<'a>>,
    /// A template file sees nothing else.
    is_sealed: bool,
}

impl<'a> Scope<'a> {
    pub fn with(&self, name: &str, term: Term<'a>) -> Self {
        let mut inner = self.clone();
        inner.bound.insert(name.to_owned(), term);
        inner
    }
}

pub struct Evaluator<'a> {
    module: &'a Module,
    environment: &'a Environment<'a>,
    schemas: &'a BTreeMap<String, Typed>,
    variables: BTreeMap<String, Term<'a>>,
    locals: names::Memo<Term<'a>>,
    expansions: names::Memo<names::Expansion<'a>>,
    /// The resource blocks that were named, even where their values turned out not to matter.
    pub named: BTreeSet<String>,
    depth: usize,
    work: usize,
    loops: usize,
    instances: usize,
}

impl<'a> Evaluator<'a> {
    pub fn new(
        module: &'a Module,
        environment: &'a Environment<'a>,
        schemas: &'a BTreeMap<String, Typed>,
        variables: Entries,
    ) -> Self {
        Self {
            module,
            environment,
            schemas,
            variables: variables.into_iter().map(|(name, value)| (name, value.into())).collect(),
            locals: HashMap::new(),
            expansions: HashMap::new(),
            named: BTreeSet::new(),
            depth: 0,
            work: 0,
            loops: 0,
            instances: 0,
        }
    }

    pub fn argument(&mut self, item: &Item, scope: &Scope<'a>) -> Result<Term<'a>, SourceError> {
        self.evaluate(item.expression()?, scope).map_err(|failure| failure.at(item))
    }

    pub fn known(&mut self, item: &Item, scope: &Scope<'a>) -> Result<Value, SourceError> {
        let term = self.argument(item, scope)?;
        term.value().cloned().ok_or_else(|| item.error(term.why_unknown()))
    }

    pub fn spend(&mut self, work: usize) -> Result<()> {
        self.work += work;
        if self.is_exhausted() {
            return Err(Failure::Refused("the files pass the limit on the work of expanding them".into()));
        }
        Ok(())
    }

    pub fn is_exhausted(&self) -> bool {
        self.work > MAX_WORK
    }

    pub fn evaluate(&mut self, node: &Node, scope: &Scope<'a>) -> Result<Term<'a>> {
        if self.depth >= MAX_DEPTH {
            return Err(Failure::Refused(format!(
                "references and expressions nest deeper than the limit of {MAX_DEPTH}"
            )));
        }
        self.spend(4)?;
        self.depth += 1;
        let term = self.step(node, scope);
        self.depth -= 1;
        let term = term?;
        let weight = term.weight();
        if weight > MAX_TERM_WEIGHT {
            return Err(Failure::Refused("the value passes the limit on the size of one".into()));
        }
        self.spend(weight).map(|()| term)
    }

    fn step(&mut self, node: &Node, scope: &Scope<'a>) -> Result<Term<'a>> {
        match node {
            Node::Literal(value) => Ok(value.clone().into()),
            Node::Variable(_) => self.traversal(node, &[], scope),
            Node::Traversal(root, accesses) => self.traversal(root, accesses, scope),
            Node::List(items) => self.each(items, scope).map(Term::list),
            Node::Object(entries) => self.object(entries, scope),
            Node::Template(parts) => self.template(parts, scope),
            Node::Unary(operator, operand) => {
                Term::of(Node::Unary(*operator, Box::new(self.evaluate(operand, scope)?.node())))
            }
            Node::Binary(operator, operands) => {
                let is_logical = matches!(operator, BinaryOperator::And | BinaryOperator::Or);
                let evaluate = if is_logical { Self::lazily } else { Self::evaluate };
                let terms = [evaluate(self, &operands[0], scope)?, evaluate(self, &operands[1], scope)?];
                calls::reduce(&terms, |nodes| Node::Binary(*operator, Box::new([nodes[0].clone(), nodes[1].clone()])))
            }
            Node::Conditional(parts) => self.conditional(parts, scope),
            Node::For(parts) => self.for_expression(parts, scope),
            Node::Call { function, arguments, expand_last } => self.call(function, arguments, *expand_last, scope),
        }
    }

    fn each(&mut self, nodes: &[Node], scope: &Scope<'a>) -> Result<Vec<Term<'a>>> {
        nodes.iter().map(|node| self.evaluate(node, scope)).collect()
    }

    /// For an expression whose failure counts only if it is reached.
    fn lazily(&mut self, node: &Node, scope: &Scope<'a>) -> Result<Term<'a>> {
        match self.evaluate(node, scope) {
            Err(Failure::Value { replay, .. }) => Ok(Term::Open((*replay).into())),
            other => other,
        }
    }

    fn object(&mut self, entries: &[(Node, Node)], scope: &Scope<'a>) -> Result<Term<'a>> {
        let pairs = entries.iter().map(|(key, value)| Ok((self.evaluate(key, scope)?, self.evaluate(value, scope)?)));
        let pairs = pairs.collect::<Result<Vec<_>>>()?;
        match pairs.iter().map(|(key, value)| Some((key.public()?.to_text()?, value.clone()))).collect() {
            Some(entries) => Ok(Term::object(entries)),
            None => Term::of(Node::Object(pairs.iter().map(|(key, value)| (key.node(), value.node())).collect())),
        }
    }

    fn template(&mut self, parts: &[Part], scope: &Scope<'a>) -> Result<Term<'a>> {
        let mut left: Vec<Part> = Vec::new();
        for part in parts {
            let term = self.evaluate(&nodes::part_as_expression(part), scope)?;
            let pieces = match (term.public().and_then(Value::to_text), term.node()) {
                (Some(text), _) => vec![Part::Text(text)],
                (_, Node::Template(inner)) => inner,
                (_, node) => vec![Part::Value(node)],
            };
            for piece in pieces {
                match (left.last_mut(), piece) {
                    (Some(Part::Text(text)), Part::Text(more)) => text.push_str(&more),
                    (_, piece) => left.push(piece),
                }
            }
        }
        Term::of(Node::Template(left))
    }

    fn conditional(&mut self, [condition, then, otherwise]: &[Node; 3], scope: &Scope<'a>) -> Result<Term<'a>> {
        let choice = |parts| Node::Conditional(Box::new(parts));
        let condition = self.evaluate(condition, scope)?;
        let Some(holds) = condition.truth() else {
            let (then, otherwise) = (self.lazily(then, scope)?, self.lazily(otherwise, scope)?);
            return Term::of(choice([condition.node(), then.node(), otherwise.node()]));
        };
        let (taken, other) = if holds { (then, otherwise) } else { (otherwise, then) };
        // The other branch lends only its type.
        let (taken, other) = (self.evaluate(taken, scope)?, self.lazily(other, scope)?.sample());
        let unified = Term::of(choice([Value::Bool(true), taken.sample(), other].map(Node::Literal)))?;
        taken.converted_like(unified.value().unwrap_or(&Value::Unknown))
    }
}
