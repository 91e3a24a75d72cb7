//! Checking an object without credentials, records or the values of inputs.

use crate::{
    engine::{
        pass::Pass,
        resolve::evaluate::evaluate_fields,
        stop::{Step, Stop, check, translate},
    },
    manifest::config,
    status::{FOR_PROVIDER, Reason},
};

impl Pass<'_> {
    pub async fn validate_resource(&mut self) -> Step<Stop> {
        self.refuse_cycle()?;
        let provider = self.own_provider().await?;
        let schema = self.resource_schema(&provider)?;
        // Lets the expressions of its readers be checked against its fields.
        self.findings.planned = Some(schema.state.block.unknown_view());
        let desired = self.desired(&schema.state.block).await;
        let lease = self.unconfigured(&provider).await?;
        self.validate(&lease, &schema, &desired).await?;
        Ok(desired.blocked.unwrap_or_else(|| Stop::new(Reason::Valid, "")))
    }

    pub async fn validate_config(&mut self) -> Step<Stop> {
        let provider = self.own_provider().await?;
        let block = &provider.settings.block;
        let inputs = self.inputs(&self.object.clone(), &self.spec.clone()).await;
        let literal = &self.request.manifest["spec"]["forProvider"];
        let (fields, evaluation) =
            evaluate_fields(literal, &self.spec.expressions, &inputs.scope, "spec.expressions").await;
        let written = config::convert(block, &fields, FOR_PROVIDER);
        self.secrets.learn_credentials(&written.view);
        let reply = self.unconfigured(&provider).await?.validate_provider(&block.fill_absent(written.value)).await;
        let ((), theirs) = translate(reply, &self.translator(block, true))?;
        let problems = [self.spec_problems.clone(), inputs.problems, evaluation, written.problems, theirs].concat();
        check(problems, Reason::InvalidSpec, &mut self.findings.warnings)?;
        Ok(inputs.blocked.unwrap_or_else(|| Stop::new(Reason::Valid, "")))
    }
}
