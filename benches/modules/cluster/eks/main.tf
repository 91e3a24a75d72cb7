# A cluster in the style of the public modules: nested calls, deep optional types, dynamic blocks and data sources.

variable "name" { type = string }
variable "vpc_id" { type = string }
variable "subnets" { type = list(string) }
variable "tags" { type = map(string) }
variable "encrypt" { default = true }

variable "addons" {
  type = map(object({ version = optional(string), configuration = optional(map(map(string))), preserve = optional(bool, true) }))
}

variable "node_groups" {
  type = map(object({
    instance_types = optional(list(string), ["t3.medium"])
    labels         = optional(map(string), {})
    size           = optional(object({ min = optional(number, 1), max = optional(number, 5) }), {})
    taints         = optional(map(object({ key = string, value = optional(string), effect = string })), {})
    disks = optional(map(object({
      device = optional(string, "/dev/xvda")
      size   = optional(number, 20)
      type   = optional(string, "gp3")
    })), {})
  }))
}

data "aws_partition" "this" {}

locals {
  policies = "arn:${data.aws_partition.this.partition}:iam::aws:policy"
  rules = merge(
    { for port in [443, 4443, 6443, 8443, 9443, 10250] : "control_${port}" => { from = port, is_control = true } },
    { for protocol in ["tcp", "udp"] : "dns_${protocol}" => { from = 53, protocol = protocol } },
    { ephemeral = { from = 1025, to = 65535 } },
  )
}

module "role" {
  source   = "./role"
  name     = "${var.name}-cluster"
  service  = "eks.${data.aws_partition.this.dns_suffix}"
  policies = { for name in ["AmazonEKSClusterPolicy"] : name => "${local.policies}/${name}" }
  tags     = var.tags
}

resource "aws_cloudwatch_log_group" "this" {
  name              = "/aws/eks/${var.name}/cluster"
  retention_in_days = 90
  tags              = var.tags
}

data "aws_iam_policy_document" "key" {
  count = var.encrypt ? 1 : 0

  statement {
    actions   = [for verb in ["Encrypt", "Decrypt", "DescribeKey"] : "kms:${verb}"]
    resources = ["*"]
    principals {
      type        = "AWS"
      identifiers = [module.role.arn]
    }
  }
}

resource "aws_kms_key" "this" {
  count  = var.encrypt ? 1 : 0
  policy = data.aws_iam_policy_document.key[0].json
  tags   = var.tags
}

resource "aws_kms_alias" "this" {
  count         = length(aws_kms_key.this)
  name          = "alias/eks/${var.name}"
  target_key_id = aws_kms_key.this[count.index].key_id
}

resource "aws_security_group" "this" {
  for_each    = toset(["control", "node"])
  name_prefix = "${var.name}-${each.key}-"
  vpc_id      = var.vpc_id
  tags        = merge(var.tags, { Name = "${var.name}-${each.key}" })

  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_security_group_rule" "node" {
  for_each                 = local.rules
  type                     = "ingress"
  security_group_id        = aws_security_group.this["node"].id
  protocol                 = try(each.value.protocol, "tcp")
  from_port                = each.value.from
  to_port                  = try(each.value.to, each.value.from)
  self                     = try(each.value.is_control, false) ? null : true
  source_security_group_id = try(each.value.is_control, false) ? aws_security_group.this["control"].id : null
}

resource "aws_eks_cluster" "this" {
  name     = var.name
  role_arn = module.role.arn
  tags     = var.tags

  vpc_config {
    subnet_ids         = var.subnets
    security_group_ids = compact(distinct([aws_security_group.this["control"].id]))
  }

  dynamic "encryption_config" {
    for_each = aws_kms_key.this
    content {
      resources = ["secrets"]
      provider {
        key_arn = encryption_config.value.arn
      }
    }
  }

  depends_on = [module.role, aws_security_group_rule.node, aws_cloudwatch_log_group.this]
}

resource "aws_iam_openid_connect_provider" "this" {
  client_id_list = ["sts.${data.aws_partition.this.dns_suffix}"]
  url            = try(aws_eks_cluster.this.identity[0].oidc[0].issuer, null)
  tags           = var.tags
}

module "node_group" {
  source   = "./node_group"
  for_each = var.node_groups

  name            = each.key
  cluster         = aws_eks_cluster.this.id
  subnets         = var.subnets
  security_groups = [aws_security_group.this["node"].id]
  settings        = each.value
  tags            = var.tags
}

resource "aws_eks_addon" "this" {
  for_each             = var.addons
  cluster_name         = aws_eks_cluster.this.id
  addon_name           = each.key
  addon_version        = each.value.version
  preserve             = each.value.preserve
  configuration_values = each.value.configuration == null ? null : jsonencode(each.value.configuration)
  depends_on           = [module.node_group]
}

output "endpoint" { value = try(aws_eks_cluster.this.endpoint, null) }
output "node_groups" { value = module.node_group }
