//! `convert --as-module`: a root module as a Module, its provider configs and one instance.
//!
//! The root is expanded twice: as Terraform runs it, which gives the provider configs and tells what it reads, and then
//! as the instance, which shows that nothing is missing and gives the records.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use heck::ToUpperCamelCase;
use serde_json::{Value as Json, json};

use super::{
    files,
    run::{Conversion, Converted},
};
use crate::{
    install::modules::Fetcher,
    manifest::{
        Class, ObjectRef,
        stack::{Object, Stack},
    },
    runner::{
        Context,
        expand::Expander,
        instance::{
            catalogue::Catalogue,
            offer::Offer,
            take_over::{TakenOver, take_over},
        },
        load,
    },
    schema::names,
    source::{Lines, Location, Origin, SourceError, SourceFile},
    terraform::{BUILT_IN, Configuration, Lowered, Purpose, Sight},
    ui::terminal,
    value::{Path, Value},
};

const SECRET_INPUT: &str = "secrets";
/// A shorter secret may be an ordinary word of the files: between quotes, or anywhere.
const MIN_QUOTED: usize = 8;
const MIN_UNQUOTED: usize = 16;

type Result<T> = std::result::Result<T, Vec<SourceError>>;

pub struct AsModule {
    /// Of the Module and of the instance.
    pub name: String,
    pub namespace: Option<String>,
    pub fetcher: Fetcher,
}

pub async fn read(conversion: &Conversion, wanted: &AsModule, context: Context) -> Result<Converted> {
    let configuration = conversion.root.load(&context.engine, None).await?;
    configuration.check_portable()?;
    let state = conversion.from_state.as_deref().map(load::state::read).transpose()?;
    let mut expander = Expander::new(&configuration, context.clone(), Purpose::Convert, state);
    expander.facts.is_for_module = true;
    let (plain, state) = (expander.lower().await?, expander.state.take());
    plain.warnings.iter().for_each(|warning| terminal::warn(warning));
    check_sights(&plain, &conversion.root.workspace)?;
    if state.is_none() && !plain.placements.is_empty() {
        terminal::warn(
            "the instance will not take over the records that these files have in the state folder\n  \
            To move them: tfbridge state export | tfbridge convert ... --from-state - --state NEW_FOLDER",
        );
    }

    // A record belongs to one namespace, so kubectl must not choose another.
    let namespace = wanted.namespace.as_deref().or(state.as_ref().map(|_| "")).unwrap_or_default();
    let id = ObjectRef::new(names::MODULES_GROUP, &wanted.name.to_upper_camel_case(), namespace, &wanted.name);
    let (instance, secret) = instance(&id, &configuration, &plain);
    let files = files::gather(&configuration, &plain.sights, &secret)?;
    check_no_secret(&files, &plain, &instance)?;
    let module = ObjectRef::new(names::GROUP, names::MODULE, "", &wanted.name);
    let mut objects = [providers(&plain)?, vec![object(module, json!({"spec": {"files": files}}))], instance].concat();
    if wanted.namespace.is_some() || state.is_some() {
        for object in objects.iter_mut().filter(|object| !object.id.namespace.is_empty()) {
            object.id.namespace.clone_from(&id.namespace);
            Arc::make_mut(&mut object.manifest)["metadata"]["namespace"] = id.namespace.as_str().into();
        }
    }

    let mut stack = Stack::new(objects.clone())?;
    let (catalogue, errors) = Catalogue::read(&mut stack, &context.engine, Some(&wanted.fetcher)).await;
    let Some(offer) = catalogue.offers().next() else { return Err(errors) };
    if state.is_some() {
        check_packages(&configuration, offer)?;
    }
    check_offer(offer)?;
    let manifest = Arc::new(stack.objects[&id].parse());
    let taken = take_over(context, &stack, offer, manifest, state.clone())
        .await
        .map_err(|stop| Vec::from_iter(stop.into_problems().iter().map(|it| Location::named(&id).error(&it.message))));
    let TakenOver { lowered, records } = taken?;
    Ok(Converted { objects, lowered, taken_over: state.map(|state| (state, records)) })
}

