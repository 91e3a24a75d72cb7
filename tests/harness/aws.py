"""The AWS mock."""

import sys
from typing import Any
from urllib.parse import urlsplit

import boto3

from harness.network import NO_PROXY, dead_address, free_port, listening
from harness.objects import Json, camel, provider_config
from harness.process import Scratch

REGION = "us-east-1"
# On a busy machine, Go's HTTP client may close a connection between a reply's headers and its body.
# Buffering sends both at once, and the provider's retries cover replies that are too long for that.
SERVER = """
import moto.server, werkzeug.serving
werkzeug.serving.WSGIRequestHandler.wbufsize = 1 << 16
moto.server.main()
"""


class Moto(Scratch):
    def open(self) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._config_files = self.config_files(self.url)
        server = self.spawn("moto", sys.executable, "-c", SERVER, "-H", "127.0.0.1", "-p", self.port)
        server.until("moto to listen", lambda: listening(self.port))

    def client(self, service: str, region: str = REGION) -> Any:
        return boto3.client(service, endpoint_url=self.url, region_name=region)

    def config_files(self, url: str) -> list[str]:
        """They send every service there. An `endpoints` block would cost the provider seconds at each start."""
        return [str(self.write(f"config-{urlsplit(url).port}", f"[default]\nendpoint_url = {url}\n"))]

    def terraform_settings(self) -> Json:
        """The provider block for this mock, with Terraform's names."""
        return {
            "region": REGION,
            "access_key": "testing",
            "secret_key": "testing",
            "shared_config_files": self._config_files,
            "http_proxy": f"http://{dead_address()}",
            "https_proxy": f"http://{dead_address()}",
            "no_proxy": NO_PROXY,
            "max_retries": 5,
            "s3_use_path_style": True,
            "skip_credentials_validation": True,
            "skip_metadata_api_check": "true",
            "skip_region_validation": True,
            "skip_requesting_account_id": True,
        }

    def provider_config(self, name: str = "default", **overrides: Any) -> Json:
        """A ProviderConfig for this mock. Keywords replace fields of its forProvider."""
        settings = {camel(key): value for key, value in self.terraform_settings().items()}
        return provider_config("aws", settings | overrides, name)
