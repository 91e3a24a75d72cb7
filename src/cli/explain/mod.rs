//! `tfbridge explain`.

mod module;
mod page;
mod text;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;

use self::{
    module::ModulePage,
    page::{Class, Import, Overview, Page},
};
use super::{Common, Format, offers};
use crate::{
    cli::setting::Setting,
    engine::Engine,
    install::Binary,
    manifest::ProviderSpec,
    plugin::Schemas,
    schema::{Block, names},
    ui::terminal,
};

const DATA: &str = "data";
const EPHEMERAL: &str = "ephemeral";
/// Paths are often copied from a manifest or a status, with one of these before them.
const FIELD_PREFIXES: [&[&str]; 4] =
    [&["spec", "forProvider"], &["status", "atProvider"], &["forProvider"], &["atProvider"]];

#[derive(Args)]
pub struct Explain {
    /// Such as aws, aws.S3Bucket, aws.S3Bucket.versioning, aws_s3_bucket, aws.ProviderConfig or data.aws_ami
    #[arg(value_name = "PROVIDER[.KIND[.FIELD]...]")]
    subject: String,
    /// Describe the kind of a Module in these files. The subject is then such as Network or Network.variables.cidr. Repeatable
    #[arg(short, long = "file", value_name = "PATH", conflicts_with_all = ["version", "source"])]
    files: Vec<PathBuf>,
    /// Show the fields inside fields too
    #[arg(long)]
    recursive: bool,
    /// The provider's version, or a constraint [default: the locked one, else the newest]
    #[arg(long, value_name = "VERSION")]
    version: Option<String>,
    /// The binary as [HOST/]NAMESPACE/NAME, where the provider's name does not find it
    #[arg(long, value_name = "SOURCE")]
    source: Option<String>,
}

struct Subject<'a> {
    provider: &'a str,
    /// `data` or `ephemeral`, where the subject says so.
    mode: Option<&'a str>,
    /// A kind or a type, then fields.
    path: Vec<&'a str>,
}

impl<'a> Subject<'a> {
    fn parse(text: &'a str) -> Result<Self> {
        let words: Vec<&str> = text.split('.').collect();
        let prefix = |type_name: &'a str| type_name.split('_').next().unwrap_or(type_name);
        let (provider, mode, path) = match words.as_slice() {
            [mode @ (DATA | EPHEMERAL), type_name, ..] => (prefix(type_name), Some(*mode), &words[1..]),
            [type_name, ..] if type_name.contains('_') => (prefix(type_name), None, &words[..]),
            [provider, mode @ (DATA | EPHEMERAL), path @ ..] => (*provider, Some(*mode), path),
            _ => (words[0], None, &words[1..]),
        };
        ensure!(
            names::is_label(provider) && !path.contains(&""),
            "expected a provider and a kind, such as aws.S3Bucket, or a type, such as aws_s3_bucket. The kind of a Module takes --file"
        );
        Ok(Self { provider, mode, path: path.to_vec() })
    }
}

impl Explain {
    pub async fn run(self, common: &Common) -> Result<ExitCode> {
        let engine = common.engine(Setting::Local)?;
        let explained = match self.files.is_empty() {
            true => self.explain(&engine, common.output == Format::Json).await,
            false => self.explain_module(&engine, common).await,
        };
        engine.shutdown().await;
        explained.map(|()| ExitCode::SUCCESS).map_err(|error| anyhow!(terminal::harmless(&format!("{error:#}"))))
    }

    async fn explain_module(&self, engine: &Engine, common: &Common) -> Result<()> {
        let words = Vec::from_iter(self.subject.split('.'));
        let words = words.strip_prefix(&["modules"]).filter(|rest| !rest.is_empty()).unwrap_or(&words);
        let offers = offers::read(&self.files, Some(words[0]), common, engine).await?;
        let page = ModulePage::new(&offers[0], &words[1..], self.recursive)?;
        print(common.output == Format::Json, &page, text::module)
    }

