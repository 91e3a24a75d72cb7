//! `import --all` and `import --ids`: a manifest for each object that nothing manages yet.

use std::{collections::HashSet, process::ExitCode};

use anyhow::Context as _;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value as Json, json};

use super::{
    context::Context,
    filter::Filters,
    ids::Ids,
    known::Known,
    links::{Links, Party},
    subject::{Subject, document, report},
    titles::{self, Wish},
};
use crate::{
    compat::diff::counted,
    engine::Listing,
    schema::Block,
    status::{ConditionType, Problem, ProblemReason, Status},
    ui::{progress::Progress, render, terminal},
    value::Value,
};

pub const PARALLELISM: usize = 10;

/// An object to look for.
struct Lead {
    /// For messages. It does not quote the ID, which may be a secret.
    label: String,
    import: Json,
}

struct Bulk<'a> {
    context: &'a Context<'a>,
    progress: Progress,
    filters: Filters,
    managed: usize,
    filtered: usize,
    failed: usize,
    unmatched: usize,
    /// The provider's list has errors.
    is_partial: bool,
}

pub async fn run<'a>(context: &'a Context<'a>, ids: Option<Ids>) -> anyhow::Result<ExitCode> {
    let arguments = match ids {
        Some(_) => Block::default(),
        None => context.schemas.list(&context.schema.type_name)?.map(|list| list.block).with_context(|| {
            format!("the provider cannot list {}: put the import IDs in a file, and give --ids FILE", context.id.kind)
        })?,
    };
    let filters = Filters::sort(&context.options.filters, &arguments, &context.schema.state.block)?;
    let (progress, managed, filtered, failed, unmatched, is_partial) = Default::default();
    let mut bulk = Bulk { context, progress, filters, managed, filtered, failed, unmatched, is_partial };
    let known = Known::read(context, &bulk.progress).await?;
    let leads = match ids {
        Some(ids) => {
            Vec::from_iter(ids.iter().map(|(at, id)| Lead { label: at.to_string(), import: json!({"id": id}) }))
        }
        None => bulk.list().await,
    };
    let mut subjects = bulk.choose(leads, &known).await;
    let wish = |it: &Subject| Wish::of(&it.view, it.public_id().as_deref(), &it.id.kind);
    let names = titles::assign(&Vec::from_iter(subjects.iter().map(wish)), known.names);
    subjects.iter_mut().zip(names).for_each(|(subject, name)| subject.id.name = name);
    subjects.sort_by(|a, b| a.id.cmp(&b.id));
    let manifests = bulk.write(&subjects, known.links).await?;
    if context.json {
        terminal::print_list(manifests)?;
    } else {
        // Each begins with its separator, so that a later run can be appended.
        let documents = manifests.iter().map(|manifest| anyhow::Ok(format!("---\n{}", document(manifest)?)));
        terminal::print(&documents.collect::<anyhow::Result<String>>()?)?;
    }
    Ok(bulk.conclude(subjects.len()))
}

impl<'a> Bulk<'a> {
    async fn list(&mut self) -> Vec<Lead> {
        let Context { engine, id, .. } = self.context;
        let (request, arguments) = (self.context.request(self.context.manifest(id).into()), &self.filters.arguments);
        let (doing, arguments) = (format!("Listing {}", id.kind), Value::from(arguments));
        let listing = self.progress.during(&doing, engine.list(request, &arguments, "--filter")).await;
        let Listing { identities, problems } =
            listing.unwrap_or_else(|problems| Listing { identities: Vec::new(), problems });
        self.is_partial = problems.iter().any(Problem::is_error);
        problems.iter().for_each(|problem| tell(&doing, problem));
        let lead = |(number, identity): (usize, Value)| {
            let parts = identity.entries().into_iter().flatten().filter(|(_, part)| !part.is_null());
            let parts = parts.map(|(key, part)| (key.clone(), part.reveal())).filter(|(_, part)| *part != "");
            Lead { label: format!("object {number} of the list"), import: json!({"fields": Json::from_iter(parts)}) }
        };
        (1..).zip(identities).map(lead).collect()
    }

