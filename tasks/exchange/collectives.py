"""How the workers of a traversal tell each other what changed. Every call is made by them all."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span, chunks
from gimv.tasks.devices.operator_kernels import PIECE_ITEMS
from gimv.tasks.devices.protocol import Device
from gimv.tasks.exchange.vectors import Exchange

MESSAGE_BYTES = 4 << 20


class Collectives:
    def __init__(
        self, device: Device, exchange: Exchange, peers: list[int], leads: bool, timeout: float
    ) -> None:
        self.alone = not peers
        self.leads = leads
        self.seconds = self.waited = 0.0  # in `share`, and the part of that spent on the others
        self._device = device
        self._exchange = exchange
        self._peers = peers
        self._timeout = timeout
        self._turn = 0
        self._outbox = np.empty(MESSAGE_BYTES if peers else 0, np.uint8)

    def share(self, mine: HostArray, note: Any = None) -> list[tuple[HostArray, Any]]:
        """What each of the others passed: an array of the same type and any length, and a note."""
        started = time.perf_counter()
        data, theirs = mine.view(np.uint8), {peer: list[HostArray]() for peer in self._peers}
        notes, start, longest = {}, 0, 1
        while start < longest and self._peers:
            # A buffer is written again two turns later, when every reader has answered since.
            subject, part = f"team{self._turn % 2}", data[start : start + MESSAGE_BYTES]
            self._outbox[: len(part)] = part
            ranges = dict.fromkeys(self._peers, (Span(0, len(part)),) if len(part) else ())
            self._exchange.send(subject, self._turn, self._outbox, ranges, (len(data), note))
            for peer in self._peers:
                asked = time.perf_counter()
                parcel = self._exchange.receive(
                    subject, self._turn, peer, self._outbox, self._timeout
                )
                self.waited += time.perf_counter() - asked
                theirs[peer] += [piece.copy() for _, piece in parcel.parts]
                size, notes[peer] = parcel.note
                longest = max(longest, size, len(data))
            self._turn += 1
            start += MESSAGE_BYTES
        self.seconds += time.perf_counter() - started
        return [
            (np.concatenate([data[:0], *theirs[peer]]).view(mine.dtype), notes[peer])
            for peer in self._peers
        ]

    def to_host(self, array: DeviceArray) -> HostArray:
        copy = np.empty(array.shape, array.dtype)
        self._device.read(array, copy)
        return copy

    def fold(self, array: DeviceArray, how: str) -> None:
        """Combine every worker's ``array``, item by item, with the NumPy function of this name."""
        for part in chunks(len(array), PIECE_ITEMS) if self._peers else ():
            for theirs, _ in self.share(self.to_host(array[part.slice])):
                self._combine(array[part.slice], theirs, how)

    def fold_least(self, array: DeviceArray) -> None:
        """As `fold`, for unsigned items that are mostly all ones, and then need not be sent."""
        blank, pairs = np.iinfo(array.dtype).max, [("at", "u4"), ("is", array.dtype)]
        for part in chunks(len(array), PIECE_ITEMS) if self._peers else ():
            piece = array[part.slice]
            places = np.flatnonzero((values := self.to_host(piece)) != blank)
            mine = np.empty(len(places), pairs)
            mine["at"], mine["is"] = places, values[places]
            for theirs, _ in self.share(mine):
                values[theirs["at"]] = np.minimum(values[theirs["at"]], theirs["is"])
            self._device.write(values, piece)

    def gather(self, array: DeviceArray, mine: Span) -> None:
        """Each worker has written its own stretch of ``array``, and gets those of the others."""
        start, step, is_over = mine.start, MESSAGE_BYTES // array.itemsize, self.alone
        while not is_over:
            stop = min(start + step, mine.stop)
            told = self.share(
                self.to_host(array[start:stop]), (start, is_over := stop == mine.stop)
            )
            for theirs, (first, is_last) in told:
                if len(theirs):
                    self._device.write(theirs, array[first : first + len(theirs)])
                is_over &= is_last
            start = stop

    def unite(self, bits: DeviceArray, fresh: DeviceArray) -> None:
        """Set in ``bits`` what each worker has set. ``fresh`` lists what this one has added.

        It sends that list or its whole bitmap, whichever is smaller.
        """
        listed = len(fresh) < len(bits)
        for theirs, is_list in self.share(self.to_host(fresh if listed else bits), listed):
            for part in chunks(len(theirs), PIECE_ITEMS):
                if is_list:
                    self._device.operators.mark(bits, self._device.upload(theirs[part.slice]))
                else:
                    self._combine(bits[part.slice], theirs[part.slice], "bitwise_or")

    def gather_changes(
        self, values: DeviceArray, vertices: HostArray
    ) -> Iterator[tuple[DeviceArray, DeviceArray]]:
        """Every worker's ``vertices`` and their ``values``, this one's too, in pieces."""
        device, mine = self._device, np.empty(len(vertices), [("at", "u4"), ("is", values.dtype)])
        mine["at"] = vertices
        for part in chunks(len(mine), PIECE_ITEMS):
            mine["is"][part.slice] = self.to_host(
                values[device.upload(mine["at"][part.slice].copy())]
            )
        for message in [mine, *(theirs for theirs, _ in self.share(mine))]:
            for part in chunks(len(message), PIECE_ITEMS):
                piece = message[part.slice]
                yield device.upload(piece["at"].copy()), device.upload(piece["is"].copy())

    def _combine(self, target: DeviceArray, theirs: HostArray, how: str) -> None:
        getattr(self._device.xp, how)(target, self._device.upload(theirs), out=target)
