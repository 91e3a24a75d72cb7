# A network in the style of the public modules: a count on every block, and features that are switched off.

variable "name" { type = string }
variable "cidr" { type = string }
variable "zones" { type = list(string) }
variable "create" { default = true }
variable "nat_gateways" { default = 0 }
variable "flow_logs" { default = false }
variable "tags" { type = map(string) }

variable "acl_rules" {
  type = list(map(string))
  default = [
    { number = 100, cidr = "0.0.0.0/0" },
    { number = 110, cidr = "10.0.0.0/8", protocol = "tcp", port = 443 },
  ]
}

locals {
  zones  = var.create ? length(var.zones) : 0
  vpc_id = try(aws_vpc.this[0].id, "")
  tags   = merge(var.tags, { Name = var.name })
}

resource "aws_vpc" "this" {
  count                = var.create ? 1 : 0
  cidr_block           = var.cidr
  enable_dns_hostnames = true
  tags                 = local.tags
}

resource "aws_internet_gateway" "this" {
  count  = local.zones > 0 ? 1 : 0
  vpc_id = local.vpc_id
  tags   = local.tags
}

resource "aws_default_security_group" "this" {
  count  = var.create ? 1 : 0
  vpc_id = local.vpc_id
  tags   = local.tags
}

resource "aws_default_route_table" "this" {
  count                  = var.create ? 1 : 0
  default_route_table_id = aws_vpc.this[0].default_route_table_id
  tags                   = local.tags
}

resource "aws_default_network_acl" "this" {
  count                  = var.create ? 1 : 0
  default_network_acl_id = aws_vpc.this[0].default_network_acl_id
  tags                   = local.tags

  dynamic "ingress" {
    for_each = var.acl_rules
    content {
      action     = lookup(ingress.value, "action", "allow")
      rule_no    = ingress.value.number
      cidr_block = ingress.value.cidr
      protocol   = lookup(ingress.value, "protocol", "-1")
      from_port  = lookup(ingress.value, "port", 0)
      to_port    = lookup(ingress.value, "port", 0)
    }
  }

  lifecycle {
    ignore_changes = [subnet_ids]
  }
}

resource "aws_subnet" "public" {
  count             = local.zones
  vpc_id            = local.vpc_id
  availability_zone = element(var.zones, count.index)
  cidr_block        = cidrsubnet(var.cidr, 8, count.index)
  tags              = merge(var.tags, { Name = format("%s-public-%s", var.name, element(var.zones, count.index)) })
}

resource "aws_route_table" "public" {
  count  = local.zones > 0 ? 1 : 0
  vpc_id = local.vpc_id
  tags   = merge(var.tags, { Name = "${var.name}-public" })
}

resource "aws_route" "internet" {
  count                  = local.zones > 0 ? 1 : 0
  route_table_id         = aws_route_table.public[0].id
  destination_cidr_block = "0.0.0.0/0"
  gateway_id             = aws_internet_gateway.this[0].id
}

resource "aws_route_table_association" "public" {
  count          = local.zones
  subnet_id      = element(aws_subnet.public[*].id, count.index)
  route_table_id = aws_route_table.public[0].id
}

resource "aws_subnet" "private" {
  count             = local.zones
  vpc_id            = local.vpc_id
  availability_zone = element(var.zones, count.index)
  cidr_block        = cidrsubnet(var.cidr, 8, 100 + count.index)
  tags              = merge(var.tags, { Name = format("%s-private-%s", var.name, element(var.zones, count.index)) })
}

resource "aws_route_table" "private" {
  count  = local.zones
  vpc_id = local.vpc_id
  tags   = merge(var.tags, { Name = "${var.name}-private-${count.index}" })
}

resource "aws_route_table_association" "private" {
  count          = local.zones
  subnet_id      = element(aws_subnet.private[*].id, count.index)
  route_table_id = element(aws_route_table.private[*].id, count.index)
}

resource "aws_eip" "nat" {
  count      = min(var.nat_gateways, local.zones)
  domain     = "vpc"
  tags       = local.tags
  depends_on = [aws_internet_gateway.this]
}

resource "aws_nat_gateway" "this" {
  count         = length(aws_eip.nat)
  allocation_id = aws_eip.nat[count.index].id
  subnet_id     = element(aws_subnet.public[*].id, count.index)
  tags          = local.tags
}

resource "aws_route" "nat" {
  count                  = var.nat_gateways > 0 ? local.zones : 0
  route_table_id         = element(aws_route_table.private[*].id, count.index)
  destination_cidr_block = "0.0.0.0/0"
  nat_gateway_id         = element(aws_nat_gateway.this[*].id, count.index)
}

resource "aws_cloudwatch_log_group" "flow" {
  count = var.flow_logs ? 1 : 0
  name  = "/vpc/${local.vpc_id}"
}

resource "aws_flow_log" "this" {
  count           = var.flow_logs ? 1 : 0
  vpc_id          = local.vpc_id
  traffic_type    = "ALL"
  log_destination = aws_cloudwatch_log_group.flow[0].arn
}

output "id" { value = try(aws_vpc.this[0].id, null) }
output "public_subnets" { value = aws_subnet.public[*].id }
output "private_subnets" { value = aws_subnet.private[*].id }
output "private_blocks" { value = compact(aws_subnet.private[*].cidr_block) }
output "nat_addresses" { value = aws_eip.nat[*].public_ip }
