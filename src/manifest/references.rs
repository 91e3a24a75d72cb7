//! Which other objects a manifest needs.

use std::{
    borrow::Borrow,
    collections::{BTreeSet, HashMap, VecDeque},
};

use serde_json::Value as Json;

use super::{Class, DataInput, Input, Manifest, ObjectRef, Spec, input_grant::is_granted, object::group_of};

impl Input {
    /// The object that this input names, or why the reader may not name it. A query names none.
    pub fn target(&self, reader: &ObjectRef) -> Result<Option<ObjectRef>, &'static str> {
        let (group, kind, namespace, name) = match self {
            Self::Resource(input) => (
                input.api_version.as_deref().map_or(reader.group.as_str(), group_of),
                input.kind.as_str(),
                &input.namespace,
                &input.name,
            ),
            Self::Secret(input) => ("", "Secret", &input.namespace, &input.name),
            Self::ConfigMap(input) => ("", "ConfigMap", &input.namespace, &input.name),
            Self::Data(_) | Self::Ephemeral(_) => return Ok(None),
        };
        let namespace = match (reader.class(), namespace) {
            (Class::ClusterProviderConfig, None) => {
                return Err("an input of a ClusterProviderConfig must name its namespace");
            }
            (Class::ClusterProviderConfig, Some(named)) => named,
            (_, Some(named)) if named.is_empty() => return Err("the namespace is empty"),
            (_, Some(named)) if matches!(self, Self::Resource(_)) => named,
            (_, Some(named)) if *named != reader.namespace => {
                return Err("a Secret or a ConfigMap can come only from the object's own namespace");
            }
            _ => &reader.namespace,
        };
        if name.is_empty() {
            return Err("the name is empty");
        }
        let target = ObjectRef::new(group, kind, namespace, name);
        match self {
            Self::Resource(_) if !target.has_record() => {
                Err("a resource input must name a managed resource or an instance of a module")
            }
            _ => Ok(Some(target)),
        }
    }
}

impl DataInput {
    /// The provider config that reads this data source: the reader's own, for the reader's provider.
    pub fn config(&self, reader: &ObjectRef, reader_spec: &Spec) -> ObjectRef {
        let own = reader.provider_name().unwrap_or_default();
        let prefix = self.type_name.split('_').next().unwrap_or_default();
        // A provider named `google-beta` has types that start with `google_`.
        let provider =
            self.provider.as_deref().unwrap_or(if own.split('-').next() == Some(prefix) { own } else { prefix });
        let inherited = (provider == own).then_some(&reader_spec.provider_config_ref);
        self.provider_config_ref
            .as_ref()
            .or(inherited)
            .cloned()
            .unwrap_or_default()
            .resolve(provider, &reader.namespace)
    }
}

/// The `ownerReferences` of a Secret that this resource writes.
pub fn written_by(writer: &ObjectRef) -> Json {
    let (api_version, kind, name) = (writer.api_version(), &writer.kind, &writer.name);
    serde_json::json!([{"apiVersion": api_version, "kind": kind, "name": name, "controller": true}])
}

impl Manifest {
    /// The Secret that its `writeSecret` names.
    pub fn secret_to_write(&self) -> Option<ObjectRef> {
        let name = self.raw_spec()["writeSecret"]["name"].as_str()?;
        self.id.has_record().then(|| ObjectRef::new("", "Secret", &self.id.namespace, name))
    }

    /// The inputs that it can read only by an InputGrant.
    pub fn foreign_inputs(&self) -> impl Iterator<Item = ObjectRef> {
        let targets = self.spec.inputs.values().filter_map(|input| input.target(&self.id).ok().flatten());
        targets.filter(|target| self.id.needs_grant_for(target))
    }

    /// What a resource, an instance or a provider config names itself: inputs, provider configs and Providers, and what it
    /// takes to tell whether it may read them.
    pub fn direct_needs(&self) -> BTreeSet<ObjectRef> {
        let Self { id, spec, .. } = self;
        if !id.has_record() && !id.is_config() {
            return BTreeSet::new();
        }
        let provider = id.provider_name().unwrap_or_default();
        let own_config =
            (id.class() == Class::Resource).then(|| spec.provider_config_ref.resolve(provider, &id.namespace));
        let data_configs = spec.inputs.values().filter_map(Input::query).map(|query| query.config(id, spec));
        let mut needed = BTreeSet::from_iter(spec.inputs.values().filter_map(|input| input.target(id).ok().flatten()));
        needed.extend(own_config.into_iter().chain(data_configs).flat_map(|config| config_needs(config, id)));
        for source in self.foreign_inputs() {
            needed.extend([ObjectRef::input_grants(&source.namespace), ObjectRef::namespace(&id.namespace)]);
        }
        needed.insert(match id.class() {
            Class::Instance => ObjectRef::module_kind(&id.kind),
            _ => ObjectRef::provider(provider),
        });
        needed
    }

