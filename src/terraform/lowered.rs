//! What the files come to, once every fact that they need is known.

use std::collections::BTreeSet;

use super::{Placement, Sight};
use crate::{
    manifest::{ObjectRef, stack::Object},
    source::Location,
    statefile::address::Address,
    value::Value,
};

#[derive(Default)]
pub struct Lowered {
    /// Providers, ProviderConfigs, resources and Secrets.
    pub objects: Vec<Object>,
    pub outputs: Vec<Output>,
    /// Those that the files alone do not settle.
    pub conditions: Vec<Condition>,
    /// The data sources that wait for the apply. Each is read then, whether anything uses it or not.
    pub late_reads: Vec<Formula>,
    pub placements: Vec<Placement>,
    pub orphans: Vec<Orphan>,
    pub deferred: Vec<Deferred>,
    /// The resources that can be planned, but applied only after another expansion.
    pub provisional: BTreeSet<ObjectRef>,
    /// Something in the files can be worked out only after an apply.
    pub is_partial: bool,
    /// A data source comes after a resource, so what it finds may change when an instance of that is deleted.
    pub has_ordered_reads: bool,
    pub warnings: Vec<String>,
    /// Without those that only provider blocks had.
    pub sights: BTreeSet<Sight>,
}

/// A manifest that no provider serves, to be evaluated over the run's objects, and the Secret that it reads.
#[derive(Clone)]
pub struct Formula {
    pub object: Object,
    pub secret: Option<Object>,
}

pub struct Output {
    pub is_sensitive: bool,
    /// Its value may need another expansion.
    pub is_provisional: bool,
    /// Has the output's name, and its value as the field `value`.
    pub formula: Formula,
}

impl Output {
    pub fn reads_data(&self) -> bool {
        let inputs = self.formula.object.manifest["spec"]["inputs"].as_object();
        inputs.into_iter().flatten().any(|(_, input)| !input["data"].is_null())
    }
}

#[derive(Clone)]
pub struct Condition {
    /// Such as `a precondition of aws_vpc.main fails`.
    pub failure: String,
    pub location: Location,
    pub timing: Timing,
    /// The resource that it stops, or whose readers it stops.
    pub owner: Option<ObjectRef>,
    /// Further resources that it stops.
    pub guarded: Vec<ObjectRef>,
    /// Has the fields `condition` and `message`.
    pub formula: Formula,
}

/// What to say of a condition that does not hold.
pub fn violation(failure: &str, message: &Value) -> String {
    let shown =
        if message.has_secret() { Some("its error_message is sensitive".to_owned()) } else { message.to_text() };
    format!("{failure}: {}", shown.as_deref().unwrap_or("its error_message is not known yet").trim())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Timing {
    Before,
    After,
    /// After the whole apply, and it only warns.
    Check,
}

/// A block whose instances are known only after an apply.
#[derive(Clone)]
pub struct Deferred {
    /// Of a resource or a module call, with no key of its own.
    pub address: String,
    pub location: Location,
    /// `count`, `for_each` or `enabled`.
    pub argument: String,
}

/// An object that exists, and that no instance in the files stands for.
pub struct Orphan {
    pub address: Address,
    pub holder: Option<ObjectRef>,
    pub fate: Fate,
}

#[derive(Clone)]
pub enum Fate {
    Unwanted,
    /// Its block has `prevent_destroy` there.
    Protected(Location),
    /// It may be an instance of a deferred block, which may have `prevent_destroy`.
    Undecided(Option<Location>),
    /// By a `removed` block.
    Forgotten,
    Destroyed,
}
