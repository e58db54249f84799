import numpy as np

from spark_resample._engine.transport.exchange import Exchange, Parcel
from spark_resample._engine.transport.streams import Stream
from spark_resample.base import Batch, OverSampler


def test_a_shard_is_the_same_in_whatever_order_its_packets_arrive(spark):
    points = Batch.of(np.arange(20), np.zeros(20, dtype=np.int64), np.zeros((20, 1)))
    parcels = [Parcel(np.zeros(2, dtype=np.int64), 0, points[at : at + 2]) for at in range(0, 20, 2)]
    received = []

    class Sending(OverSampler):
        def resample(self, context):
            run = context.points().run
            exchange = Exchange(run, 1, [points[:0]])
            for arriving in (parcels, parcels[::-1]):
                shards = exchange.receive(exchange.send(Stream.of(run, arriving, 0)))
                received.extend(shard[0].key.tolist() for shard in shards.collect())
            context.copy()

    Sending(label_col="label").fit_resample(spark.range(30).selectExpr("id", "int(id < 10) label"))
    assert received[0] == received[1] and sorted(received[0]) == list(range(20))
