//! The instances of modules, their variables and their outputs.
//!
//! Each variable and each output is evaluated by itself when it is first named, so two modules may feed each other.

use std::{ops::Range, rc::Rc};

use super::{
    Evaluator, Failure, Named, Result, Scope, Term, gathered,
    holes::{public, secret_if},
    names::{Name, name_in, undeclared},
    repetition::Repetition,
};
use crate::{
    expression::tree::Access,
    source::SourceError,
    statefile::address::ModulePath,
    terraform::{
        Purpose,
        config::{module::flag, syntax::Item, variables::Variable},
    },
    value::Value,
};

const OUTPUT_ARGUMENTS: [&str; 7] =
    ["value", "description", "sensitive", "depends_on", "precondition", "ephemeral", "deprecated"];
/// What a module instance counts towards the limit on work.
const FRAME_WORK: usize = 1000;

/// One instance of a module.
#[derive(Default)]
pub struct Frame {
    pub branch: usize,
    pub path: ModulePath,
    /// Where the arguments of its call are evaluated.
    pub caller: Option<Scope>,
    /// What the repetition of its call names.
    pub named: Rc<Named>,
}

/// A `module` block in one instance of its caller.
pub struct Called {
    pub repetition: Repetition,
    pub frames: Range<usize>,
}

impl<'a> Evaluator<'a> {
    pub fn called(&mut self, frame: usize, name: &str) -> Result<Rc<Called>> {
        let (calls, children) =
            (&self.module(frame).calls, &self.loader.tree.branches[self.frames[frame].branch].children);
        let (name, block) = calls.get_key_value(name).ok_or_else(|| undeclared(name, "module.", calls.keys()))?;
        self.bindings()?;
        let expand = |this: &mut Self| {
            if let Some(lifecycle) = block.body.only_block("lifecycle")? {
                lifecycle.body.allow_only(&["enabled"], "the lifecycle block of a module")?;
            }
            let path = this.frames[frame].path.clone();
            let repetition = this.repeat(&block.body, &Scope::of(frame, &path.child(name, None).to_string()))?;
            this.spend(repetition.iterations.len() * FRAME_WORK)
                .map_err(|failure| failure.at_location(&block.location))?;
            let (first, named) = (this.frames.len(), Rc::new(repetition.named.clone()));
            this.frames.extend(repetition.iterations.iter().map(|(key, scope)| Frame {
                branch: children[name],
                path: path.child(name, key.clone()),
                caller: Some(scope.clone()),
                named: named.clone(),
            }));
            Ok(Rc::new(Called { repetition, frames: first..this.frames.len() }))
        };
        self.once((frame, Name::Call(name)), |this| &mut this.calls, expand)
    }

    /// The text of an argument that is needed before all modules are read, when no call has instances yet.
    pub fn early_text(mut self, branch: usize, item: &Item) -> std::result::Result<String, SourceError> {
        let frame = self.early_frame(branch);
        match self.argument(item, &Scope::of(frame, "")).map(|term| public(&term).and_then(Value::to_text)) {
            Ok(Some(text)) => Ok(text),
            Err(Failure::Located(error)) => Err(error),
            _ => Err(item.error("expected a string that is not sensitive, made of variables with values and locals")),
        }
    }

    fn early_frame(&mut self, branch: usize) -> usize {
        let Some(caller) = &self.loader.tree.branches[branch].caller else { return 0 };
        let outer = self.early_frame(caller.branch);
        let path = self.frames[outer].path.child(&caller.block.labels[0], None);
        self.frames.push(Frame { branch, path, caller: Some(Scope::of(outer, "")), named: Rc::default() });
        self.frames.len() - 1
    }

    /// What the calls that lead to a frame make everything in it wait for: by their repetition, and by `depends_on`.
    pub fn inherited(&mut self, frame: usize) -> Result<[Named; 2]> {
        let Frame { branch, caller: Some(scope), named, .. } = &self.frames[frame] else {
            return Ok(Default::default());
        };
        let (outer, named) = (scope.frame, named.clone());
        let Some(caller) = &self.loader.tree.branches[*branch].caller else { return Ok(Default::default()) };
        let [mut repeating, mut explicit] = self.inherited(outer)?;
        let own = self.call_depends_on(outer, &caller.block.labels[0])?;
        explicit.add(&Named { direct: own.all.blocks(), ..own });
        repeating.add(&Named { direct: Default::default(), ..Named::clone(&named) });
        Ok([repeating, explicit])
    }

    fn call_depends_on(&mut self, frame: usize, call: &str) -> Result<Named> {
        let Some((name, block)) = self.module(frame).calls.get_key_value(call) else { return Ok(Named::default()) };
        let compute = |this: &mut Self, owner: &str| {
            this.named = this.depends_on(block.body.get("depends_on"), &Scope::of(frame, owner))?;
            Ok(Term::default())
        };
        let (result, named) = self.naming(|this| this.value_once(frame, Name::DependsOn(name), compute));
        result.map(|_| named)
    }

    /// A call that something names, which then comes after all that the call does.
    pub fn named_call(&mut self, frame: usize, name: &str) -> Result<Rc<Called>> {
        let (called, before) = (self.called(frame, name)?, self.call_depends_on(frame, name)?);
        self.named.add_order(&before);
        self.named.is_incomplete |= called.repetition.deferring.is_some();
        Ok(called)
    }

