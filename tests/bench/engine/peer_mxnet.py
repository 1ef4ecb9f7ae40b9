"""MXNet's side of the benchmark. Its threads and engine are set by the environment."""

import sys

import mxnet as mx

from .peer import Job, Peer, serve
from .subjects import Array


class Executor:
    def __init__(self, job: Job) -> None:
        data = job.inputs["data"]
        # Binding for inference applies MXNet's oneDNN fusions.
        symbol = mx.sym.load(str(job.files.symbol))
        self.executor = symbol.simple_bind(mx.cpu(), grad_req="null", data=data.shape)
        arrays = {**self.executor.arg_dict, **self.executor.aux_dict}
        for key, value in mx.nd.load(str(job.files.params)).items():
            if (name := key.partition(":")[2]) in arrays:
                value.copyto(arrays[name])
        arrays["data"][:] = data

    def run(self) -> None:
        self.executor.forward(is_train=False)
        mx.nd.waitall()

    def outputs(self) -> list[Array]:
        return [output.asnumpy() for output in self.executor.outputs]

    def run_on(self, data: Array) -> None:
        if data.shape != self.executor.arg_dict["data"].shape:
            self.executor = self.executor.reshape(True, True, data=data.shape)
        self.executor.arg_dict["data"][:] = data
        self.run()


class Block:
    """Gluon takes any shape without being bound again."""

    def __init__(self, job: Job) -> None:
        fused = mx.sym.load(str(job.files.symbol)).get_backend_symbol("MKLDNN")
        self.block = mx.gluon.SymbolBlock(fused, mx.sym.var("data"))
        self.block.collect_params().load(str(job.files.params), ignore_extra=True)
        self.block.hybridize(static_alloc=True)
        self.data = job.inputs["data"]

    def run(self) -> None:
        self.run_on(self.data)

    def outputs(self) -> list[Array]:
        return [output.asnumpy() for output in self.results]

    def run_on(self, data: Array) -> None:
        self.results = self.block(mx.nd.array(data))
        mx.nd.waitall()


def make_peer(job: Job) -> Peer:
    if not mx.runtime.Features().is_enabled("MKLDNN"):
        sys.exit("this build of MXNet has no oneDNN")
    return Block(job) if job.mode == "gluon" else Executor(job)


if __name__ == "__main__":
    serve(make_peer)