    /// Without the inputs that no InputGrant at hand shares with it. Those are not even looked up.
    pub fn granted_needs<M: Borrow<Self>>(&self, object: impl Fn(&ObjectRef) -> Option<M>) -> BTreeSet<ObjectRef> {
        let mut needed = self.direct_needs();
        needed.retain(|need| !self.id.needs_grant_for(need) || is_granted(&self.id, need, &object));
        needed
    }

    /// Everything that the engine looks up for it: what it names, and what its provider configs name.
    /// `object` gives a provider config, a Namespace or the InputGrants of one, if that is at hand.
    pub fn needs<M: Borrow<Self>>(&self, object: impl Fn(&ObjectRef) -> Option<M>) -> BTreeSet<ObjectRef> {
        with_needs_of_configs(self.granted_needs(&object), object)
    }
}

/// A provider config, and what it takes to tell whether `user` may use it.
pub fn config_needs(config: ObjectRef, user: &ObjectRef) -> impl Iterator<Item = ObjectRef> + use<> {
    let is_shared = config.class() == Class::ClusterProviderConfig && !user.namespace.is_empty();
    let (provider, namespace) =
        (config.provider_name().map(ObjectRef::provider), ObjectRef::namespace(&user.namespace));
    provider.into_iter().chain(is_shared.then_some(namespace)).chain([config])
}

/// These objects, and all that the provider configs among them need.
pub fn with_needs_of_configs<M: Borrow<Manifest>>(
    named: impl IntoIterator<Item = ObjectRef>,
    object: impl Fn(&ObjectRef) -> Option<M>,
) -> BTreeSet<ObjectRef> {
    let (mut needed, mut pending) = (BTreeSet::new(), Vec::from_iter(named));
    while let Some(next) = pending.pop() {
        if needed.insert(next.clone()) && next.is_config() {
            pending.extend(object(&next).iter().flat_map(|found| found.borrow().granted_needs(&object)));
        }
    }
    needed
}

/// The shortest chain of reads that leads from `start` back to it, beginning with `start`. Empty if there is none.
pub fn find_cycle<I: IntoIterator<Item = ObjectRef>>(
    start: &ObjectRef,
    reads: impl Fn(&ObjectRef) -> I,
) -> Vec<ObjectRef> {
    let mut reached_from: HashMap<ObjectRef, ObjectRef> = HashMap::new();
    let mut pending = VecDeque::from([start.clone()]);
    while let Some(reader) = pending.pop_front() {
        for read in reads(&reader) {
            if read == *start {
                let mut cycle: Vec<_> =
                    std::iter::successors(Some(&reader), |at| reached_from.get(at)).cloned().collect();
                cycle.reverse();
                return cycle;
            }
            if !reached_from.contains_key(&read) {
                reached_from.insert(read.clone(), reader.clone());
                pending.push_back(read);
            }
        }
    }
    Vec::new()
}

#[cfg(test)]
mod tests {

    use serde_json::json;

    use super::*;

    fn object(kind: &str, spec: Json) -> Json {
        json!({"apiVersion": "aws.tfbridge.dev/v1alpha1", "kind": kind, "metadata": {"name": "x", "namespace": "team"}, "spec": spec})
    }

    #[test]
    fn needs_follow_provider_configs_and_never_leave_the_namespace_without_a_grant() {
        let inputs = json!({
            "own": {"configMap": {"name": "site"}},
            "foreign": {"secret": {"name": "theirs", "namespace": "other"}},
            "unshared": {"resource": {"kind": "Vpc", "name": "theirs", "namespace": "other"}},
            "cert": {"data": {"type": "tls_certificate"}},
        });
        let manifest = object(
            "Vpc",
            json!({"inputs": inputs, "providerConfigRef": {"kind": "ClusterProviderConfig", "name": "x"}}),
        );
        let config = object(
            "ClusterProviderConfig",
            json!({"inputs": {"key": {"secret": {"name": "key", "namespace": "admin"}}}}),
        );
        let found =
            Manifest::from(manifest).needs(|wanted| (wanted.name == "x").then(|| Manifest::from(config.clone())));
        let shown: Vec<_> = found.iter().map(|found| format!("{}:{found}", found.namespace)).collect();
        let expected = [
            "team:ConfigMap/site",
            ":Namespace/team",
            "admin:Secret/key",
            ":ClusterProviderConfig/x",
            "other:InputGrant/",
            ":Provider/aws",
            ":Provider/tls",
            "team:ProviderConfig/default",
        ];
        assert_eq!(shown, expected);
    }

    #[test]
    fn a_cycle_is_found_only_from_its_members() {
        let named = |name: &str| ObjectRef::new("a.tfbridge.dev", "K", "", name);
        let reads = |reader: &ObjectRef| [named(if reader.name == "a" { "b" } else { "a" })];
        assert_eq!(find_cycle(&named("a"), reads), [named("a"), named("b")]);
        assert_eq!(find_cycle(&named("c"), reads), []);
    }
}
