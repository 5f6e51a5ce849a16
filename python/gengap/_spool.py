"""Tensors that are set aside: in memory while they are few, and then in a temporary file."""

import math
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO

import torch
from torch import Tensor

IN_MEMORY = 1 << 26


@dataclass(frozen=True)
class Spooled:
    file: IO[bytes]
    offset: int
    shape: torch.Size
    dtype: torch.dtype

    def whole(self) -> Tensor:
        return self._read(0, self.shape)

    def row(self, row: int) -> Tensor:
        return self._read(row, self.shape[1:])

    def _read(self, index: int, shape: torch.Size) -> Tensor:
        size = math.prod(shape) * self.dtype.itemsize
        if not size:
            return torch.empty(shape, dtype=self.dtype)
        self.file.seek(self.offset + index * size)
        return torch.frombuffer(bytearray(self.file.read(size)), dtype=self.dtype).view(shape)


class Spool(SpooledTemporaryFile[bytes]):
    def __init__(self) -> None:
        super().__init__(IN_MEMORY)

    def put(self, tensor: Tensor) -> Spooled:
        offset = self.seek(0, 2)
        values = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.reshape(-1))
        self.write(values.view(torch.uint8).numpy().data)
        return Spooled(self, offset, tensor.shape, tensor.dtype)
