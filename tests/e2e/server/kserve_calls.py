"""Calls through the KServe SDK. It cannot share a process with tritonclient, whose messages have the same names."""

import asyncio

import grpc
import kserve
import numpy as np
from kserve.protocol.grpc import grpc_predict_v2_pb2, grpc_predict_v2_pb2_grpc


def infer(protocol, address, model, values, datatype="FP32", binary=False):
    """Checks health and runs the model. Returns the reply's model, id and first output, or else the error's text."""
    tensor = kserve.InferInput("x", [len(values)], datatype, values)
    if binary:
        tensor.set_data_from_numpy(np.array(values, np.float32))
    request = kserve.InferRequest(model, [tensor], request_id="7")

    async def over_grpc():
        async with kserve.InferenceGRPCClient(address) as client:
            assert await client.is_server_live() and await client.is_server_ready()
            assert await client.is_model_ready("double")
            return await client.infer(request)

    async def over_rest():
        client, url = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2")), f"http://{address}"
        assert await client.is_server_live(url) and await client.is_server_ready(url)
        assert await client.is_model_ready(url, "double")
        return await client.infer(url, request, model_name=model)

    try:
        response = asyncio.run(over_grpc() if protocol == "grpc" else over_rest())
    except Exception as error:
        return repr(error)
    return response.model_name, response.id, response.outputs[0].as_numpy().tolist()


def control(address, method, model):
    with grpc.insecure_channel(address) as channel:
        stub = grpc_predict_v2_pb2_grpc.GRPCInferenceServiceStub(channel)
        getattr(stub, method)(getattr(grpc_predict_v2_pb2, f"{method}Request")(model_name=model))
