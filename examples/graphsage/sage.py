"""Trains GraphSAGE for an epoch on generate.py's graph, whose features stay on disk."""

import argparse
import json
import mmap
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GraphSAGE

import kiln

Read = Callable[[Any], Future[Any]]
TRAINING_NODES = 20_000


def reader(name: str, path: Path) -> tuple[Read, int]:
    """A way to start reading rows, and their width."""
    if name == "kiln":
        table = kiln.Table(path)
        return table.read_async, table.shape[1]
    mapped, thread = np.load(path, mmap_mode="r"), ThreadPoolExecutor(1)
    # Where memory is short, reading ahead evicts rows before they are used, and is far slower.
    mapped.base.madvise(mmap.MADV_RANDOM)
    return lambda index: thread.submit(mapped.__getitem__, index), mapped.shape[1]


def with_features(batches: Iterable[Data], read: Read) -> Iterator[tuple[Data, torch.Tensor]]:
    """Each batch's features are read while the batch before it trains."""
    ahead: list[tuple[Data, Future[Any]]] = []
    for batch in batches:
        ahead.append((batch, read(batch.n_id.numpy())))
        if len(ahead) > 1:
            batch, rows = ahead.pop(0)
            yield batch, torch.from_numpy(rows.result())
    yield from ((batch, torch.from_numpy(rows.result())) for batch, rows in ahead)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--reader", choices=["kiln", "memmap"], default="kiln")
    options = parser.parse_args()
    torch.manual_seed(0)

    edges, labels = (
        torch.from_numpy(np.load(options.folder / it)) for it in ["edges.npy", "labels.npy"]
    )
    graph = Data(edge_index=edges, y=labels, num_nodes=len(labels))
    chosen = torch.randperm(len(labels))[:TRAINING_NODES]
    loader = NeighborLoader(graph, [4, 4], input_nodes=chosen, batch_size=256, is_sorted=True)
    read, width = reader(options.reader, options.folder / "features.npy")
    model = GraphSAGE(width, 64, num_layers=2, out_channels=int(labels.max()) + 1)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.003)

    losses, start = [], time.perf_counter()
    for batch, x in with_features(loader, read):
        seeds = slice(batch.batch_size)
        loss = torch.nn.functional.cross_entropy(model(x, batch.edge_index)[seeds], batch.y[seeds])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    print(json.dumps({"seconds": time.perf_counter() - start, "losses": losses}))


if __name__ == "__main__":
    main()
