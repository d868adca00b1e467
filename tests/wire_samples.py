"""Recorded and hand-made messages, and a client that sends them as Unity would."""

import json
import struct
import threading
from pathlib import Path

import grpc

from drillyard.wire import messages
from drillyard.wire.schema import AgentInfo, Message

CAPTURES = Path(__file__).with_name("captures")
KEY = "Test?team=0"


def expected_captures():
    return json.loads((CAPTURES / "expected.json").read_text())


def read_capture(name):
    """Returns the player's requests and the recorded trainer's replies."""
    data, at, sides = (CAPTURES / name).read_bytes(), 0, {b"U": [], b"T": []}
    while at < len(data):
        side, length = struct.unpack_from("<cI", data, at)
        sides[side].append(data[at + 5 : at + 5 + length])
        at += 5 + length
    return sides[b"U"], sides[b"T"]


def hello(package="4.0.1", protocol="1.5.0"):
    greeting = {"communication_version": protocol, "package_version": package}
    return Message(header={"status": 200}, output={"hello": greeting}).SerializeToString()


def floats(values, shape=None, **fields):
    return {"shape": shape or [len(values)], "floats": {"data": values}, **fields}


def record(*observations, **fields):
    return AgentInfo(observations=observations, **fields).SerializeToString()


def exchange(*records, continuous=1, branches=(), announce=True):
    output = {"step": {"behaviors": [{"key": KEY, "value": {"records": records}}]}}
    if announce:
        actions = {"continuous": continuous, "discrete": len(branches), "branches": branches}
        output["hello"] = {"brains": [{"name": KEY, "actions": actions}]}
    return Message(header={"status": 200}, output=output).SerializeToString()


class Client:
    """Sends its requests in turn from a thread, and stays connected until the `with` block ends."""

    def __init__(self, port, requests=(), host="127.0.0.1"):
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        self.channel = grpc.insecure_channel(f"{host}:{port}", options)
        self.call = self.channel.unary_unary(messages.METHOD)
        self.replies, self.error = [], None
        self.send(*requests)

    def send(self, *requests):
        def run():
            try:
                for request in requests:
                    self.replies.append(self.call(request, timeout=30))
            except (grpc.RpcError, ValueError) as error:
                self.error = error

        self.thread = threading.Thread(target=run, daemon=True)
        self.thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.channel.close()
        self.thread.join()