fn object(id: ObjectRef, mut manifest: Json) -> Object {
    (manifest["apiVersion"], manifest["kind"]) = (id.api_version().into(), id.kind.as_str().into());
    manifest["metadata"] = json!({"name": id.name});
    let origin = Arc::new(Origin { file: "--as-module".into(), lines: Lines::default() });
    Object { id, manifest: Arc::new(manifest), origin, compiled: None }
}

fn check_sights(plain: &Lowered, workspace: &str) -> Result<()> {
    for sight in &plain.sights {
        match sight {
            Sight::Workspace if workspace != crate::cli::DEFAULT_WORKSPACE => {
                let complaint = format!(
                    "in a Module it is \"default\" and not {workspace:?}, so objects would change. Use a variable instead"
                );
                return Err(vec![Location::named("terraform.workspace").error(complaint)]);
            }
            Sight::Place(what) => {
                terminal::warn(&format!("{what} gives another path in a Module, so a field that holds it will change"));
            }
            _ => {}
        }
    }
    Ok(())
}

/// The Providers, their configs and the Secrets of those. The Module itself switches its types on.
fn providers(plain: &Lowered) -> Result<Vec<Object>> {
    let of_class = |class| plain.objects.iter().filter(move |object| object.id.class() == class);
    let (mut read, mut types, mut errors) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    for config in of_class(Class::ProviderConfig) {
        let manifest = config.parse();
        types.extend(manifest.spec.inputs.values().filter_map(|input| Some(input.query()?.type_name.clone())));
        read.extend(manifest.direct_needs());
        if let Some(source) = manifest.direct_needs().iter().find(|need| need.has_record()) {
            let source = plain.objects.iter().find(|it| it.id == *source).and_then(super::records::address_of);
            errors.push(config.origin.location("").error(format!(
                "this provider block reads {}, and an instance needs its provider configs before it has children. \
                Split the root in two, or convert it without --as-module",
                source.map_or("a resource".to_owned(), |address| address.to_string())
            )));
        }
    }
    let is_needed = |it: &&Object| {
        it.manifest["spec"]["source"] != BUILT_IN
            || of_class(Class::ProviderConfig).any(|config| config.id.provider_name() == Some(&it.id.name))
    };
    let providers = of_class(Class::Provider).filter(is_needed).cloned().map(|mut provider| {
        if let Some(spec) = Arc::make_mut(&mut provider.manifest)["spec"].as_object_mut() {
            spec.retain(|_, value| {
                let Some(listed) = value.as_array_mut() else { return true };
                listed.retain(|name| name.as_str().is_some_and(|name| types.contains(name)));
                !listed.is_empty()
            });
            spec.remove("resources");
        }
        provider
    });
    let secrets = of_class(Class::Secret).filter(|secret| read.contains(&secret.id));
    let all = providers.chain(of_class(Class::ProviderConfig).chain(secrets).cloned());
    if errors.is_empty() { Ok(all.collect()) } else { Err(errors) }
}

/// The values of the Secrets among these.
fn secret_texts(objects: &[Object]) -> impl Iterator<Item = (&Object, &str)> {
    objects.iter().filter(|object| object.id.class() == Class::Secret).flat_map(|secret| {
        let values = secret.manifest["stringData"].as_object().into_iter().flatten();
        values.filter_map(move |(_, text)| Some((secret, text.as_str()?)))
    })
}

/// With its Secret, and the names of the variables that come from there.
fn instance(id: &ObjectRef, configuration: &Configuration, plain: &Lowered) -> (Vec<Object>, BTreeSet<String>) {
    let hidden = BTreeSet::from_iter(secret_texts(&plain.objects).map(|(_, text)| text).filter(|it| !it.is_empty()));
    let (mut spec, mut data) = (json!({}), serde_json::Map::new());
    for (name, variable, value) in configuration.variables() {
        let json = value.reveal();
        let is_default = variable.default.as_ref().is_some_and(|default| default.reveal() == json);
        // A password is often not declared as sensitive, but the field that it goes to is.
        let is_hidden = || value.any(&|part| part.as_str().is_some_and(|text| hidden.contains(text)));
        let is_declared = variable.is_sensitive || variable.is_ephemeral;
        if !value.is_null() && (!is_default || !value.is_blank()) && (is_declared || is_hidden()) {
            let key = format!("{SECRET_INPUT}.{name}");
            let (expression, text) = json
                .as_str()
                .map_or_else(|| (format!("jsondecode({key})"), json.to_string()), |it| (key.clone(), it.into()));
            spec["expressions"][Path::default().child(name).to_string()] = expression.into();
            data.insert(name.clone(), text.into());
        } else if !is_default {
            spec["variables"][name] = json;
        }
    }
    let names = data.keys().cloned().collect();
    let secret = (!data.is_empty()).then(|| {
        let secret = ObjectRef::new("", "Secret", &id.namespace, &format!("{}-variables", id.name));
        spec["inputs"][SECRET_INPUT] = json!({"secret": {"name": secret.name}});
        object(secret, json!({"stringData": data}))
    });
    (secret.into_iter().chain([object(id.clone(), json!({"spec": spec}))]).collect(), names)
}

