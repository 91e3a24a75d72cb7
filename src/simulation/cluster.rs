//! The real controller and the real sidecar, alone or as two replicas, on the API server in memory.

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use serde_json::{Value as Json, json};
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::{
    api_server::{ApiServer, Key, is_judged, is_resource},
    cloud::Kind,
    faults::{Process, Schedule},
    judge::Statuses,
    provider::Simulated,
    repository::{NAMESPACE, OTHER_NAMESPACE, Resource, number_of},
    rotation::Rotation,
    story::Driver,
    transport,
    world::{Shared, World},
};
use crate::{
    controller::{self, Candidate, Monitor, Options, Shard},
    engine::Engine,
    manifest::{Manifest, ObjectRef},
    sidecar::{self, Embedded},
    status::Status,
    store::envelope,
};

pub const STATE_NAMESPACE: &str = "tfbridge";
/// Long, because renewals would otherwise be most of what is simulated.
const LEASE: Duration = Duration::from_secs(90);
/// How often the kubelet and the GitOps tool look.
const TICK: Duration = Duration::from_secs(5);

pub struct Cluster {
    world: Shared,
    rng: Rng,
    server: Arc<Mutex<ApiServer>>,
    pods: Vec<Pod>,
    /// Those that were told to stop, and are finishing their changes.
    stopping: Vec<Pod>,
    has_election: bool,
    pods_started: usize,
    rotation: Rotation,
}

struct Pod {
    name: String,
    sidecar: Process,
    bridge: Embedded,
    controller: Running,
}

struct Running {
    /// That of the rotation, which gave it its keys.
    stage: u8,
    process: Process,
    stop: CancellationToken,
    task: JoinHandle<anyhow::Result<()>>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.process.kill();
        self.stop.cancel();
        self.task.abort();
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        self.sidecar.kill();
    }
}

impl Running {
    fn has_ended(&self) -> bool {
        self.process.is_dead() || self.task.is_finished()
    }
}

fn key_of(manifest: &Json) -> Key {
    let id = ObjectRef::of(manifest).unwrap();
    Key { plural: format!("{}s", id.kind.to_lowercase()), namespace: id.namespace.clone(), name: id.name.clone() }
}

fn is_served(server: &ApiServer, key: &Key) -> bool {
    server.objects.keys().any(|crd| crd.name.starts_with(&format!("{}.", key.plural)))
}

/// Of a Module, an instance or an InputGrant. One that is deleted is first given its last spec.
fn apply(server: &mut ApiServer, world: &mut World, manifest: Json, is_deleted: bool) {
    let key = key_of(&manifest);
    let change = |object: &mut Json| {
        object["metadata"]["annotations"] = manifest["metadata"]["annotations"].clone();
        object["spec"] = manifest["spec"].clone();
    };
    match server.update(world, &key, change) {
        Ok(_) if is_deleted => drop(server.delete(world, &key, &Json::Null)),
        Err(_) if !is_deleted && is_served(server, &key) => drop(server.create(world, &key, manifest)),
        _ => {}
    }
}

impl Cluster {
    fn start_controller(&mut self, pod: &str, bridge: &Embedded) -> Running {
        let (process, stop) = (Process::new(&self.world, format!("controller {pod}")), CancellationToken::new());
        let options = Options {
            client: transport::client(&process, &self.server),
            clock: Arc::new(self.world.lock().clock),
            state_namespace: STATE_NAMESPACE.into(),
            listed_kinds: Vec::new(),
            keys: self.rotation.keys(),
            shard: Shard::default(),
            candidate: self.has_election.then(|| Candidate { identity: pod.into(), lease_duration: LEASE }),
            concurrency: self.rng.usize(2..9),
            max_applies: self.rng.usize(1..9),
        };
        let monitor = Arc::new(Monitor::new(&mut Registry::default()));
        let task = tokio::spawn(controller::run(options, bridge.client(), monitor, stop.clone()));
        Running { stage: self.rotation.stage(), task, process, stop }
    }

