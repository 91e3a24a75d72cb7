//! The line with which a provider says where it listens: `1|5|unix|/tmp/x/plugin123|grpc|`.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Protocol {
    V5,
    V6,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Handshake {
    pub protocol: Protocol,
    pub socket: PathBuf,
}

impl Handshake {
    /// The error is a clause about the binary.
    pub fn parse(line: &str) -> Result<Self, String> {
        let parts: Vec<&str> = line.trim().split('|').collect();
        let ["1", protocol, network, address, rest @ ..] = parts.as_slice() else {
            return Err("it is not a Terraform provider: its first line of output is no plugin handshake".into());
        };
        let protocol = match protocol.parse::<u32>() {
            Ok(5) => Protocol::V5,
            Ok(6) => Protocol::V6,
            Ok(other) => return Err(format!("it speaks plugin protocol {other}, and tfbridge speaks 5 and 6")),
            Err(_) => return Err("its handshake names no plugin protocol".into()),
        };
        if (*network, rest.first()) != ("unix", Some(&"grpc")) {
            return Err("it does not offer gRPC on a unix socket".into());
        }
        Ok(Self { protocol, socket: address.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_after_the_transport_are_optional() {
        for (line, protocol) in [
            ("1|5|unix|/s|grpc|\n", Protocol::V5),
            ("1|6|unix|/s|grpc\r\n", Protocol::V6),
            ("1|6|unix|/s|grpc||true", Protocol::V6),
        ] {
            assert_eq!(Handshake::parse(line), Ok(Handshake { protocol, socket: "/s".into() }), "{line}");
        }
    }

    #[test]
    fn other_lines_are_refused_with_the_reason() {
        for (line, reason) in [
            ("usage: tool [options]", "not a Terraform provider"),
            ("2|5|unix|/s|grpc|", "not a Terraform provider"),
            ("1|4|unix|/s|netrpc", "protocol 4"),
            ("1|x|unix|/s|grpc", "no plugin protocol"),
            ("1|5|unix|/s", "gRPC on a unix socket"),
            ("1|5|tcp|127.0.0.1:1|grpc|", "gRPC on a unix socket"),
        ] {
            assert!(Handshake::parse(line).unwrap_err().contains(reason), "{line}");
        }
    }
}
