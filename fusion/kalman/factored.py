"""The algebra of one Kalman step, on factored covariances.

A covariance travels as U D U*, with U unit upper triangular and D diagonal and never negative
(Bierman 1977; Thornton 1976), so it stays symmetric and positive even in float32.

Vectors and matrices are Python lists whose entries are arrays over the batch. XLA vectorises
that along the batch, which it fails to do for products and solves of many small matrices. An entry
may also be the integer 0 or 1, which costs nothing, or complex: a point of the plane whose error
is round, with variances per axis.
"""

import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

Entry = Any
Vector = list[Entry]
Matrix = list[Vector]


class Spread(NamedTuple):
    """The covariance `rows @ diag(weights) @ rows*`."""

    rows: Matrix
    weights: Vector


class Gaussian(NamedTuple):
    """A mean and the factors of its covariance; `upper[i]` is row i of U, right of its 1."""

    mean: Vector
    upper: Matrix
    diagonal: Vector

    @property
    def spread(self) -> Spread:
        """The covariance, with U written out."""
        return Spread([[0] * i + [1, *row] for i, row in enumerate(self.upper)], self.diagonal)


def _is(entry: Entry, constant: int) -> bool:
    return isinstance(entry, int) and entry == constant


def _times(a: Entry, b: Entry) -> Entry:
    if _is(a, 0) or _is(b, 0):
        return 0
    return b if _is(a, 1) else a if _is(b, 1) else a * b


def _sum(terms: Iterable[Entry]) -> Entry:
    present = [term for term in terms if not _is(term, 0)]
    return functools.reduce(lambda a, b: a + b, present) if present else 0


def _minus(a: Entry, b: Entry) -> Entry:
    return a if _is(b, 0) else a - b


def _inverse(variance: Entry) -> Entry:
    """Zero for zero, with a finite gradient: what is known exactly takes no correction."""
    positive = variance > 0
    return positive / jnp.where(positive, variance, 1)


def dot(a: Vector, b: Vector) -> Entry:
    """The sum of products, without conjugation."""
    return _sum(_times(x, y) for x, y in zip(a, b, strict=True))


def _product(a: Matrix, b: Matrix) -> Matrix:
    return [[dot(row, list(column)) for column in zip(*b, strict=True)] for row in a]


def _weighted_conjugate(row: Vector, weights: Vector) -> Vector:
    return [_times(x.conjugate(), weight) for x, weight in zip(row, weights, strict=True)]


def covariance(spread: Spread) -> Matrix:
    """Multiplies the factors out. The result is symmetric to the last bit."""
    size = range(len(spread.rows))
    weighted = [_weighted_conjugate(row, spread.weights) for row in spread.rows]
    upper = {(i, j): dot(spread.rows[i], weighted[j]) for i in size for j in size[i:]}
    return [[upper[i, j] if i <= j else upper[j, i].conjugate() for j in size] for i in size]


def factor(mean: Vector, cov: Matrix) -> Gaussian:
    """Factors a real covariance, which may be singular."""
    size = range(len(cov))
    rest = {(i, j): (cov[i][j] + cov[j][i]) / 2 for j in size for i in range(j)}
    rest |= {(i, i): cov[i][i] for i in size}
    upper: Matrix = [[] for _ in size]
    for j in reversed(size):
        inverse = _inverse(rest[j, j])
        for i in range(j):
            upper[i].insert(0, rest[i, j] * inverse)
            for k in range(i, j):
                rest[i, k] = rest[i, k] - upper[i][0] * rest[k, j]
    return Gaussian(mean, upper, [jnp.where(rest[i, i] < 0, 0, rest[i, i]) for i in size])


def _beside(left: Spread, right: Spread) -> Spread:
    """The sum of two covariances."""
    rows = [a + b for a, b in zip(left.rows, right.rows, strict=True)]
    return Spread(rows, left.weights + right.weights)


def _orthogonalise(spread: Spread, count: int) -> tuple[Matrix, Vector, Matrix]:
    """Weighted Gram-Schmidt on the last `count` rows: U, D, and what is left of the others."""
    rows = list(spread.rows)
    upper: Matrix = [[] for _ in rows]
    diagonal: Vector = []
    for _ in range(count):
        pivot = rows.pop()
        weighted = _weighted_conjugate(pivot, spread.weights)
        diagonal.insert(0, dot(pivot, weighted).real)
        inverse = _inverse(diagonal[0])
        for i, row in enumerate(rows):
            share = _times(dot(row, weighted), inverse)
            upper[i].insert(0, share)
            rows[i] = [_minus(x, _times(share, y)) for x, y in zip(row, pivot, strict=True)]
    return upper, diagonal, rows