    fn start_pod(&mut self, name: Option<String>) -> Pod {
        self.pods_started += 1;
        let name = name.unwrap_or_else(|| format!("pod-{}", self.pods_started));
        let (sidecar, clock) = (Process::new(&self.world, format!("sidecar {name}")), self.world.lock().clock);
        let bridge =
            Embedded::start(Engine::new(sidecar::POLICY, Arc::new(Simulated(sidecar.clone())), Arc::new(clock)), None)
                .unwrap();
        Pod { controller: self.start_controller(&name, &bridge), name, sidecar, bridge }
    }

    /// A crashed controller finds its sidecar again. A crashed sidecar takes its pod along, which may come back under
    /// another name.
    fn restart(&mut self) {
        self.stopping.retain(|pod| !pod.controller.has_ended() && !pod.sidecar.is_dead());
        for mut pod in std::mem::take(&mut self.pods) {
            if pod.sidecar.is_dead() {
                let name = self.rng.bool().then(|| pod.name.clone());
                pod = self.start_pod(name);
                self.world.lock().say(format!("{} starts", pod.name));
            } else if pod.controller.has_ended() {
                pod.controller = self.start_controller(&pod.name, &pod.bridge);
                self.world.lock().say(format!("controller {} starts again", pod.name));
            }
            self.pods.push(pod);
        }
    }

    /// As in a rolling update.
    fn replace_pod(&mut self) {
        let (new, old) = (self.start_pod(None), self.pods.remove(0));
        let world = &mut *self.world.lock();
        world.say(format!("{} is told to stop, and {} starts", old.name, new.name));
        world.counts.hand_overs += 1;
        old.controller.stop.cancel();
        self.stopping.push(old);
        self.pods.push(new);
    }

    /// Restarts a controller that has earlier keys, or else takes the rotation a step further.
    fn rotate_keys(&mut self) {
        let is_behind = |pod: &Pod| pod.controller.stage != self.rotation.stage();
        match self.pods.iter().chain(&self.stopping).find(|pod| is_behind(pod)) {
            Some(pod) => pod.controller.stop.cancel(),
            None => self.rotation.advance(&self.world, &self.server),
        }
    }

    /// Applies and prunes in any order, as a GitOps tool does.
    fn sync(&mut self) {
        let world = &mut *self.world.lock();
        let server = &mut *self.server.lock();
        if let Some(platform) = &world.platform {
            let instances = platform.instances.iter().map(|(name, it)| (platform.manifest(name), it.is_deleted));
            let all = Vec::from_iter(instances.chain([(platform.module(), false)]));
            return all.into_iter().for_each(|(manifest, is_deleted)| apply(server, world, manifest, is_deleted));
        }
        for (grant, is_written) in Vec::from_iter(world.repository.grants()) {
            apply(server, world, grant, !is_written);
        }
        let stored = server.objects.iter().filter(|(_, object)| is_resource(object)).map(|(key, _)| key.clone());
        let written = world.repository.written().map(|number| key_of(&world.repository.manifest(number)));
        let mut keys = Vec::from_iter(std::collections::BTreeSet::from_iter(stored.chain(written)));
        self.rng.shuffle(&mut keys);
        for key in keys {
            let manifest = world.repository.manifest(number_of(&key.name));
            if !server.objects.contains_key(&key) {
                if is_served(server, &key) {
                    server.create(world, &key, manifest).unwrap();
                }
                continue;
            }
            // Approvals and lifted protections also reach what is being deleted.
            let is_written = world.repository.has(&key.name);
            let apply = |object: &mut Json| {
                object["metadata"]["annotations"] = manifest["metadata"]["annotations"].clone();
                if is_written {
                    object["spec"] = manifest["spec"].clone();
                }
            };
            server.update(world, &key, apply).unwrap();
            if !is_written {
                server.delete(world, &key, &Json::Null).unwrap();
            }
        }
    }

    fn record_key(&self, name: &str) -> Key {
        let Resource { kind, namespace, .. } = self.world.lock().repository.resources[number_of(name)];
        let owner = ObjectRef::new(super::repository::GROUP, &format!("{kind:?}"), namespace, name);
        Key { plural: "secrets".into(), namespace: STATE_NAMESPACE.into(), name: envelope::head_name(&owner) }
    }
}