    async fn explain(&self, engine: &Engine, json: bool) -> Result<()> {
        let subject = Subject::parse(&self.subject)?;
        let spec = ProviderSpec { source: self.source.clone(), version: self.version.clone(), ..Default::default() };
        let (binary, schemas) = engine.provider(subject.provider, &spec).await.map_err(|problem| {
            let installed = engine.providers().installed();
            let near = names::nearest(subject.provider, installed.iter().map(|binary| binary.name.as_str()));
            anyhow!("{}{}", problem.message, suggestion(near.filter(|near| *near != subject.provider)))
        })?;
        let Some((name, fields)) = subject.path.split_first() else {
            let overview = Overview::new(&binary, &schemas);
            return print(json, &overview, text::overview);
        };
        let (mut page, block) = open(&subject, name, &binary, &schemas, engine)?;
        let fields = FIELD_PREFIXES.iter().find_map(|prefix| fields.strip_prefix(*prefix)).unwrap_or(fields);
        page.describe(&block, fields, self.recursive)?;
        print(json, &page, text::page)
    }
}

fn print<T: serde::Serialize>(json: bool, shown: &T, text: fn(&T) -> String) -> Result<()> {
    Ok(if json { terminal::print_json(&serde_json::to_value(shown)?) } else { terminal::print(&text(shown)) }?)
}

/// The head of the page for a kind, a type or a data source, and its fields.
fn open(subject: &Subject, name: &str, binary: &Binary, schemas: &Schemas, engine: &Engine) -> Result<(Page, Block)> {
    let api_version = Some(names::api_version(subject.provider));
    if subject.mode.is_none() && [names::PROVIDER_CONFIG, names::CLUSTER_PROVIDER_CONFIG].contains(&name) {
        let page = Page { api_version, kind: Some(name.to_owned()), ..Page::new(binary, Class::ProviderConfig) };
        return Ok((page, schemas.provider()?.block.clone()));
    }
    let kind = schemas.kinds().iter().find(|it| it.kind == name || it.type_name == name);
    if subject.mode.is_none()
        && let Some(kind) = kind
    {
        let schema = schemas.read_resource(&kind.type_name)?.context("the type has no schema")?;
        let table = engine.providers().import_formats().map_err(|problem| anyhow!(problem.message))?;
        let (import, type_name) = (Some(Import::new(&schema, &table)), Some(schema.type_name));
        let head = Page::new(binary, Class::Resource);
        return Ok((
            Page { api_version, kind: Some(kind.kind.clone()), type_name, import, ..head },
            schema.state.block,
        ));
    }
    let (class, schema) = match (subject.mode, schemas.data_source(name)?) {
        (Some(EPHEMERAL), _) | (None, None) => (Class::EphemeralResource, schemas.ephemeral(name)?),
        (_, schema) => (Class::DataSource, schema),
    };
    let schema = schema.ok_or_else(|| unknown(subject, name, binary, schemas))?;
    Ok((Page { type_name: Some(name.to_owned()), ..Page::new(binary, class) }, schema.block.clone()))
}

fn unknown(subject: &Subject, name: &str, binary: &Binary, schemas: &Schemas) -> anyhow::Error {
    let kinds = schemas.kinds().iter().flat_map(|it| [it.kind.as_str(), it.type_name.as_str()]);
    let kinds = kinds.chain([names::PROVIDER_CONFIG, names::CLUSTER_PROVIDER_CONFIG]);
    let (what, known): (_, Vec<_>) = match subject.mode {
        Some(EPHEMERAL) => ("ephemeral resource", schemas.ephemeral_names().collect()),
        Some(_) => ("data source", schemas.data_source_names().collect()),
        None => ("kind or type", kinds.chain(schemas.data_source_names()).collect()),
    };
    let advice = match names::nearest(name, known) {
        None => format!("; `tfbridge explain {}` lists them", subject.provider),
        near => suggestion(near),
    };
    anyhow!("provider {binary} has no {what} {name:?}{advice}")
}

fn suggestion(near: Option<&str>) -> String {
    near.map(|near| format!("; did you mean {near}?")).unwrap_or_default()
}
