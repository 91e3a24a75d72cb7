//! Where a command's engine runs, which decides its rules and where its providers may come from.

use std::sync::Arc;

use super::Common;
use crate::{
    engine::{Engine, Policy},
    plugin::{Host, Plugins, PoolLimits},
    runner, sidecar,
    system::SystemClock,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setting {
    Cluster,
    Local,
    /// A plan for a cluster, made elsewhere.
    Preview,
}

impl Setting {
    pub fn policy(self) -> Policy {
        match self {
            Self::Cluster => sidecar::POLICY,
            Self::Local => runner::POLICY,
            Self::Preview => runner::preview::POLICY,
        }
    }
}

pub fn engine(policy: Policy, plugins: &Arc<Plugins>) -> Engine {
    Engine::new(policy, plugins.clone(), Arc::new(SystemClock))
}

impl Common {
    pub fn engine(&self, setting: Setting) -> anyhow::Result<Engine> {
        Ok(engine(setting.policy(), &self.plugins(setting, PoolLimits::LOCAL)?))
    }

    /// Must be called inside a tokio runtime.
    pub fn plugins(&self, setting: Setting, pool: PoolLimits) -> anyhow::Result<Arc<Plugins>> {
        Ok(Arc::new(Plugins { supply: self.supply(setting)?, host: Host::new(&self.cache()?, pool) }))
    }

    /// The engine of a sidecar or a controller, with its metrics in `registry`.
    pub fn server_engine(
        &self,
        pool: PoolLimits,
        registry: &mut prometheus_client::registry::Registry,
    ) -> anyhow::Result<Engine> {
        let plugins = self.plugins(Setting::Cluster, pool)?;
        let engine = engine(sidecar::POLICY, &plugins);
        plugins.host.register_metrics(registry);
        engine.register_metrics(registry);
        Ok(engine)
    }
}
