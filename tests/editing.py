"""Changing a saved file's metadata by the rules in docs/formats.md, without upslope's own writer."""

import json
import zlib

import safetensors.numpy


def edit(path, change, reseal):
    """`change` alters the JSON in place. With `reseal` its checksum, if it has one, is made to match again."""
    with safetensors.safe_open(path, "numpy") as file:
        metadata = json.loads(file.metadata()["upslope"])
    tensors = safetensors.numpy.load_file(path)
    change(metadata)
    if reseal and metadata.pop("metadata_crc32", None) is not None:
        layout = {name: [tensor.dtype.name, tensor.shape] for name, tensor in tensors.items()}
        metadata["metadata_crc32"] = zlib.crc32(json.dumps([metadata, layout], sort_keys=True).encode())
    safetensors.numpy.save_file(tensors, path, {"upslope": json.dumps(metadata)})
