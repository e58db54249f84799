"""Tables with groups, and ways to read a result by group."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import blobs

THOROUGH = pytest.mark.thorough
GROUPED = {"group_cols": "region", "id_col": "id", "provenance": True}
# Majority and minority rows. All lie in one place, so a search across groups would find other neighbours.
SIZES = {"north": (260, 50), "south": (90, 30), "east": (40, 14), None: (60, 20), "flipped": (8, 15)}
SMALL_SIZES = {"north": (40, 10), "lone": (12, 1), "none": (9, 0), "only": (0, 3)}


def table_of(sizes, gap=1.0):
    parts = [(name, *blobs(counts, seed, gap)) for seed, (name, counts) in enumerate(sizes.items())]
    table = pd.concat(pd.DataFrame({"region": name, "f0": x[:, 0], "f1": x[:, 1], "label": y}) for name, x, y in parts)
    return table.assign(id=range(len(table))).reset_index(drop=True)


TABLE, SMALL_TABLE = table_of(SIZES), table_of(SMALL_SIZES)


def own_rows(table, name):
    return table[table.region.isna() if name is None else table.region == name]


def counts(table, names):
    return {name: tuple(np.bincount(own_rows(table, name).label, minlength=2)) for name in names}


def groups(table=TABLE, names=("north", "south", "east", None)):
    """Each one's name, ids, features and labels."""
    for name in names:
        own = own_rows(table, name)
        yield name, own.id.to_numpy(), own[["f0", "f1"]].to_numpy(), own.label.to_numpy()


def reported(report):
    return {g["values"][0]: tuple(c["after"] for c in g["classes"]) for g in report.groups["largest"]}


def pairs(out, name, ids):
    """The seed and the partner of each new row, as row numbers of their group. An id from another fails."""
    new, number = own_rows(out, name).query("is_synthetic"), {own: at for at, own in enumerate(ids)}
    return [(number[seed], number[partner]) for seed, partner in zip(new.seed_id, new.neighbor_id, strict=True)]
