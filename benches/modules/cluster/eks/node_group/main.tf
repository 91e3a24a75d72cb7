variable "name" { type = string }
variable "cluster" { type = string }
variable "subnets" { type = list(string) }
variable "security_groups" { type = list(string) }
variable "settings" { type = any }
variable "tags" { type = map(string) }

data "aws_partition" "this" {}

module "role" {
  source  = "../role"
  name    = "${var.name}-nodes"
  service = "ec2.${data.aws_partition.this.dns_suffix}"
  tags    = var.tags

  policies = {
    for name in ["AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy", "AmazonEC2ContainerRegistryReadOnly"] :
    name => "arn:${data.aws_partition.this.partition}:iam::aws:policy/${name}"
  }
}

resource "aws_launch_template" "this" {
  name_prefix            = "${var.name}-"
  vpc_security_group_ids = var.security_groups
  user_data              = base64encode(yamlencode({ cluster = var.cluster, labels = var.settings.labels }))
  tags                   = var.tags

  dynamic "block_device_mappings" {
    for_each = var.settings.disks
    content {
      device_name = block_device_mappings.value.device
      ebs {
        volume_size = block_device_mappings.value.size
        volume_type = block_device_mappings.value.type
      }
    }
  }

  dynamic "tag_specifications" {
    for_each = toset(["instance", "volume", "network-interface"])
    content {
      resource_type = tag_specifications.key
      tags          = merge(var.tags, { Name = var.name })
    }
  }
}

resource "aws_eks_node_group" "this" {
  cluster_name           = var.cluster
  node_group_name_prefix = "${var.name}-"
  node_role_arn          = module.role.arn
  subnet_ids             = var.subnets
  instance_types         = var.settings.instance_types
  labels                 = var.settings.labels

  scaling_config {
    min_size     = var.settings.size.min
    max_size     = var.settings.size.max
    desired_size = var.settings.size.min
  }

  launch_template {
    id      = aws_launch_template.this.id
    version = aws_launch_template.this.default_version
  }

  dynamic "taint" {
    for_each = var.settings.taints
    content {
      key    = taint.value.key
      value  = taint.value.value
      effect = taint.value.effect
    }
  }

  lifecycle {
    create_before_destroy = true
    ignore_changes        = [scaling_config[0].desired_size]
  }
}

output "arn" { value = try(aws_eks_node_group.this.arn, null) }
