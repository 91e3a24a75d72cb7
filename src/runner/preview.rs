//! `plan --cluster`: what the files leave out comes from a cluster, which is only read.

use std::{
    collections::{BTreeSet, HashMap},
    io,
    path::PathBuf,
    sync::Arc,
};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value as Json;
use tokio::sync::OnceCell;

use super::Unit;
use crate::{
    cluster::{self, Kind},
    engine::{Movable, Policy, RecordSummary, Related},
    manifest::{
        self, APPROVE_ANNOTATION, Class, Manifest, ObjectRef,
        stack::{Object, Stack},
    },
    module::revision,
    schema::names,
    source::{Lines, Origin, SourceError},
    status::{FOR_PROVIDER, Problem, ProblemReason, Reason},
    store::{
        RecordStore,
        access::{Access, Address, Recorded},
    },
};

const CONCURRENT_READS: usize = 16;

/// The cluster's rules for manifests, with this machine's environment.
pub const POLICY: Policy = Policy {
    has_implicit_objects: false,
    allows_any_data_source: false,
    approval_command: cluster::approval_command,
    state_flags: cluster::STATE_FLAGS,
    ..super::POLICY
};

pub struct Source {
    pub address: Address,
    /// For manifests that name none. As with kubectl, the default is the context's.
    pub namespace: Option<String>,
}

pub struct Preview {
    pub access: Access,
    pub digest_key: Bytes,
    namespace: String,
    found: HashMap<ObjectRef, Found>,
    recorded: OnceCell<Recorded>,
}

struct Found {
    object: Option<Arc<Manifest>>,
    record: Result<Option<Bytes>, String>,
    /// The cluster is carrying out a change, so its record has an intent whose result is yet to come.
    busy: bool,
}

impl Preview {
    pub async fn connect(source: &Source) -> anyhow::Result<Self> {
        let access = Access::connect(&source.address).await?;
        let namespace = source.namespace.clone().unwrap_or_else(|| access.default_namespace.clone());
        Ok(Self {
            digest_key: access.digest_key().await?,
            access,
            namespace,
            found: HashMap::new(),
            recorded: OnceCell::new(),
        })
    }

    /// Listed once, and only if a plan needs to know of other records.
    pub async fn recorded(&self) -> anyhow::Result<&Recorded> {
        self.recorded.get_or_try_init(|| self.access.recorded()).await
    }

    pub fn place(&self, stack: Stack) -> Result<Stack, Vec<SourceError>> {
        place(stack, &self.namespace)
    }

    /// Adds the cluster's resources, provider configs and Providers, except those that the files have.
    pub async fn add_live(&self, stack: &mut Stack, namespace: Option<&str>) -> anyhow::Result<()> {
        for live in self.access.objects(namespace).await? {
            let Some(id) = ObjectRef::of(&live).filter(|id| !stack.objects.contains_key(id)) else { continue };
            add(stack, &id, &live);
        }
        Ok(())
    }

    /// Adds the cluster's Providers and its instances of these kinds, except those that the files have. Returns its Modules.
    pub async fn add_for_modules(&self, stack: &mut Stack, kinds: &[String]) -> anyhow::Result<Vec<Object>> {
        let is_wanted = |kind: &Kind| (kind.group == names::GROUP && !kind.namespaced) || kinds.contains(&kind.kind);
        let mut modules = Vec::new();
        for live in self.access.objects_of(&[names::GROUP, names::MODULES_GROUP], is_wanted).await? {
            match ObjectRef::of(&live) {
                Some(id) if id.class() == Class::Module => modules.push(of_cluster(&id, live)),
                Some(id) if !stack.objects.contains_key(&id) => add(stack, &id, &live),
                _ => {}
            }
        }
        Ok(modules)
    }

    pub async fn revision(&self, module: &str, id: &str) -> anyhow::Result<Option<Bytes>> {
        Ok(self.access.record(&revision::record_name(module, id)).await?.map(|stored| stored.record))
    }

    /// Reads the resources of the stack and all that they need. What has no record joins the stack.
    pub async fn complete(&mut self, stack: &mut Stack) -> anyhow::Result<()> {
        self.complete_with(stack, &|_| Vec::new()).await
    }

