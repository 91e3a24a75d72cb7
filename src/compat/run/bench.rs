//! One scenario's folder of records, and the runs over it.
//!
//! Before each change the folder gets the manifests and the command that would destroy what the records hold,
//! so that even a killed run can be cleaned up.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fs,
    path::{self, Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context as _, Result, anyhow};
use bytes::Bytes;
use serde_json::{Value as Json, json};

use super::{Shared, results::Findings, scenario::Scenario};
use crate::{
    engine,
    install::Binary,
    manifest::{
        Class, ObjectRef, ProviderSpec,
        stack::{Object, Stack},
    },
    plugin::Schemas,
    runner::Cancellation,
    runner::{Context, Goal, Run, load},
    source::SourceError,
    status::Secrets,
    store::RecordStore,
    store::folder::{Folder, Lock, Store},
    ui::{progress::Progress, terminal::shell_word},
};

/// Of one scenario's objects at once.
const PARALLELISM: usize = 10;

/// The provider version and the subject of a step.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub version: Option<&'a str>,
    pub subject: Option<&'a Object>,
}

pub struct Bench<'a> {
    pub shared: &'a Shared,
    pub scenario: &'a Scenario,
    pub folder: PathBuf,
    pub store: Store,
    pub progress: Progress,
    /// That of the last apply. A later one may be too broken to delete with.
    pub applied: Option<Scene<'a>>,
    /// The records of the subject's objects that replacements have deleted.
    pub replaced: Vec<Bytes>,
    /// Notes that need no repeating.
    pub noted: HashSet<String>,
    /// Whether a replacement or the clean-up left an object of the subject in place.
    pub has_abandoned: bool,
    /// Those of every step so far, because OpenTofu's state has the earlier ones without marks.
    pub secrets: Secrets,
    /// The type and id of each object that was imported. A later create may only overwrite one.
    foreign: HashSet<(String, String)>,
    finish: String,
    _lock: Lock,
}

impl<'a> Bench<'a> {
    pub fn open(shared: &'a Shared, scenario: &'a Scenario, folder: PathBuf) -> Result<Self> {
        go_on(&shared.stop)?;
        let store = Store::new(&Folder::plain(&folder));
        let lock = store.lock()?;
        store.keep(".gitignore", b"*\n")?;
        Ok(Self {
            shared,
            scenario,
            folder,
            store,
            progress: shared.progress.labelled(&scenario.name),
            applied: None,
            replaced: Vec::new(),
            noted: HashSet::new(),
            has_abandoned: false,
            secrets: Secrets::default(),
            foreign: HashSet::new(),
            finish: String::new(),
            _lock: lock,
        })
    }

    /// The scenario's own objects take the place of shared ones of the same name.
    fn objects(&self, scene: Scene) -> Vec<Object> {
        let all = self.shared.config.iter().chain(&self.scenario.given).chain(scene.subject);
        let mut objects = BTreeMap::from_iter(all.map(|object| (object.id.clone(), self.sparing(object.clone()))));
        let id = ObjectRef::provider(self.scenario.provider());
        let source = Some(self.scenario.source.as_str()).filter(|source| source.contains('/'));
        for (key, text) in [("source", source), ("version", scene.version)] {
            let Some(text) = text else { continue };
            let provider = objects.entry(id.clone()).or_insert_with(|| Object {
                manifest: json!({"apiVersion": id.api_version(), "kind": id.kind, "metadata": {"name": id.name}})
                    .into(),
                id: id.clone(),
                origin: self.scenario.steps[0].subject.origin.clone(),
                compiled: None,
            });
            set(Arc::make_mut(&mut provider.manifest), &["spec", key], text);
        }
        objects.into_values().collect()
    }

    /// An object that this run did not create is never deleted, not by a replacement either.
    fn sparing(&self, mut object: Object) -> Object {
        let record = self.store.read(&object.id).ok().flatten();
        let may_import = || !object.manifest["spec"]["import"].is_null();
        let is_foreign = record.as_deref().and_then(remote_name).is_some_and(|name| self.foreign.contains(&name));
        if is_foreign || record.as_deref().and_then(engine::is_imported).unwrap_or_else(may_import) {
            set(Arc::make_mut(&mut object.manifest), &["spec", "lifecycle", "deletion"], "Abandon");
        }
        object
    }

    /// The binary and the schemas of a provider, as the scene has it.
    pub async fn provider(&self, name: &str, scene: Scene<'_>) -> Result<(Arc<Binary>, Arc<Schemas>)> {
        let written = self.objects(scene).into_iter().find(|object| object.id == ObjectRef::provider(name));
        let parse = |object: Object| {
            let location = |field: &str| object.origin.location(field);
            ProviderSpec::parse(&object.manifest)
                .map_err(|all| anyhow!("{}: {}", location(&all[0].field), all[0].message))
        };
        let spec = written.map(parse).transpose()?.unwrap_or_default();
        self.shared.engine.provider(name, &spec).await.map_err(|problem| anyhow!(problem.message))
    }

    async fn stack(&self, scene: Scene<'_>) -> Result<Stack> {
        let joined = |all: Vec<SourceError>| anyhow!(Vec::from_iter(all.iter().map(SourceError::to_string)).join("\n"));
        let mut stack = Stack::new(self.objects(scene)).map_err(joined)?;
        load::settle_unquoted(&mut stack, &self.shared.engine).await.map_err(joined)?;
        Ok(stack)
    }

