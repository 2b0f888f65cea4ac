import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader

import kiln
from kiln.graphbolt import Feature
from kiln.pyg import FeatureStore

X = torch.arange(50 * 6, dtype=torch.float32).reshape(50, 6)
EXAMPLE = Path(__file__).parents[3] / "examples/graphsage"


@pytest.fixture
def table():
    np.save("x.npy", X.numpy())
    return kiln.Table("x.npy", mode="direct")


def test_torch_shares_the_rows_and_its_tensors_are_indices(table):
    rows = table[torch.tensor([3, 1])]
    assert torch.from_dlpack(rows).data_ptr() == rows.ctypes.data
    assert torch.equal(torch.from_dlpack(rows), X[[3, 1]])


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_loaders_workers_read_the_table(table, start):
    table[:]
    loader = DataLoader(table, batch_size=8, num_workers=2, multiprocessing_context=start)
    assert torch.equal(torch.cat(list(loader)), X)


def test_a_loader_reads_a_batch_at_once(table):
    assert torch.equal(next(iter(DataLoader(table, batch_size=50))), X)
    assert table.stats.requests == 1


@pytest.mark.parametrize("workers", [0, 1])
def test_pygs_loader_takes_its_features_from_the_store(table, workers):
    store, graph = FeatureStore({"x": table, "y": torch.arange(50)}), Data(num_nodes=50)
    ring = torch.stack([torch.arange(50), torch.arange(50).roll(1)])
    graph.put_edge_index(tuple(ring), layout="coo", size=(50, 50))
    loader = NeighborLoader(
        (store, graph), [2, 2], input_nodes=torch.arange(50), batch_size=8, num_workers=workers
    )
    batches = list(loader)
    assert len(batches) == 7
    for batch in batches:
        assert torch.equal(batch.x, X[batch.n_id]) and torch.equal(batch.y, batch.n_id)
        assert len(batch.n_id) > batch.batch_size


def test_the_store_has_sizes_and_can_be_changed(table):
    store = FeatureStore({("paper", "x"): "x.npy"})
    assert store.get_tensor_size("paper", "x") == (50, 6)
    assert store.get_tensor_size("paper", "x", torch.tensor([1, 2])) == (2, 6)
    assert torch.equal(store["paper", "x", 4], X[4])
    store["author", "x", None] = X + 1
    del store["paper", "x"]
    assert [it.group_name for it in store.get_all_tensor_attrs()] == ["author"]


def test_a_feature_follows_graphbolts_protocol():
    np.save("x.npy", X.numpy().astype(">f4"))
    feature, ids = Feature("x.npy"), torch.tensor([7, 7, 0], dtype=torch.int32)
    assert (feature.size(), feature.count()) == (torch.Size([6]), 50)
    assert torch.equal(feature.read(), X) and torch.equal(feature.read(ids), X[ids])
    stages = list(feature.read_async(ids))
    assert len(stages) == feature.read_async_num_stages(ids.device)
    assert torch.equal(stages[-1].wait(), X[ids])


def test_the_example_learns_with_the_same_losses_from_either_reader():
    def run(script, *words):
        return subprocess.check_output(
            [sys.executable, EXAMPLE / script, "graph", *words], text=True
        )

    run("generate.py", "--nodes", "6000", "--features", "32")
    ours, theirs = (
        json.loads(run("sage.py", "--reader", it))["losses"] for it in ["kiln", "memmap"]
    )
    assert ours == theirs and ours[-1] < 0.8 * ours[0]
