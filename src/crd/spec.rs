//! The schemas of the specs that [`crate::manifest::Spec`] and [`crate::manifest::ProviderSpec`] read.

use serde_json::Value as Json;

use super::node::{any, choice, list, map, object, text};
use crate::schema::names;

pub fn provider() -> Json {
    let texts = |about| list(about, text(""));
    object(
        "Which binary to run, and what of it to offer.",
        [
            ("source", text("[HOST/]NAMESPACE/NAME, such as hashicorp/aws. Without a host, any host matches.")),
            ("version", text("The version, or a constraint such as ~> 6.46. Without it, the newest there is.")),
            ("resources", texts("The resource types that get CRDs. * and ? are wildcards, as in aws_s3_*.")),
            ("dataSources", texts("The data sources that inputs may read. * and ? are wildcards.")),
            ("ephemeralResources", texts("The ephemeral resources that inputs may open. * and ? are wildcards.")),
            ("passEnv", texts("The sidecar's environment variables that are seen under a ClusterProviderConfig.")),
        ],
    )
}

pub fn config(for_provider: Json) -> Json {
    object("How to configure the provider.", common(for_provider))
}

pub fn cluster_config(for_provider: Json) -> Json {
    let selector = "The namespaces that may use this config. {} selects all of them; without a selector, none may.";
    let fields = common(for_provider).into_iter().chain([("namespaceSelector", namespace_selector(selector))]);
    object("How to configure the provider, and for whom.", fields)
}

pub fn resource(for_provider: Json) -> Json {
    let own = [
        ("providerConfigRef", config_ref("The provider config to use. It never falls back to another.")),
        ("import", import()),
        ("movedFrom", moved_from()),
        ("lifecycle", lifecycle()),
        ("writeSecret", write_secret("the remote object", "attribute")),
    ];
    object(
        "What the remote object should be. The bridge never writes here.",
        common(for_provider).into_iter().chain(own),
    )
}

pub fn input_grant() -> Json {
    let shared = [
        ("apiVersion", text("Required. Such as aws.tfbridge.dev/v1alpha1.")),
        ("kind", text("Required. That of a managed resource, or of a Module's instances.")),
        ("name", text("All of the kind, if absent.")),
    ];
    object(
        "What of this namespace is shared, and with whom.",
        [
            (
                "namespaceSelector",
                namespace_selector("Required. The namespaces that may read. {} selects all of them."),
            ),
            ("resources", list("What their inputs may name. Secret fields are never shared.", object("", shared))),
        ],
    )
}

pub fn module() -> Json {
    let rollout = "With Automatic (the default), instances follow a new revision. With Approve, one that changes anything \
                   waits at each instance.";
    object(
        "The module, and what of it its instances may set.",
        [
            ("source", text("As in a module block. The sidecar's --allow-module must name it.")),
            ("version", text("The version of a registry's module, or a constraint. It is resolved once.")),
            ("files", map("The module's files by their path, instead of a source.", text(""))),
            ("kind", text("The kind of its instances. The Module's name in CamelCase, if absent.")),
            ("variables", object("Values that are fixed here, and that no instance can set.", [])),
            ("expose", list("The variables that instances may set. All that are not fixed, if absent.", text(""))),
            ("providers", map("The provider configs that no instance can choose, by aws or aws.west.", config_ref(""))),
            ("rollout", choice(&["Automatic", "Approve"], rollout)),
        ],
    )
}

pub fn instance(variables: Json) -> Json {
    let mode = "With Manage (the default), only deletions and replacements wait for an approval. With Approve, all changes do.";
    let lifecycle = [
        ("mode", choice(&["Manage", "Approve"], mode)),
        ("deletion", choice(&["Delete", "Abandon"], "Abandon spares the remote objects. Delete if absent.")),
        ("interval", text("The time between checks of data sources and drift, from 1s to a year. 10m if absent.")),
    ];
    let providers = "The provider config for each of the module's providers, by aws or aws.west. \
                     The ProviderConfig named default, or after the alias, if absent.";
    object(
        "What to make of the module. The bridge never writes here.",
        [
            ("variables", variables),
            ("inputs", map("What expressions may read, by the name that they use for it.", input())),
            (
                "expressions",
                map("HCL expressions over the inputs, by the path under variables that each sets.", text("")),
            ),
            ("providers", map(providers, config_ref(""))),
            ("movedFrom", moved_from()),
            ("revision", text("Pins a revision of the Module. The newest, if absent.")),
            ("lifecycle", object("What the bridge may do to the remote objects.", lifecycle)),
            ("writeSecret", write_secret("the outputs", "output")),
        ],
    )
}

