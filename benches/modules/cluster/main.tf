module "eks" {
  source = "./eks"

  name    = "bench"
  vpc_id  = "vpc-12345678"
  subnets = ["subnet-11111111", "subnet-22222222", "subnet-33333333"]
  addons  = { coredns = {}, kube-proxy = {}, vpc-cni = { configuration = { env = { WARM_IP_TARGET = "2" } } } }
  tags    = { team = "platform" }

  node_groups = {
    system = { size = { min = 2, max = 3 }, taints = { only = { key = "system", effect = "NO_SCHEDULE" } } }
    work   = { instance_types = ["m6i.xlarge"], disks = { root = { size = 100 }, data = { device = "/dev/xvdb" } } }
  }
}

output "endpoint" {
  value = module.eks.endpoint
}
