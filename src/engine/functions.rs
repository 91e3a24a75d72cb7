//! Calling a provider's functions.

use super::{Engine, resolve::provider::environment};
use crate::{
    manifest::{Class, ProviderSpec},
    plugin::{Borrower, Purpose, Setup},
    schema::names,
    value::{Type, Value},
};

impl Engine {
    /// Takes and gives wire values. With an unknown among the arguments, the result is unknown.
    /// The error may quote an argument.
    pub async fn call_function(
        &self,
        provider: &str,
        spec: &ProviderSpec,
        function: &str,
        arguments: Vec<Value>,
    ) -> Result<Value, String> {
        let (binary, schemas) = self.provider(provider, spec).await.map_err(|problem| problem.message)?;
        let Some(signature) = schemas.function(function).map_err(|error| error.to_string())? else {
            let near = names::nearest(function, schemas.function_names()).map(|near| format!("; did you mean {near}?"));
            return Err(format!("provider {binary} has no function {function}{}", near.unwrap_or_default()));
        };
        let (given, wanted) = (arguments.len(), signature.parameters.len());
        if given < wanted || (given > wanted && signature.variadic.is_none()) {
            let bound = if signature.variadic.is_some() { "at least " } else { "" };
            let plural = if wanted == 1 { "" } else { "s" };
            return Err(format!("{function} takes {bound}{wanted} argument{plural}, not {given}"));
        }
        if let Some(index) = (0..given).find(|&index| arguments[index].is_null() && !signature.takes_null(index)) {
            return Err(format!("argument {}: must not be null", index + 1));
        }
        if !arguments.iter().all(Value::is_known) {
            return Ok(Value::Unknown);
        }
        let typed =
            |(argument, ty): (Value, &Type)| if *ty == Type::Dynamic { argument.into_dynamic() } else { argument };
        let arguments = Vec::from_iter(arguments.into_iter().zip(signature.types()).map(typed));

        let env = environment(&self.policy, Class::ClusterProviderConfig, spec);
        let setup = Setup { config: None, env, purpose: Purpose::Main, owner: None, meta: None };
        let lease = self.providers.lease(&binary, setup, &Borrower::default()).await.map_err(|it| it.to_string())?;
        let reply = lease.call_function(function, &signature, &arguments).await.map_err(|error| error.to_string())?;
        match reply.diagnostics.iter().find(|diagnostic| diagnostic.is_error) {
            Some(failure) => Err(failure.to_string()),
            None => Ok(reply.value),
        }
    }
}
