# The kind Application. Its module is inline here; one in a registry would be named by source and version.
apiVersion: tfbridge.dev/v1alpha1
kind: Module
metadata:
  name: application
spec:
  # No team can set these.
  variables:
    company: acme
    cluster_role_arn: arn:aws:iam::111122223333:role/cluster
    database_address: postgres.example.com:5432
  providers:
    aws: {kind: ClusterProviderConfig, name: platform}
    postgresql: {kind: ClusterProviderConfig, name: platform}
  # Each team decides when it takes a revision that changes its objects.
  rollout: Approve
  files:
    variables.tf: |
      variable "name" {
        type        = string
        description = "Names the bucket, the queues, the role and the database. It must be unique in the company."
        validation {
          condition     = can(regex("^[a-z][a-z0-9]{2,19}$", var.name))
          error_message = "Use 3 to 20 lower-case letters and digits, and begin with a letter."
        }
      }

      variable "queues" {
        type        = set(string)
        default     = ["jobs"]
        description = "The names of its queues."
      }

      variable "versioning" {
        type        = bool
        default     = false
        description = "Whether the bucket keeps old versions of its objects."
      }

      variable "connection_limit" {
        type        = number
        default     = 20
        description = "How many connections its database user may have at once."
        validation {
          condition     = var.connection_limit >= 1 && var.connection_limit <= 100
          error_message = "Choose from 1 to 100."
        }
      }

      variable "company" { type = string }
      variable "cluster_role_arn" { type = string }
      variable "database_address" { type = string }
    main.tf: |
      terraform {
        required_providers {
          aws        = { source = "hashicorp/aws", version = "~> 6.0" }
          postgresql = { source = "cyrilgdn/postgresql", version = "~> 1.26" }
          random     = { source = "hashicorp/random", version = "~> 3.0" }
        }
      }

      locals {
        name = "${var.company}-${var.name}"
      }

      resource "aws_s3_bucket" "files" {
        bucket = local.name
      }

      resource "aws_s3_bucket_versioning" "files" {
        bucket = aws_s3_bucket.files.id
        versioning_configuration {
          status = var.versioning ? "Enabled" : "Suspended"
        }
      }

      resource "aws_sqs_queue" "queue" {
        for_each = var.queues
        name     = "${local.name}-${each.key}"
      }

      resource "aws_iam_role" "pods" {
        name = local.name
        assume_role_policy = jsonencode({
          Version   = "2012-10-17"
          Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { AWS = var.cluster_role_arn } }]
        })
      }

      resource "aws_iam_role_policy" "access" {
        name = "access"
        role = aws_iam_role.pods.name
        policy = jsonencode({
          Version = "2012-10-17"
          Statement = [{
            Effect = "Allow"
            Action = [
              "s3:ListBucket", "s3:GetObject", "s3:PutObject", "s3:DeleteObject",
              "sqs:SendMessage", "sqs:ReceiveMessage", "sqs:DeleteMessage",
            ]
            Resource = concat(
              [aws_s3_bucket.files.arn, "${aws_s3_bucket.files.arn}/*"],
              [for queue in aws_sqs_queue.queue : queue.arn],
            )
          }]
        })
      }

      resource "random_password" "database" {
        length  = 32
        special = false
      }

      resource "postgresql_role" "user" {
        name             = "app_${var.name}"
        login            = true
        password         = random_password.database.result
        connection_limit = var.connection_limit
      }

      resource "postgresql_database" "data" {
        name  = "app_${var.name}"
        owner = postgresql_role.user.name
      }
    outputs.tf: |
      output "bucket" {
        description = "The name of the bucket."
        value       = aws_s3_bucket.files.bucket
      }

      output "queue_urls" {
        description = "The URL of each queue, by its name."
        value       = { for name, queue in aws_sqs_queue.queue : name => queue.url }
      }

      output "role_arn" {
        description = "The role that may use the bucket and the queues."
        value       = aws_iam_role.pods.arn
      }

      output "database_url" {
        sensitive = true
        value = format(
          "postgres://%s:%s@%s/%s",
          postgresql_role.user.name, random_password.database.result, var.database_address, postgresql_database.data.name,
        )
      }
