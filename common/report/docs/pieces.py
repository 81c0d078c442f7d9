"""What may stand after `generated:` in a page. Each takes the store and its arguments; the README lists them."""

from collections.abc import Callable, Sequence
from statistics import geometric_mean, median

from .. import RefusedError, columns
from ..columns import COLUMNS, Table, kernel_table, speedup_text, times
from ..pool import Row, ratios, speedups
from ..step_charts import with_gains
from . import tables
from .ncu import COUNTERS
from .store import Store

FIELDS = COLUMNS | COUNTERS


def _values(store: Store, source: str, field: str, words: Sequence[str]) -> list[float]:
    found = [value for row in store.rows(source, words) if (value := row.get(FIELDS[field].key)) is not None]
    if not found:
        raise RefusedError(f"{source} has no {field} there")
    return found


def _one_problem(rows: list[Row]) -> list[Row]:
    if len({(row.experiment, row.problem) for row in rows}) > 1:
        raise RefusedError("that is several problems; add a filter")
    return rows


def value(store: Store, source: str, field: str, kernel: str, *filters: str) -> str:
    _one_problem(store.rows(source, [kernel, *filters]))
    return FIELDS[field].write(_values(store, source, field, [kernel, *filters])[0])


def _summary(pick: Callable[[list[float]], float]) -> Callable[..., str]:
    def piece(store: Store, source: str, field: str, *words: str) -> str:
        return FIELDS[field].write(pick(_values(store, source, field, words)))

    return piece


def _ratio(pick: Callable[[list[float]], float]) -> Callable[..., str]:
    def piece(store: Store, source: str, field: str, kernel: str, others: str, *filters: str) -> str:
        rows = store.rows(source, [kernel, *store.names(source, others, filters), *filters])
        names = list(dict.fromkeys(row.name for row in rows))
        if not (found := ratios(rows, FIELDS[field].key, names[0], names[1:])):
            raise RefusedError(f"{source} has no problem with a {field} for both")
        return times(pick(found))

    return piece


def gain(store: Store, source: str, kernel: str, others: str, *filters: str) -> str:
    """On one problem, the speedup over the fastest of the others, with its interval."""
    ours, *rest = _one_problem(store.rows(source, [kernel, *store.names(source, others, filters), *filters]))
    return speedup_text(speedups(ours, max(rest, key=lambda row: row.tflops)))


def change(store: Store, source: str, field: str, kernel: str, changed: str, usual: str, *filters: str) -> str:
    """One kernel's figure on one problem over its figure on another."""
    over, under = (_values(store, source, field, [kernel, each, *filters]) for each in (changed, usual))
    return times(geometric_mean(over) / geometric_mean(under))


def table(store: Store, source: str, fields: str, *words: str) -> Table:
    rows = [row for row in _one_problem(store.rows(source, words)) if row.status != "skipped"]
    names = fields.split(",")
    if "gain" in names and store.runs(source)[0].header.command == "steps":
        return with_gains(kernel_table(rows, [name for name in names if name != "gain"], known=FIELDS), rows)
    return kernel_table(rows, names, known=FIELDS)


def estimates(store: Store, source: str, fields: str, estimated: str) -> Table:
    """The table of `source`, for the kernels that `estimated` has too, with their estimates."""
    guesses = {row.name: row.entries[0] for row in store.rows(estimated)}
    measured = table(store, source, fields, *guesses)
    lines = [
        [*line, columns.number(guess.estimated_tflops or 0), guess.limited_by or columns.NOTHING]
        for line, guess in zip(measured.lines, guesses.values(), strict=True)
    ]
    return Table([*measured.heads, "Estimate", "Limited by"], lines)


def across(store: Store, source: str, field: str, *words: str) -> Table:
    return tables.across(store.rows(source, words), FIELDS[field])


def card(store: Store, source: str) -> str:
    return next(iter(store.pool(source).cards)).name.removeprefix("NVIDIA ")


def fact(store: Store, source: str, key: str) -> str:
    run = store.runs(source)[0]
    found = (vars(run.header) | (vars(run.model) if run.model else {}))[key]
    if found is None:
        raise RefusedError(f"{source} has no {key}")
    return f"{found:.4f}" if isinstance(found, float) else str(found)


def ceiling(store: Store, name: str, source: str = "paper") -> str:
    return columns.ceiling(name, store.runs(source)[0].ceilings[name])


PIECES: dict[str, Callable[..., str | Table]] = {
    "value": value,
    "least": _summary(min),
    "median": _summary(median),
    "most": _summary(max),
    "ratio": _ratio(geometric_mean),
    "least-ratio": _ratio(min),
    "gain": gain,
    "change": change,
    "card": card,
    "fact": fact,
    "ceiling": ceiling,
    "table": table,
    "estimates": estimates,
    "across": across,
    "race": tables.race,
    "long": tables.long,
    "peer-means": tables.peer_means,
    "perplexity": tables.perplexity,
    "model-quality": tables.model_quality,
    "slow-paths": tables.slow_paths,
    "speedups": tables.speedups,
    "hard-inputs": tables.hard_inputs,
    "ceilings": tables.ceilings,
}