    /// A run that has planned the scene, or the deletion of one object in it. A deletion ignores the first interrupt.
    pub async fn plan(&self, scene: Scene<'_>, deleting: Option<&ObjectRef>) -> Result<Arc<Run>> {
        let Cancellation { asked, insisted } = self.shared.stop.clone();
        let stop = Cancellation { asked: if deleting.is_some() { insisted.clone() } else { asked }, insisted };
        let context = Context {
            engine: self.shared.engine.clone(),
            store: Arc::new(self.store.clone()),
            reporter: Arc::new(self.progress.clone()),
            stop: stop.clone(),
            parallelism: PARALLELISM,
            approvals: Vec::new(),
            command: self.finish.clone(),
            state_flags: format!(" --state {}", shell_word(self.store.root())),
            reads: Arc::default(),
            digest_key: Default::default(),
            cluster: None,
            surroundings: Arc::default(),
        };
        let goal = |id: &ObjectRef| match deleting {
            _ if id.class() != Class::Resource => None,
            None => Some(Goal::Converge),
            Some(doomed) if doomed == id => Some(Goal::Delete),
            Some(_) => Some(Goal::LeaveAlone),
        };
        let run = Run::of_chosen(context, self.stack(scene).await?, goal)?;
        stop.asked.run_until_cancelled(self.progress.reminding("planning", run.plan())).await;
        go_on(&stop).map(|()| run)
    }

    /// Makes the scene the one to clean up with, here and on disk.
    pub async fn commit(&mut self, scene: Scene<'a>) -> Result<()> {
        for id in self.store.list()? {
            let imported = self.store.read(&id)?.filter(|record| engine::is_imported(record) == Some(true));
            self.foreign.extend(imported.as_deref().and_then(remote_name));
        }
        let stack = self.stack(scene).await?;
        // Credentials stay in their own files, unless the scenario changes something in them.
        let is_intact = |shared: &Object| {
            let own = stack.objects.get(&shared.id).filter(|own| Arc::ptr_eq(&own.origin, &shared.origin));
            own.is_some_and(|own| own.id.class() != Class::Provider || own.manifest == shared.manifest)
        };
        let mut files = BTreeSet::from_iter(self.shared.config.iter().map(|object| object.origin.file.name()));
        files.retain(|file| self.shared.config.iter().filter(|it| it.origin.file.name() == *file).all(is_intact));
        files.retain(|file| Path::new(file).is_file() && !file.starts_with("/dev/"));
        let is_named = |object: &Object| {
            let is_shared = self.shared.config.iter().any(|shared| Arc::ptr_eq(&shared.origin, &object.origin));
            is_shared && files.contains(object.origin.file.name())
        };
        let copied = stack.objects.values().filter(|object| !is_named(object)).map(|object| &*object.manifest);
        let cannot = || format!("cannot write to {}", self.folder.display());
        let manifests = self.store.keep("manifests.json", &serde_json::to_vec(&Vec::from_iter(copied))?);
        let paths = [manifests.with_context(cannot)?].into_iter().chain(files.into_iter().map(PathBuf::from));
        self.finish = self.destroy_command(paths);
        let tofu = self.shared.tofu.as_ref().map(|tofu| tofu.script(&self.folder)).unwrap_or_default();
        self.store.keep("finish.sh", format!("{tofu}{} \"$@\"\n", self.finish).as_bytes()).with_context(cannot)?;
        self.applied = Some(scene);
        Ok(())
    }

    fn destroy_command(&self, paths: impl Iterator<Item = PathBuf>) -> String {
        let word = |path: &Path| shell_word(&path::absolute(path).unwrap_or_else(|_| path.to_owned()));
        let plugins = self.shared.plugin_dirs.iter().filter(|folder| folder.is_dir());
        let words = paths.map(|path| word(&path)).chain(plugins.map(|folder| format!("--plugin-dir {}", word(folder))));
        format!("tfbridge destroy {} --state {} --yes", Vec::from_iter(words).join(" "), word(&self.folder))
    }

    /// The command that destroys OpenTofu's object, if it has one.
    pub fn unfinished_tofu(&self) -> Option<String> {
        self.shared.tofu.as_ref()?.unfinished(&self.folder)
    }

    /// Removes the folder if nothing is left, and otherwise returns the commands that finish the clean-up.
    pub fn close(self, findings: &mut Findings) -> Vec<String> {
        let has_records = self.store.list().map_or(true, |ids| !ids.is_empty());
        let tofu = self.unfinished_tofu();
        let commands = Vec::from_iter(tofu.into_iter().chain(has_records.then_some(self.finish)));
        if commands.is_empty() {
            let left = fs::remove_dir_all(&self.folder).err();
            findings.notes.extend(left.map(|error| format!("cannot remove {}: {error}", self.folder.display())));
        } else {
            let advice = format!("the records are kept. To finish the clean-up, run:\n{}", commands.join("\n"));
            self.progress.say(&advice);
            findings.failures.push(advice);
        }
        commands
    }
}

fn remote_name(record: &[u8]) -> Option<(String, String)> {
    let summary = engine::RecordSummary::of(record).ok()?;
    Some((summary.type_name, summary.status.id?))
}

pub fn go_on(stop: &Cancellation) -> Result<()> {
    if stop.asked.is_cancelled() { Err(anyhow!("interrupted")) } else { Ok(()) }
}

/// Leaves alone what is not an object, which the engine then refuses.
pub fn set(json: &mut Json, keys: &[&str], value: impl Into<Json>) {
    match keys.split_first() {
        None => *json = value.into(),
        Some((key, rest)) if json.is_object() || json.is_null() => set(&mut json[key], rest, value),
        Some(_) => {}
    }
}
