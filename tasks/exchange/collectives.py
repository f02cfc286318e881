"""How the workers of a traversal tell each other what changed. Every call is made by them all."""

import time
from typing import Any

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span, chunks
from gimv.tasks.devices.protocol import Device
from gimv.tasks.exchange.vectors import Exchange

MESSAGE_BYTES = 4 << 20
PIECE_ITEMS = 1 << 18  # that are brought onto a device at once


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

    def unite(self, bits: DeviceArray, fresh: DeviceArray) -> None:
        """Set in ``bits`` what each worker has set. ``fresh`` lists what this one has added.

        It sends that list or its whole bitmap, whichever is smaller.
        """
        listed = len(fresh) < len(bits)
        for theirs, is_list in self.share(self.to_host(fresh if listed else bits), listed):
            for part in chunks(len(theirs), PIECE_ITEMS):
                if is_list:
                    self._device.traversal.mark(bits, self._device.upload(theirs[part.slice]))
                else:
                    self._combine(bits[part.slice], theirs[part.slice], "bitwise_or")

    def lower(self, values: DeviceArray, bits: DeviceArray, lowered: DeviceArray) -> int:
        """Give each value the least that any worker has lowered it to, and set its bit.

        Returns how many changes there were in all.
        """
        device, vertices = self._device, self.to_host(lowered)
        mine = np.empty((2, len(vertices)), values.dtype)
        mine[0] = vertices
        for part in chunks(len(vertices), PIECE_ITEMS):
            device.read(values[lowered[part.slice]], mine[1, part.slice])
        total = len(vertices)
        for message, _ in self.share(mine.ravel()):
            where, theirs = message.reshape(2, -1)
            total += len(where)
            for part in chunks(len(where), PIECE_ITEMS):
                places = device.upload(where[part.slice].astype(np.uint32))
                values[places] = device.xp.minimum(
                    values[places], device.upload(theirs[part.slice])
                )
                device.traversal.mark(bits, places)
        return total

    def _combine(self, target: DeviceArray, theirs: HostArray, how: str) -> None:
        getattr(self._device.xp, how)(target, self._device.upload(theirs), out=target)
