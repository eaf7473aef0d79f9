"""The far end of the DAX library's socket: a node that answers from a script, over TLS.

It answers the library's own questions by itself. The protocol is not published, so this shows only
that Sunward agrees with the library, whose encoders and decoders all run.
"""

import contextlib
import socket
import socketserver
import ssl
import threading
from collections import deque
from typing import NamedTuple

from amazondax.AttributeValueEncoder import encode_key, encode_values
from amazondax.CborDecoder import NoMoreData
from amazondax.CborEncoder import CborEncoder
from amazondax.Constants import DaxMethodIds
from amazondax.DaxCborDecoder import DaxCborDecoder

KEY_SCHEMA = {"pk": "S", "sk": "N"}
HANG_UP, SAY_NOTHING = object(), object()

_METHODS = {id: name.partition("_")[0] for name, id in vars(DaxMethodIds).items() if "_Id" in name}
_ARGUMENT_COUNTS = {
    "authorizeConnection": 5,
    "endpoints": 0,
    "defineKeySchema": 1,
    "defineAttributeList": 1,
    "defineAttributeListId": 1,
    "getItem": 3,
    "putItem": 4,
    "updateItem": 3,
    "deleteItem": 3,
    "query": 3,
    "scan": 2,
    "batchGetItem": 2,
    "batchWriteItem": 2,
    "transactWriteItems": 9,
}
_SCHEMA = [{"AttributeName": name, "AttributeType": kind} for name, kind in KEY_SCHEMA.items()]


class Call(NamedTuple):
    method: str
    arguments: list


def cbor(*values):
    encoder = CborEncoder()
    for value in values:
        match value:
            case None:
                encoder.append_null()
            case str():
                encoder.append_string(value)
            case bytes():
                encoder.append_binary(value)
            case dict():
                pairs = (part for pair in value.items() for part in pair)
                encoder.append_map_header(len(value)).append_raw(cbor(*pairs))
            case list():
                encoder.append_array_header(len(value)).append_raw(cbor(*value))
            case _:
                encoder.append_number(value)
    return encoder.as_bytes()


def success(*parts):
    return cbor([], *parts)


def failure(codes, message="refused", code=None, status=None, *more):
    return cbor(codes, message, ["request-1", code, status, *more])


def key_of(item):
    return encode_key(item, _SCHEMA)


class FakeNode(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, certificate, key):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"daxs://127.0.0.1:{self.server_address[1]}"
        self.calls = []
        """The item operations that arrived."""
        self.script = deque()
        """Their answers, in order."""
        self.overrides = {}
        """Answers to the library's own questions, by method."""
        self.sign_ins = []
        self._attribute_lists = {1: []}
        self._connections = []
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(certificate, key)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def will(self, *answers):
        self.script.extend(answers)

    def values_of(self, item):
        names = sorted(item.keys() - KEY_SCHEMA)
        return encode_values(item, _SCHEMA, names, self._list_id(names))

    def drop_connections(self):
        for connection in self._connections:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def stop(self):
        self.shutdown()
        self.server_close()
        self.drop_connections()

    def finish_request(self, request, client_address):
        with (
            contextlib.suppress(OSError, NoMoreData),
            self._tls.wrap_socket(request, server_side=True) as connection,
        ):
            self._connections.append(connection)
            self._converse(connection)

    def _converse(self, connection):
        def more(buffer, _):
            buffer += (data := connection.recv(65536))
            return len(data)

        read = DaxCborDecoder(more).decode_object
        for _ in ("magic", "layering", "session", "user agent", "types"):
            read()
        while True:
            _service, method = read(), _METHODS[read()]
            answer = self._answer(method, [read() for _ in range(_ARGUMENT_COUNTS[method])])
            if answer is HANG_UP:
                return
            if answer is not SAY_NOTHING:
                connection.sendall(answer)

    def _answer(self, method, arguments):
        if method in self.overrides:
            return self.overrides[method]
        match method:
            case "authorizeConnection":
                self.sign_ins.append(arguments[0])
                return SAY_NOTHING
            case "endpoints":
                address, port = socket.inet_aton("127.0.0.1"), self.server_address[1]
                return success([{0: 1, 1: "node", 2: address, 3: port, 4: 1, 5: "zone", 6: 1}])
            case "defineKeySchema":
                return success(KEY_SCHEMA)
            case "defineAttributeListId":
                return success(self._list_id(arguments[0]))
            case "defineAttributeList":
                return success(self._attribute_lists[arguments[0]])
        self.calls.append(Call(method, arguments))
        return self.script.popleft()

    def _list_id(self, names):
        for id, known in self._attribute_lists.items():
            if known == names:
                return id
        id = len(self._attribute_lists) + 1
        self._attribute_lists[id] = names
        return id
