module "vpc" {
  source = "./vpc"

  name  = "bench"
  cidr  = "10.0.0.0/16"
  zones = ["us-east-1a", "us-east-1b", "us-east-1c"]
  tags  = { team = "platform" }
}

output "subnets" {
  value = module.vpc.private_subnets
}
