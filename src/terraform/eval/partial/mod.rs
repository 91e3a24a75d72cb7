//! Partial evaluation: computes what the files and the facts decide, and leaves an expression for the rest.
//!
//! Each part of a value that is left for later is a hole (see `holes`). In a hole's expression, a variable is either a
//! [`Source`] or that of a loop. The latter have a `#` and a number in their names, so that inlining one expression
//! into another captures nothing.

mod access;
mod block_set;
mod blocks;
mod calls;
mod conform;
mod files;
mod force;
mod holes;
mod impure;
mod inputs;
mod loops;
mod modules;
mod names;
mod nodes;
mod operators;
mod print;
mod repetition;
mod scope;
mod shapes;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    rc::Rc,
};

pub use blocks::{Expanded, Instance};
pub use calls::EXTERNAL;
pub use force::{APPLY_MARKER, Source};
pub use holes::{Term, pairs, public};
pub use inputs::input_marker;
pub use names::{Name, Named};
pub use nodes::{attribute, call, free_variables, has_unknown, names_in, object, rewritten};
pub use operators::truth;
pub use print::{Printer, unused_name};
pub use scope::Scope;

use self::{modules::Frame, names::Memo};
use super::{draft::Draft, fields::Fields, imports::Imports};
use crate::{
    expression::tree::Node,
    source::{Location, SourceError},
    terraform::{
        Call, Facts, Loader,
        config::{syntax::Item, tree::ROOT},
        load::Bindings,
    },
};

const MAX_DEPTH: usize = 1000;
/// In units of [`Evaluator::weight`].
const MAX_TERM_WEIGHT: usize = 500_000;
const MAX_WORK: usize = 60_000_000;

#[derive(Clone)]
pub enum Failure {
    /// `try` may catch it. The expression fails in the same way, for a branch that may never be taken.
    Value {
        message: String,
        replay: Box<Node>,
        is_secret: bool,
    },
    Refused(String),
    /// It is known where the fault is.
    Located(SourceError),
    /// A fact is missing, and has been put among the [`Wants`].
    Pending,
}

pub type Result<T, E = Failure> = std::result::Result<T, E>;

impl From<SourceError> for Failure {
    fn from(error: SourceError) -> Self {
        Self::Located(error)
    }
}

impl Failure {
    fn located(self, locate: impl FnOnce(String) -> SourceError) -> Self {
        match self {
            Self::Value { message, .. } | Self::Refused(message) => Self::Located(locate(message)),
            other => other,
        }
    }

    pub fn at_location(self, location: &Location) -> Self {
        self.located(|message| location.error(message))
    }

    pub fn at(self, item: &Item) -> Self {
        self.located(|message| item.error(message))
    }
}

/// Every result. One that is pending does not keep the others from asking for their facts in the same round.
pub fn gathered<T>(results: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let (mut all, mut is_pending) = (Vec::new(), false);
    for result in results {
        match result {
            Err(Failure::Pending) => is_pending = true,
            result => all.push(result?),
        }
    }
    if is_pending { Err(Failure::Pending) } else { Ok(all) }
}

/// The facts that were missing. Instances are known by their positions.
#[derive(Default)]
pub struct Wants {
    pub plans: BTreeSet<usize>,
    /// With their arguments, which read nothing any more.
    pub reads: BTreeMap<usize, Fields>,
    pub calls: BTreeSet<Call>,
}

impl Wants {
    pub fn count(&self) -> usize {
        self.plans.len() + self.reads.len() + self.calls.len()
    }
}

/// One expansion. Frames, blocks and instances come into being when something first needs them.
pub struct Evaluator<'a> {
    pub loader: &'a Loader,
    /// Absent while modules are still being read.
    bindings: Option<&'a Bindings>,
    pub facts: &'a Facts,
    pub frames: Vec<Frame>,
    pub blocks: Vec<Expanded<'a>>,
    pub instances: Vec<Instance>,
    pub sources: HashMap<String, Source>,
    holes: Vec<holes::Hole<'a>>,
    values: Memo<'a, Term>,
    calls: Memo<'a, Rc<modules::Called>>,
    expansions: Memo<'a, usize>,
    pub readings: Memo<'a, Option<Term>>,
    pub drafts: Memo<'a, Rc<Draft>>,
    pub imports: Memo<'a, Rc<Imports>>,
    /// By frame, the results of expressions that read nothing which a loop or an instance binds.
    shared: HashMap<(usize, *const Node), (Term, Named)>,
    /// What the current evaluation has named, even where the value turned out not to matter.
    pub named: Named,
    /// The depth of the outermost binding that it has read.
    outermost_read: usize,
    /// It has forced a value that depends on the variable of an open loop.
    has_forced_loop: bool,
    pub wants: Wants,
    pub warnings: BTreeSet<String>,
    pub sights: BTreeSet<crate::terraform::Sight>,
    depth: usize,
    work: usize,
    loops: usize,
    repetitions: usize,
    /// How many random values each owner has drawn.
    draws: HashMap<String, usize>,
}