impl Driver for Cluster {
    type Backup = Arc<Json>;
    const IS_LOCAL: bool = false;

    fn new(world: &Shared, mut rng: Rng) -> Self {
        let (server, pods, stopping, rotation) = Default::default();
        let mut cluster = Self {
            world: world.clone(),
            has_election: rng.bool(),
            rng,
            server,
            pods,
            stopping,
            pods_started: 0,
            rotation,
        };
        // A Module switches on the types that it uses.
        let listed = Kind::ALL.into_iter().filter(|_| world.lock().platform.is_none()).map(Kind::type_name);
        let spec = json!({"resources": Vec::from_iter(listed)});
        let provider = json!({"apiVersion": "tfbridge.dev/v1alpha1", "kind": "Provider", "metadata": {"name": "sim"}, "spec": spec});
        let namespaces = [NAMESPACE, OTHER_NAMESPACE]
            .map(|name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        for object in namespaces.into_iter().chain([provider]) {
            cluster.server.lock().create(&mut world.lock(), &key_of(&object), object).unwrap();
        }
        for _ in 0..=usize::from(cluster.has_election) {
            let pod = cluster.start_pod(None);
            cluster.pods.push(pod);
        }
        cluster
    }

    async fn work(&mut self, time: Duration) {
        let is_calm = matches!(self.world.lock().faults.schedule, Schedule::Never);
        if self.has_election && self.rng.u8(..8) == 0 && !is_calm {
            self.replace_pod();
        }
        if is_calm {
            self.rotation.interrupt();
        } else if matches!(self.world.lock().faults.schedule, Schedule::Random) && self.rng.u8(..3) == 0 {
            self.rotate_keys();
        }
        let end = Instant::now() + time;
        loop {
            self.restart();
            self.sync();
            if Instant::now() >= end {
                return;
            }
            sleep_until(end.min(Instant::now() + TICK)).await;
        }
    }

    fn statuses(&self) -> Statuses {
        let server = self.server.lock();
        let resources =
            server.objects.values().filter(|object| is_judged(object)).map(|object| Manifest::from(object.clone()));
        resources.filter(Manifest::is_observed).map(|it| (it.id.name.clone(), Status::clone(it.status()))).collect()
    }

    fn meddle(&mut self) {
        let (world, server) = (&mut *self.world.lock(), &mut *self.server.lock());
        let is_child = |(key, object): &(&Key, &Arc<Json>)| {
            key.namespace == NAMESPACE && (is_resource(object) || key.plural == "secrets")
        };
        let children = Vec::from_iter(server.objects.iter().filter(is_child).map(|(key, _)| key.clone()));
        let Some(child) = self.rng.choice(&children) else { return };
        world.platform.as_mut().unwrap().ledger.may_lag = true;
        match self.rng.u8(..4) {
            0 if child.plural != "secrets" => {
                world.say(format!("user: edits the zone of {}", child.name));
                server.update(world, child, |it| it["spec"]["forProvider"]["zone"] = "elsewhere".into()).unwrap();
            }
            // As the garbage collector does in a foreground deletion.
            1 => {
                world.say("user: deletes all children");
                children.iter().for_each(|child| drop(server.delete(world, child, &Json::Null)));
            }
            _ => {
                world.say(format!("user: deletes {} {}", child.plural, child.name));
                server.delete(world, child, &Json::Null).unwrap();
            }
        }
    }

    fn back_up(&self, name: &str) -> Option<Arc<Json>> {
        let key = self.record_key(name);
        self.server.lock().get(&key).ok()
    }

    fn restore(&mut self, name: &str, backup: Arc<Json>) -> bool {
        let (key, statuses) = (self.record_key(name), self.statuses());
        let world = &mut *self.world.lock();
        let serial = world.records.get(name).map(|record| record.serial);
        let put_back = |secret: &mut Json| {
            let version = secret["metadata"]["resourceVersion"].take();
            *secret = Json::clone(&backup);
            secret["metadata"]["resourceVersion"] = version;
        };
        self.rotation.may_restore(&backup)
            && statuses.get(name).is_some_and(|status| status.record_serial == serial)
            && self.server.lock().update(world, &key, put_back).is_ok()
    }
}
