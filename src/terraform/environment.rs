//! What Terraform files can see of the machine.

use std::{collections::HashMap, ffi::OsString, path::PathBuf, sync::Arc};

use crate::source::files::Files;

pub struct Environment {
    pub files: Arc<dyn Files + Send + Sync>,
    /// The environment's variables, for `TF_VAR_NAME`.
    pub variables: HashMap<OsString, OsString>,
    /// `path.cwd`, or why there is none. That is an error only for files that ask for it.
    pub working_folder: Result<PathBuf, String>,
    /// What `~/` stands for in a path.
    pub home: Option<PathBuf>,
    /// `terraform.workspace`.
    pub workspace: String,
}

impl Environment {
    /// These files, and nothing of the machine.
    pub fn of(files: Arc<dyn Files + Send + Sync>, working_folder: &str) -> Self {
        let working_folder = Ok(working_folder.into());
        Self { files, workspace: "default".into(), variables: HashMap::new(), working_folder, home: None }
    }
}
