"""Writes the generated files of deploy/: the chart's CRDs, and the plain manifests."""

from harness import Bridge, ControlPlane
from harness.chart import CRDS, MANIFESTS, own_crd, plain_manifests


def main() -> None:
    with ControlPlane() as plane, Bridge(plane) as bridge:
        bridge.start_controller(embedded=True)
        for plural, file in CRDS.items():
            file.write_text(own_crd(plane, plural), encoding="utf-8")
    MANIFESTS.write_text(plain_manifests(), encoding="utf-8")


if __name__ == "__main__":
    main()
