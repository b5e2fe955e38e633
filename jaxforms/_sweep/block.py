"""A finished block of members, as it is passed between threads, hosts and files."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from jaxforms._record import codec
from jaxforms._record.record import Record
from jaxforms._sweep.groups import Members


class Block(NamedTuple):
    group: int
    members: Members
    record: Record

    def to_arrays(self) -> codec.Arrays:
        return codec.as_arrays(self.record) | {
            "group": np.array(self.group),
            "members": self.members,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Block:
        record = Record(*map(arrays.get, Record._fields))
        return cls(group=int(arrays["group"]), members=arrays["members"], record=record)