def _move(
    state: Gaussian, transition: Matrix, noise: Spread, control: Vector | None
) -> tuple[Vector, Spread]:
    control = control or [0] * len(transition)
    mean = [_sum([dot(row, state.mean), u]) for row, u in zip(transition, control, strict=True)]
    return mean, _beside(Spread(_product(transition, state.spread.rows), state.diagonal), noise)


def predict(
    state: Gaussian, transition: Matrix, noise: Spread, control: Vector | None = None
) -> Gaussian:
    """The distribution of `transition @ state + control + noise`."""
    mean, spread = _move(state, transition, noise, control)
    return Gaussian(mean, *_orthogonalise(spread, len(mean))[:2])


def project(state: Gaussian, row: Vector) -> tuple[Entry, Entry]:
    """The mean and variance of `row @ state`."""
    spread = Spread(_product([row], state.spread.rows), state.diagonal)
    return dot(row, state.mean), covariance(spread)[0][0].real


def condition(
    state: Gaussian,
    row: Vector,
    value: Entry,
    variance: Entry,
    present: Bool[Array, "*batch"],
) -> tuple[Gaussian, Float[Array, "*batch"]]:
    """Takes in `value = row @ state + noise`, and gives its log density too.

    Where `present` is false, `value` and `variance` may be NaN and nothing changes.
    """
    loading = _product([row], state.spread.rows)[0]
    gain = _weighted_conjugate(loading, state.diagonal)
    innovation = jnp.where(present, value, 0) - dot(row, state.mean)
    # The floor lets an observation be exact.
    total = jnp.where(present, variance, 1) + jnp.finfo(innovation.dtype).tiny ** 0.5
    precision = present / total
    upper, diagonal = [list(entries) for entries in state.upper], list(state.diagonal)
    for j, weight in enumerate(list(gain)):
        if _is(weight, 0):
            continue
        pull = _times(loading[j], precision)
        for i in range(j):
            old = upper[i][j - i - 1]
            upper[i][j - i - 1] = _minus(old, _times(gain[i], pull))
            gain[i] = _sum([gain[i], _times(old, weight)])
        before, total = total, total + _times(loading[j], weight).real
        precision = present / total
        diagonal[j] = diagonal[j] * jnp.where(present, before * precision, 1)
    step = innovation * precision
    mean = [_sum([m, _times(k, step)]) for m, k in zip(state.mean, gain, strict=True)]
    axes = 2 if jnp.iscomplexobj(innovation) else 1
    surprise = (step * innovation.conjugate()).real + axes * present * jnp.log(2 * math.pi * total)
    return Gaussian(mean, upper, diagonal), -surprise / 2


def smooth(
    filtered: Gaussian,
    later: Gaussian,
    transition: Matrix,
    noise: Spread,
    control: Vector | None = None,
) -> Gaussian:
    """One Rauch-Tung-Striebel step back from `later`, the smoothed state after this transition."""
    size = len(filtered.mean)
    predicted, moved = _move(filtered, transition, noise, control)
    now = [row + [0] * len(noise.weights) for row in filtered.spread.rows]
    # Factoring both states together gives the gain and the spread of now given later.
    upper, _, residual = _orthogonalise(Spread(now + moved.rows, moved.weights), size)
    gain: Matrix = [[] for _ in range(size)]
    for row, coupling in zip(gain, upper, strict=False):
        for j in range(size):
            row.append(
                _minus(coupling[j], dot(row, [upper[size + k][j - k - 1] for k in range(j)]))
            )
    surprise = [a - b for a, b in zip(later.mean, predicted, strict=True)]
    mean = [m + dot(row, surprise) for m, row in zip(filtered.mean, gain, strict=True)]
    carried = Spread(_product(gain, later.spread.rows), later.diagonal)
    spread = _beside(Spread(residual, moved.weights), carried)
    return Gaussian(mean, *_orthogonalise(spread, size)[:2])


def choose(condition: Bool[Array, "*batch"], if_true: Any, if_false: Any) -> Any:
    """`jnp.where` over two trees of one shape."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)
