"""A stand-in for a kubelet, which runs the pods of a real API server under Docker.

A kubelet of its own would need a privileged container. This needs none, and follows the documented rules for what our
pods use: users, mounts, fsGroup, projected tokens, probes, restarts, and the order of native sidecars. It fails on a
volume, a variable or a probe of another kind. It has no resource limits and renews no token.

A pod has no network but loopback. The ports given to `Node` lead from there to the same ports of this machine's loopback.
"""

from docker_node.docker import docker
from docker_node.node import Node
from docker_node.pod import Pod

__all__ = ["Node", "Pod", "docker"]
