"""A shuffle of batches, in which each shard gets a task to itself.

Adaptive execution would merge small, busy partitions, and hashing 0..n-1 leaves a third of them empty. So a shard's
rows are tagged with a number that Spark's hash is known to send to a partition of its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import IntegerType, StructField, StructType

from spark_resample._engine.platform.installation import checking_workers
from spark_resample._engine.platform.run import Run
from spark_resample._engine.platform.session import is_connect, without_plan
from spark_resample._engine.transport.packets import PACKET_FIELDS, pack, unpack
from spark_resample._engine.transport.streams import Branch, Stream, batch_of
from spark_resample._kernels.rows.arrays import Ints, by_value
from spark_resample._kernels.rows.batch import Arrays
from spark_resample._kernels.rows.draws import partition_tags

_SCHEMA = StructType([StructField("tag", IntegerType()), StructField("channel", IntegerType()), *PACKET_FIELDS])

Shard = list[Any]  # a batch for each channel, with its rows in no particular order


class Parcel(NamedTuple):
    """It travels as one Arrow batch. With thousands of shards, one for each would cost more than the work."""

    shards: Ints  # by row; neighbouring rows for one shard share packets
    channel: int
    rows: Arrays

    @classmethod
    def sorting(cls, shards: Ints, channel: int, rows: Arrays) -> Parcel:
        order = np.argsort(shards)
        return cls(shards[order], channel, rows[order])


class Exchange:
    def __init__(self, run: Run, shards: int, channels: Sequence[Arrays]) -> None:
        """Each channel is given as an empty batch like those that it carries."""
        self._run = run
        self._tags = partition_tags(shards).astype(np.int32)
        self._channels = channels

    def __getstate__(self) -> dict[str, object]:
        """Tasks need the addresses, and can't be sent a session."""
        return vars(self) | {"_run": None}

    def send(self, parcels: Stream[Parcel]) -> DataFrame:
        """The parcels as rows, not yet shuffled."""
        return parcels.pipe(lambda sent: (parcel for parcel in sent if len(parcel.rows))).frame(self._batch, _SCHEMA)

    def receive(self, sent: DataFrame, keep: bool = False) -> Stream[Shard]:
        """With `keep`, what was sent is computed now, and not again."""
        if keep and self._run.staging.caches and not is_connect(self._run.spark):
            shuffled = without_plan(self._shuffled(sent))  # the shuffle's own files serve every later action
        else:
            shuffled = self._shuffled(self._run.staging.keep(sent, now=True) if keep else sent)
        return Stream(self._run, (Branch(shuffled, self._gather, len(self._tags)),))

    def relay(self, sent: DataFrame, work: Callable[[Shard], Iterable[Parcel]], onward: Exchange) -> DataFrame:
        """Run `work` on each shard in a pandas UDF, and send what it gives through `onward`.

        Every other stage uses ``mapInArrow``, since it only moves blocks, and pandas would copy each.
        """
        watch = self._run.kernels.watcher()

        def work_on_shards(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
            for shard in self._gather(pa.RecordBatch.from_pandas(rows, preserve_index=False) for rows in frames):
                yield from (onward._batch(parcel).to_pandas() for parcel in watch(work(shard)) if len(parcel.rows))

        return self._shuffled(sent).mapInPandas(checking_workers(work_on_shards), _SCHEMA)

    def _shuffled(self, sent: DataFrame) -> DataFrame:
        # Packets arrive in any order, and a task that is run again must make of them what it made before.
        return sent.repartition(len(self._tags), "tag").sortWithinPartitions(*_SCHEMA.names)

    def _batch(self, parcel: Parcel) -> pa.RecordBatch:
        firsts, packets = pack(parcel.rows, parcel.shards)
        tags, channels = self._tags[parcel.shards[firsts]], np.full(len(firsts), parcel.channel, np.int32)
        return batch_of({"tag": pa.array(tags), "channel": pa.array(channels)} | packets)

    def _gather(self, batches: Iterable[pa.RecordBatch]) -> Iterator[Shard]:
        channels = len(self._channels)
        shards: dict[int, list[list[Arrays]]] = defaultdict(lambda: [[empty] for empty in self._channels])
        for batch in batches:
            address = batch.column(0).to_numpy().astype(np.int64) * channels + batch.column(1).to_numpy()
            for at, rows in by_value(address):
                tag, channel = divmod(at, channels)
                shards[tag][channel].append(unpack(batch.take(rows), self._channels[channel]))
        while shards:
            yield [Arrays.join(parts) for parts in shards.popitem()[1]]
