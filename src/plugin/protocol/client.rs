//! One client for both protocols, which differ here only in what they name their calls.
//!
//! A call that its caller drops runs on until it is answered or the process ends. A cancelled one can crash the
//! provider, as the read of an S3 bucket does aws 6.46, and that would lose the result of every apply beside it.
//! The stream of a listing does end with its caller, but no apply shares its process.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use tokio::sync::oneshot;
use tonic::{Status, Streaming, transport::Channel};

use super::{
    handshake::Protocol,
    proto::{
        plugin::{self, grpc_controller_client::GrpcControllerClient, grpc_stdio_client::GrpcStdioClient},
        tfplugin as wire, tfplugin5, tfplugin6,
    },
};

/// The most that a provider sends. The default of 4 MiB is less than the aws schema.
const MAX_MESSAGE: usize = 256 << 20;

#[derive(Clone)]
pub struct Client {
    pub protocol: Protocol,
    channel: Channel,
    late_answers: Arc<AtomicUsize>,
}

macro_rules! calls {
    ($($name:ident($request:ident) -> $reply:ty = $v5:ident | $v6:ident;)*) => {
        impl Client {
            $(pub async fn $name(self, request: wire::$request) -> Result<$reply, Status> {
                let call = match self.protocol {
                    Protocol::V5 => detach(self.late_answers, async move {
                        let client = tfplugin5::provider_client::ProviderClient::new(self.channel);
                        client.max_decoding_message_size(MAX_MESSAGE).$v5(request).await
                    }),
                    Protocol::V6 => detach(self.late_answers, async move {
                        let client = tfplugin6::provider_client::ProviderClient::new(self.channel);
                        client.max_decoding_message_size(MAX_MESSAGE).$v6(request).await
                    }),
                };
                call.await.map_err(|error| Status::from_error(error.into()))?.map(tonic::Response::into_inner)
            })*
        }
    };
}

calls! {
    schemas(Empty) -> wire::SchemasReply = get_schema | get_provider_schema;
    identity_schemas(Empty) -> wire::IdentitySchemasReply = get_resource_identity_schemas | get_resource_identity_schemas;
    validate_provider(ValidateProviderRequest) -> wire::ValidateProviderReply = prepare_provider_config | validate_provider_config;
    validate_resource(ValidateResourceRequest) -> wire::Diagnostics = validate_resource_type_config | validate_resource_config;
    validate_data(ValidateDataRequest) -> wire::Diagnostics = validate_data_source_config | validate_data_resource_config;
    configure(ConfigureRequest) -> wire::Diagnostics = configure | configure_provider;
    upgrade_state(UpgradeRequest) -> wire::UpgradeStateReply = upgrade_resource_state | upgrade_resource_state;
    upgrade_identity(UpgradeRequest) -> wire::UpgradeIdentityReply = upgrade_resource_identity | upgrade_resource_identity;
    read(ReadRequest) -> wire::ReadReply = read_resource | read_resource;
    plan(PlanRequest) -> wire::PlanReply = plan_resource_change | plan_resource_change;
    apply(ApplyRequest) -> wire::ApplyReply = apply_resource_change | apply_resource_change;
    import(ImportRequest) -> wire::ImportReply = import_resource_state | import_resource_state;
    validate_list(ValidateDataRequest) -> wire::Diagnostics = validate_list_resource_config | validate_list_resource_config;
    list(ListRequest) -> Streaming<wire::ListEvent> = list_resource | list_resource;
    read_data(ReadDataRequest) -> wire::ReadDataReply = read_data_source | read_data_source;
    move_state(MoveRequest) -> wire::MoveReply = move_resource_state | move_resource_state;
    call_function(CallRequest) -> wire::CallReply = call_function | call_function;
    validate_ephemeral(ValidateDataRequest) -> wire::Diagnostics = validate_ephemeral_resource_config | validate_ephemeral_resource_config;
    open(OpenRequest) -> wire::OpenReply = open_ephemeral_resource | open_ephemeral_resource;
    renew(OpenedRequest) -> wire::RenewReply = renew_ephemeral_resource | renew_ephemeral_resource;
    close(OpenedRequest) -> wire::Diagnostics = close_ephemeral_resource | close_ephemeral_resource;
    stop(Empty) -> wire::Empty = stop | stop_provider;
}

fn detach<T: Send + 'static>(
    late_answers: Arc<AtomicUsize>,
    call: impl Future<Output = Result<T, Status>> + Send + 'static,
) -> oneshot::Receiver<Result<T, Status>> {
    let (caller, reply) = oneshot::channel();
    tokio::spawn(async move {
        if let Err(Ok(_unwanted)) = caller.send(call.await) {
            late_answers.fetch_add(1, Ordering::SeqCst);
        }
    });
    reply
}

impl Client {
    pub fn new(protocol: Protocol, channel: Channel) -> Self {
        Self { protocol, channel, late_answers: Arc::default() }
    }

    /// How many calls the provider has answered after their callers had dropped them. A failure does not count,
    /// since it may come from the crash that the call has caused.
    pub fn late_answers(&self) -> usize {
        self.late_answers.load(Ordering::SeqCst)
    }

    /// A provider blocks once it has printed a pipeful that nobody reads. Old ones lack this call.
    pub async fn discard_stdio(self) {
        if let Ok(mut stream) = GrpcStdioClient::new(self.channel).stream_stdio(plugin::Empty {}).await {
            while let Ok(Some(_)) = stream.get_mut().message().await {}
        }
    }

    /// The process exits before it answers, so the outcome of the call says nothing.
    pub async fn shutdown(self) {
        let _ = GrpcControllerClient::new(self.channel).shutdown(plugin::Empty {}).await;
    }
}