    /// Reads the objects, and keeps those that are wanted and free.
    async fn choose(&mut self, leads: Vec<Lead>, known: &Known<'_>) -> Vec<Subject<'a>> {
        if leads.is_empty() {
            return Vec::new();
        }
        let (context, doing) = (self.context, format!("Reading {}", counted(leads.len(), "object")));
        let found = self.progress.counting(&doing, leads.len(), async |bar| {
            let finds =
                stream::iter(&leads).map(|lead| Subject::find(context, context.id.clone(), lead.import.clone()));
            finds.buffered(PARALLELISM).inspect(|_| bar.inc(1)).collect::<Vec<_>>().await
        });
        let (found, mut seen, mut chosen) = (found.await, HashSet::new(), Vec::new());
        for (Lead { label, .. }, found) in leads.iter().zip(found) {
            match found {
                Err(status) => self.note_unread(label, &status),
                Ok(subject) if !self.filters.admit(&subject.view) => self.filtered += 1,
                Ok(subject) if subject.claims.iter().any(|claim| seen.contains(claim)) => {
                    terminal::note(&format!("{label}: skipped, because it names an earlier object again"));
                }
                Ok(subject) => {
                    seen.extend(subject.claims.clone());
                    let Some(owner) = known.owner(&subject.claims) else {
                        chosen.push(subject);
                        continue;
                    };
                    self.managed += 1;
                    let name = subject.view.public()["id"].as_str().unwrap_or(label).to_owned();
                    terminal::note(&format!("{name}: skipped, because {} manages it", render::title(&owner)));
                }
            }
        }
        chosen
    }

    fn note_unread(&mut self, label: &str, status: &Status) {
        // Some lists have an item for each parent, whether or not it has the object.
        if self.context.options.all && status.errors().any(|problem| problem.reason == ProblemReason::NotFound) {
            return terminal::note(&format!("{label}: skipped, because it does not exist"));
        }
        self.failed += 1;
        status.errors().for_each(|problem| tell(label, problem));
        if let (None, Some(synced)) = (status.errors().next(), status.condition(ConditionType::Synced)) {
            terminal::error(&format!("{label}: {}", synced.message));
        }
    }

    async fn write(&mut self, subjects: &[Subject<'_>], mut links: Links) -> anyhow::Result<Vec<Json>> {
        if subjects.is_empty() {
            return Ok(Vec::new());
        }
        let (schema, config) = (&*self.context.schema, &self.context.config());
        let views = Vec::from_iter(subjects.iter().map(|subject| subject.view.public()));
        let parties = subjects.iter().zip(&views);
        let parties =
            Vec::from_iter(parties.map(|(it, view)| Party { id: &it.id, schema, config, view, is_observer: false }));
        parties.iter().for_each(|party| links.offer(party));

        let doing = format!("Writing {}", counted(subjects.len(), "manifest"));
        let drafts = self.progress.counting(&doing, subjects.len(), async |bar| {
            let searches = stream::iter(subjects.iter().zip(&parties))
                .map(|(subject, party)| subject.search(links.fields(party).map(|field| vec![field]).collect()));
            searches.buffered(PARALLELISM).inspect(|_| bar.inc(1)).try_collect::<Vec<_>>().await
        });
        let (drafts, mut manifests) = (drafts.await?, Vec::new());
        for ((subject, party), best) in subjects.iter().zip(&parties).zip(drafts) {
            let mut manifest = subject.written(&best.draft);
            links.rewrite(party, &mut manifest["spec"]);
            if !best.matches() {
                // Among hundreds it would be overlooked, and applied.
                manifest["spec"]["lifecycle"] = json!({"mode": "Approve"});
                self.unmatched += 1;
                report(&subject.id, best.status);
                terminal::error(&format!(
                    "{}: no manifest matches the object; the closest has mode Approve",
                    subject.id
                ));
            }
            manifests.push(manifest);
        }
        Ok(manifests)
    }

    fn conclude(&self, printed: usize) -> ExitCode {
        let others = [
            (self.unmatched, "not matching"),
            (self.managed, "already managed"),
            (self.filtered, "filtered out"),
            (self.failed, "not read"),
        ];
        let others = others.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {count} {what}"));
        let partial = if self.is_partial { " The list is not complete." } else { "" };
        self.progress.say(&format!("{} printed{}.{partial}", counted(printed, "manifest"), String::from_iter(others)));
        if self.is_partial || self.failed + self.unmatched > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }
}

fn tell(label: &str, problem: &Problem) {
    let text = format!("{label}: {} {}", problem.with_field(), problem.further_hint().unwrap_or_default());
    if problem.is_error() { terminal::error(text.trim_end()) } else { terminal::warn(text.trim_end()) }
}
