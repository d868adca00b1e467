"""TensorBoard's event files."""

import os
import textwrap
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto import event_pb2, summary_pb2, types_pb2
from tensorboard.summary.writer.record_writer import RecordWriter

from drillyard.training.reporting.stats import Tally
from drillyard.training.saving.files import plain_disk_errors

BINS = 30


class EventFile:
    """Each write reaches the file at once, so a run that is killed keeps its curves."""

    def __init__(self, folder: Path, step: int, settings_text: str) -> None:
        self.path = folder / f"events.out.tfevents.{time.time():.6f}.{os.getpid()}"
        self._write(file_version="brain.Event:2")
        # Has TensorBoard forget what a killed run logged beyond the checkpoint that this one starts from.
        self._write(step=step + 1, session_log=event_pb2.SessionLog(status=event_pb2.SessionLog.START))
        summary = summary_pb2.Summary()
        text = summary.value.add(tag="Hyperparameters")
        text.metadata.plugin_data.plugin_name = "text"
        text.tensor.dtype = types_pb2.DT_STRING
        text.tensor.string_val.append(textwrap.indent(settings_text, "    ").encode())  # Indented, it stays text.
        self._write(step=step, summary=summary)

    def write(self, step: int, tallies: Mapping[str, Tally]) -> None:
        summary = summary_pb2.Summary()
        for tag, tally in tallies.items():
            summary.value.add(tag=tag, simple_value=tally.value)
            if tally.kept and len(values := tally.values[np.isfinite(tally.values)].astype(np.float64)):
                limits = np.linspace(values.min(), values.max(), BINS + 1)[1:]
                histogram = summary.value.add(tag=f"{tag}_hist").histo
                histogram.min, histogram.max, histogram.num = values.min(), values.max(), len(values)
                histogram.sum, histogram.sum_squares = values.sum(), (values * values).sum()
                histogram.bucket_limit.extend(limits)
                histogram.bucket.extend(np.bincount(np.searchsorted(limits, values), minlength=BINS).astype(float))
        self._write(step=step, summary=summary)

    def _write(self, **fields: Any) -> None:
        with plain_disk_errors(self.path), self.path.open("ab") as file:
            RecordWriter(file).write(event_pb2.Event(wall_time=time.time(), **fields).SerializeToString())
