//! `state restore`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context as _, anyhow, bail, ensure};
use clap::Args;
use serde_json::json;

use super::state;
use crate::{
    cli::{Common, Format, remote::Place, setting::Setting, variables::TerraformFlags},
    engine::Engine,
    manifest::{ObjectRef, stack::Stack},
    runner::{
        Context, converted_secrets,
        expand::Expander,
        load::{self, terraform::Root},
        preview,
        restore::{
            Restoration,
            finding::{Action, Change, Finding},
            site::Site,
        },
    },
    source::SourceError,
    status::Status,
    store::{
        access::{Access, Address},
        backup::{Backup, Source},
        envelope,
        folder::Store,
    },
    terraform::Purpose,
    ui::{
        errors::report_errors,
        progress::Progress,
        render,
        terminal::{self, BOLD, GREEN, YELLOW, harmless, paint},
    },
};

#[derive(Args)]
pub struct Restore {
    /// A file from state backup, or - for standard input
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// The manifests or Terraform files as they are now. A cluster supplies what they leave out
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Compare and report. Writes nothing
    #[arg(long)]
    dry_run: bool,
    /// Read no remote object, and restore the records unchecked
    #[arg(long)]
    skip_cloud: bool,
    /// Restore this record although it may be out of date. Repeatable
    #[arg(long, value_name = "[NS/]KIND/NAME")]
    force: Vec<String>,
    /// The namespace of manifests that name none [default: the context's]
    #[arg(short, long, value_name = "NS", requires = "cluster")]
    namespace: Option<String>,
    #[command(flatten)]
    terraform: TerraformFlags,
    #[command(flatten)]
    place: Place,
}

/// One run of the command.
struct Job<'a> {
    common: &'a Common,
    backup: Backup,
    site: Site,
    root: Root,
    dry_run: bool,
    skip_cloud: bool,
    force: Vec<String>,
    namespace: Option<String>,
}

impl Restore {
    pub async fn run(self, common: &Common) -> anyhow::Result<ExitCode> {
        let Self { file, paths, dry_run, skip_cloud, force, namespace, terraform, place } = self;
        let backup = read(&file, common).with_context(|| format!("cannot read the backup {}", file.display()))?;
        let (site, setting) = match (place.address(common)?, &backup.source) {
            (Some(address), Source::Cluster { state_namespace, has_encrypted_records, .. }) => {
                (connect(address, state_namespace, *has_encrypted_records).await?, Setting::Preview)
            }
            (None, Source::Folder { workspace, .. }) => {
                ensure!(
                    *workspace == common.workspace,
                    "this is a backup of another workspace: give --workspace {workspace}"
                );
                ensure!(skip_cloud || !paths.is_empty(), "give the files of these resources too, or --skip-cloud");
                (Site::Folder(Store::new(&common.state), common.cache()?), Setting::Local)
            }
            (None, Source::Cluster { .. }) => bail!("this is a backup of a cluster: give --cluster"),
            (Some(_), Source::Folder { .. }) => {
                bail!("this is a backup of a state folder: restore it there, and then run `state push`")
            }
        };
        let job =
            Job { common, backup, site, root: terraform.root(paths, common)?, dry_run, skip_cloud, force, namespace };
        let engine = common.engine(setting)?;
        let findings = job.perform(&engine, setting).await;
        engine.shutdown().await;
        job.report(&findings?)
    }
}

fn read(file: &Path, common: &Common) -> anyhow::Result<Backup> {
    let mut stored = Vec::new();
    match file == Path::new("-") {
        true => io::stdin().read_to_end(&mut stored)?,
        false => fs::File::open(file)?.read_to_end(&mut stored)?,
    };
    Backup::decode(stored, &common.state.keys)
}

async fn connect(mut address: Address, state_namespace: &str, was_encrypted: bool) -> anyhow::Result<Site> {
    address.state_namespace.get_or_insert_with(|| state_namespace.to_owned());
    let access = Access::connect(&address).await?;
    if was_encrypted || access.records().heads().await?.iter().any(|(_, head)| envelope::key_id(head).is_some()) {
        return Ok(Site::Cluster(Box::new(access)));
    }
    // The key was only for the file, and the controller may not have it.
    address.keys = address.keys.only_reading();
    Ok(Site::Cluster(Box::new(Access::connect(&address).await?)))
}

