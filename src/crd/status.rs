//! The schemas of statuses. They have no enums or formats, so that a newer sidecar's words can be written.

use serde_json::Value as Json;

use super::node::{any, list, object, text, typed};

pub fn provider() -> Json {
    let own = [
        ("version", text("The version of the binary that was found.")),
        ("kinds", typed("integer", "How many resource types have a CRD.")),
    ];
    object("Whether the provider can be used.", common().into_iter().chain(own))
}

pub fn module() -> Json {
    let count = |about| typed("integer", about);
    let revision = [("id", text("")), ("instances", count("How many instances have their children from it."))];
    let pin = ["source", "version", "digest"].map(|name| (name, text("")));
    let own = [
        ("kind", text("The kind that it serves.")),
        ("revision", text("The newest revision that loads. Instances follow it unless they pin another.")),
        ("packages", list("What that revision pins.", object("", pin))),
        ("revisions", list("The revisions that are kept, the newest first.", object("", revision))),
        ("instances", count("How many instances it has.")),
        ("waiting", count("How many of them wait for an approval.")),
        ("types", object("By provider, the types that it switches on for the children of its instances.", [])),
    ];
    object("Whether the kind is served, and by which revisions.", common().into_iter().chain(own))
}

pub fn instance(outputs: Json) -> Json {
    let tally = [("total", typed("integer", "")), ("ready", typed("integer", ""))];
    let resource = [
        ("address", text("As Terraform has it. Kind/name for a reader that is no child.")),
        ("action", text("Create, Update, Replace or Delete.")),
        ("object", text("The managed resource, as Kind/name.")),
        ("cause", text("Spec, Input, Remote or Provider.")),
        ("changes", changes()),
        ("replacedWith", text("The address whose replacement takes it along.")),
        ("note", text("What else to know before approving.")),
    ];
    let plan = [
        ("id", text("To approve this plan, set the annotation tfbridge.dev/approve to this.")),
        ("resources", list("All that the approval covers.", object("", resource))),
        ("revision", text("The revision that it would move to.")),
        ("outputs", list("The outputs that would change with that revision.", text(""))),
    ];
    let own = [
        ("revision", text("The revision that its children are written from.")),
        ("outputs", outputs),
        ("resources", object("How many children it has.", tally)),
        ("plan", object("What waits for an approval.", plan)),
    ];
    managed(own)
}

pub fn input_grant() -> Json {
    object("Whether the spec is valid. If it is not, it shares nothing.", common())
}

pub fn config() -> Json {
    let failure = [
        ("since", text("When the resource was last Synced, or first seen.")),
        ("object", reference()),
        ("reason", text("The resource's Synced reason.")),
        ("message", text("The resource's Synced message.")),
        ("shard", text("The shard that serves the resource.")),
    ];
    let own = [("lastFailure", object("The latest of its resources that cannot be read or created.", failure))];
    object("Whether the provider accepts these settings, and whether they work.", common().into_iter().chain(own))
}

fn reference() -> Json {
    object("", ["apiVersion", "kind", "namespace", "name"].map(|name| (name, text(""))))
}

pub fn resource(at_provider: Json) -> Json {
    let drift = [
        ("field", text("Its path in the manifest.")),
        ("value", any("What the cloud has.")),
        ("sensitive", typed("boolean", "The value is not shown.")),
    ];
    let formats = ("formats", list("The forms of import ID that the provider takes.", text("")));
    let own = [
        ("id", text("The provider's ID of the remote object.")),
        ("atProvider", at_provider),
        ("plan", plan()),
        (
            "drift",
            list("Fields never set in the spec, left alone though Terraform would reset them.", object("", drift)),
        ),
        ("import", object("Help with spec.import.", [formats])),
    ];
    managed(own)
}

/// That of a resource or an instance.
fn managed(own: impl IntoIterator<Item = (&'static str, Json)>) -> Json {
    let shared = [
        ("waitingFor", list("Up to ten of the objects that it waits for.", reference())),
        ("recordSerial", typed("integer", "Of the newest record. An older one, as from a backup, stops the object.")),
        ("lastHandledReconcileAt", text("The annotation tfbridge.dev/reconcile-at as it was at the last check.")),
    ];
    object("What the bridge last saw and did. Nothing here is secret.", common().into_iter().chain(own).chain(shared))
}

fn common() -> [(&'static str, Json); 3] {
    let generation = || ("observedGeneration", typed("integer", "The metadata.generation that this describes."));
    let condition = [
        ("type", text("Ready, Synced, Reconciling or Stalled.")),
        ("status", text("True or False.")),
        ("reason", text("Why, in one word.")),
        ("message", text("Why, for people.")),
        ("lastTransitionTime", text("When the status last changed.")),
        generation(),
    ];
    let conditions = "Ready: it exists and can be used. Synced: it matches the spec. \
                      Reconciling is present while work goes on, and Stalled while only a person can help.";
    let problem = [
        ("severity", text("Error or Warning.")),
        ("reason", text("What sort of problem it is, such as UnknownField or ProviderError.")),
        ("field", text("Its path in the manifest, if it has one.")),
        ("message", text("What is wrong.")),
        ("hint", text("What to do about it.")),
        ("address", text("In the status of an instance: the child that has it.")),
    ];
    [
        generation(),
        ("conditions", list(conditions, object("", condition))),
        ("problems", list("Every mistake and failure that was found.", object("", problem))),
    ]
}

fn changes() -> Json {
    let cause = "Spec (edited since the last apply), Input (only what it reads changed), \
                 Remote (the remote object changed) or Provider (none of these).";
    let change = [
        ("field", text("Its path in the manifest, or under status.atProvider.")),
        ("before", any("The value now.")),
        ("after", any("The value afterwards.")),
        ("sensitive", typed("boolean", "A value, or the parts of it that read (sensitive), is not shown.")),
        ("unknown", typed("boolean", "The new value, or a part of it, is known only after the change.")),
        ("cause", text(cause)),
        ("forcesReplacement", typed("boolean", "This change needs a new remote object.")),
    ];
    list("The fields that would change.", object("", change))
}

fn plan() -> Json {
    let reader = [("kind", text("")), ("name", text("")), ("namespace", text(""))];
    object(
        "What is left to do.",
        [
            ("id", text("To approve this plan, set the annotation tfbridge.dev/approve to this.")),
            ("action", text("None, Create, Update, Replace or Delete.")),
            ("changes", changes()),
            ("alsoReplaces", list("The readers that this replacement would take with it.", object("", reader))),
            ("awaitsApproval", typed("boolean", "It waits, and an approval of its id releases it.")),
            ("refused", typed("boolean", "No approval releases this plan.")),
        ],
    )
}
