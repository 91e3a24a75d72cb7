//! The variables that a provider process sees.

use std::{collections::BTreeMap, ffi::OsString, os::unix::ffi::OsStrExt};

use sha2::{Digest, Sha256};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Environment {
    Inherit,
    /// Only what any program needs, and the variables named here.
    Clean {
        pass: Vec<String>,
    },
    /// Clean, in an empty folder, and unable to connect to anything.
    Sealed,
}

const ALWAYS_PASSED: [&str; 4] = ["PATH", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR"];

/// Prefixes of variables that would write secrets to logs or change how the provider listens.
const NEVER_PASSED: [&str; 4] = ["TF_LOG", "PLUGIN_CLIENT_CERT", "PLUGIN_MULTIPLEX_GRPC", "PLUGIN_UNIX_SOCKET_"];

const PROTOCOL: [(&str, &str); 2] = [
    ("TF_PLUGIN_MAGIC_COOKIE", "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2"),
    ("PLUGIN_PROTOCOL_VERSIONS", "5,6"),
];

/// Providers log every call at trace level unless told otherwise, which doubles their work. A part of the SDK without
/// a level of its own prints nothing once the root is off, but still builds each line.
const SDK_LOGGERS: [&str; 5] =
    ["TF_LOG_SDK", "TF_LOG_SDK_FRAMEWORK", "TF_LOG_SDK_HELPER_SCHEMA", "TF_LOG_SDK_MUX", "TF_LOG_SDK_PROTO"];

/// A sealed provider cannot reach this either. It spares the look-up of a name, whose failure clients retry for minutes.
const DEAD_PROXY: [(&str, &str); 2] = [("HTTP_PROXY", "http://127.0.0.1:9"), ("HTTPS_PROXY", "http://127.0.0.1:9")];

/// A command that ends by itself trades memory for time: with little in use, a provider collects every few calls.
const RARER_GC: (&str, &str) = ("GOGC", "400");

/// Covers `true`, `1` and `enabled`, and is shorter than a password.
const LONGEST_SWITCH: usize = 7;

impl Environment {
    /// The whole environment of a provider, given the host's own.
    pub fn variables(
        &self,
        provider: &str,
        own: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> BTreeMap<OsString, OsString> {
        let passed = own.into_iter().filter(|(name, _)| self.passes(&name.to_string_lossy()));
        let own_logger = format!("TF_LOG_PROVIDER_{}", provider.to_uppercase().replace('-', "_"));
        let loggers = SDK_LOGGERS.into_iter().chain([own_logger.as_str()]);
        let mut fixed = PROTOCOL.to_vec();
        if *self == Self::Sealed {
            fixed.extend(DEAD_PROXY);
        }
        // Of two values for one name the later wins, so this comes first and yields to the user's own.
        let tuning = (*self == Self::Inherit).then(|| (RARER_GC.0.into(), RARER_GC.1.into()));
        tuning
            .into_iter()
            .chain(passed)
            .chain(fixed.into_iter().map(|(name, value)| (name.into(), value.into())))
            .chain(loggers.map(|name| (name.into(), "off".into())))
            .collect()
    }

    /// Tells apart the environments in which a provider may declare other schemas. `None` for a bare one.
    ///
    /// Schemas depend on feature switches and on whether a variable is set. Longer values, such as tokens and
    /// paths, are left out: they change all the time, and some are secret.
    pub fn variant(&self, own: impl IntoIterator<Item = (OsString, OsString)>) -> Option<String> {
        let is_extra = |name: &str| self.passes(name) && !ALWAYS_PASSED.contains(&name);
        let extra = BTreeMap::from_iter(own.into_iter().filter(|(name, _)| is_extra(&name.to_string_lossy())));
        let mut digest = Sha256::new();
        for (name, value) in &extra {
            let switch = Some(value.as_bytes()).filter(|value| value.len() <= LONGEST_SWITCH);
            digest.update([name.as_bytes(), b"=", switch.unwrap_or(b"(left out)"), b"\0"].concat());
        }
        (!extra.is_empty()).then(|| hex::encode(&digest.finalize()[..8]))
    }

    /// Providers look for credentials in the home folder, so one that is not lent ours gets an empty one.
    pub fn hides_home(&self) -> bool {
        !self.passes("HOME")
    }

    fn passes(&self, name: &str) -> bool {
        let wanted = match self {
            Self::Inherit => true,
            Self::Clean { pass } => ALWAYS_PASSED.contains(&name) || pass.iter().any(|passed| passed == name),
            Self::Sealed => ALWAYS_PASSED.contains(&name),
        };
        wanted && !NEVER_PASSED.iter().any(|prefix| name.starts_with(prefix))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_local_provider_collects_garbage_less_often_and_the_users_setting_wins() {
        let gc = |environment: Environment, own: &[(&str, &str)]| {
            let own = own.iter().map(|(name, value)| (name.into(), value.into()));
            environment.variables("aws", own).remove(&OsString::from("GOGC"))
        };
        assert_eq!(gc(Environment::Inherit, &[]), Some("400".into()));
        assert_eq!(gc(Environment::Inherit, &[("GOGC", "50")]), Some("50".into()));
        assert_eq!(gc(Environment::Clean { pass: Vec::new() }, &[]), None);
    }

    #[test]
    fn a_variant_follows_names_and_switches_but_no_token() {
        let variant = |environment: Environment, own: &[(&str, &str)]| {
            environment.variant(own.iter().map(|(name, value)| (name.into(), value.into())))
        };
        let inherited = |own| variant(Environment::Inherit, own);
        assert_eq!(inherited(&[("TOKEN", "first-token")]), inherited(&[("TOKEN", "second-token"), ("PATH", "/")]));
        assert_ne!(inherited(&[("TOKEN", "first-token")]), inherited(&[("TOKEN", "")]));
        assert_ne!(inherited(&[("BETA", "true")]), inherited(&[("BETA", "false")]));
        assert_eq!(variant(Environment::Clean { pass: vec!["UNSET".into()] }, &[("BETA", "true")]), None);
    }

    #[test]
    fn a_clean_environment_holds_only_what_is_named_and_none_turns_logs_on() {
        let own = ["PATH", "AWS_ROLE_ARN", "AWS_SECRET_ACCESS_KEY", "TF_LOG", "TF_LOG_SDK", "PLUGIN_CLIENT_CERT"];
        let clean = Environment::Clean { pass: vec!["AWS_ROLE_ARN".into(), "TF_LOG".into()] };
        for (environment, expected) in [
            (clean, vec!["AWS_ROLE_ARN", "PATH"]),
            (Environment::Inherit, vec!["AWS_ROLE_ARN", "AWS_SECRET_ACCESS_KEY", "PATH"]),
        ] {
            let variables = environment.variables("google-beta", own.map(|name| (name.into(), "own".into())));
            let set_to = |wanted: &str| -> Vec<&str> {
                variables.iter().filter(|(_, value)| *value == wanted).map(|(name, _)| name.to_str().unwrap()).collect()
            };
            assert_eq!(set_to("own"), expected);
            let loggers = ["PROVIDER_GOOGLE_BETA", "SDK", "SDK_FRAMEWORK", "SDK_HELPER_SCHEMA", "SDK_MUX", "SDK_PROTO"];
            assert_eq!(set_to("off"), loggers.map(|name| format!("TF_LOG_{name}")));
        }
    }
}