    pub fn variable(&mut self, frame: usize, name: &str) -> Result<Term> {
        let declared = &*self.loader.tree.branches[self.frames[frame].branch].variables;
        let (name, variable) = declared.get_key_value(name).ok_or_else(|| undeclared(name, "var.", declared.keys()))?;
        self.value_once(frame, Name::Variable(name), |this, owner| {
            let value = match this.frames[frame].caller.clone() {
                Some(scope) => this.passed(frame, name, variable, &scope.owned_by(owner))?,
                None => this.given(name, variable)?,
            };
            let term = secret_if(variable.is_sensitive, value);
            Ok(if variable.is_ephemeral { this.ephemeral(Value::clone(&term)).into() } else { term })
        })
    }

    fn given(&mut self, name: &str, variable: &Variable) -> Result<Term> {
        if variable.is_ephemeral && self.facts.purpose == Purpose::Convert {
            self.warnings
                .insert(format!("var.{name} is ephemeral, but manifests can read it only from a stored Secret"));
        }
        if let Some(instance) = &self.facts.instance {
            let value = self.instance_variable(instance, name)?.or_else(|| variable.default.clone());
            return self.accepted(&value.unwrap_or_default().into(), variable);
        }
        match self.loader.values.get(name) {
            Some(value) => Ok(value.clone().into()),
            None if self.facts.purpose == Purpose::Validate => Ok(self.unknown().into()),
            None => Err(variable.unset(name).into()),
        }
    }

    fn passed(&mut self, frame: usize, name: &str, variable: &Variable, scope: &Scope) -> Result<Term> {
        let caller = self.loader.tree.branches[self.frames[frame].branch].caller.as_ref();
        let Some(item) = caller.and_then(|caller| caller.block.body.get(name)) else {
            return Ok(variable.default.clone().unwrap_or_default().into());
        };
        let term = self.argument(item, scope)?;
        if let (Some(advice), false) = (&variable.deprecation, term.is_null()) {
            self.warnings.insert(item.error(format!("is deprecated: {advice}")).to_string());
        }
        self.accepted(&term, variable).map_err(|failure| failure.at(item))
    }

    fn accepted(&mut self, term: &Term, variable: &Variable) -> Result<Term> {
        let term = self.conform(term, &variable.constraint)?;
        match &variable.default {
            _ if variable.is_nullable || !(term.is_null() || term.is_unknown()) => Ok(term),
            None if term.is_null() => Err(Failure::Refused("must not be null".into())),
            default => Ok(self.or_default(Value::clone(&term), default.as_ref()).into()),
        }
    }

    pub fn output(&mut self, frame: usize, name: &str) -> Result<Term> {
        let outputs = &self.module(frame).outputs;
        let (name, block) =
            outputs.get_key_value(name).ok_or_else(|| undeclared(name, "the output ", outputs.keys()))?;
        self.value_once(frame, Name::Output(name), |this, owner| {
            let (body, scope) = (&block.body, Scope::of(frame, owner));
            body.allow_only(&OUTPUT_ARGUMENTS, "an output")?;
            let item = body.get("value").ok_or_else(|| block.location.error("an output takes a value"))?;
            let (term, explicit) = (this.argument(item, &scope)?, this.depends_on(body.get("depends_on"), &scope)?);
            this.named.add(&explicit);
            this.name_for_conditions(&body.blocks("precondition", 0)?, &scope)?;
            let term = secret_if(flag(body.get("sensitive"))? == Some(true), term);
            Ok(if flag(body.get("ephemeral"))? == Some(true) {
                this.ephemeral(Value::clone(&term)).into()
            } else {
                term
            })
        })
    }

    /// `module.NAME` with the accesses that follow, and how many of them it takes to choose an output.
    pub fn module_reference(&mut self, name: &str, accesses: &[Access], scope: &Scope) -> Result<(Term, usize)> {
        let called = self.named_call(scope.frame, name)?;
        if called.repetition.deferring.is_some() {
            return Ok((self.unknown().into(), 0));
        }
        let branches = &self.loader.tree.branches;
        let Some((name, branch)) = branches[self.frames[scope.frame].branch].children.get_key_value(name) else {
            return Ok((Term::default(), 0));
        };
        let has_keys = called.repetition.has_keys();
        let at_output = usize::from(has_keys || matches!(accesses.first(), Some(Access::Splat(_))));
        // A missing output is left to the traversal, so that `try` can catch it.
        let output = name_in(accesses.get(at_output)).and_then(|it| branches[*branch].module.outputs.get_key_value(it));
        let output = output.map(|(name, _)| name.as_str());
        let position = match accesses.first() {
            _ if at_output == 0 => (!called.frames.is_empty()).then_some(0),
            Some(Access::Index(key)) => called.repetition.position(&*self.evaluate(key, scope)?),
            Some(Access::Attribute(key)) => called.repetition.position(&key.as_str().into()),
            _ => None,
        };
        match (position.map(|at| called.frames.start + at), output) {
            (Some(frame), Some(output)) => return Ok((self.output(frame, output)?, at_output + 1)),
            (Some(frame), None) => return Ok((self.outputs(frame, None)?.into(), at_output)),
            (None, _) => {}
        }
        let all = self.value_once(scope.frame, Name::Outputs(name, output), |this, _| {
            let values = gathered(called.frames.clone().map(|frame| this.outputs(frame, output)))?;
            Ok(called.repetition.collect(values).into())
        });
        Ok((all?, 0))
    }

    /// An object of one output, or of all.
    fn outputs(&mut self, frame: usize, only: Option<&str>) -> Result<Value> {
        let names = self.module(frame).outputs.keys().filter(|name| only.is_none_or(|only| only == *name));
        let entries = gathered(names.map(|name| Ok((name.clone(), Value::clone(&*self.output(frame, name)?)))))?;
        Ok(Value::Object(entries.into_iter().collect()))
    }
}
