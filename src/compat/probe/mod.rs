//! Learns how a provider's types are imported, with no credentials and no network.
//!
//! A sealed process gets dummy `settings`. A `sweep` then puts the `question` of each type to it.

mod question;
mod settings;
mod sweep;

use std::{collections::BTreeMap, sync::Arc};

use anyhow::anyhow;

use self::{question::Answer, sweep::Bench};
use crate::{
    import_id::{Format, Table},
    install::Binary,
    plugin::{Plugins, Providers},
    plugin::{Schemas, process::seal},
    ui::progress::Progress,
};
pub use settings::Settings;

pub struct Imports {
    /// By type name.
    pub types: BTreeMap<String, ImportFacts>,
    pub probing: Probing,
}

/// How far the provider could be asked. The texts are the provider's or the system's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Probing {
    Full,
    /// It rejected every dummy configuration, so no read followed an import.
    Unconfigured(String),
    /// It could not be cut off from the network, or did not run that way.
    Skipped(String),
}

#[derive(Clone, Debug, Default)]
pub struct ImportFacts {
    /// `None` if the provider gave no answer.
    pub importable: Option<bool>,
    /// The formats that the provider states, in its order.
    pub stated: Vec<Format>,
    /// Those of the built-in and the user's tables.
    pub listed: Vec<Format>,
    /// Empty if the type has no resource identity.
    pub identity: Vec<IdentityField>,
    /// How a probe crashed or hung the provider.
    pub trouble: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct IdentityField {
    /// The provider's name for it.
    pub name: String,
    pub required: bool,
}

impl ImportFacts {
    /// As `status.import.formats` shows them.
    pub fn formats(&self) -> Vec<String> {
        let mut formats = Vec::new();
        for format in self.stated.iter().chain(&self.listed).map(Format::to_string) {
            if !formats.contains(&format) {
                formats.push(format);
            }
        }
        formats
    }

    /// What says how an object is named: any of `stated`, `identity` and `table`.
    pub fn sources(&self) -> Vec<&'static str> {
        let lacking = [
            ("stated", self.stated.is_empty()),
            ("identity", self.identity.is_empty()),
            ("table", self.listed.is_empty()),
        ];
        lacking.into_iter().filter(|(_, lacks)| !lacks).map(|(source, _)| source).collect()
    }
}

impl Probing {
    /// What a reader of the results must be told.
    pub fn caveat(&self) -> Option<String> {
        match self {
            Self::Full => None,
            Self::Unconfigured(why) => {
                Some(format!("The provider was probed unconfigured, so some imports and formats may be missing: {why}"))
            }
            Self::Skipped(why) => {
                Some(format!("Imports were not probed, so only identities and tables are reported: {why}"))
            }
        }
    }
}

/// Fails only for what the user can mend: a broken table, or `settings` that do not fit.
pub async fn imports(
    plugins: &Plugins,
    binary: &Arc<Binary>,
    type_names: &[&str],
    settings: &Settings,
    progress: &Progress,
) -> anyhow::Result<Imports> {
    let table = plugins.import_formats().map_err(|problem| anyhow!(problem.message))?;
    let schemas = plugins.host.sealed_schemas(binary).await?;
    let dummies = settings.over_dummies(&binary.name, &schemas)?;
    let (bench, probing) = match seal::availability() {
        Ok(()) => Bench::open(plugins, binary, &schemas, dummies).await,
        Err(why) => (None, Probing::Skipped(format!("the provider cannot be cut off from the network: {why}"))),
    };
    let mut answers = match bench {
        Some(bench) => {
            let doing = format!("Probing the imports of {binary}");
            progress.counting(&doing, type_names.len(), async |done| bench.sweep(type_names, done).await).await
        }
        None => BTreeMap::new(),
    };
    let facts =
        |&name: &&str| (name.to_owned(), facts(name, answers.remove(name).unwrap_or_default(), &schemas, &table));
    Ok(Imports { types: type_names.iter().map(facts).collect(), probing })
}

fn facts(type_name: &str, answer: Answer, schemas: &Schemas, table: &Table) -> ImportFacts {
    let Answer { importable, stated, trouble } = answer;
    if importable == Some(false) {
        return ImportFacts { importable, ..ImportFacts::default() };
    }
    let identity = schemas.read_identity(type_name).ok().flatten();
    let fields = identity.iter().flat_map(|identity| identity.block.fields());
    let identity = fields.map(|field| IdentityField { name: field.name.clone(), required: field.required }).collect();
    ImportFacts { importable, stated, listed: table.formats(type_name).to_vec(), identity, trouble }
}
