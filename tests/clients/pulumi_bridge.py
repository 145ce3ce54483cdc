"""A Pulumi provider that passes each call on to a real Terraform provider, as Pulumi's own do.

Usage: pulumi_bridge.py PREFIX PROGRAM. It runs under the Python that has Pulumi's SDK.
"""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import msgpack
from google.protobuf import empty_pb2, json_format, struct_pb2, unknown_fields
from pulumi.runtime import proto

PREFIX, PROGRAM = sys.argv[1:3]
HANDSHAKE = {
    "TF_PLUGIN_MAGIC_COOKIE": "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
    "PLUGIN_PROTOCOL_VERSIONS": "5",
}
SINGLE = 1


def decoded(data):
    """A message of Terraform's plug-in protocol, as the values of each field's number."""
    fields = {}
    for field in unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(data)):
        fields.setdefault(field.field_number, []).append(field.data)
    return fields


def encoded(*values):
    """A message whose fields, from 1 on, hold these bytes."""
    message = bytearray()
    for number, value in enumerate(values, 1):
        message.append(number << 3 | 2)
        size = len(value)
        while size > 127:
            message.append(size & 127 | 128)
            size >>= 7
        message += bytes([size]) + value
    return bytes(message)


def packed(value):
    return encoded(msgpack.packb(value))


def unpacked(data):
    return msgpack.unpackb(decoded(data)[1][0])


def camel(name):
    return re.sub("_(.)", lambda found: found[1].upper(), name)


class Block:
    def __init__(self, data):
        fields = decoded(data)
        attributes = list(map(decoded, fields.get(2, [])))
        self.is_computed = {one[1][0].decode(): 6 in one for one in attributes}
        self.is_whole = {one[1][0].decode() for one in attributes if one[2][0] == b'"number"'}
        self.blocks = {one[1][0].decode(): one for one in map(decoded, fields.get(3, []))}

    def children(self):
        """Each block, with Pulumi's name for it, and whether Pulumi has it as one object."""
        for name, one in self.blocks.items():
            is_one = one[3] == [SINGLE] or one.get(5) == [1]
            plural = "" if is_one else "es" if name.endswith("s") else "s"
            yield name, camel(name) + plural, Block(one[2][0]), is_one, one[3] == [SINGLE]

    def for_terraform(self, values):
        found = {name: values.get(camel(name)) for name in self.is_computed}
        found |= {name: int(found[name]) for name in self.is_whole if found[name] is not None}
        for name, own, block, is_one, is_single in self.children():
            given = values.get(own)
            listed = (
                [block.for_terraform(one) for one in ([given] if is_one else given) if one]
                if given
                else []
            )
            found[name] = next(iter(listed), None) if is_single else listed
        return found

    def for_pulumi(self, values):
        found = {camel(name): values[name] for name in self.is_computed}
        for name, own, block, is_one, is_single in self.children():
            listed = [values[name]] if is_single else values[name] or []
            listed = [block.for_pulumi(one) for one in listed if one]
            found[own] = next(iter(listed), None) if is_one else listed
        return {name: value for name, value in found.items() if value is not None}


class Bridge(proto.ResourceProviderServicer):
    def __init__(self):
        self.process = subprocess.Popen(
            PROGRAM, env=os.environ | HANDSHAKE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        socket = self.process.stdout.readline().decode().split("|")[3]
        options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
        self.channel = grpc.insecure_channel(f"unix:{socket}", options)
        self.schema = self.call("GetSchema", 4)
        self.types = {one[1][0].decode(): one[2][0] for one in map(decoded, self.schema[2])}

    def call(self, method, diagnostics, *fields):
        stub = self.channel.unary_unary(f"/tfplugin5.Provider/{method}")
        reply = decoded(stub(encoded(*fields)))
        errors = [one for one in map(decoded, reply.get(diagnostics, [])) if one[1] == [1]]
        if errors:
            raise RuntimeError(b" ".join(errors[0][2] + errors[0].get(3, [])).decode())
        return reply

    def type_of(self, urn):
        module, name = re.search(r"::[^:]+:(\w+)/\w+:(\w+)::", urn).groups()
        snake = re.sub("([A-Z])", r"_\1", name).lower()
        kind = next(k for k in (f"{PREFIX}_{module}{snake}", PREFIX + snake) if k in self.types)
        return kind.encode(), Block(decoded(self.types[kind])[2][0])

    def apply(self, urn, old, new):
        kind, block = self.type_of(urn)
        prior = block.for_terraform(json_format.MessageToDict(old)) if old else None
        config = block.for_terraform(json_format.MessageToDict(new)) if new else None
        planned, private = packed(None), b""
        if config:
            kept = {
                n: v
                for n, v in (prior or {}).items()
                if block.is_computed.get(n) and config[n] is None
            }
            plan = self.call(
                "PlanResourceChange", 4, kind, packed(prior), packed(config | kept), packed(config)
            )
            planned, private = plan[1][0], plan.get(3, [b""])[0]
        reply = self.call(
            "ApplyResourceChange", 3, kind, packed(prior), planned, packed(config), private
        )
        state = unpacked(reply[1][0])
        return state and as_struct(block.for_pulumi(state))

    def GetPluginInfo(self, request, context):
        return proto.PluginInfo(version="1.0.0")

    def GetSchema(self, request, context):
        """`pulumi import` asks for it, and looks only at the type that it imports."""
        resources = {token: {} for token in os.environ.get("BRIDGE_TYPES", "").split()}
        name = "azure" if PREFIX == "azurerm" else PREFIX
        return proto.GetSchemaResponse(schema=json.dumps({"name": name, "resources": resources}))

    def Configure(self, request, context):
        block = Block(decoded(self.schema[1][0])[2][0])
        values = {"features": {"none": 0}, "resourceProviderRegistrations": "none"}
        values["featureses"] = [values["features"]]
        self.call("Configure", 1, b"1.5.0", packed(block.for_terraform(values)))
        return proto.ConfigureResponse()

    def Check(self, request, context):
        return proto.CheckResponse(inputs=request.news)

    def Diff(self, request, context):
        return proto.DiffResponse()  # The engine then compares the inputs.

    def Create(self, request, context):
        state = self.apply(request.urn, None, request.properties)
        return proto.CreateResponse(id=state["id"], properties=state)

    def Update(self, request, context):
        return proto.UpdateResponse(properties=self.apply(request.urn, request.olds, request.news))

    def Delete(self, request, context):
        self.apply(request.urn, request.properties, None)
        return empty_pb2.Empty()

    def Read(self, request, context):
        kind, block = self.type_of(request.urn)
        imported = self.call("ImportResourceState", 2, kind, request.id.encode())
        state = unpacked(self.call("ReadResource", 2, kind, decoded(imported[1][0])[2][0])[1][0])
        values = as_struct(block.for_pulumi(state))
        return proto.ReadResponse(id=state["id"], properties=values, inputs=request.inputs)

    def Cancel(self, request, context):
        self.process.kill()
        return empty_pb2.Empty()


def as_struct(values):
    return json_format.ParseDict(values, struct_pb2.Struct())


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(8))
    proto.add_ResourceProviderServicer_to_server(Bridge(), server)
    print(server.add_insecure_port("127.0.0.1:0"), flush=True)
    server.start()
    server.wait_for_termination()