fn common(for_provider: Json) -> [(&'static str, Json); 3] {
    [
        ("forProvider", for_provider),
        ("inputs", map("What expressions may read, by the name that they use for it.", input())),
        (
            "expressions",
            map("HCL expressions over the inputs, by the path under forProvider that each sets.", text("")),
        ),
    ]
}

fn moved_from() -> Json {
    object(
        "The object whose record this one takes over, with no remote change.",
        [
            ("name", text("Required. Its name.")),
            ("kind", text("This object's own, if absent.")),
            ("apiVersion", text("This object's own, if absent.")),
            ("namespace", text("This object's own, if absent. Another needs tfbridge.dev/move-to on the source.")),
        ],
    )
}

fn config_ref(about: &str) -> Json {
    let kinds = [names::PROVIDER_CONFIG, names::CLUSTER_PROVIDER_CONFIG];
    object(about, [("kind", choice(&kinds, "ProviderConfig if absent.")), ("name", text("\"default\" if absent."))])
}

fn input() -> Json {
    let name = || ("name", text("Required. Its name."));
    let namespace =
        || ("namespace", text("Required in a ClusterProviderConfig. Others read only their own namespace."));
    let resource = [
        ("apiVersion", text("This object's own, if absent.")),
        ("kind", text("Required. Its kind.")),
        name(),
        (
            "namespace",
            text(
                "This object's own, if absent. Another takes an InputGrant there. Required in a ClusterProviderConfig.",
            ),
        ),
    ];
    let query = |type_name| {
        [
            ("type", text(type_name)),
            ("provider", text("The name of its Provider, where that is not the prefix of the type.")),
            ("arguments", object("Its arguments, spelled as in forProvider and taken literally.", [])),
            ("expressions", map("HCL expressions over other inputs, by the path under arguments.", text(""))),
            (
                "providerConfigRef",
                config_ref("The provider config that reads it. For the same provider, this object's."),
            ),
        ]
    };
    let data = query("Required. The data source, such as aws_ami. Its Provider must list it in dataSources.");
    let ephemeral = query("Required. Such as random_password. Its Provider must list it in ephemeralResources.");
    object(
        "Exactly one of resource, secret, configMap, data and ephemeral.",
        [
            (
                "resource",
                object(
                    "Another managed resource, or an instance of a Module. This one waits until that is Ready.",
                    resource,
                ),
            ),
            ("secret", object("A Secret. What is computed from it is never shown.", [name(), namespace()])),
            ("configMap", object("A ConfigMap.", [name(), namespace()])),
            ("data", object("A data source of a provider.", data)),
            ("ephemeral", object("An ephemeral resource, for write-only fields and provider configs.", ephemeral)),
        ],
    )
}

fn import() -> Json {
    object(
        "Adopts an existing remote object, while this one has none. {} takes the fields from the spec.",
        [
            ("id", text("The provider's import ID. status.import.formats shows the forms that are known.")),
            ("fields", map("The parts of the ID by name, instead of id.", any(""))),
            ("ifMissing", choice(&["Fail", "Create"], "What to do if there is no such object. Fail if absent.")),
        ],
    )
}

fn lifecycle() -> Json {
    let mode = "Manage (the default) applies changes. Observe never changes or deletes. \
                With Approve, every change and delete waits for the annotation tfbridge.dev/approve.";
    let replace = "When a change needs a new remote object: Approve (the default) waits for the annotation \
                   tfbridge.dev/approve, Auto goes ahead for the causes in replaceOn, and Never refuses.";
    let causes = "The causes for which replace: Auto goes ahead. [Spec] if absent.";
    let order = "DestroyFirst (the default) deletes the old object first, and CreateFirst last. \
                 ReadersFirst begins with the readers in status.plan.alsoReplaces, on the same approval.";
    let recreate = "When the remote object has vanished: Auto (the default) creates it again, and Approve waits.";
    let deletion = "Delete (the default) deletes the remote object with this one. \
                    Abandon spares it, and also one that is being replaced.";
    let unset = "Ignore (the default) leaves fields that the spec never set as the cloud has them. \
                 Enforce resets them, as Terraform does.";
    object(
        "What the bridge may do to the remote object.",
        [
            ("mode", choice(&["Manage", "Observe", "Approve"], mode)),
            ("replace", choice(&["Approve", "Auto", "Never"], replace)),
            ("replaceOn", list(causes, choice(&["Spec", "Input", "Remote", "Provider"], ""))),
            ("replaceOrder", choice(&["DestroyFirst", "CreateFirst", "ReadersFirst"], order)),
            ("replaceTriggeredBy", map("HCL expressions by label. A new value replaces the object.", text(""))),
            ("recreate", choice(&["Auto", "Approve"], recreate)),
            ("deletion", choice(&["Delete", "Abandon"], deletion)),
            ("unsetFields", choice(&["Ignore", "Enforce"], unset)),
            ("ignoreChanges", list("Paths under forProvider that count only at creation, or * for all.", text(""))),
            ("interval", text("The time between drift checks, from 1s to a year. 10m if absent.")),
        ],
    )
}

fn write_secret(whole: &str, part: &str) -> Json {
    let keys = format!("HCL expressions over self, {whole}, and the inputs. Without them, every sensitive {part}.");
    object(
        &format!("A Secret in this namespace to keep filled from {whole}."),
        [
            ("name", text("Required. Its name. A Secret that this object does not own is refused.")),
            ("keys", map(&keys, text(""))),
            ("type", text("Such as kubernetes.io/tls. Opaque if absent. A change makes the Secret anew.")),
            ("labels", map("Its labels, beside those that others set.", text(""))),
            ("annotations", map("Its annotations, beside those that others set.", text(""))),
        ],
    )
}

fn namespace_selector(about: &str) -> Json {
    let requirement = [
        ("key", text("Required. The label.")),
        ("operator", choice(&["In", "NotIn", "Exists", "DoesNotExist"], "Required. How to test it.")),
        ("values", list("The values, for In and NotIn.", text(""))),
    ];
    object(
        about,
        [
            ("matchLabels", map("Labels that the namespace must have.", text(""))),
            ("matchExpressions", list("Tests that its labels must all pass.", object("", requirement))),
        ],
    )
}
