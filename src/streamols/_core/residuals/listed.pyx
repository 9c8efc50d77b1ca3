"""Whitened rows as plain arrays, for sums that no kernel keeps."""

from streamols._core.arena cimport copy_vector
from streamols._core.arithmetic.simd cimport LANES, PADDING, vload, vsplat, vstore
from streamols._core.residuals.basis cimport Basis
from streamols._core.residuals.measures cimport gains_of, room_left
from streamols._core.residuals.whitened cimport Whitened, new_whitened, whiten
from streamols._core.rows.rows cimport Rows

from collections import namedtuple

import numpy as np

Listed = namedtuple("Listed", "totals vectors share residual room", module=__name__)


cdef enum:
    SHARE, RESIDUAL, ROOM, VECTORS


def listed(Rows data not None, Basis basis not None, Py_ssize_t start, Py_ssize_t stop):
    cdef Whitened rows = new_whitened(data, basis, basis.columns, start, stop)
    cdef double[:, ::1] out = np.empty((VECTORS + rows.n_numbers + 1, stop - start + PADDING))
    cdef Py_ssize_t done = 0
    cdef Py_ssize_t j, row
    with nogil:
        while start + done < stop and whiten(rows, start + done, stop, True):
            for row from 0 <= row < rows.block.count by LANES:
                vstore(&out[SHARE, done + row], vload(&rows.share[row]))
                vstore(&out[RESIDUAL, done + row], vload(&rows.residual[row]))
                vstore(&out[ROOM, done + row], room_left(
                    gains_of(rows, vload(&rows.share[row])) * (vload(&rows.distance[row]) + vsplat(1.0))
                    * vsplat(1.0 / basis.n_observations)
                ))
                for j in range(rows.n_numbers + 1):
                    vstore(&out[VECTORS + j, done + row], vload(&rows.z[j, row]))
            done += rows.block.count
    if start + done < stop:
        data.raise_fault(True)
    table = np.asarray(out)[:, :done]
    return Listed(copy_vector(rows.totals), table[VECTORS:], *table[:VECTORS])
