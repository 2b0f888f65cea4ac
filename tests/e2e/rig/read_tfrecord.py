"""Turns a TFRecord of SequenceExamples into JSON, with the `tfrecord` package."""

import json
import struct
from pathlib import Path

from tfrecord import TFRecordWriter, example_pb2, tfrecord_iterator


def only_value(feature):
    (value,) = getattr(feature, feature.WhichOneof("kind")).value
    return value


def columns(payload):
    lists = example_pb2.SequenceExample.FromString(payload).feature_lists.feature_list
    return {name: [only_value(step) for step in lists[name].feature] for name in lists}


def convert(path, out):
    payloads = [bytes(payload) for payload in tfrecord_iterator(path)]
    # The package's reader skips the checksums, so its writer's are compared with the file's.
    framed = b"".join(
        part + TFRecordWriter.masked_crc(part)
        for payload in payloads
        for part in (struct.pack("<Q", len(payload)), payload)
    )
    assert framed == Path(path).read_bytes(), "a checksum is wrong"
    Path(out).write_text(json.dumps([columns(payload) for payload in payloads]))
