//! The bindings generated from `proto/`.
#![allow(clippy::all, dead_code)]

pub mod plugin {
    tonic::include_proto!("plugin");
}

pub mod tfplugin {
    tonic::include_proto!("tfplugin");
}

pub mod tfplugin5 {
    tonic::include_proto!("tfplugin5");
}

pub mod tfplugin6 {
    tonic::include_proto!("tfplugin6");
}
