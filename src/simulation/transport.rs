//! A `kube::Client` whose requests go to the API server in memory, past the faults.

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use http::{Method, Request, Response, StatusCode, header::CONTENT_TYPE, request::Parts};
use http_body::Frame;
use http_body_util::StreamBody;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::{Value as Json, json};
use tokio::sync::mpsc;

use super::{
    api_server::{Answer, ApiServer, Event, Key, Scope},
    faults::{Call, Effect, Fault, Process},
    judge,
    world::World,
};

type Body = StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>;

enum Reply {
    Whole(Answer),
    Watch(mpsc::UnboundedReceiver<Event>),
}

pub fn client(process: &Process, server: &Arc<Mutex<ApiServer>>) -> kube::Client {
    let (process, server) = (process.clone(), server.clone());
    kube::Client::new(tower::service_fn(move |request| exchange(process.clone(), server.clone(), request)), "default")
}

async fn exchange(
    process: Process,
    server: Arc<Mutex<ApiServer>>,
    request: Request<kube::client::Body>,
) -> std::io::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let body: Json = serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap_or_default();
    let (key, effect) =
        (key_of(head.uri.path()), if head.method == Method::GET { Effect::Read } else { Effect::Write });
    // Events decide nothing, so they are neither kept nor given faults.
    if key.plural == "events" {
        judge::check_message(&mut process.world.lock(), &body.to_string());
        return Ok(whole(Ok(Arc::new(body))));
    }
    let what = format!("{} {} {}", head.method, key.plural, key.name);
    match process.call(effect, &what, |world| serve(&mut server.lock(), world, &head, key, body)).await {
        Call::Done(Reply::Whole(answer)) => Ok(whole(answer)),
        Call::Done(Reply::Watch(events)) => Ok(watch(process, events)),
        // No retry follows this one, so the tasks of a crashed process come to an end.
        Call::NotDone(Fault::Crash) | Call::DoneBut(_, Fault::Crash) => Ok(whole(Err(StatusCode::FORBIDDEN))),
        Call::NotDone(Fault::Error) | Call::DoneBut(_, Fault::Error) => {
            Ok(whole(Err(StatusCode::INTERNAL_SERVER_ERROR)))
        }
        Call::NotDone(Fault::Loss) | Call::DoneBut(_, Fault::Loss) => Err(std::io::ErrorKind::ConnectionReset.into()),
    }
}

fn key_of(path: &str) -> Key {
    let parts = Vec::from_iter(path.split('/').skip(if path.starts_with("/apis/") { 4 } else { 3 }));
    let (namespace, rest) = match parts[..] {
        ["namespaces", namespace, _, ..] => (namespace, &parts[2..]),
        _ => ("", &parts[..]),
    };
    Key { plural: rest[0].into(), namespace: namespace.into(), name: rest.get(1).copied().unwrap_or_default().into() }
}

fn serve(server: &mut ApiServer, world: &mut World, head: &Parts, mut key: Key, body: Json) -> Reply {
    let parameter = |name: &str| {
        let text = head.uri.query()?.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?;
        Some(percent_decode_str(text).decode_utf8_lossy().into_owned())
    };
    let content_type = head.headers.get(CONTENT_TYPE).map_or("", |value| value.to_str().unwrap());
    Reply::Whole(match (&head.method, content_type) {
        (&Method::GET, _) if key.name.is_empty() => {
            let scope = Scope {
                plural: key.plural,
                namespace: key.namespace,
                selector: parameter("labelSelector").unwrap_or_default(),
            };
            match parameter("watch") {
                Some(_) => {
                    return Reply::Watch(server.watch(scope, parameter("resourceVersion").unwrap().parse().unwrap()));
                }
                None => Ok(Arc::new(server.list(&scope))),
            }
        }
        (&Method::GET, _) => server.get(&key),
        (&Method::POST, _) => {
            key.name = body["metadata"]["name"].as_str().unwrap().into();
            server.create(world, &key, body)
        }
        (&Method::PUT, _) => server.update(world, &key, |object| *object = body),
        (&Method::DELETE, _) => server.delete(world, &key, &body["preconditions"]["resourceVersion"]),
        (_, "application/merge-patch+json") => server.update(world, &key, |object| json_patch::merge(object, &body)),
        (_, "application/json-patch+json") => {
            let patch: json_patch::Patch = serde_json::from_value(body).unwrap();
            server.update(world, &key, |object| json_patch::patch(object, &patch).unwrap())
        }
        // A server-side apply of a CRD, which is the same each time.
        _ => server.get(&key).or_else(|_| server.create(world, &key, body)),
    })
}

fn frame(text: String) -> Result<Frame<Bytes>, Infallible> {
    Ok(Frame::data(text.into()))
}

fn whole(answer: Answer) -> Response<Body> {
    let failure = |code: StatusCode| json!({"kind": "Status", "status": "Failure", "code": code.as_u16(), "message": code.to_string()});
    let (code, json) = answer.map_or_else(|code| (code, failure(code).into()), |object| (StatusCode::OK, object));
    let body = stream::iter([frame(serde_json::to_string(&json).unwrap())]);
    Response::builder().status(code).body(StreamBody::new(body.boxed())).unwrap()
}

/// Events come late, and a fault breaks the connection.
fn watch(process: Process, events: mpsc::UnboundedReceiver<Event>) -> Response<Body> {
    let lines = stream::unfold((process, events), async |(process, mut events)| {
        let (what, object) = events.recv().await?;
        let Call::Done(()) = process.call(Effect::Read, "an event of a watch", |_| ()).await else { return None };
        let object = serde_json::to_string(&object).unwrap();
        Some((frame(format!("{{\"type\":\"{what}\",\"object\":{object}}}\n")), (process, events)))
    });
    Response::new(StreamBody::new(lines.boxed()))
}
