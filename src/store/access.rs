//! A cluster's objects and records, for commands that run outside the controller.

pub mod visible;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::{authentication::v1::SelfSubjectReview, core::v1::Secret};
use kube::{
    Config,
    api::{Api, ListParams, PostParams},
    config::{KubeConfigOptions, Kubeconfig},
    core::ListMeta,
};
use serde::Deserialize;
use serde_json::{Value as Json, json, value::RawValue};
use tokio::sync::Mutex;

use super::{
    envelope::{self, Labels, RECORD_LABEL},
    keys::Keys,
    secrets::{DEFAULT_STATE_NAMESPACE, Error, Records, StoredRecord},
};
use crate::{
    cluster::{self, ApiError, Cluster, Kind, decode, leases::Leases, meta::IN_USE_DOMAIN},
    graph::Links,
    manifest::{APPROVE_ANNOTATION, Manifest, ObjectRef, RECONCILE_ANNOTATION},
    schema::names,
    status::clipped,
    system::SystemClock,
};

const TIMEOUT: Duration = Duration::from_secs(30);
const CONCURRENT_LISTS: usize = 8;
const PAGE: u32 = 500;
const APPROVER: &str = "tfbridge-approve";
const MAX_MANAGER: usize = 128;

#[derive(Deserialize)]
struct Page {
    metadata: ListMeta,
    items: Vec<Box<RawValue>>,
}

/// Which cluster, and where in it. What is absent comes from the usual kubeconfig.
#[derive(Clone, Default)]
pub struct Address {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub state_namespace: Option<String>,
    pub keys: Keys,
}

pub struct Access {
    pub url: String,
    /// The namespace of the kubeconfig's context.
    pub default_namespace: String,
    cluster: Cluster,
    records: Records,
    /// The groups whose kinds are registered.
    discovered: Mutex<HashSet<String>>,
}

/// The records of a cluster, as their Secrets describe them.
pub struct Recorded(pub BTreeMap<ObjectRef, Links>);

impl Recorded {
    pub fn holders<'a>(&'a self, claim: &'a str) -> impl Iterator<Item = &'a ObjectRef> {
        let label = envelope::digest(claim);
        let holds = move |links: &Links| links.claims.iter().any(|held| held == claim || *held == label);
        self.0.iter().filter(move |(_, links)| holds(links)).map(|(owner, _)| owner)
    }
}

impl Address {
    async fn config(&self) -> anyhow::Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let file = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => Kubeconfig::read_from(path),
            (None, Some(_)) => Kubeconfig::read(),
            // The error would quote a kubeconfig that cannot be parsed, and with it the credentials.
            (None, None) => return Config::infer().await.ok().context("no usable kubeconfig was found"),
        };
        let file = file.ok().context("the kubeconfig is missing or is not valid")?;
        Ok(Config::from_custom_kubeconfig(file, &options).await?)
    }
}

impl Access {
    pub async fn connect(address: &Address) -> anyhow::Result<Self> {
        let mut config = address.config().await.context("cannot find a cluster (see --kubeconfig and --context)")?;
        (config.connect_timeout, config.read_timeout) = (Some(TIMEOUT), Some(TIMEOUT));
        let namespace = address.state_namespace.as_deref().unwrap_or(DEFAULT_STATE_NAMESPACE);
        ensure!(cluster::is_name(namespace), "{namespace:?} cannot be the name of a namespace");
        let (url, default_namespace) = (config.cluster_url.to_string(), config.default_namespace.clone());
        let cluster = Cluster::new(cluster::client_with(config)?);
        let records = Records::new(&cluster, namespace.to_owned(), None, address.keys.clone());
        Ok(Self { url, default_namespace, cluster, records, discovered: Mutex::default() })
    }

    /// Connects to an installation that has run. If none is named and the default namespace has none, it is the only
    /// one that holds a Provider.
    pub async fn find(address: &Address) -> anyhow::Result<Self> {
        let access = Self::connect(address).await?;
        let Err(error) = access.digest_key().await else { return Ok(access) };
        if address.state_namespace.is_some() {
            return Err(error);
        }
        let providers = access.objects_of(&[names::GROUP], |it| it.kind == names::PROVIDER).await.unwrap_or_default();
        let finalizers = providers.iter().filter_map(|it| it["metadata"]["finalizers"].as_array()).flatten();
        let users = BTreeSet::from_iter(finalizers.filter_map(|it| Some(it.as_str()?.split_once(IN_USE_DOMAIN)?.1)));
        let [only] = Vec::from_iter(users)[..] else { return Err(error) };
        let access = Self::connect(&Address { state_namespace: Some(only.to_owned()), ..address.clone() }).await?;
        access.digest_key().await?;
        Ok(access)
    }

    /// The uid of `kube-system`, which lasts as long as the cluster does. `None` if it may not be read.
    pub async fn identity(&self) -> Option<String> {
        self.cluster.get(&ObjectRef::namespace("kube-system")).await.ok()??.metadata.uid.clone()
    }

