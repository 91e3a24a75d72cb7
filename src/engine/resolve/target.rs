//! From a provider config to a running provider and the location that it points at.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::provider::Connection;
use crate::{
    claim::{Location, Rules},
    engine::{
        pass::{Pass, Target},
        stop::{Step, Stop},
    },
    manifest::ObjectRef,
    plugin::{Lease, Purpose},
    schema::ResourceSchema,
    status::Reason,
};

/// Equal settings may lead to another account once a credentials file has changed.
const ACCOUNT_LIFE: Duration = Duration::from_secs(600);

/// The account of each provider config, which takes a call to the cloud to learn.
#[derive(Default)]
pub struct Accounts(Mutex<HashMap<ObjectRef, Known>>);

struct Known {
    /// A digest of the settings.
    settings: String,
    since: Instant,
    account: Arc<OnceCell<Option<String>>>,
}

impl Accounts {
    fn of(&self, connection: &Connection) -> Arc<OnceCell<Option<String>>> {
        let (mut all, settings) = (self.0.lock(), connection.digest(""));
        let is_fresh = |known: &Known| known.since.elapsed() < ACCOUNT_LIFE;
        if let Some(known) = all.get(&connection.config).filter(|known| known.settings == settings && is_fresh(known)) {
            return known.account.clone();
        }
        all.retain(|_, known| is_fresh(known));
        let account = Arc::new(OnceCell::new());
        all.insert(connection.config.clone(), Known { settings, since: Instant::now(), account: account.clone() });
        account
    }
}

impl Connection {
    /// As far as the settings state it. `None` while that is not known.
    pub fn stated_location(&self, schema: &ResourceSchema) -> Option<Location> {
        Location::of(Rules::of(&schema.type_name), &self.provider.settings.block, &self.settings.view)
    }
}

impl Pass<'_> {
    /// The target of this object's own type and provider config, for a pass that has no use for its spec.
    pub async fn own_target(&mut self) -> Step<Target> {
        let provider = self.own_provider().await?;
        let schema = self.resource_schema(&provider)?;
        let config = self.own_config(&self.spec.provider_config_ref);
        let connection = self.connect(provider, &config).await?;
        self.target(schema, connection).await
    }

    pub async fn target(&mut self, schema: Arc<ResourceSchema>, connection: Connection) -> Step<Target> {
        let lease = self.lease(&connection, Purpose::Main).await?;
        self.note_config_warnings(&connection, &lease);
        let mut location = connection.stated_location(&schema).unwrap_or_default();
        let account = self.engine.accounts.of(&connection);
        let asked = account.get_or_try_init(|| self.ask_account(&schema, &connection, &lease)).await?;
        location.account = asked.clone().or(location.account);
        Ok(Target { schema, connection, lease, location: Arc::new(location) })
    }

    async fn ask_account(
        &mut self,
        of: &ResourceSchema,
        connection: &Connection,
        lease: &Lease,
    ) -> Step<Option<String>> {
        let way = Rules::of(&of.type_name).account.as_ref();
        let Some(way) = way.filter(|way| connection.settings.view.get(&way.unless).is_blank()) else { return Ok(None) };
        let schema = connection.provider.schemas.data_source(&way.data_source);
        let Some(schema) = schema.map_err(|error| Stop::unavailable(&error, &self.secrets))? else { return Ok(None) };
        let reply = lease.read_data(&way.data_source, &schema, &schema.block.empty()).await;
        let state = self.accept(reply, &schema.block, Reason::ReadFailed)?;
        Ok(schema.block.view(&state).get(&way.attribute).to_text())
    }
}
