//! Plans the same objects with both versions. The local runner's plans store nothing and apply nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Result, ensure};
use serde_json::json;

use super::{
    exposure::Exposure,
    finding::{Sort, Subject},
    scene::{self, Scene},
    subjects::{Release, Upgrade},
    verdict::{self, Judgement, Role, Verdict},
};
use crate::{
    engine::Engine,
    manifest::{Class, Mode, ObjectRef, ProviderSpec, stack::Stack},
    runner::{Context, Goal, Run, load, preview::Preview, surroundings::Surroundings},
    source::{Origin, SourceError},
    status::Status,
    store::folder::Store,
    ui::{progress::Progress, terminal},
};

pub struct Rehearsal {
    /// The worst first.
    pub objects: Vec<Rehearsed>,
    /// The kinds, data sources and ephemeral resources that the objects name.
    pub in_use: BTreeSet<(Sort, String)>,
    /// Why the new version cannot read the Terraform files.
    pub errors: Vec<SourceError>,
}

pub struct Rehearsed {
    pub id: ObjectRef,
    /// Only for an object in a file.
    pub origin: Option<Arc<Origin>>,
    pub role: Role,
    pub judgement: Judgement,
}

impl Rehearsal {
    pub fn count(&self, verdict: Verdict) -> usize {
        self.objects.iter().filter(|object| object.judgement.verdict == verdict).count()
    }

    pub fn uses(&self, subject: &Subject) -> bool {
        self.in_use.contains(&(subject.sort, subject.name.clone()))
    }
}

pub struct Runner<'a> {
    pub engine: &'a Engine,
    pub progress: &'a Progress,
    pub parallelism: usize,
    /// The Provider, whose version each run replaces.
    pub spec: ProviderSpec,
}

/// What both runs start from.
struct Stage {
    provider: ObjectRef,
    stack: Stack,
    store: Store,
    cluster: Option<Arc<Preview>>,
    touched: BTreeSet<ObjectRef>,
    leftovers: BTreeSet<ObjectRef>,
    around: Arc<Surroundings>,
}

impl Runner<'_> {
    pub async fn rehearse(&self, mut scene: Scene, upgrade: &Upgrade) -> Result<Rehearsal> {
        let touched = scene.narrow(upgrade);
        let Scene { mut stack, store, mut cluster, written, leftovers, rereading, around } = scene;
        // A wrong path or namespace would pass any upgrade.
        ensure!(
            touched.iter().any(|id| id.class() == Class::Resource),
            "no resource here uses {} provider {}, so there is nothing to rehearse",
            if upgrade.patterns.is_empty() { "the" } else { "those types of the" },
            upgrade.name
        );
        if let Some(cluster) = &mut cluster {
            cluster.complete(&mut stack).await?;
        }
        let (provider, cluster) = (ObjectRef::provider(&upgrade.name), cluster.map(Arc::new));
        let mut stage = Stage { provider, stack, store, cluster, touched, leftovers, around: Arc::new(around) };
        let old = self.statuses(&stage, &upgrade.old).await?;
        for object in rereading.objects {
            if object.id.class() != Class::Resource || stage.stack.objects.contains_key(&object.id) {
                stage.stack.objects.insert(object.id.clone(), object);
            }
        }
        let new = self.statuses(&stage, &upgrade.new).await?;
        let in_use = stage.touched.iter().flat_map(|id| scene::uses(&stage.stack.objects[id], &upgrade.name)).collect();
        let exposure = Exposure::of(upgrade, &in_use);
        let rehearsed = |id: &ObjectRef| {
            let (object, role) = (&stage.stack.objects[id], stage.role(id));
            let origin = written.contains(id).then(|| object.origin.clone());
            let mut judgement = verdict::judge(&old[id], &new[id], role);
            exposure.conceal(id, &mut judgement);
            Rehearsed { id: id.clone(), origin, role, judgement }
        };
        let mut objects = Vec::from_iter(stage.touched.iter().map(rehearsed));
        objects.sort_by_key(|object| std::cmp::Reverse(object.judgement.verdict));
        Ok(Rehearsal { objects, in_use, errors: rereading.errors })
    }

    /// Has a status for every touched object.
    async fn statuses(&self, stage: &Stage, release: &Release) -> Result<BTreeMap<ObjectRef, Status>> {
        let mut stack = stage.stack.clone();
        let spec = ProviderSpec { version: Some(release.binary.version.clone()), ..self.spec.clone() };
        stack.objects.insert(stage.provider.clone(), scene::made_up(&stage.provider, json!(spec)));
        load::settle_unquoted(&mut stack, self.engine).await.map_err(scene::refusal)?;

        let context = self.context(stage);
        // Only this judges provider configs, and the specs of resources whose plans are held up.
        let validation = Run::of_chosen(context.clone(), stack.clone(), |id| {
            let is_wanted = id.class() == Class::Resource || stage.touched.contains(id);
            (is_wanted && !stage.leftovers.contains(id)).then_some(Goal::Converge)
        })?;
        let plan = Run::of_chosen(context.clone(), stack, |id| {
            let goal = if stage.leftovers.contains(id) { Goal::Delete } else { Goal::Converge };
            (id.class() == Class::Resource).then_some(goal)
        })?;
        let both = async {
            validation.validate().await;
            plan.plan().await;
        };
        self.progress.during(&format!("Planning with {}", release.binary), both).await;
        context.reads.close().await.iter().for_each(|warning| terminal::warn(warning));

        let mut statuses =
            BTreeMap::from_iter(validation.units.iter().map(|it| (it.id.clone(), (*it.status()).clone())));
        for unit in &plan.units {
            let validated = statuses.entry(unit.id.clone()).or_default();
            *validated = verdict::telling(&unit.status(), validated);
        }
        Ok(statuses)
    }

    fn context(&self, stage: &Stage) -> Context {
        Context {
            engine: self.engine.clone(),
            store: Arc::new(stage.store.clone()),
            reporter: Arc::new(self.progress.clone()),
            stop: Default::default(),
            parallelism: self.parallelism,
            approvals: Vec::new(),
            command: "tfbridge apply".to_owned(),
            state_flags: String::new(),
            reads: Arc::default(),
            digest_key: Default::default(),
            cluster: None,
            surroundings: stage.around.clone(),
        }
        .against(stage.cluster.clone())
    }
}

impl Stage {
    fn role(&self, id: &ObjectRef) -> Role {
        match self.stack.objects[id].parse().spec.lifecycle.mode {
            _ if self.leftovers.contains(id) => Role::Leftover,
            Mode::Observe => Role::Observed,
            _ => Role::Managed,
        }
    }
}