/// The files are printed, and whoever may read Modules reads them.
fn check_no_secret(files: &BTreeMap<String, String>, plain: &Lowered, instance: &[Object]) -> Result<()> {
    let configs = plain.objects.iter().filter(|object| object.id.is_config());
    // A login's password is often also the name of something else.
    let of_configs = BTreeSet::from_iter(configs.flat_map(|config| config.parse().direct_needs()));
    let mut needles = BTreeSet::new();
    for (secret, text) in secret_texts(&plain.objects).chain(secret_texts(instance)) {
        let text = text.trim();
        needles.extend((text.len() >= MIN_UNQUOTED).then(|| text.to_owned()));
        needles.extend((text.len() >= MIN_QUOTED && !of_configs.contains(&secret.id)).then(|| json!(text).to_string()));
    }
    let is_whole = |file: &str| {
        secret_texts(&plain.objects).any(|(_, text)| !text.trim().is_empty() && text.trim() == file.trim())
    };
    let mut errors = Vec::new();
    for (name, text) in files {
        let offsets = needles.iter().filter_map(|needle| text.find(needle)).chain(is_whole(text).then_some(0));
        // The lines are those of the Module's file, so the block is named instead.
        for block in BTreeSet::from_iter(offsets.map(|offset| block_before(&text[..offset]))) {
            let complaint = "holds a secret value, which the Module would show. Pass it in a sensitive variable";
            let location = Location { file: SourceFile::named(name.as_str()), line: None };
            errors.push(
                location.error(format!("{} {complaint}", block.filter(|_| name.ends_with(".tf")).unwrap_or("it"))),
            );
        }
    }
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

/// The head of the last block that begins in this text.
fn block_before(text: &str) -> Option<&str> {
    let is_head =
        |line: &&str| ["resource ", "data ", "module ", "variable ", "locals "].iter().any(|it| line.starts_with(it));
    Some(text.lines().rfind(is_head)?.split('{').next()?.trim())
}

/// A Module resolves a loose version or a branch anew, and other code would change the objects.
fn check_packages(installed: &Configuration, offer: &Offer) -> Result<()> {
    let errors = Vec::from_iter(installed.calls_unlike(&offer.configuration).into_iter().map(|(call, location)| {
        location.error(format!(
            "module.{call}: the Module would fetch other code than is installed here. Give the call the exact version \
            or commit that Terraform used, or run `tofu init -upgrade` and apply first"
        ))
    }));
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

fn check_offer(offer: &Offer) -> Result<()> {
    let shows = |default: &Option<Value>| default.as_ref().is_some_and(|it| !it.is_null() && !it.is_blank());
    let shown = offer.interface.variables.iter().filter(|(_, it)| it.is_sensitive && shows(&it.default));
    let errors = Vec::from_iter(shown.map(|(name, _)| {
        Location::named(format!("var.{name}")).error("is sensitive, and the Module would show its default. Remove that")
    }));
    for pin in offer.revision.pins().iter().filter(|pin| !pin.source.is_empty()) {
        let is_loose =
            |version: &&String| pin.constraint.as_deref().map(|it| it.trim_start_matches(['=', ' '])) != Some(version);
        let advice = pin.version.as_ref().filter(is_loose).map(|version| {
            format!(". It takes the newest allowed version, now {version}, so give the call the exact one that Terraform used")
        });
        terminal::note(&format!(
            "a cluster fetches {} itself, if --allow-module names it{}",
            pin.source,
            advice.unwrap_or_default()
        ));
    }
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}