    /// Makes the state namespace and its digest key, if they are lacking.
    pub async fn reinstate(&self, digest_key: &[u8]) -> anyhow::Result<()> {
        let id = ObjectRef::namespace(self.records.namespace());
        // Whoever may not read namespaces may still write to one.
        if let Ok(None) = self.cluster.get(&id).await {
            let namespace = json!({"apiVersion": id.api_version(), "kind": id.kind, "metadata": {"name": id.name}});
            self.cluster.put(&id, &namespace).await?;
        }
        Ok(self.records.offer_digest_key(digest_key).await?)
    }

    pub fn records(&self) -> &Records {
        &self.records
    }

    /// Fails unless a controller has run with this state namespace: in another, every record would seem absent.
    pub async fn digest_key(&self) -> anyhow::Result<Bytes> {
        let (url, namespace) = (&self.url, self.records.namespace());
        self.records.existing_digest_key().await?.with_context(|| {
            format!("no controller keeps its records in the namespace {namespace} of {url}: give --state-namespace")
        })
    }

    /// Why the API server would not install this CRD, if it would not. Nothing is stored.
    pub async fn try_crd(&self, crd: &Json) -> Result<Option<String>, ApiError> {
        match crd["metadata"]["name"].as_str().filter(|name| cluster::is_name(name)) {
            Some(name) => self.cluster.try_crd(name, crd).await,
            None => Ok(Some("no object can have the name of this CRD".to_owned())),
        }
    }

    /// Empty for a group that is not served.
    async fn kinds(&self, group: &str) -> Result<Vec<Kind>, ApiError> {
        let served = match self.cluster.client().list_api_group_resources(&format!("{group}/{}", names::VERSION)).await
        {
            Err(kube::Error::Api(status)) if status.code == 404 => Vec::new(),
            list => list?.resources,
        };
        let kinds = served.into_iter().filter(|resource| !resource.name.contains('/'));
        Ok(kinds
            .map(|it| Kind { group: group.into(), kind: it.kind, plural: it.name, namespaced: it.namespaced })
            .collect())
    }

    /// The resource that a person means by a kind or its plural, in any case, and perhaps a provider.
    pub async fn resolve(
        &self,
        kind: &str,
        provider: Option<&str>,
        namespace: &str,
        name: &str,
    ) -> anyhow::Result<ObjectRef> {
        let mut found = Vec::new();
        for group in self.cluster.client().list_api_groups().await.map_err(ApiError::from)?.groups {
            let is_named = |own| provider.is_none_or(|wanted| wanted == own || wanted == group.name);
            if names::label_of(&group.name).is_some_and(is_named) {
                let is_meant = |it: &Kind| it.kind.eq_ignore_ascii_case(kind) || it.plural.eq_ignore_ascii_case(kind);
                found.extend(self.kinds(&group.name).await?.into_iter().filter(is_meant));
            }
        }
        match &found[..] {
            [only] => Ok(ObjectRef::new(&only.group, &only.kind, namespace, name)),
            [] => bail!("{} serves no kind {kind:?} of a provider or a Module", self.url),
            several => {
                let choices = Vec::from_iter(several.iter().map(|it| format!("{}.{}", it.kind, it.group)));
                bail!("{kind} is ambiguous; choose one of {}", choices.join(", "))
            }
        }
    }

    pub async fn object(&self, id: &ObjectRef) -> anyhow::Result<Option<Arc<Manifest>>> {
        let mut discovered = self.discovered.lock().await;
        if cluster::is_name(&id.group) && !discovered.contains(&id.group) {
            self.kinds(&id.group).await?.into_iter().for_each(|kind| self.cluster.register(kind));
            discovered.insert(id.group.clone());
        }
        drop(discovered);
        self.cluster.get(id).await.with_context(|| format!("cannot read {id}"))
    }

    /// Every Provider, provider config and resource, with the namespaced ones from one namespace or from all.
    pub async fn objects(&self, namespace: Option<&str>) -> anyhow::Result<Vec<Json>> {
        ensure!(
            namespace.is_none_or(cluster::is_name),
            "{:?} cannot be the name of a namespace",
            namespace.unwrap_or_default()
        );
        let mut kinds = Vec::new();
        for group in self.cluster.client().list_api_groups().await.map_err(ApiError::from)?.groups {
            if group.name == names::GROUP || names::provider_of(&group.name).is_some() {
                kinds.extend(
                    self.kinds(&group.name)
                        .await?
                        .into_iter()
                        .filter(|kind| kind.group != names::GROUP || kind.kind == names::PROVIDER),
                );
            }
        }
        self.list_all(kinds, namespace).await
    }

    /// Those of the wanted kinds in these groups, from all namespaces.
    pub async fn objects_of(&self, groups: &[&str], is_wanted: impl Fn(&Kind) -> bool) -> anyhow::Result<Vec<Json>> {
        let mut kinds = Vec::new();
        for group in groups {
            kinds.extend(self.kinds(group).await?.into_iter().filter(&is_wanted));
        }
        self.list_all(kinds, None).await
    }