    /// `more` gives further needs, from what has been read so far.
    pub async fn complete_with(
        &mut self,
        stack: &mut Stack,
        more: &dyn Fn(&Self) -> Vec<ObjectRef>,
    ) -> anyhow::Result<()> {
        let resources = Vec::from_iter(stack.objects.keys().filter(|id| id.has_record()).cloned());
        let mut wanted = BTreeSet::from_iter(resources.clone());
        // Provider configs have needs of their own.
        loop {
            let reads = stream::iter(wanted).map(|id| look_up(&self.access, id)).buffer_unordered(CONCURRENT_READS);
            for (id, found) in reads.try_collect::<Vec<_>>().await? {
                found.object.iter().for_each(|object| merge(stack, &id, object.json()));
                self.found.insert(id, found);
            }
            let named = resources.iter().flat_map(|id| stack.objects[id].parse().direct_needs()).chain(more(self));
            let moved = resources.iter().filter_map(|id| Some((stack.objects[id].parse().moved_from()?, id)));
            let named = named.chain(moved.flat_map(|(source, heir)| self.parties(source, heir)));
            let needs = manifest::with_needs_of_configs(named, |id| stack.needed(id)).into_iter();
            let is_at_hand = |id: &ObjectRef| {
                stack.objects.contains_key(id) || stack.writers.contains_key(id) || self.found.contains_key(id)
            };
            wanted = needs.filter(|id| !is_at_hand(id)).collect();
            if wanted.is_empty() {
                return Ok(());
            }
        }
    }

    /// The source of a move, and as far as its record is read, its children and those that they become.
    fn parties(&self, source: ObjectRef, heir: &ObjectRef) -> Vec<ObjectRef> {
        let record = self.read(&source).ok().flatten().and_then(|record| Movable::open(&record).ok());
        let both = Vec::from_iter(record.into_iter().flat_map(|record| [record.renamed(heir), record]));
        both.iter().flat_map(Movable::children).cloned().chain([source]).collect()
    }

    pub fn is_busy(&self, id: &ObjectRef) -> bool {
        self.found.get(id).is_some_and(|found| found.busy)
    }

    /// A resource that is not in the files, as its readers in the cluster see it.
    pub fn related(&self, id: &ObjectRef) -> Option<Related> {
        let object = self.found.get(id)?.object.clone()?;
        Some(Related { object, record: self.read(id).ok().flatten(), ..Related::default() })
    }

    /// Warns of a waiting plan whose id would approve nothing in the cluster.
    pub fn flag_provisional_id(&self, unit: &Unit) {
        let Some(id) = unit.own_approval() else { return };
        let mut state = unit.state();
        let is_new = state.record.is_none() && self.found.get(&unit.id).is_none_or(|found| found.object.is_none());
        let expressions = &unit.manifest.raw_spec()["expressions"];
        let mut changes = state.status.plan.iter().flat_map(|plan| &plan.changes);
        let is_open = expressions.is_object() && changes.any(|it| it.unknown && it.field.starts_with(FOR_PROVIDER));
        let message = match (is_new, is_open) {
            _ if unit.instance.is_some() => {
                format!("the cluster will not call this plan {id}, because it makes its own")
            }
            (true, _) => format!("the cluster will not call this plan {id}, because it does not have the object yet"),
            (_, true) => format!("the cluster may not call this plan {id}, because some values are not known yet"),
            _ => return,
        };
        let problem = Problem::error(ProblemReason::NotFound, "", message).warning();
        let hint =
            format!("Once the cluster has planned it, run: tfbridge approve {} -n {}", unit.id, unit.id.namespace);
        Arc::make_mut(&mut state.status).problems.push(problem.hint(hint));
    }
}

/// Only for plans.
impl RecordStore for Preview {
    fn path(&self, _: &ObjectRef) -> PathBuf {
        format!("in {}", self.access.url).into()
    }

    fn list(&self) -> anyhow::Result<Vec<ObjectRef>> {
        Ok(Vec::new())
    }

