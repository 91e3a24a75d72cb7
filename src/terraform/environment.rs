//! What Terraform files can see of the machine.

use std::{collections::HashMap, ffi::OsString, path::PathBuf};

use crate::source::files::Files;

pub struct Environment<'a> {
    pub files: &'a dyn Files,
    /// The environment's variables, for `TF_VAR_NAME`.
    pub variables: HashMap<OsString, OsString>,
    /// `path.cwd`, or why there is none. That is an error only for files that ask for it.
    pub working_folder: Result<PathBuf, String>,
    /// What `~/` stands for in a path.
    pub home: Option<PathBuf>,
    /// `terraform.workspace`.
    pub workspace: String,
}

#[cfg(test)]
impl<'a> Environment<'a> {
    pub fn of(files: &'a dyn Files) -> Self {
        Self {
            files,
            workspace: "default".into(),
            variables: HashMap::new(),
            working_folder: Ok("/work".into()),
            home: Some("/home".into()),
        }
    }
}