    async fn list_all(&self, kinds: Vec<Kind>, namespace: Option<&str>) -> anyhow::Result<Vec<Json>> {
        let lists = stream::iter(kinds).map(|kind| async move {
            self.list(&kind, namespace, "").await.with_context(|| format!("cannot list {}.{}", kind.plural, kind.group))
        });
        lists.buffered(CONCURRENT_LISTS).try_concat().await
    }

    async fn list(&self, kind: &Kind, namespace: Option<&str>, selector: &str) -> anyhow::Result<Vec<Json>> {
        let collection = kind.collection(namespace);
        let (mut objects, mut params) = (Vec::new(), ListParams::default().labels(selector).limit(PAGE));
        loop {
            let reply = self.cluster.client().request_text(collection.list(&params)?).await.map_err(ApiError::from)?;
            let page: Page = serde_json::from_str(&reply).ok().context("the reply cannot be parsed")?;
            objects.extend(page.items.iter().map(|raw| decode::object(raw)));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                objects.iter_mut().for_each(cluster::trim);
                return Ok(objects);
            }
        }
    }

    /// Returns false, and changes nothing, if the object is no longer as it was `seen`.
    pub async fn approve(&self, seen: &Manifest, plan: &str) -> anyhow::Result<bool> {
        let metadata =
            json!({"resourceVersion": seen.metadata.resource_version, "annotations": {APPROVE_ANNOTATION: plan}});
        match self.cluster.patch_as(&self.approver().await, &seen.id, &json!({"metadata": metadata})).await {
            Err(error) if error.is_conflict() => Ok(false),
            patched => Ok(patched?.is_some()),
        }
    }

    /// The field manager of an approval, which the audit reports. It has the user's name, if the API server tells that.
    async fn approver(&self) -> String {
        let reviews = Api::<SelfSubjectReview>::all(self.cluster.client());
        let review = reviews.create(&PostParams::default(), &SelfSubjectReview::default()).await.ok();
        let user = review.and_then(|review| review.status?.user_info?.username);
        let user = user.filter(|name| name.chars().all(|c| c.is_alphanumeric() || c.is_ascii_graphic()));
        clipped(&user.map_or(APPROVER.to_owned(), |name| format!("{APPROVER}:{name}")), MAX_MANAGER)
    }

    /// Returns whether the object is still there.
    pub async fn ask_for_check(&self, id: &ObjectRef, token: &str) -> anyhow::Result<bool> {
        let patch = json!({"metadata": {"annotations": {RECONCILE_ANNOTATION: token}}});
        Ok(self.cluster.patch_as("tfbridge-reconcile", id, &patch).await?.is_some())
    }

    /// The resources that have a record.
    pub async fn recorded(&self) -> anyhow::Result<Recorded> {
        let heads = self.cluster.objects::<Secret>(self.records.namespace()).list_metadata(RECORD_LABEL).await?;
        let owners = heads.iter().filter_map(|head| Some((envelope::owner_of_head(head)?, envelope::links(head))));
        // Their names become paths in a state folder.
        let is_named = |id: &ObjectRef| {
            [&id.group, &id.kind.to_lowercase(), &id.namespace, &id.name].into_iter().all(|part| cluster::is_name(part))
        };
        Ok(Recorded(owners.filter(|(id, _)| id.has_record() && is_named(id)).collect()))
    }

    pub async fn record(&self, id: &ObjectRef) -> anyhow::Result<Option<StoredRecord>> {
        Ok(self.records.read(id).await?)
    }

    /// Swaps `old` for the record. With `exclusive`, says instead whose record has the claim, if another's does.
    pub async fn put_record(
        &self,
        id: &ObjectRef,
        old: Option<&StoredRecord>,
        record: &Bytes,
        (claim, links): (Option<&str>, &Links),
        exclusive: bool,
    ) -> anyhow::Result<Option<ObjectRef>> {
        let (cluster, namespace) = (&self.cluster, self.records.namespace().to_owned());
        let identity = format!("push-{:08x}", fastrand::u32(..));
        let leases =
            Leases { objects: cluster.objects(&namespace), clock: Arc::new(SystemClock), identity, duration: TIMEOUT };
        let records = Records::new(cluster, namespace, Some(leases), self.records.keys().clone());
        let labels = Labels { claim, links: Some(links), ..Labels::default() };
        let write = async { records.write(id, old, record, labels).await.map(drop) };
        let result = match claim {
            Some(claim) if exclusive => records.adopt(claim, |other| other == id, write).await,
            _ => write.await.map(|()| None),
        };
        match result {
            Err(Error::Api(error)) if error.is_conflict() => bail!("the cluster wrote its record first; try again"),
            result => Ok(result?),
        }
    }
}
