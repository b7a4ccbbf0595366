"""Edges that are held as a sparse matrix, of torch-sparse or of PyTorch. An edge's id is its place in the storage."""

from typing import Any

import torch
from torch_geometric.typing import SparseTensor

from .._errors import Error

MATRICES = ("adj", "adj_t")
"""The rows of `adj` are sources, and those of `adj_t` targets."""


def matrix_name(store: Any) -> str | None:
    return "adj_t" if "adj_t" in store else "adj" if "adj" in store else None


def matrix_edges(matrix: Any, name: str) -> Any:
    """Sources and targets as a [2, edges] tensor."""
    if isinstance(matrix, SparseTensor):
        rows, columns, _ = matrix.coo()
    elif (layout := getattr(matrix, "layout", None)) == torch.sparse_coo and matrix.sparse_dim() == 2:
        rows, columns = matrix._indices()
    elif layout == torch.sparse_csr and matrix.crow_indices().ndim == 1:
        rows = torch.repeat_interleave(matrix.crow_indices().diff())
        columns = matrix.col_indices()
    elif layout == torch.sparse_csc and matrix.ccol_indices().ndim == 1:
        rows = matrix.row_indices()
        columns = torch.repeat_interleave(matrix.ccol_indices().diff())
    else:
        raise Error(f"`{name}` must be a SparseTensor, or a matrix of torch.sparse in the layout COO, CSR or CSC")
    return torch.stack([columns, rows] if name == "adj_t" else [rows, columns])


def entry_count(matrix: Any) -> int:
    return int(matrix.nnz() if isinstance(matrix, SparseTensor) else matrix._nnz())


def check_needs_no_ids(store: Any, cause: str) -> None:
    """A matrix of torch.sparse must have values, and ones in place of the lost ones would pass for the real thing."""
    name = matrix_name(store)
    if name is not None and isinstance(store[name], torch.Tensor) and bool((_values(store[name]) != 1).any()):
        problem = f"{cause} drops the edges' ids, and so the values of `{name}`"
        raise Error(f"{problem}; set them all to 1, or give the edges as `edge_index`")


def _values(matrix: Any) -> Any:
    return matrix._values() if matrix.layout == torch.sparse_coo and not matrix.is_coalesced() else matrix.values()


def storage_order(matrix: Any, name: str, ends: Any, counts: tuple[int, int]) -> Any:
    """The permutation that puts a batch's edges into the order in which such a matrix stores them."""
    major = int((name == "adj_t") != (getattr(matrix, "layout", None) == torch.sparse_csc))
    return torch.argsort(ends[major] * counts[1 - major] + ends[1 - major], stable=True)


def submatrix(matrix: Any, name: str, ends: Any, ids: Any, counts: tuple[int, int]) -> Any:
    """A matrix of the same kind for a batch's edges, which are in `storage_order`. Without `ids` values are lost."""
    if name == "adj_t":
        ends = ends.flip(0)
        counts = counts[::-1]
    if isinstance(matrix, SparseTensor):
        rows, columns = ends.to(matrix.device())
        values = matrix.storage.value()
        values = None if values is None or ids is None else values[ids.to(values.device)]
        return SparseTensor(row=rows, col=columns, value=values, sparse_sizes=counts, is_sorted=True, trust_data=True)

    ends = ends.to(matrix.device)
    values = _values(matrix)
    values = values.new_ones((ends.shape[1], *values.shape[1:])) if ids is None else values[ids.to(values.device)]
    shape = (*counts, *values.shape[1:])
    if matrix.layout == torch.sparse_coo:
        distinct = bool(ends.diff(dim=1).any(0).all())
        return torch.sparse_coo_tensor(ends, values, shape, is_coalesced=distinct, check_invariants=False)
    major = int(matrix.layout == torch.sparse_csc)
    offsets = torch.searchsorted(ends[major].contiguous(), torch.arange(counts[major] + 1, device=ends.device))
    return torch.sparse_compressed_tensor(
        offsets, ends[1 - major].contiguous(), values, shape, layout=matrix.layout, check_invariants=False
    )
