"""The benchmarks' inputs: seeded, made once and kept in the user's cache folder."""

import gzip
from functools import wraps
from pathlib import Path

import numpy as np
import platformdirs
import polars as pl

GCIDE = Path("/usr/share/dictd/gcide.dict.dz")  # Debian's dict-gcide
MB = 1 << 20


def cached(suffix):
    def decorate(write):
        @wraps(write)
        def path_of(scale):
            path = (
                platformdirs.user_cache_path("treereduce-benchmarks") / f"{write.__name__}-{scale:g}{suffix}"
            )
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                write(draft := path.with_suffix(".draft"), scale)
                draft.rename(path)
            return path

        return path_of

    return decorate


def vocabulary(size, seed=0, first=97, letters=26, lengths=(2, 12)):
    """Distinct random words. As in real text, the commonest tend to be short."""
    random = np.random.default_rng(seed)
    codes = random.integers(first, first + letters, (2 * size, lengths[1]), dtype=np.uint32)
    length = random.integers(lengths[0], lengths[1] + 1, 2 * size)
    length[:2000] = random.integers(lengths[0], (lengths[0] + lengths[1]) // 2 + 1, 2000)
    codes[np.arange(lengths[1]) >= length[:, None]] = 0
    return pl.Series(codes.view(f"U{lengths[1]}").ravel()).unique(maintain_order=True)[:size]


def zipf_ranks(random, size, count):
    """Ranks below `size`, with probability in proportion to 1 / (rank + 1)."""
    return (np.exp(random.random(count) * np.log(size + 1)) - 1).astype(np.int64)


def write_words(path, words, nbytes, draw=zipf_ranks, line_end="\n"):
    random, per_line = np.random.default_rng(1), 12
    with path.open("wb") as file:
        while file.tell() < nbytes:
            lines = min(50_000, int(nbytes) // 1000 + 1)
            columns = [words.gather(draw(random, len(words), lines)).alias(str(n)) for n in range(per_line)]
            text = (
                pl.DataFrame(columns).select(pl.concat_str(pl.all(), separator=" ").str.join(line_end)).item()
            )
            file.write((text + line_end).encode())


@cached(".txt")
def zipf(path, scale):
    write_words(path, vocabulary(1_100_000), 256 * MB * scale)


@cached(".txt")
def small_zipf(path, scale):
    write_words(path, vocabulary(300_000), 32 * MB * scale)


@cached(".txt")
def gcide(path, scale):
    if not GCIDE.exists():
        raise SystemExit("The gcide row needs Debian's dict-gcide.")
    text = gzip.decompress(GCIDE.read_bytes()).decode("ascii", "ignore").replace("\t", " ").replace("\f", " ")
    path.write_text(text * max(1, int(scale)))


@cached(".txt")
def distinct(path, scale):
    words = vocabulary(int(10_000_000 * min(scale, 2)), lengths=(6, 8))
    write_words(
        path, words, 128 * MB * scale, draw=lambda random, size, count: random.integers(0, size, count)
    )


@cached(".txt")
def urls(path, scale):
    names = vocabulary(500_000)
    write_words(path, "https://www.example.org/catalogue/products/" + names + "/index.html", 256 * MB * scale)


@cached(".txt")
def cjk(path, scale):
    write_words(path, vocabulary(500_000, first=0x4E00, letters=3000, lengths=(1, 4)), 128 * MB * scale)


@cached(".txt")
def one_line(path, scale):
    write_words(path, vocabulary(1_100_000), 200e6 * min(scale, 1), line_end=" ")


@cached("")
def small_files(folder, scale):
    words, random = vocabulary(50_000), np.random.default_rng(1)
    folder.mkdir(exist_ok=True)
    for number in range(int(10_000 * scale)):
        (folder / f"{number}.txt").write_text(
            " ".join(words.gather(zipf_ranks(random, len(words), 300))) + "\n"
        )


def sales(scale):
    random, rows = np.random.default_rng(1), int(10_000_000 * scale)
    cities = vocabulary(1000).gather(random.integers(0, 1000, rows))
    return pl.DataFrame({"id": np.arange(rows), "city": cities, "price": random.integers(0, 10**5, rows) / 4})


@cached(".csv")
def sales_csv(path, scale):
    sales(scale).write_csv(path)


@cached(".parquet")
def sales_parquet(path, scale):
    sales(scale).write_parquet(path)


@cached(".txt")
def edges(path, scale):
    """Every vertex has a link out and a link in, so that the textbook iteration needs no special case."""
    random, vertices = np.random.default_rng(1), int(50_000 * scale)
    sources = np.repeat(np.arange(vertices), 10)
    targets = zipf_ranks(random, vertices, len(sources))
    targets[::10] = (np.arange(vertices) + 1) % vertices
    table = pl.DataFrame({"source": sources, "target": targets}).unique(maintain_order=True)
    table.write_csv(path, separator=" ", include_header=False)


@cached(".npy")
def points(path, scale):
    random = np.random.default_rng(1)
    centres, count = random.normal(0, 3, (16, 8)), int(1_000_000 * scale)
    with path.open("wb") as file:
        np.save(file, centres[random.integers(0, 16, count)] + random.normal(size=(count, 8)))
