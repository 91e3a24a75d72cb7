//! Calls a provider's function.

use crate::{
    engine::Engine,
    expression::types::{from_wire, to_wire},
    schema::names::nearest,
    source::SourceError,
    terraform::{Call, Wanted},
    value::Value,
};

/// The inner error is the call's own, which `try` may catch.
pub async fn call(engine: &Engine, call: &Call, wanted: &Wanted) -> Result<Result<Value, String>, SourceError> {
    wanted.check_label()?;
    let (binary, schemas) =
        engine.provider(&wanted.label, &wanted.spec).await.map_err(|it| wanted.location.error(it.message))?;
    let signature =
        schemas.function(&call.function).map_err(|error| wanted.location.error(error))?.ok_or_else(|| {
            let hint = nearest(&call.function, schemas.function_names()).map(|near| format!("; did you mean {near}?"));
            wanted.location.error(format!(
                "provider {binary} has no function {}{}",
                call.function,
                hint.unwrap_or_default()
            ))
        })?;
    let (given, least) = (call.arguments.len(), signature.parameters.len());
    if given < least || (given > least && signature.variadic.is_none()) {
        return Ok(Err(format!("it takes {least} arguments")));
    }
    let arguments = call.arguments.iter().zip(signature.types()).zip(1..).map(|((value, ty), position)| {
        to_wire(value.clone(), ty).map_err(|error| format!("argument {position}: {error}"))
    });
    Ok(match arguments.collect() {
        Ok(arguments) => {
            let result = engine.call_function(&wanted.label, &wanted.spec, &call.function, arguments).await;
            result.map(|value| from_wire(value, &signature.returns))
        }
        Err(complaint) => Err(complaint),
    })
}
