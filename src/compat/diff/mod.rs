//! `compat diff`: what a change of a provider's version does to manifests.
//!
//! `subjects` compares the two binaries by their `fields`, and `imports` by probing. Given a `scene`, the `rehearsal`
//! plans its objects with both, and the two statuses of each give its `verdict`.

mod cases;
mod exposure;
mod fields;
mod finding;
mod imports;
mod instances;
mod rehearsal;
mod report;
mod scene;
mod subjects;
mod successor;
mod verdict;

pub use self::cases::counted;
use anyhow::{Result, ensure};
use futures::future::OptionFuture;
pub use scene::Sources;

use self::{
    finding::Subject,
    rehearsal::Runner,
    scene::Scene,
    subjects::{Release, Upgrade},
};
use super::report::Report;
use crate::{engine::Engine, plugin::Plugins, runner::load::terraform::Pin, schema::names, ui::progress::Progress};

pub struct DiffOptions {
    pub name: String,
    /// Versions or constraints.
    pub old: String,
    pub new: String,
    /// Overrides the Provider's.
    pub source: Option<String>,
    pub patterns: Vec<String>,
    /// Without any, only schemas are compared.
    pub objects: Option<Sources>,
    pub parallelism: usize,
}

pub async fn diff(options: DiffOptions, engine: &Engine, plugins: &Plugins) -> Result<Report> {
    let DiffOptions { name, old, new, source, patterns, objects, parallelism } = options;
    ensure!(names::is_label(&name), "{name:?} cannot be the name of a Provider; a source goes in --source");
    // An empty constraint allows any version, so an unset variable would compare the newest with itself.
    ensure!(!old.trim().is_empty() && !new.trim().is_empty(), "a version is empty");
    let progress = &Progress::default();
    let pins = [&old, &new].map(|version| Pin { name: &name, source: source.as_deref(), version });
    let scene = OptionFuture::from(objects.as_ref().map(|it| Scene::read(it, pins, engine))).await.transpose()?;
    let mut spec = scene.as_ref().map(|scene| scene.provider_spec(&name)).transpose()?.unwrap_or_default();
    spec.source = source.or(spec.source);
    let source = spec.source.as_deref().unwrap_or(&name);
    let releases = async { tokio::try_join!(release(plugins, source, &old), release(plugins, source, &new)) };
    let (old, new) = progress.during("Reading the schemas", releases).await?;
    let upgrade = Upgrade { name, old, new, patterns };
    upgrade.check_patterns()?;
    let runner = Runner { engine, progress, parallelism, spec };
    let rehearsal = OptionFuture::from(scene.map(|scene| runner.rehearse(scene, &upgrade))).await.transpose()?;
    let mut subjects = tokio::task::block_in_place(|| upgrade.subjects());
    // Probing takes time, and a rehearsal is about the kinds in use.
    let matters = |it: &&mut Subject| it.is_kept_kind() && rehearsal.as_ref().is_none_or(|found| found.uses(it));
    let caveats = imports::add(subjects.iter_mut().filter(matters).collect(), &upgrade, plugins, progress).await?;
    Ok(report::report(&upgrade, &subjects, rehearsal.as_ref(), caveats))
}

async fn release(plugins: &Plugins, source: &str, version: &str) -> Result<Release> {
    let binary = plugins.supply.binary(source, Some(version)).await?;
    Ok(Release { schemas: plugins.host.sealed_schemas(&binary).await?, binary })
}
