//! What an expansion is told besides the files, and what it asks for.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::{Formula, Wanted};
use crate::{
    expression::Expression,
    manifest::{ConfigRef, ObjectRef, stack::Object},
    schema::Schema,
    source::Location,
    statefile::address::Address,
    value::{Entries, Path, Value},
};

/// What the objects are wanted for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Purpose {
    /// No fact is asked for. A block whose instances are not known is checked once.
    Validate,
    /// A data source that can be read now is, and its result becomes part of its readers.
    #[default]
    Run,
    /// The manifests outlive this run, so data sources stay inputs. One is read only if a shape depends on it.
    Convert,
}

/// Instances are known by the text of their address.
#[derive(Default)]
pub struct Facts {
    pub purpose: Purpose,
    /// The objects that exist, by their stored address. One from a state file has no resource yet.
    pub existing: BTreeMap<Address, Option<ObjectRef>>,
    /// The names that earlier expansions gave, which the plans below were made under.
    pub names: HashMap<Address, ObjectRef>,
    pub plans: HashMap<String, Planned>,
    /// Views. `None` for a data source that cannot be read before the apply.
    pub reads: HashMap<String, Option<Value>>,
    pub results: BTreeMap<Call, Result<Value, String>>,
    /// What `timestamp()` returns.
    pub time: String,
    /// Random. `uuid()` and `bcrypt()` start from it, so that each expansion of one run gives the same.
    pub seed: [u8; 16],
    /// An apply has begun, so those three are known.
    pub is_applying: bool,
    /// A conversion keeps the files in a Module, so what manifests cannot say is not lost.
    pub is_for_module: bool,
    /// Present if the objects are the children of an instance of a Module.
    pub instance: Option<InstanceFacts>,
}

#[derive(Default)]
pub struct InstanceFacts {
    pub id: ObjectRef,
    /// The values of the root module's variables, as the inputs now give them.
    pub variables: Entries,
    /// What set each part of those that is no literal.
    pub expressions: Vec<(Path, Expression)>,
    /// The value of each input, with the object that it names if that is a resource or an instance.
    pub inputs: BTreeMap<String, (Value, Option<ObjectRef>)>,
    /// By `aws` or `aws.west`.
    pub configs: BTreeMap<String, ConfigRef>,
    /// Children get the values of resource inputs as literals, and so no new value before a condition has seen it.
    /// Otherwise they read those inputs themselves.
    pub pins_inputs: bool,
}

impl Facts {
    pub fn namespace(&self) -> &str {
        self.instance.as_ref().map_or("", |instance| &instance.id.namespace)
    }

    /// The name that the resource of an address would like, or else another for each `attempt`.
    pub fn object_name(&self, address: &Address, attempt: Option<usize>) -> String {
        match (&self.instance, attempt) {
            (Some(InstanceFacts { id, .. }), _) => {
                address.child_name(&id.kind, &id.name, attempt.map_or(0, |it| it + 1))
            }
            (None, Some(attempt)) => address.distinct_name(attempt),
            (None, None) => address.object_name(),
        }
    }
}

pub struct Planned {
    /// As an input has it.
    pub view: Value,
    pub has_change: bool,
}

/// Of a provider's function.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Call {
    pub label: String,
    pub function: String,
    pub arguments: Vec<Value>,
}

/// The facts that can be found now. There may be more to ask for once they are known.
#[derive(Default)]
pub struct Needs {
    /// The resources to plan, and all that they and the reads below need.
    pub objects: Vec<Object>,
    pub placements: Vec<Placement>,
    pub names: HashMap<Address, ObjectRef>,
    pub reads: Vec<Read>,
    pub calls: Vec<(Call, Wanted)>,
}

pub struct Read {
    pub address: Address,
    pub location: Location,
    pub schema: Arc<Schema>,
    /// Its one input, [`Self::INPUT`], is the data source. For a remote state, its fields are the arguments instead.
    pub reader: Formula,
    pub is_remote_state: bool,
    /// The existing resources that it comes after. What it finds may change with them, though its arguments do not.
    pub after: Vec<ObjectRef>,
}

impl Read {
    pub const INPUT: &str = "source";
}

/// An object that exists, and the resource that has it from now on.
#[derive(Clone)]
pub struct Placement {
    pub from: Address,
    pub to: Address,
    /// The resource whose record has it. It is another than `object` only if the type changes.
    pub holder: Option<ObjectRef>,
    pub object: ObjectRef,
}
