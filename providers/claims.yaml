# What tells one remote object from another, by the prefix of a provider's types. src/claim/table.rs describes the keys.
aws:
  servers: [endpoints]
  vendorDomains: [amazonaws.com, amazonaws.com.cn, api.aws]
  scopes: [region]
  account: {dataSource: aws_caller_identity, attribute: accountId, unless: skipRequestingAccountId, role: assumeRole}
  unscoped:
    aws_cloudfront_*: [region]
    aws_iam_*: [region]
    aws_organizations_*: [region]
    aws_route53_record: [region, account]
    aws_s3_bucket*: [region, account]
    aws_s3_object*: [region, account]
  globalNames: [arn]
  aliases:
    aws_alb: aws_lb
    aws_alb_listener: aws_lb_listener
    aws_alb_listener_certificate: aws_lb_listener_certificate
    aws_alb_listener_rule: aws_lb_listener_rule
    aws_alb_target_group: aws_lb_target_group
    aws_alb_target_group_attachment: aws_lb_target_group_attachment
    aws_default_network_acl: aws_network_acl
    aws_default_route_table: aws_route_table
    aws_default_security_group: aws_security_group
    aws_default_subnet: aws_subnet
    aws_default_vpc: aws_vpc
    aws_s3_bucket_object: aws_s3_object
  pathFields: {aws_s3_object: key}
  # Mostly types whose create succeeds on an object that exists. With no arguments, a location has only one.
  names:
    aws_api_gateway_account: []
    aws_autoscaling_lifecycle_hook: [autoscaling_group_name, name]
    aws_autoscaling_policy: [autoscaling_group_name, name]
    aws_backup_vault_policy: [backup_vault_name]
    aws_cloudwatch_composite_alarm: [alarm_name]
    aws_cloudwatch_event_bus_policy: [event_bus_name]
    aws_cloudwatch_event_rule: [event_bus_name, name]
    aws_cloudwatch_event_target: [event_bus_name, rule, target_id]
    aws_cloudwatch_log_metric_filter: [log_group_name, name]
    aws_cloudwatch_log_resource_policy: [policy_name]
    aws_cloudwatch_log_stream: [log_group_name, name]
    aws_cloudwatch_log_subscription_filter: [log_group_name, name]
    aws_dynamodb_resource_policy: [resource_arn]
    aws_ebs_default_kms_key: []
    aws_ebs_encryption_by_default: []
    aws_ec2_tag: [resource_id, key]
    aws_efs_file_system_policy: [file_system_id]
    aws_iam_account_password_policy: []
    aws_iam_group_policy: [group, name]
    aws_iam_group_policy_attachment: [group, policy_arn]
    aws_iam_policy: [name]
    aws_iam_role_policy: [role, name]
    aws_iam_role_policy_attachment: [role, policy_arn]
    aws_iam_user_policy: [user, name]
    aws_iam_user_policy_attachment: [user, policy_arn]
    aws_kms_key_policy: [key_id]
    aws_lb: [name]
    aws_lb_target_group: [name]
    aws_s3_account_public_access_block: []
    aws_s3_bucket_accelerate_configuration: [bucket]
    aws_s3_bucket_acl: [bucket]
    aws_s3_bucket_replication_configuration: [bucket]
    aws_s3_object: [bucket, key]
    aws_secretsmanager_secret: [name]
    aws_secretsmanager_secret_policy: [secret_arn]
    aws_sfn_state_machine: [name]
    aws_sns_topic: [name]
    aws_sns_topic_policy: [arn]
    aws_sqs_queue: [name]
    aws_sqs_queue_redrive_allow_policy: [queue_url]
    aws_sqs_queue_redrive_policy: [queue_url]
  shared: [aws_iam_user_group_membership, aws_lambda_invocation]
google:
  servers: ["*CustomEndpoint", universeDomain]
  vendorDomains: [googleapis.com]
  fieldScopes: [project, region, zone]
  globalNames: [selfLink]
  names:
    google_storage_bucket_object: [bucket, name]
kubernetes:
  scopes: [host, configPath, configPaths, configContext, configContextCluster]
  globalNames: [metadata.uid]
  versionedTypes: true
  manifestType: kubernetes_manifest
  aliases:
    kubernetes_daemonset: kubernetes_daemon_set
  shared:
    - kubernetes_annotations
    - kubernetes_config_map_v1_data
    - kubernetes_env
    - kubernetes_labels
    - kubernetes_node_taint
    - kubernetes_secret_v1_data
    - kubernetes_token_request_v1
postgresql:
  servers: [host, port]
  defaults: {host: 127.0.0.1, port: "5432", database: postgres}
  shared: [postgresql_default_privileges, postgresql_grant]
# A file's ID is a hash of its content.
local:
  aliases:
    local_sensitive_file: local_file
  names:
    local_file: [filename]
  pathFields: {local_file: filename}
  globalNames: [filename]
archive: {logical: true}
cloudinit: {logical: true}
"null": {logical: true}
random: {logical: true}
terraform: {logical: true}
time: {logical: true}
tls: {logical: true}
