"""A transformer in int8, as OpenVINO's and ONNX Runtime's own tools make and run it."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np

INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
CORES = len(os.sched_getaffinity(0))
BATCH_SIZES = (1, 2, 4, 10, 20)


def export(model, samples, folder):
    """`samples` are batches of real input, on which NNCF calibrates."""
    import nncf
    import openvino
    import torch
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    class FirstOutput(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, input_ids, attention_mask, token_type_ids):
            return self.model(input_ids, attention_mask, token_type_ids)[0]

    folder.mkdir(parents=True, exist_ok=True)
    plain = FirstOutput().eval()
    example = tuple(torch.from_numpy(samples[0][name]) for name in INPUTS)
    shapes = [(name, [-1, -1]) for name in INPUTS]
    converted = openvino.convert_model(plain, example_input=example, input=shapes)
    kind = nncf.ModelType.TRANSFORMER
    quantised = nncf.quantize(converted, nncf.Dataset(samples), model_type=kind)
    openvino.save_model(quantised, folder / "int8.xml")

    exact = str(folder / "fp32.onnx")
    axes = {name: {0: "batch", 1: "tokens"} for name in INPUTS}
    model.set_attn_implementation("eager")
    torch.onnx.export(plain, example, exact, input_names=INPUTS, dynamic_axes=axes, dynamo=False)
    optimize_model(exact, "bert").save_model_to_file(exact)
    options = {"DefaultTensorType": 1}
    quantize_dynamic(exact, folder / "int8.onnx", per_channel=True, extra_options=options)


class OpenVino:
    def __init__(self, folder, streams):
        import openvino

        settings = {"NUM_STREAMS": streams, "INFERENCE_NUM_THREADS": CORES}
        compiled = openvino.Core().compile_model(folder / "int8.xml", "CPU", settings)
        self._requests = openvino.AsyncInferQueue(compiled, streams)
        self._requests.set_callback(self._keep)

    def run(self, batches):
        self._outputs = [None] * len(batches)
        for place, batch in enumerate(batches):
            self._requests.start_async(batch, place)
        self._requests.wait_all()
        return self._outputs

    def _keep(self, request, place):
        self._outputs[place] = request.get_output_tensor().data.copy()


class OnnxRuntime:
    def __init__(self, folder, streams):
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = CORES // streams
        self._session = onnxruntime.InferenceSession(folder / "int8.onnx", options)
        self._map = ThreadPoolExecutor(streams).map if streams > 1 else map

    def run(self, batches):
        return list(self._map(lambda batch: self._session.run(None, batch)[0], batches))


ENGINES = {"OpenVINO": OpenVino, "ONNX Runtime": OnnxRuntime}


class Model:
    def __init__(self, tokenizer, folder, engine, streams, batch_size):
        self._tokenizer = tokenizer
        self._engine = ENGINES[engine](folder, streams)
        self.batch_size = batch_size

    def run(self, inputs):
        """Each input's output, without its padding. Inputs of like length share a batch."""
        encodings = self._tokenizer.encode_batch_fast(inputs)
        order = sorted(range(len(inputs)), key=lambda at: -len(encodings[at]))
        groups = [order[at : at + self.batch_size] for at in range(0, len(order), self.batch_size)]
        outputs = self._engine.run([padded([encodings[at] for at in each]) for each in groups])
        rows = dict(zip(order, (row for output in outputs for row in output), strict=True))
        return [rows[at][: len(encoding)] for at, encoding in enumerate(encodings)]


def padded(encodings):
    arrays = np.zeros((3, len(encodings), max(map(len, encodings))), np.int64)
    for row, each in enumerate(encodings):
        arrays[:, row, : len(each)] = each.ids, each.attention_mask, each.type_ids
    return dict(zip(INPUTS, arrays, strict=True))


def trials(tokenizer, folder, calls):
    """The seconds that each engine, number of streams and batch size takes, fastest first."""
    found = []
    sizes = [size for size in BATCH_SIZES if size <= len(calls[0])]
    # A lone query gets one thread: more can win here by chance, and then slow a whole search.
    counts = sorted({1, CORES}) if len(calls[0]) > 1 else [CORES]
    for engine, streams in product(ENGINES, counts):
        model = Model(tokenizer, folder, engine, streams, 1)
        for model.batch_size in sizes:
            # OpenVINO compiles kernels for each new shape, which a long-running service has done.
            seconds = min(_seconds(model, calls) for _ in range(3))
            found.append((seconds, engine, streams, model.batch_size))
    return sorted(found)


def _seconds(model, calls):
    started = time.perf_counter()
    for inputs in calls:
        model.run(inputs)
    return time.perf_counter() - started
