"""A caller of the sidecar's API that keeps its records in memory."""

import json
from typing import Any

import grpc

from harness import stubs
from harness.objects import Json


class Caller:
    """`related` goes with every call. Threads may share a caller, each with its own objects."""

    def __init__(self, address: str, *related: Json) -> None:
        self.pb, services = stubs.load("tfbridge/v1/bridge")
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.max_receive_message_length", -1)]
        self.api = services.BridgeStub(grpc.insecure_channel(address, options))
        self.related = related
        self.records: dict[str, bytes] = {}

    def step(self, verb: str, item: Json, *related: Json, routine: bool = False) -> Any:
        """Makes one call, stores its record and acknowledges its result."""
        name = item["metadata"]["name"]
        objects = [self.pb.RelatedObject(object=json.dumps(found)) for found in (*self.related, *related)]
        request = self.pb.ResourceRequest(
            manifest=json.dumps(item), record=self.records.get(name), related=objects, routine=routine
        )
        response = getattr(self.api, verb)(request, timeout=90)
        if response.record_change != self.pb.RECORD_CHANGE_KEEP:
            self.records[name] = response.record
        if response.operation:
            self.api.Acknowledge(self.pb.AcknowledgeRequest(operation=response.operation))
        return response

    def run(self, verb: str, item: Json, *related: Json) -> Any:
        """Calls until there is no more to do at once, and returns the status."""
        while (response := self.step(verb, item, *related)).next == self.pb.NEXT_CONTINUE:
            pass
        return json.loads(response.status)