impl<'a> Evaluator<'a> {
    pub fn new(loader: &'a Loader, bindings: Option<&'a Bindings>, facts: &'a Facts) -> Self {
        Self {
            loader,
            bindings,
            facts,
            frames: vec![Frame { branch: ROOT, ..Frame::default() }],
            blocks: Vec::new(),
            instances: Vec::new(),
            sources: HashMap::from([(APPLY_MARKER.to_owned(), Source::Apply)]),
            holes: Vec::new(),
            values: Memo::default(),
            calls: Memo::default(),
            expansions: Memo::default(),
            readings: Memo::default(),
            drafts: Memo::default(),
            imports: Memo::default(),
            shared: HashMap::new(),
            named: Named::default(),
            outermost_read: usize::MAX,
            has_forced_loop: false,
            wants: Wants::default(),
            warnings: BTreeSet::new(),
            sights: BTreeSet::new(),
            depth: 0,
            work: 0,
            loops: 0,
            repetitions: 0,
            draws: HashMap::new(),
        }
    }

    pub fn bindings(&self) -> Result<&'a Bindings> {
        self.bindings.ok_or_else(|| Failure::Refused("only variables and locals are known this early".into()))
    }

    pub fn argument(&mut self, item: &Item, scope: &Scope) -> Result<Term> {
        self.evaluate(item.expression()?, scope).map_err(|failure| failure.at(item))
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

    /// `node` must live as long as the configuration, unless the scope is [`Scope::transient`].
    pub fn evaluate(&mut self, node: &Node, scope: &Scope) -> Result<Term> {
        let is_cheap = matches!(node, Node::Literal(_) | Node::Variable(_));
        if is_cheap || scope.depth() == 0 || scope.is_transient {
            return self.measured(node, scope);
        }
        // Without this, `element(aws_subnet.all[*].id, count.index)` would build the list once for each instance.
        let place = (scope.frame, std::ptr::from_ref(node));
        if let Some((term, named)) = self.shared.get(&place) {
            self.named.add(named);
            return Ok(term.clone());
        }
        let outer = std::mem::replace(&mut self.outermost_read, usize::MAX);
        let (term, named) = self.naming(|this| this.measured(node, scope));
        self.named.add(&named);
        if let (Ok(term), true) = (&term, self.outermost_read >= scope.depth()) {
            self.shared.insert(place, (term.clone(), named));
        }
        self.outermost_read = self.outermost_read.min(outer);
        term
    }

    fn measured(&mut self, node: &Node, scope: &Scope) -> Result<Term> {
        if self.depth >= MAX_DEPTH {
            let complaint = format!("references and expressions nest deeper than the limit of {MAX_DEPTH}");
            return Err(Failure::Refused(complaint));
        }
        self.spend(4)?;
        self.depth += 1;
        let term = self.step(node, scope);
        self.depth -= 1;
        let term = term?;
        // One that is shared was paid for when it was made.
        let weight = if Rc::strong_count(&term) > 1 { 0 } else { self.weight(&term) };
        if weight > MAX_TERM_WEIGHT {
            return Err(Failure::Refused("the value passes the limit on the size of one".into()));
        }
        self.spend(weight).map(|()| term)
    }

    fn step(&mut self, node: &Node, scope: &Scope) -> Result<Term> {
        match node {
            Node::Literal(value) => Ok(value.clone().into()),
            Node::Variable(_) => self.traversal(node, &[], scope),
            Node::Traversal(root, accesses) => self.traversal(root, accesses, scope),
            Node::List(items) => Ok(holes::tuple(self.each(items, scope)?)),
            Node::Object(entries) => self.object(entries, scope),
            Node::Template(parts) => self.template(parts, scope),
            Node::Unary(operator, operand) => {
                let operand = self.evaluate(operand, scope)?;
                self.reduce(&[operand], |mut nodes| Node::Unary(*operator, Box::new(nodes.remove(0))))
            }
            Node::Binary(operator, operands) => self.binary(*operator, operands, scope),
            Node::Conditional(parts) => self.conditional(parts, scope),
            Node::For(parts) => self.for_expression(parts, scope),
            Node::Convert(operand, constraint) => {
                let operand = self.evaluate(operand, scope)?;
                self.conform(&operand, constraint)
            }
            Node::Call { function, arguments, expand_last } => self.call(function, arguments, *expand_last, scope),
            Node::ProviderCall { provider, name, arguments, expand_last } => {
                let arguments = self.each(arguments, scope)?;
                self.provider_call((provider, name), &arguments, *expand_last, scope)
            }
        }
    }

    fn each(&mut self, nodes: &[Node], scope: &Scope) -> Result<Vec<Term>> {
        gathered(nodes.iter().map(|node| self.evaluate(node, scope)))
    }

    /// For an expression whose failure counts only if it is reached.
    pub fn lazily(&mut self, node: &Node, scope: &Scope) -> Result<Term> {
        match self.evaluate(node, scope) {
            Err(Failure::Value { replay, .. }) => Ok(self.open(*replay).into()),
            other => other,
        }
    }
}