    fn read(&self, id: &ObjectRef) -> io::Result<Option<Bytes>> {
        self.found.get(id).map_or(Ok(None), |found| found.record.clone().map_err(io::Error::other))
    }
}

/// Puts the objects where `kubectl apply` would.
pub fn place(mut stack: Stack, namespace: &str) -> Result<Stack, Vec<SourceError>> {
    let placed = |mut object: Object| {
        let is_unplaced = object.manifest["metadata"]["namespace"].as_str().is_none_or(str::is_empty);
        if is_unplaced && !object.id.namespace.is_empty() {
            Arc::make_mut(&mut object.manifest)["metadata"]["namespace"] = namespace.into();
            namespace.clone_into(&mut object.id.namespace);
        }
        object
    };
    let fresh = Stack::new(std::mem::take(&mut stack.objects).into_values().map(placed).collect())?;
    (stack.objects, stack.writers) = (fresh.objects, fresh.writers);
    Ok(stack)
}

async fn look_up(access: &Access, id: ObjectRef) -> anyhow::Result<(ObjectRef, Found)> {
    // The status comes first, so that the record is never older than it.
    let object = access.object(&id).await?;
    let stored = if id.has_record() { access.record(&id).await } else { Ok(None) };
    let is_lost = object.as_ref().is_some_and(|it| it.status().reason() == Some(Reason::CreateOutcomeUnknown));
    let busy = stored.iter().flatten().any(|stored| {
        stored.unfinished && !is_lost && RecordSummary::of(&stored.record).is_ok_and(|it| it.pending.is_some())
    });
    let record = stored.map(|stored| stored.map(|stored| stored.record)).map_err(|error| format!("{error:#}"));
    Ok((id, Found { object, record, busy }))
}

fn merge(stack: &mut Stack, id: &ObjectRef, live: &Json) {
    if let Some(written) = stack.objects.get_mut(id) {
        // Both outlast a `kubectl apply`, and a first plan's id depends on the uid.
        let manifest = Arc::make_mut(&mut written.manifest);
        // The status tells of a record that is lost or too old.
        manifest["status"] = live["status"].clone();
        let metadata = &mut manifest["metadata"];
        metadata["uid"] = live["metadata"]["uid"].clone();
        let annotations = &mut metadata["annotations"];
        if let Some(approval) = manifest::annotation(live, APPROVE_ANNOTATION)
            && (annotations.is_null() || annotations.is_object() && annotations[APPROVE_ANNOTATION].is_null())
        {
            annotations[APPROVE_ANNOTATION] = approval.into();
        }
    } else if id.is_input_grants() {
        for grant in live["items"].as_array().into_iter().flatten() {
            if let Some(id) = ObjectRef::of(grant).filter(|id| !stack.objects.contains_key(id)) {
                insert(stack, &id, grant);
            }
        }
    } else if !id.has_record() {
        insert(stack, id, live);
    }
}

fn add(stack: &mut Stack, id: &ObjectRef, live: &Json) {
    let secret = live["spec"]["writeSecret"]["name"].as_str();
    let secret = secret.map(|name| ObjectRef::new("", "Secret", &id.namespace, name));
    // Two writers of one Secret are their owner's trouble, and no reason to refuse a whole cluster.
    if let Some(secret) = secret.filter(|secret| !stack.objects.contains_key(secret)) {
        stack.writers.entry(secret).or_insert(id.clone());
    }
    insert(stack, id, live);
}

pub(super) fn insert(stack: &mut Stack, id: &ObjectRef, live: &Json) {
    let mut manifest = live.clone();
    if id.class() == Class::Provider && live["spec"].is_object() && live["status"]["version"].is_string() {
        manifest["spec"]["version"] = live["status"]["version"].clone();
    }
    stack.objects.insert(id.clone(), of_cluster(id, manifest));
}

fn of_cluster(id: &ObjectRef, manifest: Json) -> Object {
    let origin = Arc::new(Origin { file: "<cluster>".into(), lines: Lines::default() });
    Object { id: id.clone(), manifest: Arc::new(manifest), origin, compiled: None }
}
