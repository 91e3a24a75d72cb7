//! What the names in an expression stand for.

use std::collections::{BTreeSet, HashMap};

use super::{Evaluator, Failure, Result, Scope, Term, block_set::BlockSet};
use crate::{
    expression::tree::{Access, Node},
    statefile::address::Mode,
    terraform::Sight,
    terraform::{config::module::Module, suggestion},
    value::Value,
};

/// Each result with what it named, by the position of a frame or an instance. `None` while it is being computed.
pub type Memo<'a, T> = HashMap<(usize, Name<'a>), Option<(Result<T>, Named)>>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Name<'a> {
    Variable(&'a str),
    Local(&'a str),
    Output(&'a str),
    Resource(&'a str),
    Call(&'a str),
    /// All the instances of a call, each with one output or with all.
    Outputs(&'a str, Option<&'a str>),
    /// The `depends_on` of a call.
    DependsOn(&'a str),
    /// One of the instance's arguments.
    Argument(&'a str),
    /// The instance itself.
    Own,
    /// One of the root module's `import` blocks.
    Import,
}

/// Blocks, by their positions.
#[derive(Clone, Default)]
pub struct Named {
    pub all: BlockSet,
    /// Not through a variable, a local or an output.
    pub direct: BTreeSet<usize>,
    /// Only in the `depends_on` of a module or of a block with no instances, which pass their order on.
    pub earlier: BTreeSet<usize>,
    /// There may be more, in a block whose instances are not known yet.
    pub is_incomplete: bool,
}

impl Named {
    pub fn add(&mut self, other: &Self) {
        self.add_indirect(other);
        self.direct.extend(&other.direct);
    }

    pub fn add_order(&mut self, other: &Self) {
        self.earlier.extend(other.all.blocks().iter().chain(&other.earlier));
    }

    fn add_indirect(&mut self, other: &Self) {
        self.all.extend(&other.all);
        self.earlier.extend(&other.earlier);
        self.is_incomplete |= other.is_incomplete;
    }
}

pub fn undeclared<'n>(name: &str, prefix: &str, known: impl Iterator<Item = &'n String>) -> Failure {
    Failure::Refused(format!("{prefix}{name} is not declared{}", suggestion(name, known.map(String::as_str))))
}

/// The name that an access spells out.
pub fn name_in(access: Option<&Access>) -> Option<&str> {
    match access? {
        Access::Attribute(name) => Some(name),
        Access::Index(Node::Literal(key)) => key.as_str(),
        _ => None,
    }
}

/// The address in its module of the resource that a path begins with, and how many accesses that takes.
pub fn resource_in(root: &str, accesses: &[Access]) -> Option<(String, usize)> {
    let name = |position: usize| name_in(accesses.get(position));
    let of = |mode: Mode| Some((format!("{}{}.{}", mode.prefix(), name(0)?, name(1).unwrap_or_default()), 2));
    match root {
        "var" | "local" | "module" | "path" | "terraform" | "tofu" | "count" | "each" | "self" => None,
        "resource" => of(Mode::Managed),
        "data" => of(Mode::Data),
        "ephemeral" => of(Mode::Ephemeral),
        _ => Some((format!("{root}.{}", name(0)?), 1)),
    }
}

impl<'a> Evaluator<'a> {
    pub fn module(&self, frame: usize) -> &'a Module {
        &self.loader.tree.branches[self.frames[frame].branch].module
    }

    /// The value that a path begins with, and how many of its accesses that takes.
    pub fn resolve(&mut self, root: &str, accesses: &[Access], scope: &Scope) -> Result<(Term, usize)> {
        if let Some((term, depth)) = scope.get(root) {
            self.outermost_read = self.outermost_read.min(depth);
            return Ok((term.clone(), 0));
        }
        if scope.is_sealed {
            return Err(undeclared(root, "the template's variable ", scope.names()));
        }
        if let Some((key, used)) = resource_in(root, accesses) {
            return Ok((self.resource(scope.frame, &key)?, used));
        }
        let (refuse, environment) = (|message: String| Err(Failure::Refused(message)), &self.loader.environment);
        let path = |path: &std::path::Path| Term::from(Value::String(path.display().to_string()));
        let term = match (root, name_in(accesses.first())) {
            ("var", Some(name)) => self.variable(scope.frame, name)?,
            ("local", Some(name)) => self.local(scope.frame, name)?,
            ("module", Some(name)) => {
                return self.module_reference(name, &accesses[1..], scope).map(|(term, used)| (term, used + 1));
            }
            ("path", Some("module")) => path(&self.module(scope.frame).folder),
            ("path", Some("root")) => path(self.loader.folder()),
            ("path", Some("cwd")) => {
                self.sights.insert(Sight::Place("path.cwd"));
                path(&environment.working_folder.clone().map_err(Failure::Refused)?)
            }
            ("terraform" | "tofu", Some("workspace")) => {
                self.sights.insert(Sight::Workspace);
                Value::String(environment.workspace.clone()).into()
            }
            ("count", _) => return refuse("count.index needs a block that has count".into()),
            ("each", _) => return refuse("each.key and each.value need a block that has for_each".into()),
            ("self", _) => return refuse("self has a value only in a postcondition".into()),
            (_, Some(name)) => return refuse(format!("{root}.{name} is not supported")),
            (_, None) => return refuse(format!("{root} names no value; text takes double quotes")),
        };
        Ok((term, 1))
    }

    pub fn local(&mut self, frame: usize, name: &str) -> Result<Term> {
        let locals = &self.module(frame).locals;
        let (name, item) = locals.get_key_value(name).ok_or_else(|| undeclared(name, "local.", locals.keys()))?;
        self.value_once(frame, Name::Local(name), |this, owner| this.argument(item, &Scope::of(frame, owner)))
    }

    /// A named value. `compute` is given its address.
    pub fn value_once(
        &mut self,
        frame: usize,
        name: Name<'a>,
        compute: impl FnOnce(&mut Self, &str) -> Result<Term>,
    ) -> Result<Term> {
        let compute = |this: &mut Self| {
            let term = compute(this, &this.address_of(frame, name))?;
            this.make_certain(&term);
            Ok(term)
        };
        self.once((frame, name), |this| &mut this.values, compute)
    }

    fn address_of(&self, position: usize, name: Name) -> String {
        let within = |own: String| format!("{}{own}", self.frames[position].path.prefix());
        match name {
            Name::Variable(name) => within(format!("var.{name}")),
            Name::Local(name) => within(format!("local.{name}")),
            Name::Output(name) => within(format!("output.{name}")),
            Name::Resource(key) => within(key.to_owned()),
            Name::Call(name) | Name::Outputs(name, _) | Name::DependsOn(name) => within(format!("module.{name}")),
            Name::Own | Name::Argument(_) => self.instances[position].name.to_string(),
            Name::Import => "the import".to_owned(),
        }
    }

    /// Also returns what was named, which is kept from the evaluation around it.
    pub fn naming<T>(&mut self, compute: impl FnOnce(&mut Self) -> T) -> (T, Named) {
        let outer = std::mem::take(&mut self.named);
        let result = compute(self);
        (result, std::mem::replace(&mut self.named, outer))
    }

    pub fn once<T: Clone>(
        &mut self,
        key: (usize, Name<'a>),
        memo: for<'m> fn(&'m mut Self) -> &'m mut Memo<'a, T>,
        compute: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let done = match memo(self).insert(key, None) {
            Some(Some(done)) => done,
            Some(None) => return Err(Failure::Refused(format!("{} depends on itself", self.address_of(key.0, key.1)))),
            None => {
                // It has a scope of its own, so what it reads there says nothing of the evaluation around it.
                let outer = (self.outermost_read, self.has_forced_loop);
                let done = self.naming(compute);
                (self.outermost_read, self.has_forced_loop) = outer;
                done
            }
        };
        self.named.add_indirect(&done.1);
        let result = done.0.clone();
        memo(self).insert(key, Some(done));
        result
    }
}
