"""Calls a gRPC method at HOST:PORT, and prints how the client understood the answer."""
import sys

import grpc

with open("/run/tls.crt", "rb") as certificate:
    trust = grpc.ssl_channel_credentials(certificate.read())

with grpc.secure_channel(sys.argv[1], trust) as channel:
    try:
        channel.unary_unary(sys.argv[2])(b"question", timeout=30, wait_for_ready=True)
    except grpc.RpcError as error:
        print(error.code().name, error.details(), sep=": ")
        for name, value in error.trailing_metadata():
            print(name, value, sep=": ")