impl Job<'_> {
    async fn perform(&self, engine: &Engine, setting: Setting) -> anyhow::Result<BTreeMap<ObjectRef, Finding>> {
        let _lock = match &self.site {
            Site::Folder(store, _) if !self.dry_run => Some(store.lock()?),
            _ => None,
        };
        let (mut restoration, progress) = (Restoration::begin(&self.site, &self.backup).await?, Progress::default());
        restoration.scene.skips_cloud = self.skip_cloud;
        let records = Arc::new(restoration.merged_records());
        let context = Context::for_reading(engine.clone(), records, Arc::new(progress.clone()), Default::default());
        let surveyed = progress.reminding("Reading", self.survey(&mut restoration, &context, setting)).await;
        context.reads.close().await.iter().chain(&surveyed?).for_each(|warning| terminal::warn(warning));
        if !self.dry_run {
            self.prepare_site().await?;
            restoration.look().await?;
        }
        let pushed = self.pushed()?;
        let scene = &mut restoration.scene;
        scene.written.retain(|id, _| !pushed.contains(id));
        let pushed_since = Vec::from_iter(pushed.into_iter().filter(|id| scene.saved.remove(id).is_some()));
        let mut findings = restoration.conclude(&context, !self.dry_run).await?;
        for id in pushed_since {
            findings.insert(id, Finding::new(Change::Moved, Action::Skip).saying("It was pushed to a cluster."));
        }
        Ok(findings)
    }

    /// Returns warnings.
    async fn survey(
        &self,
        restoration: &mut Restoration<'_>,
        context: &Context,
        setting: Setting,
    ) -> anyhow::Result<Vec<String>> {
        let stack = self.stack(context).await.map_err(|errors| {
            report_errors(&errors);
            anyhow!("the files have mistakes, so nothing was restored")
        })?;
        let scene = &mut restoration.scene;
        scene.is_cluster = matches!(self.site, Site::Cluster(_));
        if let (Site::Cluster(access), Source::Cluster { identity, .. }) = (&self.site, &self.backup.source) {
            let has_survivor = scene.saved.keys().any(|id| scene.was_made(id));
            scene.is_intact = has_survivor && identity.is_some() && access.identity().await == *identity;
        }
        // `--prune` would delete the object of a local record that has no manifest, in whichever namespace.
        if setting != Setting::Local || self.root.paths.is_empty() {
            let written = stack.objects.keys().filter(|id| id.has_record());
            scene.covered = Some(written.map(|id| id.namespace.clone()).collect());
        }
        let known =
            BTreeSet::from_iter(scene.saved.keys().chain(scene.live.keys()).chain(stack.objects.keys()).cloned());
        for wanted in &self.force {
            let (namespace, name) = match wanted.split_once('/') {
                Some((namespace, name)) if name.contains('/') => (Some(namespace), name),
                _ => (None, wanted.as_str()),
            };
            let found = state::pick(known.iter().cloned().collect(), name, namespace)?;
            scene.forced.insert(found.with_context(|| format!("--force: the backup has no record of {wanted:?}"))?);
        }
        restoration.survey(context, stack, &self.common.fetcher(setting)?).await
    }

    async fn stack(&self, context: &Context) -> Result<Stack, Vec<SourceError>> {
        let (root, engine) = (&self.root, &context.engine);
        if root.paths.is_empty() {
            return Ok(Stack::default());
        }
        if matches!(self.site, Site::Folder(..)) && load::terraform::is_named(&root.paths) {
            let mut expander = Expander::new(&root.load(engine, None).await?, context.clone(), Purpose::Run, None);
            expander.remote_states = &root.remote_states;
            return Stack::new(expander.lower().await?.objects);
        }
        let mut stack = Stack::new(load::load(&root.paths, &self.common.state, &terminal::warn)?)?;
        match (&self.site, &self.backup.source) {
            (Site::Cluster(access), _) => {
                stack = preview::place(stack, self.namespace.as_ref().unwrap_or(&access.default_namespace))?;
            }
            (Site::Folder(store, _), source) => {
                converted_secrets::supply(&mut stack, store)?;
                if let Source::Folder { converted, .. } = source {
                    converted_secrets::supply_from_backup(&mut stack, converted)?;
                }
            }
        }
        if !self.skip_cloud {
            load::settle_unquoted(&mut stack, engine).await?;
        }
        Ok(stack)
    }

    /// The resources whose records a state folder has given away, now or by the backup.
    fn pushed(&self) -> anyhow::Result<BTreeSet<ObjectRef>> {
        let (Site::Folder(store, _), Source::Folder { pushed, .. }) = (&self.site, &self.backup.source) else {
            return Ok(BTreeSet::new());
        };
        let all = store.given_away()?.into_iter().chain(pushed.iter().map(|(id, _)| id.clone()));
        Ok(all.filter(|id| !store.has(id)).collect())
    }

    /// Brings back what is lacking besides the records.
    async fn prepare_site(&self) -> anyhow::Result<()> {
        match (&self.site, &self.backup.source) {
            (Site::Cluster(access), Source::Cluster { digest_key, .. }) => {
                let namespace = access.records().namespace();
                let key = hex::decode(digest_key).ok().context("the backup is damaged")?;
                access
                    .reinstate(&key)
                    .await
                    .with_context(|| format!("cannot keep records in the namespace {namespace}"))
            }
            (Site::Folder(store, _), Source::Folder { converted, pushed, .. }) => {
                store.reinstate(converted, pushed).context("cannot write to the state folder")
            }
            _ => Ok(()),
        }
    }

    fn report(&self, findings: &BTreeMap<ObjectRef, Finding>) -> anyhow::Result<ExitCode> {
        let open = findings.values().filter(|finding| finding.needs_person).count();
        if self.common.output == Format::Json {
            let item = |(id, finding): (&ObjectRef, &Finding)| {
                let Finding { change, action, needs_person, message, remote_id, .. } = finding;
                let mut item = render::item(id, &Status::default());
                item["restore"] = json!({"change": change, "action": action, "needsPerson": needs_person, "message": message, "id": remote_id});
                item
            };
            let mut list = terminal::list(findings.iter().map(item).collect());
            (list["time"], list["dryRun"]) = (self.backup.time.as_str().into(), self.dry_run.into());
            terminal::print_json(&list)?;
        } else {
            let count = |action| findings.values().filter(|finding| finding.action == action).count();
            let [restored, held, kept, skipped] =
                [Action::Restore, Action::Hold, Action::Keep, Action::Skip].map(count);
            let summary = match self.dry_run {
                true => format!(
                    "Nothing was written. {restored} to restore, {held} to hold, {kept} to keep, {skipped} to skip."
                ),
                false => format!("{restored} restored, {held} held, {kept} kept, {skipped} skipped."),
            };
            let summary = if open == 0 { summary } else { format!("{summary} For a person to settle: {open}.") };
            let lines = String::from_iter(findings.iter().filter_map(|(id, finding)| self.paragraph(id, finding)));
            let heading = harmless(&format!("The backup is from {}.", self.backup.time));
            terminal::print(&format!(
                "{heading}\n\n{lines}{}{}\n",
                if lines.is_empty() { "" } else { "\n" },
                paint(BOLD, &summary)
            ))?;
        }
        Ok(if open == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn paragraph(&self, id: &ObjectRef, finding: &Finding) -> Option<String> {
        let change = match finding.change {
            Change::None if finding.action == Action::Keep => return None,
            Change::None | Change::Unknown => "",
            Change::Created => "created since; ",
            Change::Replaced => "replaced since; ",
            Change::Deleted => "deleted since; ",
            Change::Moved => "moved since; ",
        };
        let action = match (finding.action, self.dry_run) {
            (Action::Restore, true) => "to restore",
            (Action::Restore, false) => "restored",
            (Action::Hold, true) => "to hold",
            (Action::Hold, false) => "held",
            (Action::Keep, _) => "keeps its present record",
            (Action::Skip, _) => "not restored",
        };
        let line = format!("{}: {change}{action}", render::title(id));
        let line = paint(if finding.needs_person { YELLOW } else { GREEN }, &line);
        let message = String::from_iter(finding.message.lines().map(|line| format!("  {}\n", harmless(line))));
        Some(format!("{line}\n{message}"))
    }
}
