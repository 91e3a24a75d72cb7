//! Writes again, with the first key, whatever is stored in another way. It can be cut short and repeated.

use std::{fs, path::Path};

use anyhow::Context;
use futures::{StreamExt, stream};

use super::{
    envelope,
    folder::{self, Store},
    keys::{self, Keys},
    secrets::{Error, Records},
};
use crate::manifest::ObjectRef;

const CONCURRENT_WRITES: usize = 8;
const MAX_CONFLICTS: usize = 5;

pub struct Rekeyed {
    /// A path, or the object whose record it is.
    pub what: String,
    /// Whether it had to be written, or why it is left as it was.
    pub result: Result<bool, String>,
}

/// The records, the backups and what `convert` keeps. The caller holds the lock.
pub fn folder(store: &Store) -> anyhow::Result<Vec<Rekeyed>> {
    let rekeyed = store.private_files()?.into_iter().map(|(path, name)| Rekeyed {
        what: path.display().to_string(),
        result: file(store.keys(), &path, &name).map_err(|error| format!("{error:#}")),
    });
    Ok(rekeyed.collect())
}

fn file(keys: &Keys, path: &Path, name: &str) -> anyhow::Result<bool> {
    let stored = fs::read(path)?;
    let is_done = keys::key_id(&stored)? == keys.writing_id();
    let plain = keys.decrypt(name, stored)?;
    if !is_done {
        folder::replace(path, &keys.encrypt(name, &plain)).context("cannot write it")?;
    }
    Ok(!is_done)
}

/// The records and the revisions of Modules, while controllers go on.
pub async fn cluster(records: &Records) -> Result<Vec<Rekeyed>, Error> {
    let rekeyed = stream::iter(records.heads().await?).map(|(owner, head)| async move {
        let is_done = envelope::key_id(&head) == records.keys().writing_id();
        let result = if is_done { Ok(false) } else { record(records, &owner).await };
        Rekeyed { what: keys::record_name(&owner), result }
    });
    Ok(rekeyed.buffered(CONCURRENT_WRITES).collect().await)
}

async fn record(records: &Records, owner: &ObjectRef) -> Result<bool, String> {
    let mut conflicts = 0;
    loop {
        let Some(stored) = records.read(owner).await.map_err(|error| error.to_string())? else { return Ok(false) };
        // The result of the change could no longer be swapped for the version that announced it.
        if stored.unfinished {
            return Err("a change is under way; run this again when that has finished".to_owned());
        }
        match records.rewrite(owner, &stored).await {
            Err(Error::Api(error)) if error.is_conflict() && conflicts < MAX_CONFLICTS => conflicts += 1,
            result => return result.map_err(|error| error.to_string()),
        }
    }
}
